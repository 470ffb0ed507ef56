//! Replacing `tfrt.call` by the ops of its callee.

use chainrt_dialect::ops::{self, Effects};
use chainrt_dialect::{Block, Module, Name, NewOp, Op, Type, Value};
use foldhash::{HashMap, HashSet};

use super::rewrite::{self, Replacements};
use crate::analysis::calls::CallGraph;
use crate::limits::MAX_NESTING;

/// Functions that each call the last twice double in size, so calls stay once this many ops have been copied.
const MOST_COPIED: usize = 1 << 20;

/// A function that can be inlined.
#[derive(Clone, Copy)]
struct Inlinable {
    body: Block,
    size: usize,
    depth: usize,
}

pub(super) fn run(module: &mut Module, scope: Op) {
    let graph = CallGraph::of(module, scope);
    let (recursive, mut budget) = (graph.recursive_references(), MOST_COPIED);
    let mut inlinable = HashMap::<Name, Inlinable>::default();
    // Half the nesting is left to the modules around the function.
    let room = MAX_NESTING / 2;
    for function in graph.callees_first().into_iter().filter(|&op| module.is(op, ops::FUNC)).collect::<Vec<_>>() {
        let (mut replacements, own_depth) = (Replacements::default(), depth(module, function));
        for block in rewrite::blocks(module, function) {
            for op in std::mem::take(&mut module[block].ops) {
                let name = module
                    .attr(op, "callee")
                    .and_then(|callee| module.as_symbol(callee))
                    .filter(|_| module.is(op, "tfrt.call"));
                let callee = name
                    .and_then(|name| inlinable.get(&name))
                    .filter(|callee| callee.size <= budget && callee.depth + own_depth <= room);
                match callee {
                    Some(callee) => {
                        budget -= callee.size;
                        splice(module, op, callee.body, block, &mut replacements);
                    }
                    None => module[block].ops.push(op),
                }
            }
        }
        replacements.apply_within(module, function);
        let is_recursive = module.walk(function).any(|op| recursive.contains(&op));
        if let Some((name, body)) =
            module.symbol_name(function).zip(simple_body(module, function)).filter(|_| !is_recursive)
        {
            inlinable
                .insert(name, Inlinable { body, size: module.walk(function).count(), depth: depth(module, function) });
        }
    }
}

fn depth(module: &Module, op: Op) -> usize {
    module.children(op).map(|child| 1 + depth(module, child)).max().unwrap_or(0)
}

/// The one block of a function whose ops can stand in for a call of it.
fn simple_body(module: &Module, function: Op) -> Option<Block> {
    let [body] = module[module[function].regions[0]][..] else { return None };
    let ends_in_return = module[body].ops.last().is_some_and(|&last| module.is(last, ops::RETURN));
    let has_branches = module.walk(function).any(|op| !module[op].successors.is_empty());
    (ends_in_return
        && !has_branches
        && module.attr(function, "no_inline").is_none()
        && effects_follow_chains(module, body))
    .then_some(body)
}

/// A call waits for all its operands, but its inlined ops wait only for their own. So each op with effects must
/// depend on every chain argument, or it could overtake something that the caller put before it.
fn effects_follow_chains(module: &Module, body: Block) -> bool {
    module[body].arguments.iter().filter(|&&argument| module[argument].ty == Type::CHAIN).all(|&chain| {
        let mut after: HashSet<Value> = [chain].into_iter().collect();
        module[body].ops.iter().all(|&op| {
            let follows = module[op].operands.iter().any(|operand| after.contains(operand));
            after.extend(module[op].results.iter().filter(|_| follows));
            follows
                || module[op].def.is_some_and(|def| def.effects != Effects::Effectful)
                || module[op].operands.is_empty()
        })
    })
}

/// Appends a copy of `body` to `target` in the place of `call`.
fn splice(module: &mut Module, call: Op, body: Block, target: Block, replacements: &mut Replacements) {
    let mut copies: HashMap<Value, Value> =
        module[body].arguments.iter().copied().zip(module[call].operands.iter().copied()).collect();
    let mut ops: Vec<Op> = module[body].ops.clone().into_iter().map(|op| copy(module, op, &mut copies)).collect();
    for op in ops.iter().flat_map(|&op| module.walk(op)).collect::<Vec<_>>() {
        module[op].operands.iter_mut().for_each(|operand| *operand = copies.get(operand).copied().unwrap_or(*operand));
    }
    let returned = ops.pop().map(|terminator| module[terminator].operands.clone()).unwrap_or_default();
    for (old, new) in module[call].results.iter().zip(returned) {
        replacements.insert(old, new);
    }
    module[target].ops.extend(ops);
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
