//! Dropping some results of an entry, with the ops that only they need.

use chainrt_core::kernel::Effect;
use chainrt_dialect::ops::Effects;
use chainrt_dialect::{Block, Module, Op, Type, Value};
use foldhash::HashSet;

use super::rewrite::{Replacements, update_signature, use_counts};
use crate::analysis::effects::{EffectTable, leaves_no_trace};
use crate::program::Kernels;

/// Keeps the results of `function` for which `is_kept` holds. Nothing may call the function.
///
/// An op goes only if it loses its last use, so one that is there just to check its operands stays. No op is added.
pub(crate) fn prune(module: &mut Module, function: Op, is_kept: &[bool], kernels: &Kernels) {
    let body = module.body(function).expect("an entry has a body");
    let terminator = *module[body].ops.last().expect("a body ends in a return");
    let results = module[terminator].operands.clone();
    let unwanted = results.iter().zip(is_kept).filter(|(_, is_kept)| !**is_kept).map(|(&result, _)| result).collect();
    let dead = needed_only_by(module, function, body, unwanted, kernels);

    let mut bypasses = Replacements::default();
    for &op in &dead {
        for (result, operand) in
            chains(module, module[op].results.iter()).zip(only_chain_operand(module, op).iter().cycle())
        {
            bypasses.insert(result, *operand);
        }
    }
    module[body].ops.retain(|op| !dead.contains(op));
    module[terminator].operands = kept(&results, is_kept).collect();
    bypasses.apply_within(module, function);
    update_signature(module, function, body);
    if module.attr(function, "res_attrs").is_some() {
        let described: Vec<_> = kept(module.array_items(function, "res_attrs"), is_kept).collect();
        let described = module.array_attr(described);
        module.set_attr(function, "res_attrs", described);
    }
}

fn kept<'a, T: Copy>(items: &'a [T], is_kept: &'a [bool]) -> impl Iterator<Item = T> + 'a {
    items.iter().zip(is_kept).filter(|(_, is_kept)| **is_kept).map(|(&item, _)| item)
}

fn chains(module: &Module, values: impl Iterator<Item = Value>) -> impl Iterator<Item = Value> {
    values.filter(|&value| module[value].ty == Type::CHAIN)
}

fn only_chain_operand(module: &Module, op: Op) -> Option<Value> {
    let mut operands = chains(module, module[op].operands.iter().copied());
    operands.next().filter(|_| operands.next().is_none())
}

/// The ops of `body` that have no use left once each of `released` has lost one.
fn needed_only_by(
    module: &Module,
    function: Op,
    body: Block,
    mut released: Vec<Value>,
    kernels: &Kernels,
) -> HashSet<Op> {
    let effects = EffectTable::new(module, kernels);
    // Without a write there is no order to keep, so a chain can pass an op by, and a call or a loop can go whole.
    let is_traceless = leaves_no_trace(module, function, kernels);
    let own: HashSet<Op> = module[body].ops.iter().copied().collect();
    let is_removable = |op: Op| {
        let runs_bodies = module[op].def.is_some_and(|def| def.effects == Effects::RunsBodies);
        let is_harmless = matches!(effects.of(module, op), Effect::None | Effect::Reads | Effect::Checks);
        own.contains(&op) && is_harmless && (is_traceless || !runs_bodies)
    };
    let mut uses = use_counts(module);
    let mut dead = HashSet::default();
    while let Some(value) = released.pop() {
        uses[value.index()] -= 1;
        let Some(op) = module.defining_op(value).filter(|&op| is_removable(op)) else { continue };
        let can_bypass = is_traceless && only_chain_operand(module, op).is_some();
        let is_spare = |result: Value| uses[result.index()] == 0 || (can_bypass && module[result].ty == Type::CHAIN);
        if module[op].results.iter().all(is_spare) && dead.insert(op) {
            // The op's chain keeps its users, or is left to whatever made it.
            let operands = super::rewrite::operands_within(module, op);
            released.extend(operands.filter(|&operand| module[operand].ty != Type::CHAIN));
        }
    }
    dead
}
