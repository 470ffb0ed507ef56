//! From `GraphDef` and `FunctionDef` messages to graphs.

use chainrt_core::kernel::{AttrValue, KernelTable};
use chainrt_core::tensor::DType;
use chainrt_core::tensor::proto::TensorProto;
use chainrt_dialect::limits::MAX_RESULTS;
use chainrt_dialect::suggest;
use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;

use super::error::{ImportError, Imported, refuse};
use super::graph::{ARGUMENT, Constant, Function, Node, NodeId, Port};
use super::library::Library;
use super::proto::{self, AttrKind, FunctionDef, FunctionHeader, GraphDef, NodeDef};

pub(super) fn decode<T: Message + Default>(bytes: Bytes, noun: &str) -> Imported<T> {
    T::decode(bytes).map_err(|error| ImportError::Model(format!("the {noun} is truncated or damaged ({error})")))
}

/// A model's main graph, whose nodes are found by name.
pub(super) struct NamedGraph {
    pub function: Function,
    ids: HashMap<String, NodeId>,
}

impl NamedGraph {
    pub fn new(graph_def: GraphDef) -> Imported<(Self, Library)> {
        let mut library = Library::default();
        for function in graph_def.library.into_iter().flat_map(|library| library.function) {
            let header: FunctionHeader = decode(function.clone(), "function library")?;
            library.add_serialized(header.signature.unwrap_or_default(), function);
        }
        let (mut graph, inputs) = Self::unconnected(Vec::new(), graph_def.node)?;
        graph.connect(&inputs, Self::port)?;
        let version = graph_def.versions.unwrap_or_default().producer;
        graph.function.nodes.iter_mut().for_each(|node| node.upgrade_from(version.into()));
        Ok((graph, library))
    }

    /// The names of the nodes differ.
    pub fn of(function: Function) -> Self {
        Self { ids: function.nodes.iter().map(|node| node.name.clone()).zip(0..).collect(), function }
    }

    /// Makes a graph whose nodes have no edges yet, and gives the names of each node's inputs with it.
    fn unconnected(mut nodes: Vec<Node>, definitions: Vec<NodeDef>) -> Imported<(Self, Vec<Vec<String>>)> {
        let mut inputs = vec![Vec::new(); nodes.len()];
        for mut definition in definitions {
            inputs.push(std::mem::take(&mut definition.input));
            nodes.push(node(definition));
        }
        let mut ids = HashMap::default();
        for (id, node) in nodes.iter().enumerate() {
            // An argument and a node may share a name, since only the node is ever named with an output.
            let key = if node.op == ARGUMENT { format!("{}:", node.name) } else { node.name.clone() };
            if ids.insert(key, id).is_some() {
                refuse!("two nodes are named {:?}", node.name);
            }
        }
        Ok((Self { function: Function { nodes, ..Function::default() }, ids }, inputs))
    }

    fn connect(&mut self, inputs: &[Vec<String>], port: impl Fn(&Self, &str) -> Imported<Port>) -> Imported<()> {
        for (id, names) in inputs.iter().enumerate() {
            for name in names {
                let blame = |error: ImportError| self.function.nodes[id].error(error);
                match name.strip_prefix('^') {
                    Some(name) => {
                        let control = self.argument(name).map_or_else(|| self.node(name), Ok).map_err(blame)?;
                        self.function.nodes[id].controls.push(control);
                    }
                    None => {
                        let input = port(self, name).map_err(blame)?;
                        self.function.nodes[id].inputs.push(input);
                    }
                }
            }
        }
        Ok(())
    }

    fn argument(&self, name: &str) -> Option<NodeId> {
        (!self.ids.contains_key(name)).then(|| self.ids.get(&format!("{name}:")).copied()).flatten()
    }

    pub fn node(&self, name: &str) -> Imported<NodeId> {
        self.ids.get(name).copied().ok_or_else(|| {
            let hint = suggest::hint(name, self.function.nodes.iter().map(|node| &*node.name));
            ImportError::Model(format!("the graph has no node {name:?}{hint}"))
        })
    }

    /// The output that is named as `node` or `node:1`.
    pub fn port(&self, name: &str) -> Imported<Port> {
        let (node, index) = name.rsplit_once(':').unwrap_or((name, "0"));
        Ok(Port { node: self.node(node)?, index: output_index(name, index)? })
    }

    pub fn ports(&self, names: &[String]) -> Imported<Vec<Port>> {
        names.iter().map(|name| self.port(name)).collect()
    }

    /// `argument`, or `node:output:1`, where the number counts within that one of the op's named outputs.
    fn port_in_function(&self, name: &str, kernels: &KernelTable, library: &Library) -> Imported<Port> {
        let mut parts = name.splitn(3, ':');
        let node = parts.next().unwrap_or_default();
        let output = parts.next();
        let Some(output) = output else {
            let argument = self.ids.get(&format!("{node}:")).copied();
            return Ok(Port { node: argument.map_or_else(|| self.node(node), Ok)?, index: 0 });
        };
        let id = self.node(node)?;
        let index = output_index(name, parts.next().unwrap_or("0"))?;
        let node = &self.function.nodes[id];
        let start = match (&*node.op, output) {
            ("Switch" | "RefSwitch", "output_true") | ("Merge" | "RefMerge", "value_index") => 1,
            (op, _) if let Some(names) = library.result_names(op) => {
                let position = names.iter().position(|name| name == output);
                position.ok_or_else(|| node.error(format!("the function has no result {output:?}")))?
            }
            (op, _) => match kernels.find(op) {
                Some(entry) => entry.def.first_index_of(output, &node.attrs).map_err(|error| node.error(error))?,
                // Call ops and control flow have one list of outputs. Any other such op cannot run.
                None => 0,
            },
        };
        Ok(Port { node: id, index: start.saturating_add(index) })
    }
}

fn output_index(name: &str, digits: &str) -> Imported<usize> {
    match digits.parse() {
        Ok(index) if index < MAX_RESULTS => Ok(index),
        _ => refuse!("{name:?} is not the name of a tensor"),
    }
}

pub(super) fn function(function_def: Bytes, kernels: &KernelTable, library: &Library) -> Imported<Function> {
    let definition: FunctionDef = decode(function_def, "function library")?;
    let signature = definition.signature.unwrap_or_default();
    let arguments = signature.input_arg.iter().map(|argument| Node::new(&argument.name, ARGUMENT, Vec::new()));
    let (mut graph, inputs) = NamedGraph::unconnected(arguments.collect(), definition.node_def)?;
    graph.connect(&inputs, |graph, name| graph.port_in_function(name, kernels, library))?;
    let result = |output: &proto::ArgDef| match definition.ret.get(&output.name) {
        Some(name) => graph.port_in_function(name, kernels, library),
        None => refuse!("the function {:?} never gives its result {:?}", signature.name, output.name),
    };
    let results = signature.output_arg.iter().map(result).collect::<Imported<_>>()?;
    let mut effects: Vec<NodeId> =
        definition.control_ret.values().map(|name| graph.node(name)).collect::<Imported<_>>()?;
    // TensorFlow runs these too, whether or not they are listed.
    let is_stateful = |node: &Node| {
        kernels.find(&node.op).is_some_and(|entry| !entry.def.is_pure()) || node.op == "StatefulPartitionedCall"
    };
    effects.extend((0..graph.function.nodes.len()).filter(|&id| is_stateful(&graph.function.nodes[id])));
    let arguments = (0..signature.input_arg.len()).collect();
    Ok(Function { name: signature.name, nodes: graph.function.nodes, arguments, results, effects, is_outlined: false })
}

fn node(definition: NodeDef) -> Node {
    let mut node = Node { name: definition.name, op: definition.op, device: definition.device, ..Node::default() };
    for (name, value) in definition.attr {
        match value.value {
            Some(AttrKind::Tensor(proto)) if node.op == "Const" && name == "value" => {
                let name = node.name.clone();
                let blame = move |error| ImportError::Model(format!("the constant {name:?} cannot be read: {error}"));
                node.value = Some(Constant::lazy(move || proto.to_tensor().map_err(&blame)));
            }
            kind => node.attrs.set(&name, attr_value(kind)),
        }
    }
    node
}

/// TensorFlow 1 adds 100 to the dtype of a reference.
pub(super) fn dtype(number: i32) -> Option<DType> {
    DType::from_number(if number > 100 { number - 100 } else { number })
}

fn attr_value(kind: Option<AttrKind>) -> AttrValue {
    let dtype = |number| {
        let unusable = || {
            let name = crate::text_proto::data_type_name(number).unwrap_or_else(|| number.to_string());
            AttrValue::Unusable(format!("the dtype {name} is not supported"))
        };
        dtype(number).map_or_else(unusable, AttrValue::Type)
    };
    let tensor = |proto: &TensorProto| {
        proto.to_tensor().map_or_else(|error| AttrValue::Unusable(error.to_string()), AttrValue::Tensor)
    };
    match kind {
        None => AttrValue::Unusable("it has no value".to_owned()),
        Some(AttrKind::S(bytes)) => AttrValue::String(bytes[..].into()),
        Some(AttrKind::I(value)) => AttrValue::Int(value),
        Some(AttrKind::F(value)) => AttrValue::Float(value),
        Some(AttrKind::B(value)) => AttrValue::Bool(value),
        Some(AttrKind::Type(number)) => dtype(number),
        Some(AttrKind::Shape(shape)) => AttrValue::Shape(shape.to_dims()),
        Some(AttrKind::Tensor(proto)) => tensor(&proto),
        Some(AttrKind::Func(function)) => AttrValue::String(function.name.as_str().into()),
        Some(AttrKind::List(list)) => AttrValue::List(
            (list.s.iter().map(|bytes| AttrValue::String(bytes[..].into())))
                .chain(list.i.iter().copied().map(AttrValue::Int))
                .chain(list.f.iter().copied().map(AttrValue::Float))
                .chain(list.b.iter().copied().map(AttrValue::Bool))
                .chain(list.r#type.iter().copied().map(dtype))
                .chain(list.shape.iter().map(|shape| AttrValue::Shape(shape.to_dims())))
                .chain(list.tensor.iter().map(tensor))
                .chain(list.func.iter().map(|function| AttrValue::String(function.name.as_str().into())))
                .collect(),
        ),
    }
}
