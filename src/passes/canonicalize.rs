//! Canonicalization: upstream's patterns, wherever they lose no order.

use chainrt_dialect::ops::Effects;
use chainrt_dialect::views::{self, ExecuteOp};
use chainrt_dialect::{Attr, AttrData, Module, NamedAttr, NewOp, Op, Type, Value};

use super::cse;
use super::rewrite::{self, Replacements};
use crate::analysis::readiness::Readiness;

const TO_TENSOR: &str = "tfrt_fallback_async.corert_tensorhandle_to_fallback_tensor";
const TO_HANDLE: &str = "tfrt_fallback_async.fallback_tensor_to_corert_tensorhandle";

pub(super) fn run(module: &mut Module) {
    rewrite::drop_dead_ops(module);
    let uses = rewrite::use_counts(module);
    let readiness = Readiness::of(module);
    let mut rewriter = Rewriter { module, uses, readiness, replacements: Replacements::default(), ops: Vec::new() };
    for block in rewrite::blocks(rewriter.module, rewriter.module.root) {
        for op in std::mem::take(&mut rewriter.module[block].ops) {
            rewriter.replacements.apply_to(rewriter.module, op);
            if !rewriter.replace(op) {
                rewriter.ops.push(op);
            }
        }
        rewriter.module[block].ops = constants_first(rewriter.module, std::mem::take(&mut rewriter.ops));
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
fn constants_first(module: &Module, mut ops: Vec<Op>) -> Vec<Op> {
    let rest = ops.split_off(ops.iter().take_while(|&&op| is_constant(module, op)).count());
    let (later_constants, others): (Vec<Op>, Vec<Op>) = rest.into_iter().partition(|&op| is_constant(module, op));
    later_constants.into_iter().rev().chain(ops).chain(others).collect()
}

struct Rewriter<'a> {
    module: &'a mut Module,
    uses: Vec<u32>,
    readiness: Readiness,
    replacements: Replacements,
    /// The block so far.
    ops: Vec<Op>,
}

impl Rewriter<'_> {
    /// `true` if a pattern has replaced the op's results.
    fn replace(&mut self, op: Op) -> bool {
        let (module, operands) = (&*self.module, self.module[op].operands.clone());
        let new: Vec<Value> = match (&*module.text(module[op].name), &operands[..]) {
            ("tfrt.merge.chains", &[only])
                if module[only].ty == Type::CHAIN && self.uses.get(only.index()).is_some_and(|&uses| uses > 1) =>
            {
                vec![only]
            }
            (TO_TENSOR, &[handle]) if let Some(tensor) = self.converted_from(handle) => vec![tensor],
            (TO_TENSOR, _) if self.may_split(&operands) => {
                operands.iter().map(|&handle| self.convert_alone(op, handle)).collect()
            }
            ("corert.executeop", &[handler])
                if self.is_ready_handler(handler)
                    && let Some(value) = self.const_value(op) =>
            {
                let attributes = vec![(self.module.intern_name("value"), value)];
                vec![self.emit("corert.const_dense_tensor", op, None, attributes, Type::TENSOR_HANDLE)]
            }
            _ => return false,
        };
        self.module[op].results.iter().zip(new).all(|(old, new)| self.replacements.insert(old, new))
    }

    /// Whether a conversion of these handles has a constant to fold. Each of its results waits for all the handles,
    /// so it is taken apart only if none of them carries an order.
    fn may_split(&self, handles: &[Value]) -> bool {
        let is_ready =
            |&handle: &Value| self.readiness.is_ready(self.module, self.converted_from(handle).unwrap_or(handle));
        handles.iter().any(|&handle| self.as_constant(handle).is_some()) && handles.iter().all(is_ready)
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

    /// The tensor that a handle is the one conversion of.
    fn converted_from(&self, handle: Value) -> Option<Value> {
        let source = self.module.defining_op(handle).filter(|&source| self.module.is(source, TO_HANDLE))?;
        if let [tensor] = self.module[source].operands[..] { Some(tensor) } else { None }
    }

    /// The op that makes a constant handle, and the name of its counterpart for tensors.
    fn as_constant(&self, handle: Value) -> Option<(Op, &'static str)> {
        let source = self.module.defining_op(handle)?;
        match &self.module[self.module[source].name] {
            b"corert.const_dense_tensor" => Some((source, "tfrt_fallback_async.const_dense_tensor")),
            b"corert.const_string_tensor" => Some((source, "tfrt_fallback_async.const_string_tensor")),
            _ => None,
        }
    }

    /// One operand's share of a conversion of several.
    fn convert_alone(&mut self, conversion: Op, handle: Value) -> Value {
        match (self.as_constant(handle), self.converted_from(handle)) {
            (Some((source, name)), _) => {
                self.emit(name, conversion, None, self.module.attrs(source).to_vec(), Type::TENSOR)
            }
            (None, Some(tensor)) => tensor,
            (None, None) => {
                self.emit(TO_TENSOR, conversion, Some(handle), self.module.attrs(conversion).to_vec(), Type::TENSOR)
            }
        }
    }

    /// The value of a `corert.executeop` of `tf.Const`.
    fn const_value(&self, op: Op) -> Option<Attr> {
        let module = &*self.module;
        let is_const = ExecuteOp::of(module, op)?.name() == "tf.Const" && module[op].results.len() == 1;
        let value = views::op_attr(module, op, "value")?;
        (is_const && matches!(module[value], AttrData::Dense { .. })).then_some(value)
    }

    fn emit(
        &mut self,
        name: &str,
        replaced: Op,
        operand: Option<Value>,
        attributes: Vec<NamedAttr>,
        ty: Type,
    ) -> Value {
        let mut new = NewOp::new(self.module.intern_name(name), self.module[replaced].location);
        (new.operands, new.result_types, new.attributes) =
            (operand.into_iter().collect(), [ty].into_iter().collect(), attributes);
        let op = self.module.create_op(new);
        self.ops.push(op);
        self.module[op].results.at(0)
    }
}
