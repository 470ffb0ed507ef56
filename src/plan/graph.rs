//! What a plan is made from: nodes in running order, over values whose shapes are mostly known.

use std::sync::Arc;

use chainrt_core::kernel::{Dim, Instance, TensorType};
use chainrt_core::tensor::{DType, Shape, Tensor};
use chainrt_kernels::Cpu;
use chainrt_kernels::attention::Attention;
use chainrt_kernels::formula::{Binary, Formula, RowOp, Unary, Walk};
use chainrt_kernels::reduce::{Reducer, reduce};
use chainrt_ops::Labels;
use smallvec::SmallVec;

use super::layer::Layer;

pub(super) type ValueId = usize;
pub(super) type NodeId = usize;

pub(super) struct Value {
    /// `None` if even the dtype shows only at run time.
    pub ty: Option<TensorType>,
    pub constant: Option<Tensor>,
    /// Whether the constant would be there without this plan.
    pub is_shared: bool,
    pub producer: Option<NodeId>,
}

/// A value as one operand sees it. A reshape is no node: it only changes the shape here.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub value: ValueId,
    /// `None` if it is not known, and then the value's own.
    pub shape: Option<Shape>,
}

impl Use {
    /// Of an operand that is known to have a shape.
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

/// Without the axes of size 1, which never matter to where an element lies.
pub(super) fn squeezed(shape: &[usize]) -> Shape {
    shape.iter().copied().filter(|&size| size != 1).collect()
}

/// What a kernel does, where a neighbour may be able to do it along the way.
#[derive(Clone)]
pub(super) enum Hint {
    None,
    /// For each axis of the squeezed result, its axis in the squeezed operand.
    Transpose(Shape),
    /// Zeros before and after the rows, and the columns, of images.
    Pad([[usize; 2]; 2]),
    /// A sum of products, with the labels of the two squeezed operands and of the squeezed result.
    Product(Box<[Labels; 3]>),
    SpaceToBatch(Box<Blocks>),
    BatchToSpace(Box<Blocks>),
    Rows(Selection),
    /// The mean of each channel of each image.
    ImageMeans,
}

/// Of `outer` groups of `count` rows, `len` rows of each from `start` on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Selection {
    pub outer: usize,
    pub count: usize,
    pub start: usize,
    pub len: usize,
}

impl Selection {
    pub fn rows(self) -> usize {
        self.outer * self.count
    }

    pub fn copy(self, from: &[f32], to: &mut [f32]) {
        let width = from.len() / self.rows();
        for (from, to) in from.chunks(self.count * width).zip(to.chunks_mut(self.len * width)) {
            to.copy_from_slice(&from[self.start * width..][..to.len()]);
        }
    }
}

/// The mean of each channel of each image, from the sums of the image's lines.
#[derive(Clone, Copy)]
pub(super) struct MeanOfLines {
    pub lines: usize,
    pub channels: usize,
    /// The pixels of an image.
    pub count: usize,
}

impl MeanOfLines {
    pub fn compute(self, cpu: Cpu<'_>, line_sums: &[f32], out: &mut [f32]) {
        let add = Reducer { identity: 0.0, lift: |sum: f32| sum, combine: |a: f32, b: f32| a + b };
        reduce(cpu, line_sums, [self.lines, self.channels], add, |total| total / self.count as f32, out);
    }
}

/// Images, and the tiles in which the cells of their blocks lie along the batch. A sequence is an image of one row.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    pub images: [usize; 4],
    pub tiles: [usize; 4],
    /// The rows and the columns of a block.
    pub sizes: [usize; 2],
    /// The rows and the columns that the tiles have before the images begin.
    pub before: [usize; 2],
}

/// All but a kernel work on `f32`, and cannot fail. They have one result, to which the last pass may add a layer's line sums.
pub(super) enum Action {
    Kernel(Arc<Instance>, Hint),
    Unary(Unary),
    Binary(Binary),
    /// With the length of a row.
    Row(RowOp, usize),
    Formula(Box<Formula>),
    Rows(Selection),
    Layer(Box<Layer>),
    MeanOfLines(MeanOfLines),
    /// Its inputs are the queries, the keys, the values and those of its formula, but for the scores at this index.
    Attention(Box<Attention>, usize),
    Gone,
}

pub(super) struct Node {
    pub action: Action,
    pub inputs: SmallVec<[Use; 2]>,
    pub outputs: SmallVec<[ValueId; 1]>,
    /// The sites that it stands for, in no order.
    pub sites: SmallVec<[usize; 2]>,
}

#[derive(Default)]
pub(super) struct Graph {
    /// The region's inputs come first.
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

    /// A node with one result of `f32`.
    pub fn add_fusible(&mut self, site: usize, action: Action, inputs: &[Use], shape: &[usize]) -> Use {
        let ty = TensorType::new(DType::F32, Dim::from_sizes(shape).iter().copied());
        self.add_node(site, action, inputs, [Some(ty)]).remove(0)
    }

    pub fn constant(&self, operand: &Use) -> Option<Tensor> {
        self.values[operand.value].constant.clone()?.reshaped(operand.shape.as_ref()?).ok()
    }

    pub fn floats(&self, operand: &Use) -> Option<&[f32]> {
        self.values[operand.value].constant.as_ref()?.as_slice()
    }

    /// The shape of a node's first result, which is known.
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

    /// Who reads each value, as the graph stands.
    pub fn users(&self) -> Users {
        let mut users = vec![SmallVec::new(); self.values.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().enumerate().for_each(|(operand, input)| users[input.value].push(Some((id, operand))));
        }
        self.outputs.iter().for_each(|output| users[output.value].push(None));
        Users(users)
    }

    /// Takes a node out, and counts its sites among those of `heir`.
    pub fn absorb(&mut self, heir: NodeId, node: NodeId) -> Node {
        let gone =
            Node { action: Action::Gone, inputs: SmallVec::new(), outputs: SmallVec::new(), sites: SmallVec::new() };
        let mut taken = std::mem::replace(&mut self.nodes[node], gone);
        // The longer list stays in place, or a long chain would be copied at every link.
        if self.nodes[heir].sites.len() < taken.sites.len() {
            std::mem::swap(&mut self.nodes[heir].sites, &mut taken.sites);
        }
        self.nodes[heir].sites.append(&mut taken.sites);
        taken
    }
}

/// A node and which of its operands; `None` for an output of the region.
type Reader = Option<(NodeId, usize)>;

/// For each value, what reads it.
pub(super) struct Users(Vec<SmallVec<[Reader; 1]>>);

impl Users {
    pub fn of(&self, value: ValueId) -> &[Reader] {
        &self.0[value]
    }

    /// The node and the operand, if nothing else reads the value.
    pub fn only(&self, value: ValueId) -> Option<(NodeId, usize)> {
        if let [only] = self.0[value][..] { only } else { None }
    }
}
