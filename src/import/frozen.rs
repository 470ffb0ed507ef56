//! A `GraphDef` on its own, which says nothing of its inputs and outputs.

use prost::bytes::Bytes;

use super::ImportOptions;
use super::error::{Imported, refuse};
use super::graph::{Entry, Model, Node, NodeId, Parameter, Port};
use super::graph_def::{NamedGraph, decode};
use super::library::Library;
use crate::kernel::{AttrValue, Effect, TensorType};

/// Nodes that are never meant as outputs, although nothing uses them.
const NOT_OUTPUTS: [&str; 5] = ["Const", "NoOp", "Placeholder", "PlaceholderV2", "PlaceholderWithDefault"];

/// The name that TensorFlow 1 gives the op that fills all tables.
const TABLE_INITIALIZER: &str = "init_all_tables";

pub(super) fn read(graph_def: Bytes, options: &ImportOptions) -> Imported<Model> {
    let (graph, library) = NamedGraph::new(decode(graph_def, "GraphDef")?)?;
    model(&graph, library, options)
}

pub(super) fn model(graph: &NamedGraph, library: Library, options: &ImportOptions) -> Imported<Model> {
    let (function, nodes) = (&graph.function, &graph.function.nodes);
    let named = |names: &[String]| -> Imported<Vec<(String, Port)>> {
        names.iter().map(|name| Ok((name.strip_suffix(":0").unwrap_or(name).to_owned(), graph.port(name)?))).collect()
    };
    let first_output = |node: NodeId| (nodes[node].name.clone(), Port { node, index: 0 });
    let outputs = match named(&options.outputs)? {
        given if given.is_empty() => sinks(nodes, options).map(first_output).collect(),
        given => given,
    };
    if outputs.is_empty() {
        refuse!("the graph has {} nodes, and none of them looks like an output; name some with --outputs", nodes.len());
    }
    let results: Vec<Port> = outputs.iter().map(|output| output.1).collect();
    let inputs = match named(&options.inputs)? {
        given if given.is_empty() => {
            let needed = function.extract(&[], &results, &[]).nodes;
            let is_input = |node: &&Node| matches!(&*node.op, "Placeholder" | "PlaceholderV2");
            needed
                .iter()
                .filter(is_input)
                .map(|node| graph.node(&node.name).map(first_output))
                .collect::<Imported<_>>()?
        }
        given => given,
    };
    let feeds: Vec<Port> = inputs.iter().map(|input| input.1).collect();
    let entry = Entry {
        name: "main".to_owned(),
        function: function.extract(&feeds, &results, &[]),
        inputs: inputs.into_iter().map(|(name, port)| Parameter { name, ty: stated_type(&nodes[port.node]) }).collect(),
        outputs: outputs.into_iter().map(|(name, _)| Parameter { name, ty: None }).collect(),
    };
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

/// The nodes that give a value which nothing uses.
fn sinks(nodes: &[Node], options: &ImportOptions) -> impl Iterator<Item = NodeId> {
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
    let gives_value = move |node: &Node| {
        let def = options.kernels.find(&node.op).map(|entry| entry.def);
        let has_none =
            def.is_some_and(|def| def.effect == Effect::Names || def.result_count(&node.attrs).is_ok_and(|n| n == 0));
        let is_pivot = node.op == "Identity" && node.inputs.iter().any(|input| pivots.contains(input));
        !has_none && !is_pivot && !NOT_OUTPUTS.contains(&&*node.op) && node.op != "Exit"
    };
    (0..nodes.len()).filter(move |id| !used.contains(id) && gives_value(&nodes[*id]))
}

fn stated_type(node: &Node) -> Option<TensorType> {
    let dims = if let Some(AttrValue::Shape(dims)) = node.attrs.value("shape") { dims.clone() } else { None };
    Some(TensorType { dtype: node.attrs.get("dtype").ok().filter(|_| node.op.starts_with("Placeholder"))?, dims })
}
