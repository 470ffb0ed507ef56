//! Common subexpression elimination, within each block.

use chainrt_core::kernel::Effect;
use chainrt_dialect::{Module, Name, NamedAttr, Op, Type, Value};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::rewrite::{self, Replacements};

pub(super) fn run(module: &mut Module) {
    let effects = rewrite::effects(module);
    share_equal_ops(module, |module, op| {
        rewrite::is_declared_pure(module, op) && effects.of(module, op) == Effect::None
    });
    rewrite::drop_dead_ops(module);
}

/// All that two ops must have in common to give the same results.
#[derive(PartialEq, Eq, Hash)]
struct Expression {
    name: Name,
    operands: SmallVec<[Value; 4]>,
    attributes: Box<[NamedAttr]>,
    result_types: SmallVec<[Type; 4]>,
}

impl Expression {
    fn of(module: &Module, op: Op) -> Self {
        Self {
            name: module[op].name,
            operands: module[op].operands.clone(),
            attributes: module[op].attributes.clone(),
            result_types: module.result_types(op).collect(),
        }
    }
}

/// Replaces each op that `may_share` by the first of its block that is the same [`Expression`].
pub(super) fn share_equal_ops(module: &mut Module, may_share: impl Fn(&Module, Op) -> bool) {
    let mut replacements = Replacements::default();
    for block in rewrite::blocks(module, module.root) {
        let mut first_ops = HashMap::default();
        for op in std::mem::take(&mut module[block].ops) {
            let mut first = op;
            if may_share(module, op) {
                replacements.apply_to(module, op);
                first = *first_ops.entry(Expression::of(module, op)).or_insert(op);
            }
            if first == op {
                module[block].ops.push(op);
                continue;
            }
            for (old, new) in module[op].results.iter().zip(module[first].results.iter()) {
                replacements.insert(old, new);
            }
        }
    }
    replacements.apply_within(module, module.root);
}
