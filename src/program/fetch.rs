//! Making an intermediate value a result of its function.

use chainrt_core::error::{Error, Result};
use chainrt_dialect::conventions::{INDEX_PATH, defined_functions};
use chainrt_dialect::limits::MAX_FOLLOWED_DEPTH;
use chainrt_dialect::names::{names_node, node_name, split_output};
use chainrt_dialect::views::FuncOp;
use chainrt_dialect::{Attr, Module, Name, NewOp, Op, Region, Type, Value, ops, suggest};
use foldhash::HashMap;

use crate::passes::rewrite::{Replacements, shallow_copy, update_signature};

/// What is added to the name of a function that gives a fetched value besides its own results.
const SUFFIX: &str = ".fetched";

pub(crate) fn function_named(module: &Module, name: &str) -> Result<Op> {
    let named = || defined_functions(module).filter_map(|op| Some((op, &module[module.symbol_name(op)?])));
    named().find(|found| found.1 == name.as_bytes()).map(|found| found.0).ok_or_else(|| {
        let hint = suggest::hint(name, named().filter_map(|found| str::from_utf8(found.1).ok()));
        Error::Invalid(format!("there is no function @{name}{hint}"))
    })
}

pub(crate) fn fetch(module: &mut Module, function_name: &str, name: &str) -> Result<()> {
    let entry = function_named(module, function_name)?;
    let functions = defined_functions(module).filter_map(|op| Some((module.symbol_name(op)?, op))).collect();
    let mut search = Search { module, functions, searched: HashMap::default() };
    let found = search.within(entry, name, 0).and_then(|found| found.ok_or_else(|| not_found(module, name)));
    let Found { calls, mut value } =
        found.map_err(|reason| Error::Invalid(format!("cannot fetch {name:?}: {reason}")))?;
    for call in calls {
        value = pass_out(module, call, value);
    }

    let mut described = module.array_items(entry, "res_attrs").to_vec();
    described.resize(module.signature(entry).unwrap_or_default().1.len(), Attr::EMPTY_DICTIONARY);
    let label = module.string_attr(name);
    let label = (module.intern_name(INDEX_PATH), module.array_attr([label]));
    described.push(module.dictionary_attr(vec![label]));
    let described = module.array_attr(described);
    module.set_attr(entry, "res_attrs", described);
    add_result(module, entry, value);
    Ok(())
}

fn not_found(module: &Module, name: &str) -> String {
    let nodes = module.walk(module.root).filter_map(|op| node_name(module, op));
    let hint = suggest::hint(split_output(name).0, nodes);
    format!("outside its loops and branches, the entry has no such node or value{hint}")
}

fn add_result(module: &mut Module, function: Op, value: Value) {
    let body = module.body(function).expect("the function defines a value");
    let terminator = *module[body].ops.last().expect("the function defines a value");
    module[terminator].operands.push(value);
    update_signature(module, function, body);
}

/// Makes a value of a callee the last result of `call`, and gives that result.
///
/// The callee's ops move to a new function, and the callee becomes a call of that. So its other callers see no change,
/// and no op is copied, which would split the state of one that has no key.
fn pass_out(module: &mut Module, Call { caller, op: call, callee }: Call, value: Value) -> Value {
    let mut name = module.text(module.symbol_name(callee).expect("a callee has a name")).into_owned();
    while module.find_name(&name).is_some() {
        name += SUFFIX;
    }
    let mut extended = NewOp::new(module[callee].name, module[callee].location);
    extended.regions = module[callee].regions.clone();
    let extended = module.create_op(extended);
    for (attribute, text) in [("sym_name", &*name), ("sym_visibility", "private")] {
        let text = module.string_attr(text);
        module.set_attr(extended, attribute, text);
    }
    add_result(module, extended, value);
    let top = module.body(module.root).expect("the module holds functions");
    module[top].ops.push(extended);

    let mut new = shallow_copy(module, call);
    new.result_types.push(module[value].ty);
    let name = module.intern_name(name);
    new.attributes.push((module.intern_name("callee"), module.symbol_attr(name)));
    module[callee].regions[0] = forwarding_body(module, extended, new.clone());

    let new_call = module.create_op(new);
    let mut replacements = Replacements::default();
    for (old, new) in module[call].results.iter().zip(module[new_call].results.iter()) {
        module[new].name = module[old].name;
        replacements.insert(old, new);
    }
    let body = module.body(caller).expect("the caller holds the call");
    module[body].ops.iter_mut().filter(|op| **op == call).for_each(|op| *op = new_call);
    replacements.apply_within(module, caller);
    module[new_call].results.iter().next_back().expect("a result was added")
}

/// A body that makes `call` of `extended` with its own arguments, and returns all its results but the last.
fn forwarding_body(module: &mut Module, extended: Op, mut call: NewOp) -> Region {
    let location = module[extended].location;
    let block = module.create_block();
    call.operands.clear();
    for original in module[module.body(extended).expect("it has the callee's body")].arguments.clone() {
        let argument = module.add_argument(block, module[original].ty, location);
        module[argument].name = module[original].name;
        call.operands.push(argument);
    }
    let call = module.create_op(NewOp { location, ..call });
    let mut terminator = NewOp::new(module.intern_name(ops::RETURN), location);
    terminator.operands.extend(module[call].results.iter().take(module[call].results.len() - 1));
    module[block].ops = vec![call, module.create_op(terminator)];
    module.create_region(vec![block])
}

#[derive(Clone, Copy)]
struct Call {
    caller: Op,
    op: Op,
    callee: Op,
}

#[derive(Clone)]
struct Found {
    /// The calls that lead to the value, the innermost first.
    calls: Vec<Call>,
    value: Value,
}

/// A search through the calls that an entry always makes.
struct Search<'a> {
    module: &'a Module,
    functions: HashMap<Name, Op>,
    /// What each function has under each name. A search that is in progress has nothing, which ends a recursion.
    searched: HashMap<(Op, &'a str), Option<Found>>,
}

impl<'a> Search<'a> {
    /// A function's own values hide those of its callees.
    fn within(&mut self, function: Op, name: &'a str, depth: usize) -> Result<Option<Found>, String> {
        if let Some(known) = self.searched.get(&(function, name)) {
            return Ok(known.clone());
        }
        self.searched.insert((function, name), None);
        let found = match find(self.module, function, name)? {
            Some(value) => Some(Found { calls: Vec::new(), value }),
            None if depth < MAX_FOLLOWED_DEPTH => self.in_callees(function, name, depth)?,
            None => None,
        };
        self.searched.insert((function, name), found.clone());
        Ok(found)
    }

    fn in_callees(&mut self, caller: Op, name: &'a str, depth: usize) -> Result<Option<Found>, String> {
        let module = self.module;
        let mut matches = Vec::new();
        for op in module.children(caller).filter(|&op| module.is(op, "tfrt.call")) {
            let callee = module.attr(op, "callee").and_then(|symbol| self.functions.get(&module.as_symbol(symbol)?));
            let Some(callee) = callee.and_then(|&callee| FuncOp::of(module, callee)) else { continue };
            let names_the_call = |first: &str| {
                let is_result = |result: Value| {
                    module[result].name.is_some_and(|it| module.text(it) == first.trim_start_matches('%'))
                };
                callee.name().trim_end_matches(SUFFIX) == first.trim_start_matches('@')
                    || module[op].results.iter().any(is_result)
            };
            let rest = name.split_once('/').filter(|(first, _)| names_the_call(first)).map_or(name, |(_, rest)| rest);
            if let Some(mut found) = self.within(callee.op(), rest, depth + 1)? {
                found.calls.push(Call { caller, op, callee: callee.op() });
                matches.push((op, found));
            }
        }
        if matches.len() > 1 {
            let lines: Vec<_> =
                matches.iter().take(5).map(|(op, _)| module[*op].location.position.line.to_string()).collect();
            return Err(format!(
                "{} calls lead to it, on lines {}; choose one as RESULT/{name}, with the name of one of that call's results",
                matches.len(),
                lines.join(", ")
            ));
        }
        Ok(matches.pop().map(|(_, found)| found))
    }
}

/// Finds the value that `name` means, by an op's location or else by an SSA name.
fn find(module: &Module, function: Op, name: &str) -> Result<Option<Value>, String> {
    let (node, index) = split_output(name);
    let tensors = |op: Op| module[op].results.iter().filter(|&result| module[result].ty == Type::TENSOR);
    let located = || {
        let ops = module.children(function).filter(|&op| tensors(op).next().is_some());
        ops.filter_map(|op| Some((op, node_name(module, op)?)))
    };
    let has_ssa_name =
        |value: &Value| module[*value].name.is_some_and(|ssa| module.text(ssa) == node.trim_start_matches('%'));
    let mut matches: Vec<_> = located().filter(|found| names_node(name, found.1)).collect();
    let exact = matches.iter().rfind(|found| found.1 == node).map(|found| found.0);
    matches.dedup_by_key(|found| found.1);
    let outputs: Vec<Value> = match (exact, &matches[..]) {
        (Some(op), _) => tensors(op).collect(),
        (_, [(_, only)]) => {
            located().rfind(|found| found.1 == *only).into_iter().flat_map(|found| tensors(found.0)).collect()
        }
        (_, []) => module.children(function).flat_map(tensors).filter(has_ssa_name).collect(),
        _ => {
            let names: Vec<_> = matches.iter().take(5).map(|found| found.1).collect();
            return Err(format!("{} nodes have names that end so, such as {names:?}", matches.len()));
        }
    };
    match outputs.get(index) {
        Some(&value) => Ok(Some(value)),
        None if outputs.is_empty() => Ok(None),
        None => Err(format!("the node has {} outputs", outputs.len())),
    }
}
