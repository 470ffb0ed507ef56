//! Dynamic batching: each entry gets a wrapper that calls it through `batch_function`.
//!
//! Batching an entry whose rows are not independent gives one client another's data. No trial on some inputs can show
//! that they are, so only a proof or the operator's word counts.

use chainrt_core::ir::builder::{Builder, chain_and};
use chainrt_core::ir::signature::Role;
use chainrt_core::kernel::Dim;
use chainrt_dialect::Type;

use super::{Batching, IndependentRows};
use crate::kernel::Kernels;
use crate::{Module, Parameter, Signature};

/// The name of a wrapper, or why there is none.
pub(super) type Wrapper = Result<String, String>;

pub(super) fn add_wrappers(
    mut module: Module,
    entries: &[Signature],
    batching: &Batching,
    kernels: &Kernels,
) -> (Module, Vec<Wrapper>) {
    let check = |entry| {
        check_types(entry).map_err(str::to_owned).and_then(|()| check_independence(&module, entry, batching, kernels))
    };
    let verdicts: Vec<Result<(), String>> = entries.iter().map(check).collect();
    let mut builder = Builder::extending(module.ir);
    let mut functions = Vec::new();
    let mut wrap = |entry: &Signature| {
        let [inner, outer] = ["rows", "batched"].map(|part| format!("chainrt.{part}.{}", entry.name()));
        let names = || entry.inputs().iter().map(Parameter::name);
        let outputs = entry.outputs().len();
        // What `batch_function` calls must take and give exactly one chain, and that first.
        let (chain, inputs) = builder.begin(&inner, names());
        let mut inputs = inputs.into_iter();
        let callee = [("callee", builder.symbol(entry.name()))];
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
        outer
    };
    let wrappers = entries.iter().zip(verdicts).map(|(entry, verdict)| verdict.map(|()| wrap(entry))).collect();
    module.ir = builder.finish(functions);
    (module, wrappers)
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

fn check_independence(
    module: &Module,
    entry: &Signature,
    batching: &Batching,
    kernels: &Kernels,
) -> Result<(), String> {
    match &batching.independent_rows {
        IndependentRows::AssumedOfAll => Ok(()),
        IndependentRows::AssumedOf(names) if names.iter().any(|name| name == entry.name()) => Ok(()),
        _ => module.prove_independent_rows(entry.name(), kernels).map_err(|error| {
            let obstacle = match error.diagnostics().and_then(|all| all.first()) {
                Some(at) if at.line() > 0 => format!("on line {}, {}", at.line(), at.message()),
                Some(at) => at.message().to_owned(),
                None => error.to_string(),
            };
            format!("{obstacle}; --assume-independent-rows asserts that its rows are independent")
        }),
    }
}
