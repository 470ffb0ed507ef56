//! The changes that are not the removal of an op. Each is a pair: the places where it can be made, and making it.

use chainrt_dialect::{Attr, Block, Module, Op, Value, ops};
use foldhash::{HashMap, HashSet};

use crate::analysis::calls::CallGraph;
use crate::analysis::control::Functions;
use crate::passes::rewrite::{self, Replacements};

pub(super) fn unreferenced_symbols(module: &Module) -> Vec<Op> {
    let referenced = CallGraph::of(module, module.root).referenced();
    module.children(module.root).filter(|op| !referenced.contains(op)).collect()
}

pub(super) fn remove_symbols(module: &mut Module, symbols: &[Op]) {
    let removed: HashSet<_> = symbols.iter().collect();
    let top = module.body(module.root).expect("the symbols are in it");
    module[top].ops.retain(|op| !removed.contains(op));
}

/// An argument or a result of a function, by its position.
pub(super) struct Port {
    function: Op,
    body: Block,
    position: usize,
}

/// The ports that `positions` names, of the functions whose signatures no caller relies on.
fn ports(module: &Module, positions: impl Fn(Block) -> Vec<usize>) -> Vec<Port> {
    let mut ports = Vec::new();
    for function in unreferenced_symbols(module).into_iter().filter(|&op| module.is(op, ops::FUNC)) {
        if let [body] = module[module[function].regions[0]][..] {
            ports.extend(positions(body).into_iter().map(|position| Port { function, body, position }));
        }
    }
    ports
}

/// Drops the attributes of a port that has been removed, and updates its function's type.
fn forget(module: &mut Module, port: &Port, attributes: &str) {
    if module.attr(port.function, attributes).is_some() {
        let mut remaining = module.array_items(port.function, attributes).to_vec();
        remaining.remove(port.position);
        let is_needed = remaining.iter().any(|&entries| entries != Attr::EMPTY_DICTIONARY);
        let remaining = module.array_attr(remaining);
        module.set_attr(port.function, attributes, remaining);
        let kept =
            module.attrs(port.function).iter().filter(|entry| is_needed || &module[entry.0] != attributes.as_bytes());
        module[port.function].attributes = kept.copied().collect();
    }
    rewrite::update_signature(module, port.function, port.body);
}

pub(super) fn results(module: &Module) -> Vec<Port> {
    let returned = |body: Block| module[body].ops.last().filter(|&&last| module.is(last, ops::RETURN));
    ports(module, |body| (0..returned(body).map_or(0, |&terminator| module[terminator].operands.len())).collect())
}

pub(super) fn drop_results(module: &mut Module, results: &[Port]) {
    for result in results.iter().rev() {
        let terminator = *module[result.body].ops.last().expect("the body returns the result");
        module[terminator].operands.remove(result.position);
        forget(module, result, "res_attrs");
    }
}

pub(super) fn unused_arguments(module: &Module) -> Vec<Port> {
    let use_counts = rewrite::use_counts(module);
    ports(module, |body| {
        let arguments = &module[body].arguments;
        (0..arguments.len()).filter(|&position| use_counts[arguments[position].index()] == 0).collect()
    })
}

pub(super) fn drop_arguments(module: &mut Module, arguments: &[Port]) {
    for argument in arguments.iter().rev() {
        module[argument.body].arguments.remove(argument.position);
        module[argument.body].argument_locations.remove(argument.position);
        forget(module, argument, "arg_attrs");
    }
}

/// Each `tfrt.merge.chains` with the position of each of its operands.
pub(super) fn merged_values(module: &Module) -> Vec<(Op, usize)> {
    let merges = module.walk(module.root).filter(|&op| module.is(op, ops::MERGE_CHAINS));
    merges.flat_map(|op| (0..module[op].operands.len()).map(move |position| (op, position))).collect()
}

pub(super) fn drop_merged_values(module: &mut Module, operands: &[(Op, usize)]) {
    for &(op, position) in operands.iter().rev() {
        module[op].operands.remove(position);
    }
}

/// Each call, branch or loop with each block that it runs, if one run of that block can give the op's results.
pub(super) fn bodies(module: &Module) -> Vec<(Op, Block)> {
    let functions = Functions::of(module, module.root);
    let mut found = Vec::new();
    for op in module.walk(module.root) {
        let fits = |&body: &Block| {
            let returned = module[body].ops.last().map_or(0, |&terminator| module[terminator].operands.len());
            module[body].arguments.len() <= module[op].operands.len() && returned >= module[op].results.len()
        };
        let bodies = functions.control(module, op).into_iter().flat_map(|control| control.bodies);
        found.extend(bodies.filter(fits).map(|body| (op, body)));
    }
    found
}

/// Puts a copy of each block in the place of its op.
pub(super) fn take_bodies(module: &mut Module, bodies: &[(Op, Block)]) {
    let originals: HashMap<Op, _> = bodies.iter().map(|&(op, body)| (op, module[body].clone())).collect();
    let mut replacements = Replacements::default();
    let mut rewritten = Vec::new();
    for block in rewrite::blocks(module, module.root) {
        let mut ops = Vec::new();
        for op in module[block].ops.clone() {
            let Some(body) = originals.get(&op) else {
                ops.push(op);
                continue;
            };
            let passed = body.arguments.iter().rev().zip(module[op].operands.iter().rev());
            let mut copies: HashMap<Value, Value> = passed.map(|(&argument, &operand)| (argument, operand)).collect();
            ops.extend(rewrite::copy_ops(module, &body.ops, &mut copies));
            let terminator = ops.pop().expect("the body ends in a return");
            for (result, &returned) in module[op].results.iter().zip(&module[terminator].operands) {
                replacements.insert(result, returned);
            }
        }
        rewritten.push((block, ops));
    }
    // The blocks change only now, so that every copy above is of the original program.
    for (block, ops) in rewritten {
        module[block].ops = ops;
    }
    replacements.apply_within(module, module.root);
}
