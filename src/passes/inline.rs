//! Replacing `tfrt.call` by the ops of its callee.
//!
//! A call waits for all its operands, and does not run if one is an error. Inlined ops wait only for their own
//! operands, so each effect and each result that would miss an operand of the call is made to wait for it.

use chainrt_core::kernel::Effect;
use chainrt_dialect::limits::MAX_NESTING;
use chainrt_dialect::ops::{self, Effects};
use chainrt_dialect::views::{ExecuteOp, FuncOp};
use chainrt_dialect::{Block, Module, Name, Op, Type, Value};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::rewrite::{self, Replacements};
use crate::analysis::calls::{CallGraph, scopes};
use crate::analysis::effects::EffectTable;
use crate::analysis::readiness::Readiness;

/// Inlining stops once this many ops have been copied, since a row of functions that each call the next twice would grow
/// exponentially.
const MAX_COPIED_OPS: usize = 1 << 20;
/// How deep regions may nest in a function after inlining. The other half of the nesting is left to the modules around it.
const MAX_DEPTH: usize = MAX_NESTING / 2;

/// A function that can be inlined.
#[derive(Clone, Copy)]
struct Callee {
    body: Block,
    op_count: usize,
    /// How deep regions nest in the function.
    depth: usize,
    /// Whether the function has an effect with no operand, which only a call can make wait.
    has_free_effect: bool,
}

struct Inliner<'a> {
    module: &'a mut Module,
    effects: EffectTable<'static>,
    readiness: Readiness,
    /// How often each value of the original module is used.
    use_counts: Vec<u32>,
    /// How many more ops may be copied.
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
        inliner.inline_in_scope(scope);
    }
}

impl Inliner<'_> {
    /// Goes through the functions bottom up, so that a callee's own calls are inlined before it is copied.
    fn inline_in_scope(&mut self, scope: Op) {
        let graph = CallGraph::of(self.module, scope);
        let recursive_calls = graph.recursive_references();
        let mut callees = HashMap::default();
        for function in graph.callees_first() {
            if !self.module.is(function, ops::FUNC) {
                continue;
            }
            self.inline_calls(function, &callees);
            let is_recursive = self.module.walk(function).any(|op| recursive_calls.contains(&op));
            if !is_recursive
                && let Some(name) = self.module.symbol_name(function)
                && let Some(callee) = self.as_callee(function)
            {
                callees.insert(name, callee);
            }
        }
    }

    fn inline_calls(&mut self, function: Op, callees: &HashMap<Name, Callee>) {
        let own_depth = depth(self.module, function);
        for block in rewrite::blocks(self.module, function) {
            for op in std::mem::take(&mut self.module[block].ops) {
                self.replacements.apply_to(self.module, op);
                match called_name(self.module, op).and_then(|name| callees.get(&name)) {
                    Some(callee) if self.may_inline(op, callee, own_depth) => {
                        self.ops_left -= callee.op_count;
                        self.splice(op, callee.body, block);
                    }
                    _ => self.module[block].ops.push(op),
                }
            }
        }
        std::mem::take(&mut self.replacements).apply_within(self.module, function);
    }

    fn may_inline(&self, call: Op, callee: &Callee, caller_depth: usize) -> bool {
        callee.op_count <= self.ops_left
            && callee.depth + caller_depth <= MAX_DEPTH
            && (!callee.has_free_effect || self.pending_operands(call).is_empty())
    }

    /// Describes `function`, unless its ops cannot stand in for a call of it.
    fn as_callee(&self, function: Op) -> Option<Callee> {
        let module = &*self.module;
        let body = FuncOp::of(module, function)?.runnable_body()?;
        let can_be_copied = |op: Op| module[op].successors.is_empty() && !self.may_own_state(op);
        if module.attr(function, "no_inline").is_some() || !module.walk(function).all(can_be_copied) {
            return None;
        }
        Some(Callee {
            body,
            op_count: module.walk(function).count(),
            depth: depth(module, function),
            has_free_effect: module[body].ops.iter().any(|&op| module[op].operands.is_empty() && self.must_wait(op)),
        })
    }

    /// Copies of an op share a kernel by its key. An op of `corert` has no key, so each copy would get a table or a
    /// random stream of its own.
    fn may_own_state(&self, op: Op) -> bool {
        ExecuteOp::of(self.module, op).is_some_and(|execute| execute.is_corert())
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
        let mut copies = self.module[body].arguments.iter().copied().zip(self.module[call].operands.clone()).collect();
        let originals = self.module[body].ops.clone();
        let mut ops = rewrite::copy_ops(self.module, &originals, &mut copies);
        let terminator = ops.pop().expect("the body ends in a return");
        for op in ops {
            if self.must_wait(op) {
                gate.hold(self.module, op);
            }
            gate.propagate(self.module, op);
            self.module[target].ops.push(op);
        }
        for (old, new) in self.module[call].results.iter().zip(self.module[terminator].operands.clone()) {
            let is_unused = self.use_counts.get(old.index()) == Some(&0);
            if !is_unused {
                let new = gate.delayed(self.module, new);
                self.replacements.insert(old, new);
            }
        }
    }
}

/// Makes the inlined ops of one call wait for the call's pending operands.
struct Gate {
    call: Op,
    /// The block that the ops are inlined into.
    target: Block,
    pending: IndexSet<Value>,
    /// For each value so far, the positions in `pending` of the operands that it waits for.
    awaited: HashMap<Value, FixedBitSet>,
    /// A chain that waits for all the pending operands. It is made when it is first needed.
    chain: Option<Value>,
}

impl Gate {
    fn new(call: Op, target: Block, pending: IndexSet<Value>) -> Self {
        let awaited = pending.iter().enumerate().map(|(index, &operand)| (operand, [index].into_iter().collect()));
        Self { call, target, awaited: awaited.collect(), pending, chain: None }
    }

    /// The pending operands that any of `values` waits for.
    fn awaited_by(&self, values: &[Value]) -> FixedBitSet {
        let mut all = FixedBitSet::with_capacity(self.pending.len());
        for awaited in values.iter().filter_map(|value| self.awaited.get(value)) {
            all.union_with(awaited);
        }
        all
    }

    /// Notes that the results of `op` wait for whatever its operands do.
    fn propagate(&mut self, module: &Module, op: Op) {
        let awaited = self.awaited_by(&module[op].operands);
        self.awaited.extend(module[op].results.iter().map(|result| (result, awaited.clone())));
    }

    /// Makes `op` wait for all the pending operands, through its chain if it takes one.
    fn hold(&mut self, module: &mut Module, op: Op) {
        if !self.awaited_by(&module[op].operands).is_full() {
            let position = module.operand_types(op).position(|ty| ty == Type::CHAIN).unwrap_or(0);
            let operand = module[op].operands[position];
            module[op].operands[position] = self.delayed(module, operand);
        }
    }

    /// A value equal to `value` that waits for all the pending operands.
    fn delayed(&mut self, module: &mut Module, value: Value) -> Value {
        if self.awaited_by(&[value]).is_full() {
            return value;
        }
        let pending: Vec<Value> = self.pending.iter().copied().collect();
        let chain = *self.chain.get_or_insert_with(|| rewrite::merge(module, self.target, self.call, &pending));
        let delayed = if module[value].ty == Type::CHAIN && self.pending.contains(&value) {
            chain
        } else {
            rewrite::after(module, self.target, self.call, chain, value)
        };
        self.awaited.insert(delayed, (0..pending.len()).collect());
        delayed
    }
}

fn called_name(module: &Module, op: Op) -> Option<Name> {
    if module.is(op, "tfrt.call") { module.as_symbol(module.attr(op, "callee")?) } else { None }
}

/// How many levels of ops lie inside `op`.
fn depth(module: &Module, op: Op) -> usize {
    module.children(op).map(|child| 1 + depth(module, child)).max().unwrap_or(0)
}
