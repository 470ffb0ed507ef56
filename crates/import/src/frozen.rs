//! A `GraphDef` on its own, which says nothing of its inputs and outputs.

use chainrt_core::kernel::{Effect, KernelTable};
use prost::bytes::Bytes;

use super::Options;
use super::error::{Imported, refuse};
use super::graph::{Entry, Model, Node, NodeId, PLACEHOLDER_WITH_DEFAULT, Parameter, Port};
use super::graph_def::{NamedGraph, decode};
use super::library::Library;

/// Nodes that are never meant as outputs, although nothing uses them.
const NOT_OUTPUTS: [&str; 5] = ["Const", "NoOp", "Placeholder", "PlaceholderV2", PLACEHOLDER_WITH_DEFAULT];

/// The name that TensorFlow 1 gives the op that fills all tables.
const TABLE_INITIALIZER: &str = "init_all_tables";

pub(super) fn read(graph_def: Bytes, options: &Options) -> Imported<Model> {
    let (graph, library) = NamedGraph::new(decode(graph_def, "GraphDef")?)?;
    model(&graph, library, options)
}

pub(super) fn model(graph: &NamedGraph, mut library: Library, options: &Options) -> Imported<Model> {
    let function = &graph.function;
    let nodes = &function.nodes;
    let results = if options.outputs.is_empty() {
        sink_results(nodes, &mut library, &options.kernels)?
    } else {
        graph.ports(&options.outputs)?
    };
    if results.is_empty() {
        refuse!("the graph has {} nodes, and none of them looks like an output; name some with --outputs", nodes.len());
    }
    let mut feeds = graph.ports(&options.inputs)?;
    let mut optional = Vec::new();
    if feeds.is_empty() {
        for node in function.extract(&[], &results, &[]).nodes {
            match &*node.op {
                "Placeholder" | "PlaceholderV2" => feeds.push(Port { node: graph.node(&node.name)?, index: 0 }),
                PLACEHOLDER_WITH_DEFAULT => optional.push(node),
                _ => {}
            }
        }
    }
    let name = |port: &Port| match port.index {
        0 => nodes[port.node].name.clone(),
        index => format!("{}:{index}", nodes[port.node].name),
    };
    let inputs = feeds.iter().map(|port| Parameter::new(name(port), nodes[port.node].placeholder_type())).collect();
    let outputs = results.iter().map(|port| Parameter::new(name(port), None)).collect();
    let mut entry = Entry::new("main".to_owned(), function.extract(&feeds, &results, &[]), inputs, outputs);
    if !optional.is_empty() {
        entry.with_fixed_defaults = Some(entry.function.clone());
    }
    // They come last, so that a caller who goes by position can leave them out.
    for node in optional {
        entry.function.add_optional_argument(entry.inputs.len(), &node.name);
        entry.inputs.push(Parameter { ty: node.placeholder_type(), name: node.name, is_optional: true });
    }
    let is_variable = |node: &&Node| matches!(&*node.op, "Variable" | "VariableV2" | "VarHandleOp");
    if let Some(variable) = entry.function.nodes.iter().find(is_variable) {
        refuse!(
            "the graph is not frozen: it has no value for the variable {:?}; freeze it, or export a SavedModel",
            variable.name
        );
    }
    let initializers = graph.node(TABLE_INITIALIZER).iter().map(|&node| function.extract(&[], &[], &[node])).collect();
    Ok(Model { entries: vec![entry], initializers, library, ..Model::default() })
}

/// Every result of each of the [`sinks`].
fn sink_results(nodes: &[Node], library: &mut Library, kernels: &KernelTable) -> Imported<Vec<Port>> {
    let mut results = Vec::new();
    for node in sinks(nodes, kernels) {
        let count = result_count(&nodes[node], library, kernels)?;
        results.extend((0..count).map(|index| Port { node, index }));
    }
    Ok(results)
}

fn result_count(node: &Node, library: &mut Library, kernels: &KernelTable) -> Imported<usize> {
    let callee: String = match &*node.op {
        "While" | "StatelessWhile" => return Ok(node.inputs.len()),
        "PartitionedCall" | "StatefulPartitionedCall" | "BatchFunction" => node.attr("f")?,
        "If" | "StatelessIf" => node.attr("then_branch")?,
        "Case" | "StatelessCase" => node.attr::<Vec<String>>("branches")?.pop().unwrap_or_default(),
        op if library.contains(op) => op.to_owned(),
        op => match kernels.find(op) {
            Some(entry) => return entry.def.result_count(&node.attrs).map_err(|error| node.error(error)),
            // The second output of a `Merge` only says which branch ran. An unknown op cannot run at all.
            None => return Ok(1),
        },
    };
    Ok(library.get(&callee, kernels)?.results.len())
}

/// The nodes that nothing uses, except those that are never meant as outputs.
fn sinks(nodes: &[Node], kernels: &KernelTable) -> Vec<NodeId> {
    let used: foldhash::HashSet<NodeId> = nodes.iter().flat_map(Node::producers).collect();
    // A TensorFlow 1 condition switches its predicate by itself, and leaves identities of all three tensors.
    let mut pivots = foldhash::HashSet::default();
    for (id, node) in nodes.iter().enumerate().filter(|(_, node)| node.op == "Switch") {
        if let [data, predicate] = node.inputs[..]
            && data == predicate
        {
            pivots.extend([predicate, Port { node: id, index: 0 }, Port { node: id, index: 1 }]);
        }
    }
    let gives_value = |node: &Node| {
        let is_handle = kernels.find(&node.op).is_some_and(|entry| entry.def.effect == Effect::Names);
        let is_pivot = node.op == "Identity" && node.inputs.iter().any(|input| pivots.contains(input));
        !is_handle && !is_pivot && !NOT_OUTPUTS.contains(&&*node.op) && node.op != "Exit"
    };
    (0..nodes.len()).filter(|id| !used.contains(id) && gives_value(&nodes[*id])).collect()
}
