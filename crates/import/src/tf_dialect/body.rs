//! From the ops of a function to the nodes of a graph.

use std::collections::BTreeSet;

use chainrt_core::kernel::AttrValue;
use chainrt_core::tensor::DType;
use chainrt_dialect::{Block, Module, Op, Type, TypeData, Value};
use foldhash::HashMap;

use super::derived::{OPERAND_SEGMENTS, RESULT_SEGMENTS, TypedOp};
use super::{Names, Reader, attributes};
use crate::error::Imported;
use crate::graph::{ARGUMENT, Function, Node, NodeId, Port};

const TERMINATORS: [&str; 5] =
    ["func.return", "tf.Yield", "tf_device.return", "tf_executor.fetch", "tf_executor.yield"];

/// A function in the making.
pub(super) struct Body<'r, 'm> {
    pub reader: &'r mut Reader<'m>,
    pub module: &'m Module,
    pub function: Function,
    pub tensors: HashMap<Value, Port>,
    /// The node that each token of `tf_executor` stands for.
    tokens: HashMap<Value, NodeId>,
    /// What every op of the current island waits for.
    island_controls: Vec<NodeId>,
    /// Whether TensorFlow 1's control flow has been met.
    has_switches: bool,
    names: Names,
}

impl<'r, 'm> Body<'r, 'm> {
    pub fn new(reader: &'r mut Reader<'m>, name: String) -> Self {
        let module = &reader.module.ir;
        let function = Function { name, ..Function::default() };
        Self {
            reader,
            module,
            function,
            tensors: HashMap::default(),
            tokens: HashMap::default(),
            island_controls: Vec::new(),
            has_switches: false,
            names: Names::default(),
        }
    }

    pub fn add(&mut self, mut node: Node) -> NodeId {
        node.name = self.names.unique(node.name);
        self.function.add(node)
    }

    pub fn add_argument(&mut self, name: String, value: Value) -> Port {
        let node = self.add(Node::new(name, ARGUMENT, Vec::new()));
        self.function.arguments.push(node);
        self.tensors.insert(value, Port { node, index: 0 });
        Port { node, index: 0 }
    }

    fn is_token(&self, value: Value) -> bool {
        matches!(&self.module[self.module[value].ty], TypeData::Dialect(text) if text.starts_with("tf_executor."))
    }

    /// An op's operands: the tensors, and the nodes of the tokens.
    pub fn operands(&self, op: Op) -> Imported<(Vec<Port>, Vec<NodeId>)> {
        let mut inputs = Vec::new();
        let mut controls = Vec::new();
        for operand in &self.module[op].operands {
            match (self.tensors.get(operand), self.tokens.get(operand)) {
                (Some(&input), _) => inputs.push(input),
                (_, Some(&control)) => controls.push(control),
                _ => return Err(self.reader.error(op, "an operand is used before it is defined")),
            }
        }
        Ok((inputs, controls))
    }

    /// `tokens` is the node that the op's tokens stand for.
    pub fn bind(&mut self, op: Op, tensors: impl IntoIterator<Item = Port>, tokens: Option<NodeId>) -> Imported<()> {
        let mut tensors = tensors.into_iter();
        for result in self.module[op].results.iter() {
            if self.is_token(result) {
                if let Some(node) = tokens {
                    self.tokens.insert(result, node);
                }
                continue;
            }
            let port =
                tensors.next().ok_or_else(|| self.reader.error(op, "the op has more results than its region gives"))?;
            self.tensors.insert(result, port);
        }
        Ok(())
    }

    /// Adds the block's ops, and gives the operands of its terminator.
    pub fn block(&mut self, block: Block) -> Imported<(Vec<Port>, Vec<NodeId>)> {
        for &op in &self.module[block].ops {
            let name = self.module.text(self.module[op].name);
            match &*name {
                name if TERMINATORS.contains(&name) => return self.operands(op),
                "tf_executor.graph" => {
                    let (results, effects) = self.block(self.reader.blocks::<1>(op)?[0])?;
                    self.function.effects.extend(effects);
                    self.bind(op, results, None)?;
                }
                "tf_executor.island" => self.island(op)?,
                "tf_executor.NextIteration.Sink" => self.sink(op)?,
                "tf_device.launch" | "tf_device.cluster" | "tf_device.parallel_execute" => self.inline_regions(op)?,
                "tf_device.replicate" => self.replicate(op)?,
                "tf_device.remote_run" | "tf_device.send" | "tf_device.receive" => {
                    let message = format!("'{name}' joins several hosts, and has no meaning on one machine");
                    return Err(self.reader.error(op, message));
                }
                name => self.plain_op(op, name)?,
            }
        }
        Ok(Default::default())
    }

    /// A token for all of `nodes`.
    fn join(&mut self, nodes: Vec<NodeId>) -> NodeId {
        match nodes[..] {
            [only] => only,
            _ => self.add(Node { controls: nodes, ..Node::new("island", "NoOp", Vec::new()) }),
        }
    }

    fn island(&mut self, op: Op) -> Imported<()> {
        let [block] = self.reader.blocks(op)?;
        let (_, mut controls) = self.operands(op)?;
        if controls.len() > 1 && self.module[block].ops.len() > 2 {
            controls = vec![self.join(controls)];
        }
        let start = self.function.nodes.len();
        let outer = std::mem::replace(&mut self.island_controls, controls);
        let (mut results, _) = self.block(block)?;
        let controls = std::mem::replace(&mut self.island_controls, outer);
        // What only passes through must wait as well: in TensorFlow 1 that is what puts it inside a branch.
        for result in results.iter_mut().filter(|result| result.node < start && !controls.is_empty()) {
            let identity = Node { controls: controls.clone(), ..Node::new("island", "Identity", vec![*result]) };
            *result = Port { node: self.add(identity), index: 0 };
        }
        let inside: Vec<NodeId> = (start..self.function.nodes.len()).collect();
        if self.has_switches {
            self.gate(start);
        }
        let is_awaited = |result: Value| self.is_token(result) && self.reader.is_used[result.index()];
        let is_awaited = self.module[op].results.iter().any(is_awaited);
        let token = is_awaited.then(|| self.join(if inside.is_empty() { controls } else { inside }));
        self.bind(op, results, token)
    }

    /// An island runs only if all that it takes from outside is in the branch that was chosen. That goes for its
    /// constants too, whose own control inputs were dropped when they joined it. Its nodes are those from `start` on.
    fn gate(&mut self, start: NodeId) {
        let inside = start..self.function.nodes.len();
        let sources: Vec<NodeId> = inside.filter(|&id| self.function.nodes[id].inputs.is_empty()).collect();
        let inputs = self.function.nodes[start..].iter().flat_map(|node| &node.inputs);
        let outside: BTreeSet<Port> = inputs.filter(|input| input.node < start).copied().collect();
        if sources.is_empty() || outside.is_empty() {
            return;
        }
        let arrivals =
            outside.into_iter().map(|input| self.add(Node::new("island", "Identity", vec![input]))).collect();
        let gate = self.join(arrivals);
        for id in sources {
            self.function.nodes[id].controls.push(gate);
        }
    }

    /// MLIR has no cycles, so it splits a `NextIteration` into a source, which has made the node, and this.
    fn sink(&mut self, op: Op) -> Imported<()> {
        let (inputs, controls) = self.operands(op)?;
        let is_open = |node: &Node| node.op == "NextIteration" && node.inputs.is_empty();
        match controls.split_first().map(|(&source, rest)| (&mut self.function.nodes[source], rest)) {
            Some((source, rest)) if is_open(source) => (source.inputs, source.controls) = (inputs, rest.to_vec()),
            _ => return Err(self.reader.error(op, "a sink needs the token of a source that has no other")),
        }
        Ok(())
    }

    fn plain_op(&mut self, op: Op, full_name: &str) -> Imported<()> {
        let kind = match full_name {
            "arith.constant" => "Const",
            "func.call" | "tf.LegacyCall" | "tf_device.launch_func" | "tf_device.cluster_func" => {
                "StatefulPartitionedCall"
            }
            "tf_executor.NextIteration.Source" => "NextIteration",
            "tf_executor.SwitchN" => "_SwitchN",
            _ => match full_name.split_once('.') {
                Some(("tf" | "tf_executor", kind)) => kind,
                _ => return Err(self.reader.error(op, format!("'{full_name}' is not an op of TensorFlow's graphs"))),
            },
        };
        let types = |values: &mut dyn Iterator<Item = Value>| -> Vec<Type> {
            values.filter(|&value| !self.is_token(value)).map(|value| self.module[value].ty).collect()
        };
        let mut operands = types(&mut self.module[op].operands.iter().copied());
        let mut results = types(&mut self.module[op].results.iter());
        let mut node = self.node(op, kind)?;
        if !self.module[op].regions.is_empty() {
            let captured = self.outline(op, &mut node)?;
            if node.op == "While" {
                results.extend(&captured);
            }
            operands.extend(captured);
        }
        // Such a cast only changes what is known of a shape, or of what a resource holds.
        if let ("Cast", &[from], &[to]) = (kind, &operands[..], &results[..])
            && attributes::dtype(self.module, from).is_some_and(|from| Some(from) == attributes::dtype(self.module, to))
        {
            node = Node { op: "Identity".to_owned(), attrs: Default::default(), ..node };
        }
        let def = self.reader.kernels.find(&node.op).map(|entry| entry.def);
        TypedOp { module: self.module, op, operands: &operands, results: &results }.derive_attributes(def, &mut node);
        let has_effects = self.has_effects(&node, &operands, &results) && !full_name.starts_with("tf_executor.");
        self.has_switches |= matches!(kind, "Switch" | "_SwitchN");
        let node = self.add(node);
        if has_effects {
            self.function.effects.push(node);
        }
        self.bind(op, (0..).map(|index| Port { node, index }), Some(node))
    }

    fn node(&self, op: Op, kind: &str) -> Imported<Node> {
        let (inputs, mut controls) = self.operands(op)?;
        controls.extend(&self.island_controls);
        let name = attributes::node_name(self.module, op).unwrap_or_else(|| kind.to_owned());
        let mut node = Node { controls, ..Node::new(name, kind, inputs) };
        for (name, attr) in attributes::entries(self.module, op) {
            match &*self.module.text(name) {
                "device" => node.device = attributes::string(self.module, Some(attr)).unwrap_or_default(),
                "value" if kind == "Const" => {
                    node.value = Some(attributes::constant(self.reader.module, &node.name, attr));
                }
                "callee" | "func" if kind == "StatefulPartitionedCall" => {
                    node.attrs.set("f", attributes::value(self.module, attr))
                }
                name if OPERAND_SEGMENTS.contains(&name) || RESULT_SEGMENTS.contains(&name) => {}
                name => node.attrs.set(name, attributes::value(self.module, attr)),
            }
        }
        if let Some(version) = self.reader.producer_version {
            node.upgrade_from(version);
        }
        Ok(node)
    }

    fn has_effects(&self, node: &Node, operands: &[Type], results: &[Type]) -> bool {
        let is_state = |&ty: &Type| {
            attributes::referent(self.module, ty).is_some()
                || attributes::dtype(self.module, ty) == Some(DType::Resource)
        };
        match (&*node.op, self.reader.kernels.find(&node.op)) {
            ("If" | "Case" | "While", _) => !matches!(node.attrs.value("is_stateless"), Some(AttrValue::Bool(true))),
            ("StatefulPartitionedCall", _) => true,
            (_, Some(entry)) => !entry.def.is_pure(),
            // It is better to be refused for an op that has no kernel than to run without it.
            (_, None) => results.is_empty() || operands.iter().any(is_state),
        }
    }
}
