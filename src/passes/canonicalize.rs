//! Canonicalization: upstream's patterns, wherever they lose no order.

use chainrt_dialect::ops::Effects;
use chainrt_dialect::views::{self, ExecuteOp};
use chainrt_dialect::{Attr, AttrData, Block, Module, NewOp, Op, Type, Value};

use super::cse;
use super::rewrite::{self, Replacements};
use crate::analysis::readiness::Readiness;
use crate::program::Kernels;

const TO_TENSOR: &str = "tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor";
const TO_HANDLE: &str = "tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle";

pub(super) fn run(module: &mut Module) {
    rewrite::drop_dead_ops(module);
    let blocks = rewrite::blocks(module, module.root);
    let mut rewriter = Rewriter {
        use_counts: rewrite::use_counts(module),
        readiness: Readiness::of(module),
        replacements: Replacements::default(),
        new_ops: Vec::new(),
        module,
    };
    for block in blocks {
        rewriter.rewrite_block(block);
    }
    let replacements = rewriter.replacements;
    replacements.apply_within(module, module.root);
    cse::share_equal_ops(module, is_constant);
    rewrite::drop_dead_ops(module);
}

fn is_constant(module: &Module, op: Op) -> bool {
    module[op].def.is_some_and(|def| def.effects == Effects::Constant)
}

/// As in MLIR, the constants that lead the block keep their order, and each later one moves before them all.
fn constants_first(module: &Module, ops: &[Op]) -> Vec<Op> {
    let leading_count = ops.iter().take_while(|&&op| is_constant(module, op)).count();
    let (leading, rest) = ops.split_at(leading_count);
    let later_constants = rest.iter().rev().filter(|&&op| is_constant(module, op));
    let others = rest.iter().filter(|&&op| !is_constant(module, op));
    later_constants.chain(leading).chain(others).copied().collect()
}

struct Rewriter<'a> {
    module: &'a mut Module,
    /// How often each value of the original module is used.
    use_counts: Vec<u32>,
    readiness: Readiness,
    replacements: Replacements,
    /// The ops so far of the block that is being rewritten.
    new_ops: Vec<Op>,
}

impl Rewriter<'_> {
    fn rewrite_block(&mut self, block: Block) {
        for op in std::mem::take(&mut self.module[block].ops) {
            self.replacements.apply_to(self.module, op);
            if !self.try_to_replace(op) {
                self.new_ops.push(op);
            }
        }
        self.module[block].ops = constants_first(self.module, &self.new_ops);
        self.new_ops.clear();
    }

    /// Tries the patterns on `op`, and says whether one has replaced its results.
    fn try_to_replace(&mut self, op: Op) -> bool {
        let new_results = match &*self.module.text(self.module[op].name) {
            "tfrt.merge.chains" => self.fold_merge(op),
            TO_TENSOR => self.fold_round_trip(op).or_else(|| self.split_conversion(op)),
            "corert.executeop" => self.fold_constant_kernel(op),
            _ => None,
        };
        let Some(new_results) = new_results else { return false };
        self.module[op].results.iter().zip(new_results).all(|(old, new)| self.replacements.insert(old, new))
    }

    /// `merge.chains(c)` becomes `c`, if something else uses `c` too.
    fn fold_merge(&self, merge: Op) -> Option<Vec<Value>> {
        let [chain] = self.module[merge].operands[..] else { return None };
        let has_other_uses = self.use_counts.get(chain.index()).is_some_and(|&count| count > 1);
        if self.module[chain].ty == Type::CHAIN && has_other_uses { Some(vec![chain]) } else { None }
    }

    /// `to_tensor(to_handle(t))` becomes `t`.
    fn fold_round_trip(&self, conversion: Op) -> Option<Vec<Value>> {
        let [handle] = self.module[conversion].operands[..] else { return None };
        Some(vec![self.converted_from(handle)?])
    }

    /// `to_tensor(constant handle, h)` becomes `constant tensor, to_tensor(h)`.
    ///
    /// Each result of a conversion waits for all its handles, so it is taken apart only if none of them carries an order.
    fn split_conversion(&mut self, conversion: Op) -> Option<Vec<Value>> {
        let handles = self.module[conversion].operands.clone();
        let has_constant = handles.iter().any(|&handle| self.constant_as_tensor(handle).is_some());
        let is_ready =
            |&handle: &Value| self.readiness.is_ready(self.module, self.converted_from(handle).unwrap_or(handle));
        if !has_constant || !handles.iter().all(is_ready) {
            return None;
        }
        Some(handles.iter().map(|&handle| self.convert_alone(conversion, handle)).collect())
    }

    /// A `corert.executeop` of a constant kernel becomes a `corert.const_dense_tensor`.
    fn fold_constant_kernel(&mut self, op: Op) -> Option<Vec<Value>> {
        let [handler] = self.module[op].operands[..] else { return None };
        if !self.is_ready_handler(handler) {
            return None;
        }
        let value = self.dense_value(op)?;
        let mut constant = self.new_op("corert.const_dense_tensor", op, Type::TENSOR_HANDLE);
        constant.attributes.push((self.module.intern_name("value"), value));
        Some(vec![self.emit(constant)])
    }

    /// Whether an op loses no order when it stops waiting for this handler.
    fn is_ready_handler(&self, handler: Value) -> bool {
        let module = &*self.module;
        match module.defining_op(handler) {
            Some(op) if module.is(op, "corert.get_op_handler") => {
                self.readiness.is_ready(module, module[op].operands[0])
            }
            _ => self.readiness.is_ready(module, handler),
        }
    }

    /// The tensor `t`, if `handle` is `to_handle(t)`.
    fn converted_from(&self, handle: Value) -> Option<Value> {
        let source = self.module.defining_op(handle).filter(|&source| self.module.is(source, TO_HANDLE))?;
        if let [tensor] = self.module[source].operands[..] { Some(tensor) } else { None }
    }

    /// If `handle` is a constant, the name of the op that gives the same constant as a tensor.
    fn constant_as_tensor(&self, handle: Value) -> Option<&'static str> {
        let constant = self.module.defining_op(handle)?;
        match &self.module[self.module[constant].name] {
            b"corert.const_dense_tensor" => Some("tfrt_fallback_async.const_dense_tensor"),
            b"corert.const_string_tensor" => Some("tfrt_fallback_async.const_string_tensor"),
            _ => None,
        }
    }

    /// The tensor of one of the handles that `conversion` takes.
    fn convert_alone(&mut self, conversion: Op, handle: Value) -> Value {
        if let Some(name) = self.constant_as_tensor(handle)
            && let Some(original) = self.module.defining_op(handle)
        {
            let mut constant = self.new_op(name, conversion, Type::TENSOR);
            constant.attributes = self.module.attrs(original).to_vec();
            return self.emit(constant);
        }
        if let Some(tensor) = self.converted_from(handle) {
            return tensor;
        }
        let mut single = self.new_op(TO_TENSOR, conversion, Type::TENSOR);
        single.operands.push(handle);
        single.attributes = self.module.attrs(conversion).to_vec();
        self.emit(single)
    }

    /// The elements that `op` gives, if its kernel is a constant and they are dense.
    fn dense_value(&self, op: Op) -> Option<Attr> {
        let module = &*self.module;
        let execute = ExecuteOp::of(module, op)?;
        let def = Kernels::built_in().get(&execute.name())?;
        // As in upstream's pattern, the kernel's name must be written in full.
        if !def.is_constant || execute.name() != def.name() || execute.outputs().len() != 1 {
            return None;
        }
        views::op_attr(module, op, "value").filter(|&value| matches!(module[value], AttrData::Dense { .. }))
    }

    /// Starts an op of one result, with the location of the op that it replaces.
    fn new_op(&mut self, name: &str, replaced: Op, result_type: Type) -> NewOp {
        let mut new = NewOp::new(self.module.intern_name(name), self.module[replaced].location);
        new.result_types.push(result_type);
        new
    }

    /// Adds the op to the block, and gives its result.
    fn emit(&mut self, new: NewOp) -> Value {
        let op = self.module.create_op(new);
        self.new_ops.push(op);
        self.module[op].results.at(0)
    }
}
