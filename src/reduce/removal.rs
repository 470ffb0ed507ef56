//! Removing ops, and giving their users something else.

use std::cell::LazyCell;

use chainrt_core::kernel::TensorType;
use chainrt_core::tensor::attribute::attr_of;
use chainrt_dialect::{Attr, Block, Module, NewOp, Op, Type, Value};
use foldhash::{HashMap, HashSet};

use crate::analysis::flow::Analysis;
use crate::passes::rewrite::{self, Replacements};
use crate::program::Kernels;
use crate::{Device, Tensor};

/// A tensor of more elements than this is replaced by a scalar, and not by zeros of its own shape.
const MAX_ZEROS: usize = 1 << 24;

/// What takes the place of a result whose op is removed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Substitute {
    /// The op's first operand of the same type, or a constant if it has none.
    Operand,
    /// A chain that waits for nothing, or zeros.
    Constant,
}

/// The ops within functions, apart from those that end their blocks.
pub(super) fn removable_ops(module: &Module) -> Vec<Op> {
    let blocks = module.children(module.root).flat_map(|function| rewrite::blocks(module, function));
    blocks.flat_map(|block| module[block].ops.split_last().map_or(&[][..], |(_, ops)| ops)).copied().collect()
}

/// An op stays if a result of it is used, and nothing can stand in for that.
pub(super) fn remove(module: &mut Module, ops: &[Op], substitute: Substitute) {
    let removed: HashSet<Op> = ops.iter().copied().collect();
    let original = module.clone();
    let types = LazyCell::new(|| inferred_types(&original));
    let mut replacements = Replacements::default();
    let mut used = HashSet::default();
    // Going backwards, the users of an op have been decided before it, so nothing is made for a result that is not used.
    for block in rewrite::blocks(module, module.root).into_iter().rev() {
        let mut kept = Vec::new();
        for op in std::mem::take(&mut module[block].ops).into_iter().rev() {
            let needed: Vec<Value> = module[op].results.iter().filter(|result| used.contains(result)).collect();
            let mut stand_in = |&result: &Value| {
                let ty = original[result].ty;
                let operand = original[op].operands.iter().copied().find(|&operand| original[operand].ty == ty);
                let operand = operand.filter(|_| substitute == Substitute::Operand);
                operand.or_else(|| constant(module, block, result, || types.get(&result)))
            };
            let stand_ins = removed.contains(&op).then(|| needed.iter().map(&mut stand_in).collect::<Option<Vec<_>>>());
            let Some(stand_ins) = stand_ins.flatten() else {
                used.extend(module[op].operands.iter().copied());
                kept.push(op);
                continue;
            };
            for (result, stand_in) in needed.into_iter().zip(stand_ins) {
                let is_new = stand_in.index() >= original.value_count();
                kept.extend(module.defining_op(stand_in).filter(|_| is_new));
                replacements.insert(result, stand_in);
                used.insert(stand_in);
            }
        }
        module[block].ops = kept.into_iter().rev().collect();
    }
    replacements.apply_within(module, module.root);
}

fn inferred_types(module: &Module) -> HashMap<Value, TensorType> {
    let analysis = Analysis::keeping_values(module, Kernels::built_in(), Device::HOST, None);
    let values = analysis.visits().flat_map(|visit| &visit.summary.values);
    values.filter_map(|(&value, known)| Some((value, known.ty.clone()?))).collect()
}

/// A value of the type of `result` that depends on nothing. If that takes an op, the op is in no block yet.
fn constant<'a>(
    module: &mut Module,
    block: Block,
    result: Value,
    inferred: impl FnOnce() -> Option<&'a TensorType>,
) -> Option<Value> {
    let ty = module[result].ty;
    let (name, value): (String, Option<Attr>) = match ty {
        Type::CHAIN if let Some(start) = rewrite::first_chain(module, &module[block].arguments) => return Some(start),
        Type::CHAIN => ("tfrt.new.chain".to_owned(), None),
        Type::TENSOR => {
            let zeros = inferred().and_then(zeros).unwrap_or_else(|| Tensor::scalar(0.0_f32));
            ("tfrt_fallback_async.const_dense_tensor".to_owned(), Some(attr_of(module, &zeros)?))
        }
        Type::I1 | Type::I32 | Type::I64 => {
            (format!("tfrt.constant.{}", ty.well_known_spelling()?), Some(module.integer_attr(0, ty)))
        }
        _ => return None,
    };
    let mut new = NewOp::new(module.intern_name(name), module[module.defining_op(result)?].location);
    new.attributes.extend(value.map(|value| (module.intern_name("value"), value)));
    new.result_types.push(ty);
    let op = module.create_op(new);
    let constant = module[op].results.at(0);
    module[constant].name = module[result].name;
    Some(constant)
}

/// Zeros of a numeric type. A size that is not known is taken to be 1.
fn zeros(ty: &TensorType) -> Option<Tensor> {
    ty.dtype().size()?;
    let shape: Vec<usize> = ty.dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(1)).collect();
    let is_small =
        shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size)).is_some_and(|len| len <= MAX_ZEROS);
    Tensor::zeros(ty.dtype(), if is_small { &shape } else { &[] }).ok()
}
