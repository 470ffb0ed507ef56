//! What the passes share. There are no use lists: a pass notes replacements as it goes, and applies them in one sweep.

use chainrt_core::kernel::Effect;
use chainrt_dialect::ops::Syntax;
use chainrt_dialect::{AttrData, Block, Module, NewOp, Op, Region, Type, TypeData, Value};
use foldhash::{HashMap, HashSet};

use crate::analysis::effects::EffectTable;
use crate::program::Kernels;

/// Every block, outer ones first.
pub(crate) fn blocks(module: &Module, root: Op) -> Vec<Block> {
    module.walk(root).flat_map(|op| &module[op].regions).flat_map(|&region| &module[region]).copied().collect()
}

/// The effects of a module's ops. Passes know only the built-in kernels, so any other may touch anything.
pub(super) fn effects(module: &Module) -> EffectTable<'static> {
    EffectTable::new(module, Kernels::built_in())
}

/// Whether MLIR takes the op for pure, whatever kernel it runs. Upstream has no ops for the bare kernels, and so
/// leaves them alone.
pub(super) fn is_declared_pure(module: &Module, op: Op) -> bool {
    module[op].def.is_some_and(|def| def.is_pure() && def.syntax != Syntax::Kernel)
}

/// For each value that is replaced, the value that takes its place, which may be replaced in turn.
#[derive(Default)]
pub(crate) struct Replacements(HashMap<Value, Value>);

impl Replacements {
    /// Says whether the replacement is new. A value is never replaced by itself, which only a graph region could ask for.
    pub fn insert(&mut self, old: Value, new: Value) -> bool {
        let new = self.resolve(new);
        old != new && self.0.insert(old, new).is_none()
    }

    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(&next) = self.0.get(&value) {
            value = next;
        }
        value
    }

    pub fn apply_to(&self, module: &mut Module, op: Op) {
        for operand in &mut module[op].operands {
            *operand = self.resolve(*operand);
        }
    }

    pub fn apply_within(&self, module: &mut Module, root: Op) {
        if !self.0.is_empty() {
            for op in module.walk(root).collect::<Vec<_>>() {
                self.apply_to(module, op);
            }
        }
    }
}

/// The operands of an op, and those of the ops in its regions.
pub(crate) fn operands_within(module: &Module, op: Op) -> impl Iterator<Item = Value> {
    module.walk(op).flat_map(|inner| &module[inner].operands).copied()
}

/// A new op like `op`, with the same operands, but without its regions and successors.
pub(crate) fn shallow_copy(module: &Module, op: Op) -> NewOp {
    NewOp {
        operands: module[op].operands.clone(),
        result_types: module.result_types(op).collect(),
        attributes: module.attrs(op).to_vec(),
        properties: module[op].properties,
        ..NewOp::new(module[op].name, module[op].location)
    }
}

/// How often each value is used, by [`Value::index`].
pub(crate) fn use_counts(module: &Module) -> Vec<u32> {
    let mut counts = vec![0; module.value_count()];
    for operand in operands_within(module, module.root) {
        counts[operand.index()] += 1;
    }
    counts
}

/// Drops the ops that change nothing and whose results are unused, and those that only they used.
pub(super) fn drop_dead_ops(module: &mut Module) {
    let effects = effects(module);
    let is_removable = |op: Op| {
        is_declared_pure(module, op) && matches!(effects.of(module, op), Effect::None | Effect::Names | Effect::Reads)
    };
    let mut counts = use_counts(module);
    let mut dead = HashSet::default();
    let mut candidates: Vec<Op> = module.walk(module.root).collect();
    while let Some(op) = candidates.pop() {
        let is_unused = module[op].results.iter().all(|result| counts[result.index()] == 0);
        if is_unused && is_removable(op) && dead.insert(op) {
            for &operand in &module[op].operands {
                counts[operand.index()] -= 1;
                if counts[operand.index()] == 0 {
                    candidates.extend(module.defining_op(operand));
                }
            }
        }
    }
    for block in blocks(module, module.root) {
        module[block].ops.retain(|op| !dead.contains(op));
    }
}

pub(crate) fn first_chain(module: &Module, values: &[Value]) -> Option<Value> {
    values.iter().copied().find(|&value| module[value].ty == Type::CHAIN)
}

/// Adds an op of one result to the end of a block, with the location of `near`.
pub(super) fn append(module: &mut Module, block: Block, near: Op, name: &str, operands: &[Value], ty: Type) -> Value {
    let mut new = NewOp::new(module.intern_name(name), module[near].location);
    new.operands = operands.into();
    new.result_types.push(ty);
    let op = module.create_op(new);
    module[block].ops.push(op);
    module[op].results.at(0)
}

/// A chain that waits for `values`. If that takes an op, it is [appended](append).
pub(super) fn merge(module: &mut Module, block: Block, near: Op, values: &[Value]) -> Value {
    match *values {
        [only] if module[only].ty == Type::CHAIN => only,
        _ => append(module, block, near, "tfrt.merge.chains", values, Type::CHAIN),
    }
}

/// `value` again, but only once `chain` is ready. The op that gives it is [appended](append).
pub(super) fn after(module: &mut Module, block: Block, near: Op, chain: Value, value: Value) -> Value {
    match module[value].ty {
        Type::CHAIN => merge(module, block, near, &[value, chain]),
        ty => append(module, block, near, "tfrt.alias.value", &[chain, value], ty),
    }
}

/// Drops the ops of a block that only make a chain, if nothing takes it.
pub(super) fn drop_unused_chains(module: &mut Module, block: Block) {
    let mut used = HashSet::<Value>::default();
    let mut kept = Vec::new();
    for op in std::mem::take(&mut module[block].ops).into_iter().rev() {
        let makes_a_chain = module.is(op, "tfrt.merge.chains") || module.is(op, "tfrt.new.chain");
        if !makes_a_chain || used.contains(&module[op].results.at(0)) {
            used.extend(operands_within(module, op));
            kept.push(op);
        }
    }
    module[block].ops = kept.into_iter().rev().collect();
}

/// Gives a function the types of its body's arguments and of what it returns.
pub(crate) fn update_signature(module: &mut Module, function: Op, body: Block) {
    let terminator = *module[body].ops.last().expect("the body ends in a return");
    let ty = TypeData::Function {
        inputs: module.argument_types(body).collect(),
        results: module.operand_types(terminator).collect(),
    };
    let ty = module.intern_type(ty);
    let attr = module.intern_attr(AttrData::Type(ty));
    module.set_attr(function, "function_type", attr);
}

/// Deep copies of `ops`. `copies` has the values that stand for others in them, and learns the copy of each that they
/// define.
pub(crate) fn copy_ops(module: &mut Module, ops: &[Op], copies: &mut HashMap<Value, Value>) -> Vec<Op> {
    let ops: Vec<Op> = ops.iter().map(|&op| copy_op(module, op, copies)).collect();
    for op in ops.iter().flat_map(|&op| module.walk(op)).collect::<Vec<_>>() {
        for operand in &mut module[op].operands {
            *operand = copies.get(operand).copied().unwrap_or(*operand);
        }
    }
    ops
}

/// A deep copy that still has the original's operands. `copies` learns the copy of each value that it defines.
fn copy_op(module: &mut Module, op: Op, copies: &mut HashMap<Value, Value>) -> Op {
    let mut new = shallow_copy(module, op);
    for region in module[op].regions.clone() {
        new.regions.push(copy_region(module, region, copies));
    }
    let copy = module.create_op(new);
    copies.extend(module[op].results.iter().zip(module[copy].results.iter()));
    copy
}

fn copy_region(module: &mut Module, region: Region, copies: &mut HashMap<Value, Value>) -> Region {
    let mut blocks = Vec::new();
    for block in module[region].clone() {
        let original = module[block].clone();
        let copy = module.create_block();
        for (argument, location) in original.arguments.into_iter().zip(original.argument_locations) {
            copies.insert(argument, module.add_argument(copy, module[argument].ty, location));
        }
        module[copy].ops = original.ops.into_iter().map(|op| copy_op(module, op, copies)).collect();
        blocks.push(copy);
    }
    module.create_region(blocks)
}
