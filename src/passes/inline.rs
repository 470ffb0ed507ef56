//! Replacing `tfrt.call` by the ops of its callee.
//!
//! A call waits for all its operands, and does not run if one is an error. Inlined ops wait only for their own
//! operands, so each effect and each result that would miss an operand of the call is made to wait for it.

use chainrt_core::kernel::Effect;
use chainrt_dialect::limits::MAX_NESTING;
use chainrt_dialect::ops::{self, Effects, Syntax};
use chainrt_dialect::{Block, Module, Name, NewOp, Op, Type, Value};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::rewrite::{self, Replacements};
use super::scopes;
use crate::analysis::calls::CallGraph;
use crate::analysis::effects::EffectTable;
use crate::analysis::readiness::Readiness;

/// Functions that each call the last twice double in size, so calls stay once this many ops have been copied.
const MAX_COPIED_OPS: usize = 1 << 20;
/// How deep regions may nest in a function after inlining. The other half of the nesting is left to the modules around it.
const MAX_DEPTH: usize = MAX_NESTING / 2;

/// A function that can be inlined.
#[derive(Clone, Copy)]
struct Callee {
    body: Block,
    size: usize,
    depth: usize,
    /// Whether it has an effect with no operand, which only a call can make wait.
    has_free_effect: bool,
}

struct Inliner<'a> {
    module: &'a mut Module,
    effects: EffectTable<'static>,
    readiness: Readiness,
    /// How often each value of the original module is used.
    use_counts: Vec<u32>,
    ops_left: usize,
    replacements: Replacements,
}

pub(super) fn run(module: &mut Module) {
    let mut inliner = Inliner {
        effects: rewrite::effects(module),
        readiness: Readiness::of(module),
        use_counts: rewrite::use_counts(module),
        ops_left: MAX_COPIED_OPS,
        replacements: Replacements::default(),
        module,
    };
    for scope in scopes(inliner.module) {
        let graph = CallGraph::of(inliner.module, scope);
        let recursive = graph.recursive_references();
        let mut callees = HashMap::default();
        for function in graph.callees_first() {
            if !inliner.module.is(function, ops::FUNC) {
                continue;
            }
            inliner.inline_calls(function, &callees);
            if !inliner.module.walk(function).any(|op| recursive.contains(&op)) {
                callees.extend(inliner.module.symbol_name(function).zip(inliner.as_callee(function)));
            }
        }
    }
}

impl Inliner<'_> {
    fn inline_calls(&mut self, function: Op, callees: &HashMap<Name, Callee>) {
        let own_depth = depth(self.module, function);
        for block in rewrite::blocks(self.module, function) {
            for op in std::mem::take(&mut self.module[block].ops) {
                self.replacements.apply_to(self.module, op);
                match called_name(self.module, op).and_then(|name| callees.get(&name)) {
                    Some(callee) if self.may_inline(op, callee, own_depth) => {
                        self.ops_left -= callee.size;
                        self.splice(op, callee.body, block);
                    }
                    _ => self.module[block].ops.push(op),
                }
            }
        }
        std::mem::take(&mut self.replacements).apply_within(self.module, function);
    }

    fn may_inline(&self, call: Op, callee: &Callee, caller_depth: usize) -> bool {
        callee.size <= self.ops_left
            && callee.depth + caller_depth <= MAX_DEPTH
            && (!callee.has_free_effect || self.pending_operands(call).is_empty())
    }

    /// `None` if the ops of the function cannot stand in for a call of it.
    fn as_callee(&self, function: Op) -> Option<Callee> {
        let module = &*self.module;
        let [body] = module[module[function].regions[0]][..] else { return None };
        let ends_in_return = module[body].ops.last().is_some_and(|&last| module.is(last, ops::RETURN));
        let can_be_copied = |op: Op| module[op].successors.is_empty() && !self.may_own_state(op);
        if !ends_in_return || module.attr(function, "no_inline").is_some() || !module.walk(function).all(can_be_copied)
        {
            return None;
        }
        Some(Callee {
            body,
            size: module.walk(function).count(),
            depth: depth(module, function),
            has_free_effect: module[body].ops.iter().any(|&op| module[op].operands.is_empty() && self.must_wait(op)),
        })
    }

    /// Copies of an op share a kernel by its key. An op of `corert` has no key, so each copy would get a table or a
    /// random stream of its own.
    fn may_own_state(&self, op: Op) -> bool {
        self.module[op].def.is_some_and(|def| def.syntax == Syntax::CoreExecute)
            && matches!(self.effects.of(self.module, op), Effect::Names | Effect::Draws | Effect::Unknown)
    }

    /// Whether it can matter when the op runs, or whether it runs at all.
    fn must_wait(&self, op: Op) -> bool {
        let module = &*self.module;
        let effects = module[op].def.map(|def| def.effects);
        if effects == Some(Effects::Terminator) || module.is(op, "tfrt.merge.chains") {
            return false;
        }
        effects == Some(Effects::RunsBodies)
            || module.operand_types(op).any(|ty| ty == Type::CHAIN)
            || !matches!(self.effects.of(module, op), Effect::None | Effect::Names)
    }

    /// The operands of a call that may carry an order or an error.
    fn pending_operands(&self, call: Op) -> IndexSet<Value> {
        let operands = self.module[call].operands.iter().copied();
        operands.filter(|&operand| !self.readiness.is_ready(self.module, operand)).collect()
    }

    /// Appends a copy of `body` to `target` in the place of `call`.
    fn splice(&mut self, call: Op, body: Block, target: Block) {
        let mut gate = Gate::new(call, target, self.pending_operands(call));
        let mut ops = copy_body(self.module, body, call);
        let terminator = ops.pop().expect("the body ends in a return");
        for op in ops {
            if self.must_wait(op) {
                gate.hold(self.module, op);
            }
            gate.follow(self.module, op);
            self.module[target].ops.push(op);
        }
        for (old, new) in self.module[call].results.iter().zip(self.module[terminator].operands.clone()) {
            if self.use_counts.get(old.index()) != Some(&0) {
                let new = gate.pass(self.module, new);
                self.replacements.insert(old, new);
            }
        }
    }
}

/// Makes the inlined ops of one call wait for the call's pending operands.
struct Gate {
    call: Op,
    target: Block,
    pending: IndexSet<Value>,
    /// For each value so far, the pending operands that it waits for.
    awaited: HashMap<Value, FixedBitSet>,
    /// A chain that waits for all the pending operands. It is made when it is first needed.
    chain: Option<Value>,
}

impl Gate {
    fn new(call: Op, target: Block, pending: IndexSet<Value>) -> Self {
        let awaited = pending.iter().enumerate().map(|(index, &operand)| (operand, [index].into_iter().collect()));
        Self { call, target, awaited: awaited.collect(), pending, chain: None }
    }

    fn awaited_by(&self, values: &[Value]) -> FixedBitSet {
        let mut all = FixedBitSet::with_capacity(self.pending.len());
        values.iter().filter_map(|value| self.awaited.get(value)).for_each(|awaited| all.union_with(awaited));
        all
    }

    /// Notes that the results of `op` wait for whatever its operands do.
    fn follow(&mut self, module: &Module, op: Op) {
        let awaited = self.awaited_by(&module[op].operands);
        self.awaited.extend(module[op].results.iter().map(|result| (result, awaited.clone())));
    }

    /// Makes `op` wait for all the pending operands, through its chain if it takes one.
    fn hold(&mut self, module: &mut Module, op: Op) {
        if !self.awaited_by(&module[op].operands).is_full() {
            let position = module.operand_types(op).position(|ty| ty == Type::CHAIN).unwrap_or(0);
            let operand = module[op].operands[position];
            module[op].operands[position] = self.pass(module, operand);
        }
    }

    /// `value`, once all the pending operands are there.
    fn pass(&mut self, module: &mut Module, value: Value) -> Value {
        if self.awaited_by(&[value]).is_full() {
            return value;
        }
        let pending: Vec<Value> = self.pending.iter().copied().collect();
        let chain = *self.chain.get_or_insert_with(|| rewrite::merge(module, self.target, self.call, &pending));
        let passed = if module[value].ty == Type::CHAIN && self.pending.contains(&value) {
            chain
        } else {
            rewrite::after(module, self.target, self.call, chain, value)
        };
        self.awaited.insert(passed, (0..pending.len()).collect());
        passed
    }
}

fn called_name(module: &Module, op: Op) -> Option<Name> {
    if module.is(op, "tfrt.call") { module.as_symbol(module.attr(op, "callee")?) } else { None }
}

fn depth(module: &Module, op: Op) -> usize {
    module.children(op).map(|child| 1 + depth(module, child)).max().unwrap_or(0)
}

/// Copies of the ops of `body`, which take the operands of `call` in the place of its arguments.
fn copy_body(module: &mut Module, body: Block, call: Op) -> Vec<Op> {
    let mut copies: HashMap<Value, Value> =
        module[body].arguments.iter().copied().zip(module[call].operands.iter().copied()).collect();
    let ops: Vec<Op> = module[body].ops.clone().into_iter().map(|op| copy(module, op, &mut copies)).collect();
    for op in ops.iter().flat_map(|&op| module.walk(op)).collect::<Vec<_>>() {
        module[op].operands.iter_mut().for_each(|operand| *operand = copies.get(operand).copied().unwrap_or(*operand));
    }
    ops
}

/// A deep copy that still has the original's operands. `copies` learns the copy of each value that it defines.
fn copy(module: &mut Module, op: Op, copies: &mut HashMap<Value, Value>) -> Op {
    let original = module[op].clone();
    let mut new = NewOp::new(original.name, original.location);
    (new.operands, new.properties) = (original.operands, original.properties);
    (new.result_types, new.attributes) = (module.result_types(op).collect(), module.attrs(op).to_vec());
    for region in original.regions {
        let mut blocks = Vec::new();
        for block in module[region].clone() {
            let (data, new_block) = (module[block].clone(), module.create_block());
            for (argument, location) in data.arguments.into_iter().zip(data.argument_locations) {
                copies.insert(argument, module.add_argument(new_block, module[argument].ty, location));
            }
            module[new_block].ops = data.ops.into_iter().map(|inner| copy(module, inner, copies)).collect();
            blocks.push(new_block);
        }
        new.regions.push(module.create_region(blocks));
    }
    let new = module.create_op(new);
    copies.extend(original.results.iter().zip(module[new].results.iter()));
    new
}
