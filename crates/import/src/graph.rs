//! A TensorFlow model as every reader gives it: functions that are graphs of nodes, with all names resolved.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::PathBuf;
use std::rc::Rc;

use chainrt_core::kernel::{AttrValue, Attrs, FromAttr, TensorType};
use chainrt_core::tensor::Tensor;
use chainrt_dialect::conventions::{INPUT_OR_DEFAULT, UNSUPPORTED, UNSUPPORTED_REASON};

use super::error::{ImportError, Imported, refuse};
use super::library::Library;

/// The op of the nodes that stand for a function's arguments.
pub(super) const ARGUMENT: &str = "_Arg";

/// The op of a node that may be fed, and gives its operand otherwise.
pub(super) const PLACEHOLDER_WITH_DEFAULT: &str = "PlaceholderWithDefault";

/// The attribute of an `If` or a `While` that TensorFlow runs as `Switch` and `Merge` nodes.
pub(super) const RUNS_AS_SWITCHES: &str = "_lower_using_switch_merge";

/// An index into [`Function::nodes`].
pub(super) type NodeId = usize;

/// One output of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Port {
    pub node: NodeId,
    pub index: usize,
}

#[derive(Clone, Default)]
pub(super) struct Node {
    pub name: String,
    /// The op's name, without `tf.`.
    pub op: String,
    pub inputs: Vec<Port>,
    /// The nodes that must have run before.
    pub controls: Vec<NodeId>,
    pub device: String,
    /// An attribute that names a function is a string.
    pub attrs: Attrs,
    /// The tensor of a `Const`, which is kept here in place of its `value` attribute.
    pub value: Option<Constant>,
}

impl Node {
    pub fn new(name: impl Into<String>, op: &str, inputs: Vec<Port>) -> Self {
        Self { name: name.into(), op: op.to_owned(), inputs, ..Self::default() }
    }

    pub fn error(&self, reason: impl std::fmt::Display) -> ImportError {
        ImportError::Model(format!("in the {} node {:?}: {reason}", self.op.escape_debug(), self.name))
    }

    pub fn attr<T: FromAttr>(&self, name: &str) -> Imported<T> {
        self.attrs.get(name).map_err(|error| self.error(error))
    }

    /// The type that the node asks to be fed, if it is a placeholder.
    pub fn placeholder_type(&self) -> Option<TensorType> {
        if !self.op.starts_with("Placeholder") {
            return None;
        }
        let dims = if let Some(AttrValue::Shape(dims)) = self.attrs.value("shape") { dims.clone() } else { None };
        Some(TensorType { dtype: self.attrs.get("dtype").ok()?, dims })
    }

    /// Up to version 21 of the format, TensorFlow wrote an unknown shape just as it wrote that of a scalar.
    pub fn upgrade_from(&mut self, producer_version: i64) {
        const LAST_WITHOUT_UNKNOWN_RANK: i64 = 21;
        let is_ambiguous = match &*self.op {
            "Placeholder" | PLACEHOLDER_WITH_DEFAULT => producer_version <= LAST_WITHOUT_UNKNOWN_RANK,
            // `VariableV2` was added to tell the two apart.
            "Variable" => true,
            _ => false,
        };
        if is_ambiguous && matches!(self.attrs.value("shape"), Some(AttrValue::Shape(Some(dims))) if dims.is_empty()) {
            self.attrs.set("shape", AttrValue::Shape(None));
        }
    }

    /// The nodes that this one waits for, with repeats.
    pub fn producers(&self) -> impl Iterator<Item = NodeId> {
        self.inputs.iter().map(|input| input.node).chain(self.controls.iter().copied())
    }
}

/// A tensor that is made only if it is needed: a model is full of initial values that no signature reaches.
#[derive(Clone)]
pub(super) struct Constant(Rc<Lazy<dyn Fn() -> Imported<Tensor>>>);

struct Lazy<F: ?Sized> {
    made: OnceCell<Tensor>,
    make: F,
}

impl Constant {
    pub fn lazy(make: impl Fn() -> Imported<Tensor> + 'static) -> Self {
        Self(Rc::new(Lazy { made: OnceCell::new(), make }))
    }

    pub fn get(&self) -> Imported<&Tensor> {
        if let Some(made) = self.0.made.get() {
            return Ok(made);
        }
        let made = (self.0.make)()?;
        Ok(self.0.made.get_or_init(|| made))
    }

    /// A number that the constant shares with its clones, and with no other constant that is alive.
    pub fn identity(&self) -> usize {
        Rc::as_ptr(&self.0).addr()
    }
}

impl From<Tensor> for Constant {
    fn from(tensor: Tensor) -> Self {
        Self::lazy(move || Ok(tensor.clone()))
    }
}

#[derive(Clone, Default)]
pub(super) struct Function {
    /// The function's name, which is empty for a part of a model's main graph.
    pub name: String,
    /// The nodes in the order in which they were made, which need not be one in which they can run.
    pub nodes: Vec<Node>,
    /// Nodes of the op [`ARGUMENT`].
    pub arguments: Vec<NodeId>,
    pub results: Vec<Port>,
    /// The nodes that run although no result needs them.
    pub effects: Vec<NodeId>,
    /// Whether the function is a branch or a loop that was cut out of a graph, whose nodes it still shares.
    pub is_outlined: bool,
}

impl Function {
    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// The part of the graph that computes `results` and runs `effects`, with `feeds` as its arguments.
    pub fn extract(&self, feeds: &[Port], results: &[Port], effects: &[NodeId]) -> Self {
        let fed: foldhash::HashMap<Port, NodeId> = feeds.iter().copied().zip(0..feeds.len()).rev().collect();
        let is_computed = |port: &&Port| !fed.contains_key(*port);
        // To wait for a placeholder that is fed is to wait for nothing.
        let is_run =
            |&node: &NodeId| !(fed.contains_key(&Port { node, index: 0 }) && self.nodes[node].inputs.is_empty());
        let mut is_needed = vec![false; self.nodes.len()];
        let mut stack: Vec<NodeId> = results.iter().filter(is_computed).map(|port| port.node).collect();
        stack.extend(effects.iter().copied().filter(is_run));
        while let Some(id) = stack.pop() {
            if !std::mem::replace(&mut is_needed[id], true) {
                stack.extend(self.nodes[id].inputs.iter().filter(is_computed).map(|port| port.node));
                stack.extend(self.nodes[id].controls.iter().copied().filter(is_run));
            }
        }
        let kept: Vec<NodeId> = (0..self.nodes.len()).filter(|&id| is_needed[id]).collect();
        let moved = |id: NodeId| feeds.len() + kept.partition_point(|&earlier| earlier < id);
        let port = |port: &Port| match fed.get(port) {
            Some(&argument) => Port { node: argument, index: 0 },
            None => Port { node: moved(port.node), index: port.index },
        };
        let waits = |ids: &[NodeId]| ids.iter().copied().filter(is_run).map(moved).collect();
        let arguments = feeds.iter().map(|feed| Node::new(&self.nodes[feed.node].name, ARGUMENT, Vec::new()));
        let copy = |node: &Node| Node {
            inputs: node.inputs.iter().map(port).collect(),
            controls: waits(&node.controls),
            ..node.clone()
        };
        Self {
            name: self.name.clone(),
            nodes: arguments.chain(kept.iter().map(|&id| copy(&self.nodes[id]))).collect(),
            arguments: (0..feeds.len()).collect(),
            results: results.iter().map(port).collect(),
            effects: waits(effects),
            is_outlined: self.is_outlined,
        }
    }

    /// Inserts an argument at `position`, which overrides the default of the placeholder `name` when it is given.
    pub fn add_optional_argument(&mut self, position: usize, name: &str) {
        let argument = self.add(Node::new(name, ARGUMENT, Vec::new()));
        self.arguments.insert(position, argument);
        let is_placeholder = |node: &&mut Node| node.op == PLACEHOLDER_WITH_DEFAULT && node.name == name;
        if let Some(placeholder) = self.nodes.iter_mut().find(is_placeholder) {
            placeholder.op = INPUT_OR_DEFAULT.to_owned();
            placeholder.attrs = Attrs::default();
            placeholder.inputs.insert(0, Port { node: argument, index: 0 });
        }
    }

    /// Lets a caller leave out the argument at `position`, which is then `default`.
    pub fn give_default(&mut self, position: usize, default: Tensor) {
        let used = self.arguments[position];
        let name = self.nodes[used].name.clone();
        self.arguments[position] = self.add(Node::new(&name, ARGUMENT, Vec::new()));
        let constant =
            Node { value: Some(default.into()), ..Node::new(format!("{name}/default"), "Const", Vec::new()) };
        let inputs = [self.arguments[position], self.add(constant)].map(|node| Port { node, index: 0 });
        self.nodes[used] = Node::new(name, INPUT_OR_DEFAULT, inputs.into());
    }

    /// Producers first, and otherwise as they were made, which for TensorFlow 1 is the order that was meant.
    pub fn schedule(&self) -> Imported<Vec<NodeId>> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        let mut waiting: Vec<usize> = self.nodes.iter().map(|node| node.producers().count()).collect();
        for (id, node) in self.nodes.iter().enumerate() {
            node.producers().for_each(|producer| users[producer].push(id));
        }
        let mut ready: BinaryHeap<_> = (0..self.nodes.len()).filter(|&id| waiting[id] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(self.nodes.len());
        while let Some(Reverse(id)) = ready.pop() {
            order.push(id);
            for &user in &users[id] {
                waiting[user] -= 1;
                ready.extend((waiting[user] == 0).then_some(Reverse(user)));
            }
        }
        match waiting.iter().position(|&count| count > 0) {
            Some(id) => refuse!("the graph has a cycle, on which the node {:?} depends", self.nodes[id].name),
            None => Ok(order),
        }
    }
}

/// An input or an output of an entry.
#[derive(Clone)]
pub(super) struct Parameter {
    pub name: String,
    pub ty: Option<TensorType>,
    /// Whether the parameter is an input that has a default.
    pub is_optional: bool,
}

impl Parameter {
    pub fn new(name: String, ty: Option<TensorType>) -> Self {
        Self { name, ty, is_optional: false }
    }
}

/// A function that is there to be called.
pub(super) struct Entry {
    pub name: String,
    pub function: Function,
    /// One for each argument, and for each result.
    pub inputs: Vec<Parameter>,
    pub outputs: Vec<Parameter>,
    /// Why it cannot be imported, if it cannot.
    pub refusal: Option<String>,
    /// The function without its optional inputs, where those are the importer's choice and not a signature's.
    pub with_fixed_defaults: Option<Function>,
}

impl Entry {
    pub fn new(name: String, function: Function, inputs: Vec<Parameter>, outputs: Vec<Parameter>) -> Self {
        Self { name, function, inputs, outputs, refusal: None, with_fixed_defaults: None }
    }

    /// Replaces the function by one op that has no kernel, so that the entry says why it cannot run and others can.
    pub fn refuse(&mut self, reason: String) {
        let mut function = Function::default();
        for input in &self.inputs {
            let argument = function.add(Node::new(&input.name, ARGUMENT, Vec::new()));
            function.arguments.push(argument);
        }
        let mut node = Node::new(&self.name, UNSUPPORTED, Vec::new());
        node.attrs.set(UNSUPPORTED_REASON, AttrValue::String(reason.as_str().into()));
        let node = function.add(node);
        function.results = (0..self.outputs.len()).map(|index| Port { node, index }).collect();
        function.effects = vec![node];
        self.function = function;
        self.refusal = Some(reason);
    }
}

#[derive(Default)]
pub(super) struct Model {
    pub entries: Vec<Entry>,
    /// Functions without arguments that give variables and tables their contents, in the order in which they run.
    pub initializers: Vec<Function>,
    pub library: Library,
    pub files: Files,
    /// The encoded `SignatureDef`s of a SavedModel.
    pub signature_defs: std::collections::BTreeMap<String, Vec<u8>>,
}

/// Gives the tensor that a key and a slice name, as `RestoreV2` takes them.
pub(super) type Checkpoint = Rc<dyn Fn(&str, &str) -> Imported<Tensor>>;

/// All that a model may read.
#[derive(Default)]
pub(super) struct Files {
    pub checkpoint: Option<Checkpoint>,
    pub assets: Option<PathBuf>,
}
