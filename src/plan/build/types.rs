//! The types of an op's results in a graph, and the check that makes sure of them in each call.

use std::borrow::Cow;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, Environment, Instance, Int, PartialInts, Primitive, TensorType};
use chainrt_core::tensor::DType;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::MAX_SHARED_BYTES;
use crate::analysis::shapes::{Inference, Inferred, Operand, infer, sizes_follow_from_shapes};
use crate::plan::assumptions::{Check, Condition, MAX_LEN};
use crate::plan::graph::{Graph, Use, ValueId, is_one};

/// An op that is sure to fail on inputs like these.
pub(super) struct Fails;

/// All that a shape rule can tell of an op and its operands. Layers of a model repeat these, and share one check.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    /// The address of the kernel, which ops with equal names and attributes share.
    kernel: usize,
    operands: SmallVec<[OperandSignature; 2]>,
}

#[derive(PartialEq, Eq, Hash)]
struct OperandSignature {
    ty: TensorType,
    constant: Option<ValueId>,
    ints: Option<PartialInts>,
}

#[derive(Default)]
pub(super) struct Types {
    by_signature: HashMap<Signature, Option<Inference>>,
}

impl Types {
    /// What is known of an op's results, if anything is.
    pub fn infer(
        &mut self,
        graph: &mut Graph,
        environment: Environment<'_>,
        kernel: &Arc<Instance>,
        uses: &[Use],
    ) -> Result<Option<Inference>, Fails> {
        let Some(mut operands) = uses.iter().map(|it| operand(graph, it)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        if !operands.iter().any(Operand::is_symbolic) {
            return infer_as_far_as_known(graph, environment, kernel, &operands);
        }
        // No rule needs a weight, and without them more ops have one signature.
        for operand in &mut operands {
            operand.constant.take_if(|constant| !(1..=MAX_SHARED_BYTES).contains(&constant.bytes().len()));
        }
        let sign = |(operand, used): (&Operand<'_>, &Use)| OperandSignature {
            ty: operand.ty.clone(),
            constant: operand.constant.as_ref().map(|_| used.value),
            ints: operand.ints.clone(),
        };
        let signature =
            Signature { kernel: Arc::as_ptr(kernel).addr(), operands: operands.iter().zip(uses).map(sign).collect() };
        if let Some(known) = self.by_signature.get(&signature) {
            return Ok(known.clone());
        }
        let inference = infer_and_check(graph, environment, kernel, operands)?;
        self.by_signature.insert(signature, inference.clone());
        Ok(inference)
    }
}

/// What is known of an operand, or `None` if not even its dtype is.
fn operand(graph: &Graph, used: &Use) -> Option<Operand<'static>> {
    let value = &graph.values[used.value];
    let mut ty = value.ty.clone()?;
    ty.dims = used.shape.clone().or(ty.dims);
    graph.sizes().resolve_type(&mut ty);
    Some(Operand { ty, constant: graph.constant(used).map(Cow::Owned), ints: value.ints.clone() })
}

fn infer_as_far_as_known(
    graph: &Graph,
    environment: Environment<'_>,
    kernel: &Instance,
    operands: &[Operand<'_>],
) -> Result<Option<Inference>, Fails> {
    let is_too_large = |result: &Inferred| result.ty.dims().and_then(|dims| Dim::product(dims).get()) > Some(MAX_LEN);
    match infer(graph.sizes(), environment, kernel, operands) {
        Ok(inference) if inference.results.iter().any(is_too_large) => Err(Fails),
        Ok(inference) => Ok(Some(inference)),
        Err(error) if error.is_unknown() => Ok(None),
        Err(_) => Err(Fails),
    }
}

/// Infers for symbolic operands. A size that only the op's rule can work out becomes a new symbol.
fn infer_and_check(
    graph: &mut Graph,
    environment: Environment<'_>,
    kernel: &Arc<Instance>,
    operands: Vec<Operand<'static>>,
) -> Result<Option<Inference>, Fails> {
    let symbolic = infer_as_far_as_known(graph, environment, kernel, &operands)?;
    let assumptions = &mut graph.assumptions;
    if !assumptions.has_call() {
        return Ok(symbolic.map(|inference| with_symbols_for_sizes(graph, kernel, &operands, inference)));
    }
    let in_call = match assumptions.rule_in_call(kernel, &operands).ok_or(Fails)? {
        Ok(types) => types,
        Err(error) if error.is_unknown() => return Ok(None),
        Err(_) => return Err(Fails),
    };
    let unranked = |ty: &TensorType| Inferred { ty: TensorType::unranked(ty.dtype()), ints: None };
    let mut inference =
        symbolic.unwrap_or_else(|| Inference { results: in_call.iter().map(unranked).collect(), primitive: None });
    let mut defined = SmallVec::new();
    for (result, found) in inference.results.iter_mut().zip(in_call.iter()) {
        let Some(found) = found.dims() else {
            result.ty.dims = None;
            continue;
        };
        let dims = result.ty.dims.get_or_insert_with(|| smallvec::smallvec![Dim::UNKNOWN; found.len()]);
        for (dim, found) in dims.iter_mut().zip(found) {
            *dim = match found.get() {
                None => Dim::UNKNOWN,
                Some(size) if size > MAX_LEN => return Err(Fails),
                Some(size) if *dim == Dim::UNKNOWN => {
                    let symbol = assumptions.symbol_for(size as i64).to_dim();
                    defined.extend(symbol.symbol_index().map(|_| symbol));
                    symbol
                }
                Some(_) if assumptions.decide(Condition::size_within(*dim, 2..=MAX_LEN)) => *dim,
                Some(_) => assumptions.pin(*dim),
            };
        }
        for &int in result.ints.iter().flatten().filter(|&&int| int != Int::Open(Dim::UNKNOWN)) {
            let range =
                if result.ty.dtype() == DType::I64 { i64::MIN..=i64::MAX } else { i32::MIN.into()..=i32::MAX.into() };
            if !assumptions.decide(Condition::Within(int, range)) {
                result.ints = None;
                break;
            }
        }
    }
    pin_channels(graph, inference.primitive.as_ref(), &operands);
    if !defined.is_empty() || !takes_any_sizes(&inference, &operands).unwrap_or(false) {
        let results = inference.results.iter().map(|result| result.ty.clone()).collect();
        graph.assumptions.checks.push(Check { kernel: Arc::clone(kernel), operands, results, defined });
    }
    Ok(Some(inference))
}

/// Whether the op's primitive asks nothing of the sizes that their symbols do not show, so that it needs no check.
fn takes_any_sizes(inference: &Inference, operands: &[Operand<'_>]) -> Option<bool> {
    let [result] = &inference.results[..] else { return None };
    let result = result.ty.dims()?;
    let operands: SmallVec<[&[Dim]; 3]> = operands.iter().map(|operand| operand.ty.dims()).collect::<Option<_>>()?;
    let broadcasts =
        |dims: &&[Dim]| dims.iter().rev().zip(result.iter().rev()).all(|(&own, &size)| own == size || is_one(own));
    Some(match *inference.primitive.as_ref()? {
        Primitive::Identity | Primitive::Convert | Primitive::Unary(_) | Primitive::Softmax { .. } => true,
        Primitive::Transpose { .. } | Primitive::Reduce { .. } | Primitive::Requantize(_) => true,
        // A result that is larger than every operand could have too many elements.
        Primitive::Binary(_) | Primitive::Select => operands.contains(&result) && operands.iter().all(broadcasts),
        Primitive::AlongAxis { axis, .. } => operands[..] == [result, result.get(axis..=axis)?],
        _ => false,
    })
}

/// Layers are laid out for their number of channels, which no model varies, so that becomes a constant.
fn pin_channels(graph: &Graph, primitive: Option<&Primitive>, operands: &[Operand<'_>]) {
    let with_channels = match primitive {
        Some(Primitive::Convolution { .. }) => &operands[..1],
        Some(Primitive::Quantized(quantized)) => return pin_channels(graph, Some(&quantized.product), operands),
        Some(&Primitive::Concatenate { axis, count })
            if operands[0].ty.dims().is_some_and(|it| axis + 1 == it.len()) =>
        {
            &operands[..count]
        }
        _ => return,
    };
    for &channels in with_channels.iter().filter_map(|operand| operand.ty.dims()?.last()) {
        graph.assumptions.pin(channels);
    }
}

/// Without a call, the sizes that a rule will give are told from those that depend on the data by the op's definition.
fn with_symbols_for_sizes(
    graph: &Graph,
    kernel: &Instance,
    operands: &[Operand<'_>],
    mut inference: Inference,
) -> Inference {
    if sizes_follow_from_shapes(kernel, operands, &inference) {
        let dims = inference.results.iter_mut().filter_map(|result| result.ty.dims.as_mut()).flatten();
        dims.filter(|dim| **dim == Dim::UNKNOWN).for_each(|dim| *dim = graph.sizes().fresh());
    }
    inference
}
