//! Finding the ops that can be quantized, by their primitives, and making their narrow weights.

use chainrt_core::kernel::{
    Attrs, Dim, Equation, Fact, Instance, Label, Margins, Motion, Normalization, Primitive, TensorType, Term,
};
use chainrt_core::tensor::attribute;
use chainrt_dialect::{Attr, Module, Op, Value};
use chainrt_kernels::quantized::{Affine, MAX_DEPTH};
use chainrt_kernels::scalar::Binary;
use foldhash::HashMap;

use super::constants::Constants;
use super::{Precision, gelu, weights};
use crate::program::Kernels;
use crate::{DType, Tensor};

/// A smaller layer takes no less time in integers.
const MIN_WEIGHTS: usize = 256;
/// The scale of a shorter row of an embedding would take much of what its bytes save.
const MIN_EMBEDDING_WIDTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    MatMul,
    Convolution,
    /// A convolution whose filters each read one channel.
    Depthwise,
    /// A gather of the rows of a matrix, which are converted afterwards.
    Embedding,
}

/// An op with constant weights, and what takes its place.
pub(super) struct Layer {
    pub op: Op,
    pub kind: Kind,
    pub attrs: Attrs,
    /// The narrow weights, and their scales if they are integers.
    pub constants: Vec<Attr>,
    /// The op's input, or the value that the input is a padded copy of.
    pub source: Value,
    /// The value of which the source is a max pooling, if nothing else reads that.
    pub pooled: Option<Value>,
    /// The result of a batch normalization whose factors are in the scales, and the bias that is left of it.
    pub normalized: Option<(Value, Attr)>,
    /// What the input is quantized with, unless its range is measured at run time.
    pub affine: Option<Affine>,
    /// The rank to which the op's weights broadcast its result, if they have batch axes.
    pub least_rank: Option<usize>,
}

pub(super) struct Survey {
    pub layers: Vec<Layer>,
    /// The ops that read each layer's source, and which of the layers each leads to. A sum leads to none.
    pub readers: HashMap<Value, Vec<Reader>>,
    /// The operand of each GELU, by its result.
    pub gelus: HashMap<Value, Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reader {
    Layer(usize),
    Sum,
    Other,
}

impl Survey {
    /// The weights are interned in the module, but no op is changed.
    pub fn of(module: &mut Module, kernels: &Kernels, precision: Precision) -> Self {
        let mut finder = Finder { constants: Constants::new(module, kernels), precision, users: HashMap::default() };
        let ops: Vec<Op> = module.walk(module.root).collect();
        for &op in &ops {
            module[op].operands.iter().for_each(|&operand| finder.users.entry(operand).or_default().push(op));
        }
        let layers: Vec<Layer> = ops.iter().filter_map(|&op| finder.layer(module, op)).collect();

        let mut roles = HashMap::default();
        for (index, layer) in layers.iter().enumerate().filter(|(_, layer)| layer.kind != Kind::Embedding) {
            let input = module[layer.op].operands[0];
            let first = if input == layer.source { Some(layer.op) } else { module.defining_op(input) };
            roles.extend(first.map(|op| (op, Reader::Layer(index))));
        }
        let mut readers = HashMap::default();
        for layer in layers.iter().filter(|layer| layer.kind != Kind::Embedding) {
            let users = finder.users[&layer.source].clone().into_iter();
            let role = |op| match finder.primitive(module, op) {
                Some(Primitive::Binary(Binary::Add)) => Reader::Sum,
                _ => roles.get(&op).copied().unwrap_or(Reader::Other),
            };
            readers.entry(layer.source).or_insert_with(|| users.map(role).collect());
        }
        let gelus =
            if precision == Precision::Int8 { gelu::find(module, &mut finder.constants) } else { HashMap::default() };
        Self { layers, readers, gelus }
    }
}

struct Finder<'a> {
    constants: Constants<'a>,
    precision: Precision,
    users: HashMap<Value, Vec<Op>>,
}

/// How the weights of a layer are a matrix.
struct Shape {
    kind: Kind,
    attrs: Attrs,
    weights: Vec<usize>,
    /// The shape of the scales.
    filters: Vec<usize>,
    are_filters_rows: bool,
    least_rank: Option<usize>,
}

impl Finder<'_> {
    /// What an op is if its first operand is a batch of images. Its other operands are given where they are constants.
    fn primitive(&mut self, module: &Module, op: Op) -> Option<Primitive> {
        let kernel = self.constants.kernel(module, op)?;
        let operands = &module[op].operands;
        if let Some(fixed) = kernel.fixed_primitive(operands.len()) {
            return Some(fixed);
        }
        let images = TensorType::new(DType::F32, [Dim::UNKNOWN; 4]);
        let others = operands.get(1..)?.iter().map(|&operand| self.constants.of(module, operand));
        let others: Vec<Tensor> = others.collect::<Option<_>>()?;
        primitive_of(&kernel, [Fact::of_type(&images)].into_iter().chain(others.iter().map(Fact::of)).collect())
    }

    fn layer(&mut self, module: &mut Module, op: Op) -> Option<Layer> {
        let (weights, shape) = self.product(module, op).or_else(|| self.embedding(module, op))?;
        let weights = weights.reshaped(&shape.weights).ok()?;
        let filters: usize = shape.filters.iter().product();
        if weights.dtype() != DType::F32 || weights.len() < MIN_WEIGHTS {
            return None;
        }
        let mut normalized = None;
        let tensors = match self.precision {
            Precision::Int8 if weights.len() / filters <= MAX_DEPTH => {
                let (integers, mut scales) = weights::to_integers(&weights, filters, shape.are_filters_rows)?;
                if matches!(shape.kind, Kind::Convolution | Kind::Depthwise) {
                    normalized = self.fold_normalization(module, op, &mut scales);
                }
                vec![integers, Tensor::new(&shape.filters, &scales).ok()?]
            }
            Precision::Bf16 if shape.kind != Kind::Depthwise => vec![weights.cast(DType::BF16).ok()?],
            _ => return None,
        };
        weights.release_pages();
        let constants = tensors.iter().map(|tensor| attribute::attr_of(module, tensor)).collect::<Option<_>>()?;

        let source = self.unpadded(module, module[op].operands[0]);
        let (affine, pooled) = match self.producer(module, source).filter(|_| tensors.len() > 1) {
            // A model that was trained for quantization says what its ranges are.
            Some((_, Primitive::Snap(affine))) if shape.kind != Kind::Embedding => (Some(affine), None),
            Some((pool, Primitive::MaxPool { .. })) => {
                let values = [module[pool].operands[0], self.unpadded(module, module[pool].operands[0])];
                (None, values.iter().all(|value| self.users[value].len() == 1).then_some(values[1]))
            }
            _ => (None, None),
        };
        Some(Layer {
            op,
            kind: shape.kind,
            attrs: shape.attrs,
            constants,
            source,
            pooled,
            normalized,
            affine,
            least_rank: shape.least_rank,
        })
    }

    fn producer(&mut self, module: &Module, value: Value) -> Option<(Op, Primitive)> {
        let op = module.defining_op(value)?;
        Some((op, self.primitive(module, op)?))
    }

    fn unpadded(&mut self, module: &Module, value: Value) -> Value {
        match self.producer(module, value) {
            Some((pad, Primitive::Pad(_))) => module[pad].operands[0],
            _ => value,
        }
    }

    /// Multiplies the scales by the factors of a batch normalization that alone reads a convolution.
    fn fold_normalization(&mut self, module: &mut Module, op: Op, scales: &mut [f32]) -> Option<(Value, Attr)> {
        let [user] = self.users.get(&module[op].results.at(0))?[..] else { return None };
        let Primitive::Normalize(Normalization { axis: 3, epsilon, uses_own_moments: false }) =
            self.primitive(module, user)?
        else {
            return None;
        };
        if module[user].results.iter().skip(1).any(|result| self.users.contains_key(&result)) {
            return None;
        }
        let vectors = module[user].operands[1..].iter().map(|&operand| self.constants.of(module, operand));
        let vectors: Vec<Tensor> = vectors.collect::<Option<_>>()?;
        let vectors: Vec<&[f32]> =
            vectors.iter().filter_map(Tensor::as_slice).filter(|it| it.len() == scales.len()).collect();
        let [gain, offset, mean, variance] = vectors[..] else { return None };
        let mut bias = Vec::new();
        for (filter, scale) in scales.iter_mut().enumerate() {
            let factor = gain[filter] / (variance[filter] + epsilon).sqrt();
            *scale *= factor;
            bias.push(offset[filter] - mean[filter] * factor);
        }
        let bias = Tensor::new(&[bias.len()], &bias).ok().and_then(|bias| attribute::attr_of(module, &bias));
        Some((module[user].results.at(0), bias.expect("a vector of floats is an attribute")))
    }

    fn product(&mut self, module: &Module, op: Op) -> Option<(Tensor, Shape)> {
        let [input, weights] = module[op].operands[..] else { return None };
        let primitive = self.primitive(module, op)?;
        if !matches!(primitive, Primitive::Contraction(_) | Primitive::Convolution { .. }) {
            return None;
        }
        // A product of constants is folded when it is planned.
        let weights = self.constants.of(module, weights).filter(|_| !self.constants.decides(module, input))?;
        match (primitive, weights.shape()) {
            (Primitive::Contraction(equation), sizes) => matmul(&equation, sizes).map(|shape| (weights, shape)),
            (Primitive::Convolution { motions, is_depthwise }, &[rows, columns, depth, last]) => {
                // A depthwise convolution is one with a group for each channel.
                let sizes = if is_depthwise { [rows, columns, 1, depth * last] } else { [rows, columns, depth, last] };
                Some((weights, convolution(motions, sizes)?))
            }
            _ => None,
        }
    }

    fn embedding(&mut self, module: &Module, op: Op) -> Option<(Tensor, Shape)> {
        let kernel = self.constants.kernel(module, op)?;
        let [table, indices, ref others @ ..] = module[op].operands[..] else { return None };
        if self.constants.decides(module, indices) {
            return None;
        }
        let table = self.constants.of(module, table)?;
        let others: Vec<Tensor> =
            others.iter().map(|&other| self.constants.of(module, other)).collect::<Option<_>>()?;
        let indices = TensorType::new(DType::I64, [Dim::UNKNOWN]);
        let facts = [Fact::of(&table), Fact::of_type(&indices)].into_iter().chain(others.iter().map(Fact::of));
        let Primitive::Gather { axis: 0, batch_rank: 0 } = primitive_of(&kernel, facts.collect())? else { return None };
        let [rows, width] = *table.shape() else { return None };
        if width < MIN_EMBEDDING_WIDTH {
            return None;
        }
        let shape = Shape {
            kind: Kind::Embedding,
            attrs: Attrs::default(),
            weights: vec![rows, width],
            filters: vec![rows],
            are_filters_rows: true,
            least_rank: None,
        };
        Some((table, shape))
    }
}

/// A kernel may be asked about its operands only once they have passed its rule.
fn primitive_of(kernel: &Instance, mut facts: Vec<Fact<'_>>) -> Option<Primitive> {
    kernel.result_types(&mut facts).ok()?;
    kernel.primitive(&facts)
}

/// `x[rows..., depth...]` by `weights[depth..., filters...]` or `weights[filters..., depth...]` gives `[rows..., filters...]`.
fn matmul(equation: &Equation, sizes: &[usize]) -> Option<Shape> {
    let [left, right] = &equation.operands[..] else { return None };
    // Batch axes of size 1 before the weights give the result nothing but a least rank.
    let (batch, sizes) = sizes.split_at(sizes.len().checked_sub(right.rank_with(0))?);
    let leads = |term: &Term| matches!(term.labels(term.rank_with(1)).first(), Some(Label::Elided(_)));
    let only_raises_rank = batch.iter().all(|&size| size == 1) && leads(right) && leads(&equation.result);
    if !batch.is_empty() && !only_raises_rank {
        return None;
    }
    let least_rank = (!batch.is_empty()).then(|| equation.result.rank_with(batch.len()));
    let right = right.labels(sizes.len());
    let [left, result] = [left, &equation.result].map(|term| term.labels(term.rank_with(1)));
    let (rows, depth) = left.split_at(left.iter().take_while(|label| result.contains(label)).count());
    let filters = result.strip_prefix(rows)?;
    let all: Vec<Label> = [rows, depth, filters].concat();
    let are_distinct = all.iter().enumerate().all(|(index, label)| !all[..index].contains(label));
    let is_transposed = right[..] != [depth, filters].concat();
    if !are_distinct || depth.is_empty() || is_transposed && right[..] != [filters, depth].concat() {
        return None;
    }
    let mut attrs = Attrs::default();
    if depth.len() > 1 {
        attrs = attrs.with("axes", depth.len() as i64);
    }
    if is_transposed {
        attrs = attrs.with("transpose_b", true);
    }
    let filters = if is_transposed { &sizes[..filters.len()] } else { &sizes[depth.len()..] };
    Some(Shape {
        kind: Kind::MatMul,
        attrs,
        weights: sizes.to_vec(),
        filters: filters.to_vec(),
        are_filters_rows: is_transposed,
        least_rank,
    })
}

fn convolution(motions: [Motion; 2], sizes @ [_, _, depth, filters]: [usize; 4]) -> Option<Shape> {
    let kind = if depth == 1 { Kind::Depthwise } else { Kind::Convolution };
    let per_axis = |[rows, columns]: [usize; 2]| vec![1, rows as i64, columns as i64, 1];
    let mut attrs = Attrs::default().with("strides", per_axis(motions.map(|motion| motion.stride)));
    if motions.iter().any(|motion| motion.dilation > 1) {
        attrs = attrs.with("dilations", per_axis(motions.map(|motion| motion.dilation)));
    }
    let attrs = match motions.map(|motion| motion.padding) {
        [Margins::Same, Margins::Same] => attrs.with("padding", "SAME"),
        [Margins::Explicit([0, 0]), Margins::Explicit([0, 0])] => attrs.with("padding", "VALID"),
        [Margins::Explicit(rows), Margins::Explicit(columns)] => {
            let cells: Vec<i64> = [[0, 0], rows, columns, [0, 0]].concat().into_iter().map(|it| it as i64).collect();
            attrs.with("padding", "EXPLICIT").with("explicit_paddings", cells)
        }
        _ => return None,
    };
    Some(Shape {
        kind,
        attrs,
        weights: sizes.to_vec(),
        filters: vec![filters],
        are_filters_rows: false,
        least_rank: None,
    })
}
