//! Common subexpression elimination, within each block.

use std::collections::hash_map::Entry;

use chainrt_core::kernel::Effect;
use chainrt_dialect::{Module, Op, Type};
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

/// Replaces each op that `may_share` by an earlier one with the same name, operands, attributes and result types.
pub(super) fn share_equal_ops(module: &mut Module, may_share: impl Fn(&Module, Op) -> bool) {
    let mut replacements = Replacements::default();
    for block in rewrite::blocks(module, module.root) {
        let mut seen = HashMap::default();
        let mut ops = std::mem::take(&mut module[block].ops);
        ops.retain(|&op| {
            if !may_share(module, op) {
                return true;
            }
            replacements.apply_to(module, op);
            let types: SmallVec<[Type; 4]> = module.result_types(op).collect();
            match seen.entry((module[op].name, module[op].operands.clone(), module[op].attributes.clone(), types)) {
                Entry::Vacant(first) => *first.insert(op) == op,
                Entry::Occupied(first) => {
                    for (old, new) in module[op].results.iter().zip(module[*first.get()].results.iter()) {
                        replacements.insert(old, new);
                    }
                    false
                }
            }
        });
        module[block].ops = ops;
    }
    replacements.apply_within(module, module.root);
}
