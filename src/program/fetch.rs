//! Making an intermediate value a result of its function.

use chainrt_core::error::{Error, Result};
use chainrt_dialect::conventions::INDEX_PATH;
use chainrt_dialect::names::{names_node, node_name, split_output};
use chainrt_dialect::{Attr, AttrData, Module, Op, Type, TypeData, Value, suggest};

pub(crate) fn function_named(module: &Module, name: &str) -> Result<Op> {
    let named = || {
        chainrt_dialect::conventions::defined_functions(module)
            .filter_map(|op| Some((op, &module[module.symbol_name(op)?])))
    };
    named().find(|found| found.1 == name.as_bytes()).map(|found| found.0).ok_or_else(|| {
        let hint = suggest::hint(name, named().filter_map(|found| str::from_utf8(found.1).ok()));
        Error::Invalid(format!("there is no function @{name}{hint}"))
    })
}

pub(crate) fn fetch(module: &mut Module, function_name: &str, name: &str) -> Result<()> {
    let function = function_named(module, function_name)?;
    let value =
        find(module, function, name).map_err(|reason| Error::Invalid(format!("cannot fetch {name:?}: {reason}")))?;
    let terminator = module.children(function).next_back().expect("the function defines a value");
    module[terminator].operands.push(value);
    let (inputs, results) = module.signature(function).unwrap_or_default();
    let mut described = match module.attr(function, "res_attrs").and_then(|list| module.as_array(list)) {
        Some(described) => described.to_vec(),
        None => vec![Attr::EMPTY_DICTIONARY; results.len()],
    };
    let ty = TypeData::Function { inputs: inputs.into(), results: [results, &[module[value].ty]].concat().into() };
    let (ty, label) = (module.intern_type(ty), module.string_attr(name));
    let entry = (module.intern_name(INDEX_PATH), module.array_attr([label]));
    described.push(module.dictionary_attr(vec![entry]));
    let (ty, described) = (module.intern_attr(AttrData::Type(ty)), module.array_attr(described));
    module.set_attr(function, "function_type", ty);
    module.set_attr(function, "res_attrs", described);
    Ok(())
}

/// Finds the value that `name` means, by an op's location or else by an SSA name.
fn find(module: &Module, function: Op, name: &str) -> Result<Value, String> {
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
        Some(&value) => Ok(value),
        None if outputs.is_empty() => Err(format!(
            "outside its loops and branches, the entry has no such node or value{}",
            suggest::hint(node, located().map(|found| found.1))
        )),
        None => Err(format!("the node has {} outputs", outputs.len())),
    }
}
