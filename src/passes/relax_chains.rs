//! Turning one long chain into a chain for each resource.
//!
//! A run is a row of ops with effects, each of which alone takes the chain of the one before. Within a run, only ops
//! that conflict stay in order, and whatever waited for its end waits for all of it. A barrier is an op that keeps its
//! order with every other op of its run. Calls, unknown effects and ops on a resource that has a race are barriers.
//!
//! An order between two effects may also lead through a run by way of values: in at one op, along the chain, and out at
//! a later op. So an op that takes a value from an effect outside its run, or gives one to such an effect, is a barrier
//! too.

use chainrt_core::ir::chains::{Chains, Footprint, State};
use chainrt_core::kernel::Effect;
use chainrt_dialect::ops::Effects;
use chainrt_dialect::views::is_private;
use chainrt_dialect::{Block, Module, Op, Type, Value};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::rewrite::{self, Replacements, operands_within};
use crate::Device;
use crate::analysis::calls::CallGraph;
use crate::analysis::flow::{Analysis, Problem, ResourceId, Touch};
use crate::program::Kernels;

const MERGE: &str = "tfrt.merge.chains";

/// What each op with effects touches, in one block.
type Footprints = HashMap<Op, Footprint>;

pub(super) fn run(module: &mut Module, scope: Op) {
    let called = CallGraph::of(module, scope).referenced();
    let uncalled = module.children(scope).filter(|function| !called.contains(function));
    let entry_bodies: HashSet<Block> = uncalled.filter_map(|function| module.body(function)).collect();
    for (block, footprints) in footprints(module, scope) {
        let mut runs = Runs::of(module, block, footprints);
        runs.bar_entering_orders(module, block);
        runs.bar_leaving_orders(module, block, entry_bodies.contains(&block));
        runs.relax(module, block);
    }
}

/// The footprints of each block, over all the ways in which it can be called.
fn footprints(module: &Module, scope: Op) -> IndexMap<Block, Footprints> {
    let is_public = |function: Op| !is_private(module, function);
    let analysis = Analysis::from_entries(module, scope, Kernels::built_in(), Device::HOST, is_public);
    let racing = racing_resources(&analysis);
    let mut blocks = IndexMap::<Block, Footprints>::new();
    for visit in analysis.visits() {
        let footprints = blocks.entry(visit.summary.block).or_default();
        for &(op, touch) in &visit.summary.touches {
            let footprint = footprints.entry(op).or_default();
            if let Some(id) = touch.resource() {
                footprint.is_unbounded |= !analysis.resources[id].is_distinct() || racing.contains(&id);
            }
            add_touch(footprint, touch);
        }
    }
    let effects = rewrite::effects(module);
    for (&block, footprints) in &mut blocks {
        for &op in module[block].ops.iter().filter(|&&op| effects.of(module, op) == Effect::Unknown) {
            footprints.entry(op).or_default().is_unbounded = true;
        }
    }
    blocks
}

fn add_touch(footprint: &mut Footprint, touch: Touch) {
    match touch {
        Touch::Read(id) => {
            footprint.reads.insert(State::Resource(id));
        }
        Touch::Write(id) | Touch::Draw(id) => {
            footprint.writes.insert(State::Resource(id));
            footprint.may_write = true;
        }
        Touch::UnseededDraw => {}
        Touch::Check => footprint.has_checks = true,
        Touch::Cells(..) | Touch::Unknown => footprint.is_unbounded = true,
    }
}

/// The resources that have a race. An op that races with a run can see the order in which the run touches different
/// resources, so that order must stay.
fn racing_resources(analysis: &Analysis) -> HashSet<ResourceId> {
    let resource = |problem: &Problem| match problem {
        Problem::Race { sites, .. } | Problem::RaceWithin { sites, .. } => sites[0].touch.resource(),
        _ => None,
    };
    analysis.visits().flat_map(|visit| &visit.summary.problems).filter_map(resource).collect()
}

/// An op of a run.
struct Member {
    /// The first op of the run.
    run: Op,
    /// The position of the op's one chain operand.
    chain_position: usize,
    out_chain: Value,
    /// Whether another op of the run takes `out_chain`.
    is_continued: bool,
}

/// The nearest effects that a value comes from, or leads to.
#[derive(Clone, Copy, PartialEq)]
enum NearestEffects {
    None,
    /// All of the effects belong to the run that starts with this op.
    InRun(Op),
    /// The effects belong to several runs, or to none.
    Any,
}

impl NearestEffects {
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    /// Joins what is `known` of each of `values`.
    fn of(values: impl Iterator<Item = Value>, known: &HashMap<Value, Self>) -> Self {
        values.filter_map(|value| known.get(&value).copied()).fold(Self::None, Self::join)
    }

    fn are_within(self, run: Op) -> bool {
        self == Self::None || self == Self::InRun(run)
    }
}

/// The runs of one block. A barrier has an unbounded footprint.
struct Runs {
    members: HashMap<Op, Member>,
    footprints: Footprints,
    use_counts: HashMap<Value, usize>,
}

impl Runs {
    fn of(module: &Module, block: Block, footprints: Footprints) -> Self {
        let mut use_counts = HashMap::<Value, usize>::default();
        for operand in module[block].ops.iter().flat_map(|&op| operands_within(module, op)) {
            *use_counts.entry(operand).or_default() += 1;
        }
        let mut members = HashMap::<Op, Member>::default();
        for &op in &module[block].ops {
            let only_passes_its_chain = module.is(op, MERGE) && module[op].operands.len() == 1;
            if !only_passes_its_chain && !footprints.contains_key(&op) {
                continue;
            }
            let Some(chain_position) = only_chain_operand(module, op) else { continue };
            let Some(out_chain) = module[op].results.iter().find(|&result| module[result].ty == Type::CHAIN) else {
                continue;
            };
            let in_chain = module[op].operands[chain_position];
            let mut run = op;
            if let Some(previous) = module.defining_op(in_chain).and_then(|previous| members.get_mut(&previous))
                && previous.out_chain == in_chain
                && use_counts[&in_chain] == 1
            {
                previous.is_continued = true;
                run = previous.run;
            }
            members.insert(op, Member { run, chain_position, out_chain, is_continued: false });
        }
        Self { members, footprints, use_counts }
    }

    fn make_barrier(&mut self, op: Op) {
        self.footprints.entry(op).or_default().is_unbounded = true;
    }

    /// Makes a barrier of each op that takes a value from an effect outside its run.
    fn bar_entering_orders(&mut self, module: &Module, block: Block) {
        let mut sources = HashMap::<Value, NearestEffects>::default();
        for &op in &module[block].ops {
            let effects = module[op].def.map(|def| def.effects);
            let member = self.members.get(&op);
            let source = match member {
                // A slot is written only once, before it is read, so no effect has to follow a read of it.
                _ if effects == Some(Effects::ReadsSlots) => NearestEffects::of(operands_within(module, op), &sources),
                // A call may give one result after an effect that its chain does not wait for.
                Some(member) if effects != Some(Effects::RunsBodies) => NearestEffects::InRun(member.run),
                _ if self.footprints.contains_key(&op) => NearestEffects::Any,
                _ => NearestEffects::of(operands_within(module, op), &sources),
            };
            sources.extend(module[op].results.iter().map(|result| (result, source)));
            if let Some(member) = member {
                sources.insert(member.out_chain, NearestEffects::InRun(member.run));
                let values = module[op].operands.iter().copied().filter(|&operand| module[operand].ty != Type::CHAIN);
                if !NearestEffects::of(values, &sources).are_within(member.run) {
                    self.make_barrier(op);
                }
            }
        }
    }

    /// Makes a barrier of each op that gives a value to an effect outside its run. A caller counts as one, but nothing
    /// can follow the tensors of an entry before all its ops are done.
    fn bar_leaving_orders(&mut self, module: &Module, block: Block, is_entry: bool) {
        let mut targets = HashMap::<Value, NearestEffects>::default();
        for (index, &op) in module[block].ops.iter().rev().enumerate() {
            let is_return = index == 0;
            let member = self.members.get(&op);
            let target = match member {
                Some(member) => NearestEffects::InRun(member.run),
                None if is_return || self.footprints.contains_key(&op) => NearestEffects::Any,
                None => NearestEffects::of(module[op].results.iter(), &targets),
            };
            for operand in operands_within(module, op) {
                let is_output_of_entry = is_return && is_entry && module[operand].ty != Type::CHAIN;
                if !is_output_of_entry {
                    let known = targets.entry(operand).or_insert(NearestEffects::None);
                    *known = known.join(target);
                }
            }
            if let Some(member) = member {
                let values = module[op].results.iter().filter(|&result| result != member.out_chain);
                if !NearestEffects::of(values, &targets).are_within(member.run) {
                    self.make_barrier(op);
                }
            }
        }
    }

    /// Gives each op of a run only the chains that its footprint needs, and joins all chains at the end of the run.
    fn relax(&self, module: &mut Module, block: Block) {
        let mut chains_by_run = HashMap::<Op, Chains>::default();
        let mut replacements = Replacements::default();
        for op in std::mem::take(&mut module[block].ops) {
            replacements.apply_within(module, op);
            let Some(member) = self.members.get(&op) else {
                module[block].ops.push(op);
                continue;
            };
            let in_chain = module[op].operands[member.chain_position];
            let chains = chains_by_run.entry(member.run).or_insert_with(|| Chains::new(in_chain));
            // A merge of one chain has no footprint, and is left out.
            if let Some(footprint) = self.footprints.get(&op) {
                let awaited = chains.before(footprint, |chains| rewrite::merge(module, block, op, chains));
                module[op].operands[member.chain_position] = awaited;
                chains.after(footprint, member.out_chain);
                module[block].ops.push(op);
            }
            if !member.is_continued && self.use_counts.contains_key(&member.out_chain) {
                let end = chains.all(|chains| rewrite::merge(module, block, op, chains));
                replacements.insert(member.out_chain, end);
            }
        }
        rewrite::drop_unused_chains(module, block);
    }
}

/// The position of an op's chain operand, if it has exactly one.
fn only_chain_operand(module: &Module, op: Op) -> Option<usize> {
    let mut chains = module.operand_types(op).enumerate().filter(|&(_, ty)| ty == Type::CHAIN);
    let (position, _) = chains.next()?;
    chains.next().is_none().then_some(position)
}
