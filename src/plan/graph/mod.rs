//! The graph of a region: nodes in running order, over values whose sizes are constants or symbols.
//!
//! Every symbol that is the size of a value stands for at least 2. So an axis of one element is always a constant, and
//! whether an operand is broadcast shows in its type.

mod attention;
mod body;
mod layer;
mod users;

use std::sync::Arc;

use chainrt_core::kernel::{Dim, Dims, Instance, PartialInts, Primitive, TensorType};
use chainrt_core::tensor::{DType, Tensor};
use smallvec::{SmallVec, smallvec};

pub(super) use attention::{Attention, Layout, Product};
pub(super) use body::{Body, Function, Reading, Term, TermKind};
pub(super) use layer::{Epilogue, Integers, Layer, Method, Precision, Sweep, Window};
pub(super) use users::{User, Users};

use super::assumptions::{Assumptions, Condition, Contract};
use crate::Device;
use crate::analysis::shapes::Sizes;

pub(super) type ValueId = usize;
pub(super) type NodeId = usize;

pub(super) struct Value {
    /// The type is `None` if even the dtype shows only at run time.
    pub ty: Option<TensorType>,
    pub constant: Option<Tensor>,
    /// What is known of the elements of a small tensor of integers that is computed from shapes.
    pub ints: Option<PartialInts>,
    /// Whether the shapes of the inputs decide the value, so that it can be made when they are known.
    pub is_per_shape: bool,
    pub producer: Option<NodeId>,
}

impl Value {
    pub fn of_type(ty: Option<TensorType>) -> Self {
        Self { ty, constant: None, ints: None, is_per_shape: false, producer: None }
    }

    pub fn of_constant(tensor: Tensor) -> Self {
        Self { constant: Some(tensor.clone()), ..Self::of_type(Some(TensorType::of(&tensor))) }
    }

    /// Whether the value is the same in every call with the same shapes.
    pub fn is_fixed(&self) -> bool {
        self.constant.is_some() || self.is_per_shape
    }

    /// The sizes, if each is a constant or a symbol.
    pub fn dims(&self) -> Option<&[Dim]> {
        self.ty.as_ref()?.dims().filter(|dims| !dims.contains(&Dim::UNKNOWN))
    }
}

/// A value as one operand sees it. A reshape needs no node, because it only changes the shape here.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub value: ValueId,
    /// An operand whose shape is not known has that of its value.
    pub shape: Option<Dims>,
}

impl Use {
    /// The shape, which every operand has unless an op's own kernel reads it.
    pub fn dims(&self) -> &[Dim] {
        self.shape.as_deref().expect("only a kernel takes an operand of unknown shape")
    }

    pub fn reshaped(&self, shape: &[Dim]) -> Self {
        Self { value: self.value, shape: Some(shape.into()) }
    }
}

pub(super) fn is_one(dim: Dim) -> bool {
    dim.get() == Some(1)
}

/// A shape without its axes of size 1, which never matter to where an element lies.
pub(super) fn squeezed(shape: &[Dim]) -> Dims {
    shape.iter().copied().filter(|&size| !is_one(size)).collect()
}

/// Some of the rows of a matrix: from each of its groups, `len` rows from `start` on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Selection {
    pub groups: Dim,
    pub group_len: Dim,
    /// A negative start counts from the end of a group, and is clamped.
    pub start: i64,
    pub len: Dim,
}

/// What a node does.
///
/// Every action but an op has no error of its own, and gives one result. A depthwise layer may also give the sums of
/// its lines. The rewrites turn every `Map` into part of something else.
pub(super) enum Action {
    /// The op's own kernel runs. The node has its primitive only if a rewrite may take its place: no shape is unknown or
    /// empty, and only its first result is read.
    Op {
        kernel: Arc<Instance>,
        primitive: Option<Box<Primitive>>,
    },
    /// One function of elements or of rows. `kernel` computes the same from the same operands.
    Map {
        function: Function,
        kernel: Option<Arc<Instance>>,
    },
    Elementwise(Box<Body>),
    Rows(Selection),
    Layer(Box<Layer>),
    /// The mean of each channel of each image of so many pixels, from the sums of the image's lines.
    MeanOfLines {
        pixels: Dim,
    },
    /// The inputs are the queries, the keys, the values, and those of the body except its scores.
    Attention(Box<Attention>),
    Product(Box<Product>),
    /// A copy of the operand on another device.
    Copy(Device),
    /// The node has been merged into another, or nothing reads it.
    Removed,
}

impl Action {
    pub fn is_op(&self) -> bool {
        matches!(self, Self::Op { .. })
    }

    /// Whether the action is a kernel that the optimiser has described, and so has operands and a result of known types.
    pub fn is_fused(&self) -> bool {
        !matches!(self, Self::Op { .. } | Self::Copy(_))
    }

    /// The name by which plans, profiles and pictures all know the kernel.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Op { kernel, .. } => kernel.def.name(),
            Self::Elementwise(_) => "plan.elementwise",
            Self::Rows(_) => "plan.rows",
            Self::Layer(layer) => layer.name(),
            Self::MeanOfLines { .. } => "plan.mean_of_lines",
            Self::Attention(_) => "plan.attention",
            Self::Product(_) => "plan.product",
            Self::Copy(_) => "plan.copy",
            Self::Map { .. } | Self::Removed => unreachable!("the rewrites leave no such node"),
        }
    }
}

pub(super) struct Node {
    pub action: Action,
    pub inputs: SmallVec<[Use; 2]>,
    pub outputs: SmallVec<[ValueId; 1]>,
    /// The sites that the node stands for.
    pub sites: SmallVec<[usize; 2]>,
}

impl Node {
    pub fn removed() -> Self {
        Self { action: Action::Removed, inputs: SmallVec::new(), outputs: SmallVec::new(), sites: SmallVec::new() }
    }

    pub fn primitive(&self) -> Option<&Primitive> {
        if let Action::Op { primitive, .. } = &self.action { primitive.as_deref() } else { None }
    }

    pub fn function(&self) -> Option<Function> {
        if let Action::Map { function, .. } = self.action { Some(function) } else { None }
    }
}

/// What turns a graph's descriptions into something that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BackEnd {
    Cpu,
    Cuda,
}

/// A graph that is being built or rewritten.
pub(super) struct Graph {
    /// The region's inputs are the first values.
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Use>,
    pub assumptions: Assumptions,
    pub back_end: BackEnd,
}

/// A graph after all the rewrites. It serves every call whose inputs meet its contract.
pub(super) struct Fused {
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Use>,
    pub contract: Contract,
    pub input_count: usize,
    /// For each value, how often it is read.
    pub reads: Vec<u32>,
    /// For each value, whether anything but a fused kernel reads it.
    pub needs_tensor: Vec<bool>,
}

impl Graph {
    pub fn sizes(&self) -> &Sizes {
        &self.assumptions.sizes
    }

    /// Whether a condition on the sizes holds. The graph is then used only for calls in which the answer is the same.
    pub fn holds(&self, condition: Condition) -> bool {
        self.assumptions.decide(condition)
    }

    pub fn add_value(&mut self, value: Value) -> Use {
        let shape = value.dims().map(Dims::from_slice);
        self.values.push(value);
        Use { value: self.values.len() - 1, shape }
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> Use {
        self.add_value(Value::of_constant(tensor))
    }

    /// Appends a node, and makes it the producer of its outputs.
    pub fn push(&mut self, node: Node) {
        for &value in &node.outputs {
            self.values[value].producer = Some(self.nodes.len());
        }
        self.nodes.push(node);
    }

    /// Appends a node that has one new result.
    pub fn add_node(&mut self, site: usize, action: Action, inputs: &[Use], ty: TensorType) -> Use {
        let result = self.add_value(Value::of_type(Some(ty)));
        self.push(Node { action, inputs: inputs.into(), outputs: smallvec![result.value], sites: smallvec![site] });
        result
    }

    /// Appends the nodes anew, each as `rewrite` leaves it, and after any that `rewrite` has added for it.
    pub fn rebuild(&mut self, mut rewrite: impl FnMut(&mut Self, NodeId, &mut Node)) {
        for (id, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            rewrite(self, id, &mut node);
            self.push(node);
        }
    }

    pub fn dtype(&self, value: ValueId) -> Option<DType> {
        self.values[value].ty.as_ref().map(TensorType::dtype)
    }

    pub fn constant(&self, operand: &Use) -> Option<Tensor> {
        self.values[operand.value].constant.clone()?.reshaped(Dim::to_sizes(operand.shape.as_ref()?).ok()?).ok()
    }

    /// The elements of an operand that is a constant of `f32`.
    pub fn floats(&self, operand: &Use) -> Option<&[f32]> {
        self.values[operand.value].constant.as_ref()?.as_slice()
    }

    pub fn producer(&self, operand: &Use) -> Option<&Node> {
        self.values[operand.value].producer.map(|node| &self.nodes[node])
    }

    pub fn layer(&self, node: NodeId) -> Option<&Layer> {
        if let Action::Layer(layer) = &self.nodes[node].action { Some(layer) } else { None }
    }

    /// The layer of a node that is known to be one.
    pub fn layer_mut(&mut self, node: NodeId) -> &mut Layer {
        let Action::Layer(layer) = &mut self.nodes[node].action else { unreachable!("the node is no layer") };
        layer
    }

    /// The shape of a node's first result. Only an op without a primitive may lack one.
    pub fn result_dims(&self, node: &Node) -> &[Dim] {
        self.values[node.outputs[0]].dims().expect("only a kernel has a result of unknown shape")
    }

    pub fn gives_f32(&self, node: &Node) -> bool {
        self.dtype(node.outputs[0]) == Some(DType::F32)
    }

    pub fn shape(&self, node: NodeId) -> &[Dim] {
        self.result_dims(&self.nodes[node])
    }

    /// The number of elements of a shape.
    pub fn count(&self, dims: &[Dim]) -> Dim {
        self.sizes().product(dims)
    }

    pub fn len(&self, node: NodeId) -> Dim {
        self.count(self.shape(node))
    }

    /// How a node that maps elements reads one of its operands.
    pub fn reading(&self, user: User) -> Reading {
        let node = &self.nodes[user.node];
        match node.function() {
            Some(Function::Binary(_) | Function::Select) => {
                Reading::broadcast(self.sizes(), self.result_dims(node), node.inputs[user.operand].dims())
            }
            _ => Reading::default(),
        }
    }

    /// Takes `node` out of the graph, and counts its sites among those of `heir`.
    pub fn absorb(&mut self, heir: NodeId, node: NodeId) -> Node {
        let mut taken = std::mem::replace(&mut self.nodes[node], Node::removed());
        // The longer list stays in place, or a long chain would be copied at every link.
        if self.nodes[heir].sites.len() < taken.sites.len() {
            std::mem::swap(&mut self.nodes[heir].sites, &mut taken.sites);
        }
        self.nodes[heir].sites.append(&mut taken.sites);
        taken
    }

    /// Ends the rewriting. Only the inputs and what the nodes touch are kept, so that scheduling is quick.
    pub fn finish(mut self, input_count: usize) -> Fused {
        self.nodes.retain(|node| !matches!(node.action, Action::Removed));
        let mut old: Vec<Option<Value>> = self.values.into_iter().map(Some).collect();
        let mut new_ids = vec![0; old.len()];
        let mut values = Vec::new();
        let mut renumber = |id: &mut ValueId| {
            if let Some(value) = old[*id].take() {
                new_ids[*id] = values.len();
                values.push(Value { producer: None, ..value });
            }
            *id = new_ids[*id];
        };
        (0..input_count).for_each(|mut input| renumber(&mut input));
        for node in &mut self.nodes {
            node.inputs.iter_mut().map(|input| &mut input.value).chain(&mut node.outputs).for_each(&mut renumber);
            node.sites.sort_unstable();
            node.sites.dedup();
        }
        self.outputs.iter_mut().for_each(|output| renumber(&mut output.value));
        let mut reads = vec![0; values.len()];
        let mut needs_tensor = vec![false; values.len()];
        let readers = self.nodes.iter().map(|node| (&node.inputs[..], node.action.is_fused()));
        for (operands, is_fused) in readers.chain([(&self.outputs[..], false)]) {
            for operand in operands {
                reads[operand.value] += 1;
                needs_tensor[operand.value] |= !is_fused;
            }
        }
        let contract = self.assumptions.into_contract();
        Fused { values, nodes: self.nodes, outputs: self.outputs, contract, input_count, reads, needs_tensor }
    }
}
