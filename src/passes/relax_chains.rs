//! Turning one long chain into a chain for each resource.
//!
//! A run is a row of ops on known resources, prints, checks and draws, each of which alone takes the chain of the one
//! before. Within it, only what conflicts stays in order. Whatever waited for its end waits for all of it, so calls
//! and unknown effects, which end a run, keep their place.

use chainrt_dialect::{Block, Module, Op, Type, Value};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::rewrite::{self, Replacements};
use crate::Device;
use crate::analysis::chains::{Chains, Footprint, State};
use crate::analysis::flow::{Analysis, Touch};
use crate::kernel::Kernels;

const MERGE: &str = "tfrt.merge.chains";
/// Random ops keep their order among themselves, since those of one key share a generator.
const GENERATORS: State = State::Resource(usize::MAX);

#[derive(Default)]
struct Effects {
    footprints: HashMap<Op, Footprint>,
    is_called: bool,
}

pub(super) fn run(module: &mut Module, scope: Op) {
    let analysis = Analysis::of(module, scope, &Kernels::default(), Device::HOST, None);
    let mut blocks = IndexMap::<Block, Effects>::new();
    for visit in analysis.visits() {
        let effects = blocks.entry(visit.summary.block).or_default();
        effects.is_called |= visit.caller.is_some();
        for &(op, touch) in &visit.summary.touches {
            let footprint = effects.footprints.entry(op).or_default();
            footprint.is_unbounded |= touch.resource().is_some_and(|id| !analysis.resources[id].is_distinct());
            footprint.may_write |= matches!(touch, Touch::Write(_) | Touch::Print);
            match touch {
                Touch::Read(id) => footprint.reads.extend([State::Resource(id)]),
                Touch::Write(id) => footprint.writes.extend([State::Resource(id)]),
                Touch::Print => footprint.writes.extend([State::World]),
                Touch::Draw => footprint.writes.extend([GENERATORS]),
                Touch::Check => footprint.has_checks = true,
                Touch::Unknown => footprint.is_unbounded = true,
            }
        }
    }
    blocks.into_iter().for_each(|(block, effects)| relax(module, block, &effects));
}

/// The position of an op's one chain operand, and its chain result.
fn chains_of(module: &Module, op: Op) -> Option<(usize, Value)> {
    let mut positions = module.operand_types(op).enumerate().filter(|operand| operand.1 == Type::CHAIN);
    let (Some((position, _)), None) = (positions.next(), positions.next()) else { return None };
    Some((position, module[op].results.iter().find(|&result| module[result].ty == Type::CHAIN)?))
}

fn relax(module: &mut Module, block: Block, effects: &Effects) {
    let (vouching, mut uses) = (vouching_ops(module, block, effects), HashMap::<Value, usize>::default());
    for op in module[block].ops.iter().flat_map(|&op| module.walk(op)) {
        module[op].operands.iter().for_each(|&operand| *uses.entry(operand).or_default() += 1);
    }
    let footprint = |module: &Module, op: Op| match effects.footprints.get(&op) {
        None if module.is(op, MERGE) && module[op].operands.len() == 1 => Some(Footprint::default()),
        known => known.filter(|it| !it.is_unbounded && !vouching.contains(&op)).cloned(),
    };
    let members: HashMap<Op, _> = module[block]
        .ops
        .iter()
        .filter_map(|&op| Some((op, (chains_of(module, op)?, footprint(module, op)?))))
        .collect();
    let continued: HashSet<Value> = members
        .iter()
        .map(|(&op, ((position, _), _))| module[op].operands[*position])
        .filter(|chain| uses[chain] == 1)
        .collect();
    // The runs in progress, by the chain that continues each.
    let (mut open, mut replacements) = (HashMap::<Value, Chains>::default(), Replacements::default());
    for op in std::mem::take(&mut module[block].ops) {
        let member = members.get(&op).map(|((position, out), footprint)| (*position, *out, footprint));
        let run = member.and_then(|(position, ..)| open.remove(&module[op].operands[position]));
        module.walk(op).collect::<Vec<_>>().into_iter().for_each(|inner| replacements.apply_to(module, inner));
        let Some((position, out, footprint)) = member else {
            module[block].ops.push(op);
            continue;
        };
        let mut run = run.unwrap_or_else(|| Chains::new(module[op].operands[position]));
        if !module.is(op, MERGE) {
            module[op].operands[position] = run.before(footprint, |chains| rewrite::merge(module, block, op, chains));
            run.after(footprint, out);
            module[block].ops.push(op);
        }
        if continued.contains(&out) {
            open.insert(out, run);
        } else if uses.contains_key(&out) {
            replacements.insert(out, run.all(|chains| rewrite::merge(module, block, op, chains)));
        }
    }
    rewrite::drop_unused_chains(module, block);
}

/// The ops whose tensors reach an effect that is not further down their own chain. That effect may rely on the tensor
/// to come after everything before it, so such an op keeps its place.
fn vouching_ops(module: &Module, block: Block, effects: &Effects) -> HashSet<Op> {
    // The first op to take a chain continues its line, and any other starts a new one.
    let (mut line_ends, mut lines) = (HashMap::<Value, Op>::default(), HashMap::<Op, Op>::default());
    for &op in module[block].ops.iter().filter(|&&op| effects.footprints.contains_key(&op) || module.is(op, MERGE)) {
        let line = module[op].operands.iter().find_map(|operand| line_ends.remove(operand)).unwrap_or(op);
        lines.insert(op, line);
        line_ends.extend(
            chains_of(module, op)
                .map(|found| found.1)
                .or(module.is(op, MERGE).then(|| module[op].results.at(0)))
                .map(|out| (out, line)),
        );
    }
    // For each value, the one line of the effects that it reaches, or `None` if there are several.
    let (mut reached, mut vouching) = (HashMap::<Value, Option<Op>>::default(), HashSet::default());
    for (back, &op) in module[block].ops.iter().rev().enumerate() {
        let results = module[op].results.iter().filter(|&result| module[result].ty != Type::CHAIN);
        let below = results.filter_map(|result| reached.get(&result).copied()).reduce(|a, b| a.filter(|_| a == b));
        let own = match lines.get(&op) {
            Some(&line) => Some(Some(line).filter(|&line| below.is_none_or(|below| below == Some(line)))),
            None if back == 0 => effects.is_called.then_some(None),
            None => below,
        };
        vouching.extend((own == Some(None)).then_some(op));
        if let Some(own) = own {
            for &operand in module[op].operands.iter().filter(|&&operand| module[operand].ty != Type::CHAIN) {
                reached.entry(operand).and_modify(|line| *line = line.filter(|_| *line == own)).or_insert(own);
            }
        }
    }
    vouching
}
