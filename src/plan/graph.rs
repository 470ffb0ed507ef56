//! The graph that a plan is made from: nodes in running order, over values whose shapes are mostly known.

use std::sync::Arc;

use chainrt_core::kernel::{Dim, Fact, Instance, Labels, TensorType};
use chainrt_core::tensor::{DType, Shape, Tensor};
use chainrt_kernels::Cpu;
use chainrt_kernels::attention::Attention;
use chainrt_kernels::formula::{Formula, RowOp, Walk};
use chainrt_kernels::reduce::{Reducer, reduce};
use chainrt_kernels::scalar::{Binary, Unary};
use smallvec::SmallVec;

use super::layer::Layer;

pub(super) type ValueId = usize;
pub(super) type NodeId = usize;

pub(super) struct Value {
    /// The type is `None` if even the dtype shows only at run time.
    pub ty: Option<TensorType>,
    pub constant: Option<Tensor>,
    /// Whether the constant would exist without this plan, and so does not count towards its size.
    pub is_shared: bool,
    pub producer: Option<NodeId>,
}

/// A value as one operand sees it. A reshape needs no node, because it only changes the shape here.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub value: ValueId,
    /// An operand whose shape is not known has that of its value.
    pub shape: Option<Shape>,
}

impl Use {
    /// The shape, which every operand has unless a kernel reads it.
    pub fn sizes(&self) -> &[usize] {
        self.shape.as_deref().expect("only a kernel takes an operand of unknown shape")
    }

    pub fn len(&self) -> usize {
        self.sizes().iter().product()
    }

    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self { value: self.value, shape: Some(shape.into()) }
    }
}

/// What is known of an operand before the plan runs.
pub(super) enum Known {
    Value(Tensor),
    Type(TensorType),
}

impl Known {
    pub fn fact(&self) -> Fact<'_> {
        match self {
            Self::Value(tensor) => Fact::of(tensor),
            Self::Type(ty) => Fact::of_type(ty),
        }
    }
}

/// A shape without its axes of size 1, which never matter to where an element lies.
pub(super) fn squeezed(shape: &[usize]) -> Shape {
    shape.iter().copied().filter(|&size| size != 1).collect()
}

pub(super) fn f32_type(shape: &[usize]) -> TensorType {
    TensorType::new(DType::F32, Dim::from_sizes(shape).iter().copied())
}

/// What a kernel does, for a neighbour that may be able to do it along the way.
#[derive(Clone)]
pub(super) enum Hint {
    None,
    /// Axis `i` of the squeezed result is axis `order[i]` of the squeezed operand.
    Transpose(Shape),
    /// The kernel puts zeros before and after the rows and the columns of images.
    Pad {
        rows: [usize; 2],
        columns: [usize; 2],
    },
    Product(Box<ProductLabels>),
    SpaceToBatch(Box<Blocks>),
    BatchToSpace(Box<Blocks>),
    Rows(Selection),
    /// The kernel takes the mean of each channel of each image.
    ImageMeans,
}

/// The labels of a contraction's axes, as in an einsum. Axes of size 1 are left out.
#[derive(Clone)]
pub(super) struct ProductLabels {
    pub operands: [Labels; 2],
    pub result: Labels,
}

/// Some of the rows of a matrix: from each of its groups, `len` rows from `start` on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Selection {
    pub groups: usize,
    pub group_len: usize,
    pub start: usize,
    pub len: usize,
}

impl Selection {
    pub fn all_rows(self) -> usize {
        self.groups * self.group_len
    }

    pub fn kept_rows(self) -> usize {
        self.groups * self.len
    }

    pub fn copy(self, from: &[f32], to: &mut [f32]) {
        let width = from.len() / self.all_rows();
        for (from, to) in from.chunks(self.group_len * width).zip(to.chunks_mut(self.len * width)) {
            to.copy_from_slice(&from[self.start * width..][..to.len()]);
        }
    }
}

/// The mean of each channel of each image, from the sums of the image's lines.
#[derive(Clone, Copy)]
pub(super) struct MeanOfLines {
    pub lines: usize,
    pub channels: usize,
    pub pixels_per_image: usize,
}

impl MeanOfLines {
    pub fn compute(self, cpu: Cpu<'_>, line_sums: &[f32], out: &mut [f32]) {
        let add = Reducer { identity: 0.0, lift: |sum: f32| sum, combine: |a: f32, b: f32| a + b };
        reduce(cpu, line_sums, [self.lines, self.channels], add, |total| total / self.pixels_per_image as f32, out);
    }
}

/// The shapes of some images, and of the tiles that hold the cells of their blocks along the batch.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub images: [usize; 4],
    pub tiles: [usize; 4],
    /// The rows and the columns of a block.
    pub sizes: [usize; 2],
    /// The rows and the columns that the tiles have before the images begin.
    pub before: [usize; 2],
}

/// What a node does.
///
/// Every action but a kernel works on `f32`, has no error of its own, and gives one result. A depthwise layer may also
/// give the sums of its lines. Fusion turns every `Unary`, `Binary` and `Row` into part of something else.
pub(super) enum Action {
    Kernel(Arc<Instance>, Hint),
    Unary(Unary),
    Binary(Binary),
    Row {
        op: RowOp,
        row_len: usize,
    },
    Formula(Box<Formula>),
    Rows(Selection),
    Layer(Box<Layer>),
    MeanOfLines(MeanOfLines),
    /// The inputs are the queries, the keys, the values, and those of the formula except its input `scores`.
    Attention {
        attention: Box<Attention>,
        scores: usize,
    },
    /// The node has been merged into another, or nothing reads it.
    Removed,
}

impl Action {
    pub fn is_kernel(&self) -> bool {
        matches!(self, Self::Kernel(..))
    }
}

pub(super) struct Node {
    pub action: Action,
    pub inputs: SmallVec<[Use; 2]>,
    pub outputs: SmallVec<[ValueId; 1]>,
    /// The sites that the node stands for, in no order.
    pub sites: SmallVec<[usize; 2]>,
}

impl Node {
    pub fn removed() -> Self {
        Self { action: Action::Removed, inputs: SmallVec::new(), outputs: SmallVec::new(), sites: SmallVec::new() }
    }
}

#[derive(Default)]
pub(super) struct Graph {
    /// The region's inputs are the first values.
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Use>,
}

impl Graph {
    pub fn add_value(&mut self, ty: Option<TensorType>, constant: Option<Tensor>, producer: Option<NodeId>) -> Use {
        let shape = ty.as_ref().and_then(|ty| ty.sizes().ok()).map(Shape::from_slice);
        self.values.push(Value { ty, constant, is_shared: true, producer });
        Use { value: self.values.len() - 1, shape }
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> Use {
        let ty = TensorType::new(tensor.dtype(), Dim::from_sizes(tensor.shape()).iter().copied());
        self.add_value(Some(ty), Some(tensor), None)
    }

    pub fn add_node(
        &mut self,
        site: usize,
        action: Action,
        inputs: &[Use],
        types: impl IntoIterator<Item = Option<TensorType>>,
    ) -> Vec<Use> {
        let id = self.nodes.len();
        let results: Vec<Use> = types.into_iter().map(|ty| self.add_value(ty, None, Some(id))).collect();
        let outputs = results.iter().map(|result| result.value).collect();
        self.nodes.push(Node { action, inputs: inputs.into(), outputs, sites: smallvec::smallvec![site] });
        results
    }

    /// Adds a node that has one result of `f32`.
    pub fn add_fusible(&mut self, site: usize, action: Action, inputs: &[Use], shape: &[usize]) -> Use {
        self.add_node(site, action, inputs, [Some(f32_type(shape))]).remove(0)
    }

    pub fn dtype(&self, operand: &Use) -> Option<DType> {
        self.values[operand.value].ty.as_ref().map(TensorType::dtype)
    }

    pub fn constant(&self, operand: &Use) -> Option<Tensor> {
        self.values[operand.value].constant.clone()?.reshaped(operand.shape.as_ref()?).ok()
    }

    pub fn are_constant(&self, operands: &[Use]) -> bool {
        operands.iter().all(|operand| self.values[operand.value].constant.is_some())
    }

    /// The elements of an operand that is a constant of `f32`.
    pub fn floats(&self, operand: &Use) -> Option<&[f32]> {
        self.values[operand.value].constant.as_ref()?.as_slice()
    }

    /// What is known of an operand, or `None` if not even its dtype is.
    pub fn known(&self, operand: &Use) -> Option<Known> {
        if let Some(tensor) = self.constant(operand) {
            return Some(Known::Value(tensor));
        }
        let ty = self.values[operand.value].ty.as_ref()?;
        Some(Known::Type(match &operand.shape {
            Some(shape) => TensorType::new(ty.dtype(), Dim::from_sizes(shape).iter().copied()),
            None => ty.clone(),
        }))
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

    /// The shape of a node's first result. Only a kernel without a hint may lack one.
    pub fn shape(&self, node: NodeId) -> &[usize] {
        let ty = self.values[self.nodes[node].outputs[0]].ty.as_ref();
        ty.and_then(|ty| ty.sizes().ok()).expect("only a kernel has a result of unknown shape")
    }

    pub fn len(&self, node: NodeId) -> usize {
        self.shape(node).iter().product()
    }

    /// How an elementwise node reads one of its operands.
    pub fn walk(&self, node: NodeId, operand: usize) -> Walk {
        match self.nodes[node].action {
            Action::Binary(_) => Walk::broadcast(self.shape(node), self.nodes[node].inputs[operand].sizes()),
            _ => Walk::contiguous(),
        }
    }

    /// What reads each value, as the graph now stands.
    pub fn users(&self) -> Users {
        let mut users = vec![SmallVec::new(); self.values.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            for (operand, input) in node.inputs.iter().enumerate() {
                users[input.value].push(Some(User { node: id, operand }));
            }
        }
        for output in &self.outputs {
            users[output.value].push(None);
        }
        Users(users)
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
}

/// A node that reads a value, and as which of its operands.
#[derive(Clone, Copy)]
pub(super) struct User {
    pub node: NodeId,
    pub operand: usize,
}

/// The users of each value. `None` stands for an output of the region.
pub(super) struct Users(Vec<SmallVec<[Option<User>; 1]>>);

impl Users {
    pub fn of(&self, value: ValueId) -> &[Option<User>] {
        &self.0[value]
    }

    /// The user of a value that has exactly one, and is no output.
    pub fn only(&self, value: ValueId) -> Option<User> {
        if let [only] = self.0[value][..] { only } else { None }
    }

    /// The only user of a node's first result.
    pub fn only_after(&self, graph: &Graph, node: NodeId) -> Option<User> {
        self.only(*graph.nodes[node].outputs.first()?)
    }

    /// The node that has the first result of `node` as its first operand, if nothing else reads that.
    pub fn successor(&self, graph: &Graph, node: NodeId) -> Option<NodeId> {
        self.only_after(graph, node).filter(|user| user.operand == 0).map(|user| user.node)
    }

    /// What `key` gives for every user of a value, if it gives the same for all and the value is no output.
    pub fn agree_on<T: Copy + PartialEq>(&self, value: ValueId, key: impl Fn(User) -> Option<T>) -> Option<T> {
        let mut keys = self.of(value).iter().map(|&user| key(user?));
        let first = keys.next()??;
        keys.all(|other| other == Some(first)).then_some(first)
    }
}
