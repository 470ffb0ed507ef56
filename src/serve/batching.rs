//! Dynamic batching: each entry gets a wrapper that calls it through `batch_function`.

use chainrt_dialect::{Module, Type};

use super::Batching;
use super::model::{made_up_inputs, trial};
use crate::build::{Builder, chain_and};
use crate::kernel::Dim;
use crate::signature::Role;
use crate::{DType, DTypes, Parameter, Session, Signature, Tensor};

/// The name of a wrapper, or why there is none.
type Wrapper = Result<String, &'static str>;

pub(super) fn add_wrappers(module: Module, entries: &[Signature], batching: &Batching) -> (Module, Vec<Wrapper>) {
    let (mut builder, mut functions) = (Builder::extending(module), Vec::new());
    let mut wrap = |entry: &Signature| {
        check_types(entry)?;
        let [inner, outer] = ["rows", "batched"].map(|part| format!("chainrt.{part}.{}", entry.name()));
        let (names, outputs) = (|| entry.inputs().iter().map(Parameter::name), entry.outputs().len());
        // What `batch_function` calls must take and give exactly one chain, and that first.
        let (chain, inputs) = builder.begin(&inner, names());
        let (mut inputs, callee) = (inputs.into_iter(), [("callee", builder.symbol(entry.name()))]);
        let argument = |role: &Role| if *role == Role::Chain { Some(chain) } else { inputs.next() };
        let arguments: Vec<_> = entry.argument_roles.iter().filter_map(argument).collect();
        let ty = |role: &Role| if *role == Role::Chain { Type::CHAIN } else { Type::TENSOR };
        let results =
            builder.op("tfrt.call", &arguments, &entry.result_roles.iter().map(ty).collect::<Vec<_>>(), &callee);
        let tensors = results.into_iter().filter(|&result| builder.module[result].ty == Type::TENSOR);
        let results: Vec<_> = [chain].into_iter().chain(tensors).collect();
        functions.push(builder.end(&inner, &results, &[]));

        let micros = usize::try_from(batching.timeout.as_micros()).unwrap_or(usize::MAX).min(i64::MAX as usize);
        let policy = [("batch_timeout_micros", micros), ("max_batch_size", batching.max_batch_size)];
        let policy = policy.map(|(name, value)| (builder.module.intern_name(name), builder.integer(value)));
        let attrs = [("f", builder.symbol(&inner)), ("op_attrs", builder.module.pairs_attr(&policy))];
        let (_, inputs) = builder.begin(&outer, names());
        let results = builder.placed_op("batch_function", &inputs, &chain_and(outputs)[1..], &attrs);
        functions.push(builder.end(&outer, &results, &[]));
        Ok(outer)
    };
    let wrappers = entries.iter().map(&mut wrap).collect();
    (builder.finish(functions), wrappers)
}

fn check_types(entry: &Signature) -> Result<(), &'static str> {
    let has_open_rows = |input: &Parameter| input.ty().and_then(|ty| ty.dims()?.first().copied()) == Some(Dim::UNKNOWN);
    let is_plain = |role: &Role| matches!(role, Role::Chain | Role::Tensor);
    if entry.inputs().is_empty() || entry.outputs().is_empty() || !entry.inputs().iter().all(has_open_rows) {
        Err("it needs outputs, and inputs whose types all leave the first size open")
    } else if entry.argument_roles.iter().chain(&entry.result_roles).all(is_plain)
        && entry.inputs().iter().chain(entry.outputs()).all(|it| it.may_be_on_device)
    {
        Ok(())
    } else {
        Err("it takes or gives more than tensors and chains")
    }
}

/// Types cannot show whether rows are independent, as they are not in a softmax over the batch. So a few are run
/// together and apart: one request's rows must not bear on another's answer.
pub(super) fn check_rows(session: &Session, entry: &Signature) -> Result<(), &'static str> {
    const ROWS: usize = 3;
    let call = |inputs: Vec<Tensor>| session.call_with(entry.name(), inputs, &trial()).ok();
    let untried = "made-up inputs fail, so its rows cannot be shown to be independent";
    let inputs = made_up_inputs(entry, ROWS).ok_or(untried)?;
    let together = call(inputs.clone()).ok_or(untried)?;
    for index in 0..ROWS {
        let alone =
            inputs.iter().map(|input| row(input, index)).collect::<Option<_>>().and_then(call).ok_or(untried)?;
        let agrees = |(all, alone): (&Tensor, &Tensor)| {
            all.shape().first() == Some(&ROWS)
                && row(all, index).and_then(|row| is_close(&row, &alone.device_get().ok()?)) == Some(true)
        };
        if !together.iter().zip(&alone).all(agrees) {
            return Err("its rows give other results together than apart");
        }
    }
    Ok(())
}

fn row(tensor: &Tensor, index: usize) -> Option<Tensor> {
    let (tensor, shape) = (tensor.device_get().ok()?, [&[1], &tensor.shape()[1..]].concat());
    let len: usize = shape.iter().product();
    match tensor.dtype().size() {
        Some(size) => {
            Tensor::borrowing(tensor.dtype(), &shape, tensor.bytes()[index * len * size..][..len * size].to_vec()).ok()
        }
        None => Tensor::new(&shape, &tensor.as_slice::<crate::ByteString>()?[index * len..][..len]).ok(),
    }
}

/// Products of one row round otherwise than those of several.
fn is_close(a: &Tensor, b: &Tensor) -> Option<bool> {
    if !DTypes::FLOATS.contains(a.dtype()) || a.shape() != b.shape() {
        return Some(a == b);
    }
    let tolerance = if DTypes::HALVES.contains(a.dtype()) { 1e-2 } else { 1e-4 };
    let (a, b) = (a.cast(DType::F64).ok()?, b.cast(DType::F64).ok()?);
    let largest = a.values::<f64>().iter().fold(0.0, |largest, value| value.abs().max(largest));
    Some(a.values::<f64>().iter().zip(b.values::<f64>()).all(|(a, b)| a == b || (a - b).abs() <= tolerance * largest))
}
