//! What the built-in ops on `f32` mean, in the few terms that fusion works with.

use std::sync::Arc;

use chainrt_core::kernel::{Attrs, Fact, Instance};
use chainrt_core::tensor::{DType, Shape, Tensor};
use chainrt_kernels::depthwise;
use chainrt_kernels::formula::{Binary, MAX_ROW_LEN, RowOp, Unary};
use chainrt_ops::{Axes, DataFormat, Equation, Geometry, Labels};

use super::graph::{Action, Blocks, Graph, Hint, Selection, Use, squeezed};
use super::layer::{Layer, MAX_INPUTS, Weights};
use super::{Region, Site, Source};
use crate::program::Kernels;

/// Whether the result is the first operand's elements.
pub(super) fn is_view(kernel: &Instance) -> bool {
    let views = ["Reshape", "ExpandDims", "Squeeze", "Identity", "StopGradient", "Snapshot", "EnsureShape"];
    views.contains(&bare_name(kernel))
}

/// For the `Log` of a `Softmax`, the `LogSoftmax` that stands for both, as in TensorFlow's own optimiser. Models rely on
/// it: a probability can underflow to zero where its logarithm is finite.
pub(super) fn log_softmax(region: &Region, log: &Site) -> Option<Site> {
    let producer = |site: &Site| match site.operands[..] {
        [Source::Result(index, 0)] => Some(&region.sites[index]),
        _ => None,
    };
    if bare_name(&log.kernel) != "Log" {
        return None;
    }
    let mut softmax = producer(log)?;
    while bare_name(&softmax.kernel) == "Identity" {
        softmax = producer(softmax)?;
    }
    if bare_name(&softmax.kernel) != "Softmax" {
        return None;
    }
    let kernel = Kernels::built_in().find("LogSoftmax")?.instantiate(&log.kernel.attrs).ok()?;
    Some(Site { kernel: Arc::new(kernel), operands: softmax.operands.clone(), ..*log })
}

fn bare_name(kernel: &Instance) -> &'static str {
    kernel.def.name().trim_start_matches("tf.")
}

/// An op that has passed its shape rule. No operand is empty, and the one result that is read is `f32` of `shape`.
pub(super) struct Subject<'a> {
    pub site: usize,
    pub kernel: &'a Arc<Instance>,
    pub operands: &'a [Use],
    pub shape: &'a [usize],
}

/// Adds the nodes that compute the op's first result, if it is one that fusion knows.
pub(super) fn add(graph: &mut Graph, subject: &Subject<'_>) -> Option<Use> {
    let (name, attrs, operands) = (bare_name(subject.kernel), &subject.kernel.attrs, subject.operands);
    let first = operands
        .first()
        .filter(|first| graph.values[first.value].ty.as_ref().is_some_and(|ty| ty.dtype() == DType::F32))?;
    let mut emitter = Emitter { graph, subject };
    if let Some(op) = unary(name, attrs) {
        return Some(emitter.unary(op, first));
    }
    if let Some(op) = binary(name) {
        // TensorFlow's swish multiplies by a beta that is mostly 1.
        let is_neutral = |&side: &usize| match (op, emitter.graph.floats(&operands[side])) {
            (Binary::Multiply, Some([1.0])) => true,
            (Binary::Divide, Some([1.0])) => side == 1,
            _ => false,
        };
        if let Some(side) = (0..2).find(is_neutral) {
            return Some(operands[1 - side].reshaped(subject.shape));
        }
        return Some(emitter.binary(op, first, &operands[1]));
    }
    match name {
        "Cast" => Some(first.clone()),
        "StridedSlice" | "Slice" | "Tile" | "BroadcastTo" | "Pack" | "ConcatV2" | "Pad" | "PadV2"
            if emitter.changes_nothing(name) =>
        {
            Some(first.reshaped(subject.shape))
        }
        "AddN" if operands.len() <= 4 => {
            Some(operands[1..].iter().fold(first.clone(), |sum, term| emitter.binary(Binary::Add, &sum, term)))
        }
        "BiasAdd" => {
            let shape = per_channel(subject.shape, DataFormat::of(attrs).ok()?);
            Some(emitter.binary(Binary::Add, first, &operands[1].reshaped(&shape)))
        }
        "Pow" => match emitter.graph.floats(&operands[1])? {
            [2.0] => Some(emitter.unary(Unary::Square, first).reshaped(subject.shape)),
            [3.0] => Some(emitter.unary(Unary::Cube, first).reshaped(subject.shape)),
            _ => None,
        },
        "Softmax" => emitter.along_rows(RowOp::Softmax, first, *subject.shape.last()?, subject.shape),
        "Sum" => emitter.reduction(RowOp::Sum),
        "Mean" => emitter.reduction(RowOp::Mean).or_else(|| emitter.image_means()),
        "Max" => emitter.reduction(RowOp::Max),
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => emitter.batch_norm(attrs),
        "Transpose" => emitter.transpose(),
        "Pad" => emitter.pad(),
        "StridedSlice" => emitter.slice_of_rows(attrs),
        "ConcatV2" => emitter.concatenation(),
        "SpaceToBatchND" => emitter.hinted(Hint::SpaceToBatch(emitter.blocks([first.sizes(), subject.shape])?)),
        "BatchToSpaceND" => emitter.hinted(Hint::BatchToSpace(emitter.blocks([subject.shape, first.sizes()])?)),
        "Conv2D" | "DepthwiseConv2dNative" => emitter.convolution(attrs, name == "Conv2D"),
        "MatMul" => emitter.matrices(attrs, ["transpose_a", "transpose_b"]),
        "BatchMatMul" | "BatchMatMulV2" => emitter.matrices(attrs, ["adj_x", "adj_y"]),
        "Einsum" if operands.len() == 2 => emitter.product(&attrs.get::<String>("equation").ok()?),
        _ => None,
    }
}

fn unary(name: &str, attrs: &Attrs) -> Option<Unary> {
    Some(match name {
        "Neg" => Unary::Negate,
        "Abs" => Unary::Abs,
        "Square" => Unary::Square,
        "Sqrt" => Unary::Sqrt,
        "Rsqrt" => Unary::Rsqrt,
        "Reciprocal" | "Inv" => Unary::Reciprocal,
        "Exp" => Unary::Exp,
        "Log" => Unary::Log,
        "Tanh" => Unary::Tanh,
        "Sigmoid" => Unary::Sigmoid,
        "Erf" => Unary::Erf,
        "Erfc" => Unary::Erfc,
        "Softplus" => Unary::Softplus,
        "Elu" => Unary::Elu,
        "LeakyRelu" => Unary::LeakyRelu(chainrt_ops::leak(attrs).ok()?),
        "Relu" => Unary::Clamp([0.0, f32::INFINITY]),
        "Relu6" => Unary::Clamp([0.0, 6.0]),
        _ => return None,
    })
}

/// `name` is without its `tf.`.
pub(crate) fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        "Add" | "AddV2" => Binary::Add,
        "Sub" => Binary::Subtract,
        "Mul" => Binary::Multiply,
        "RealDiv" | "Div" => Binary::Divide,
        "Maximum" => Binary::Maximum,
        "Minimum" => Binary::Minimum,
        "SquaredDifference" => Binary::SquaredDifference,
        _ => return None,
    })
}

/// The shape in which a vector broadcasts along the channels of `shape`.
fn per_channel(shape: &[usize], format: DataFormat) -> Shape {
    let channels = format.channel_axis(shape.len());
    (0..shape.len()).map(|axis| if axis == channels { shape[axis] } else { 1 }).collect()
}

struct Emitter<'a> {
    graph: &'a mut Graph,
    subject: &'a Subject<'a>,
}

impl Emitter<'_> {
    fn node(&mut self, action: Action, inputs: &[Use], shape: &[usize]) -> Use {
        self.graph.add_fusible(self.subject.site, action, inputs, shape)
    }

    fn unary(&mut self, op: Unary, x: &Use) -> Use {
        self.node(Action::Unary(op), std::slice::from_ref(x), x.sizes())
    }

    fn binary(&mut self, op: Binary, x: &Use, y: &Use) -> Use {
        let (long, short) = if x.sizes().len() >= y.sizes().len() { (x, y) } else { (y, x) };
        let mut shape = Shape::from_slice(long.sizes());
        shape.iter_mut().rev().zip(short.sizes().iter().rev()).for_each(|(size, &other)| *size = other.max(*size));
        self.node(Action::Binary(op), &[x.clone(), y.clone()], &shape)
    }

    fn hinted(&mut self, hint: Hint) -> Option<Use> {
        let Subject { kernel, operands, shape, .. } = *self.subject;
        Some(self.node(Action::Kernel(Arc::clone(kernel), hint), operands, shape))
    }

    fn ints(&self, operand: usize) -> Option<Vec<i64>> {
        Some(Fact::of(&self.graph.constant(self.subject.operands.get(operand)?)?).ints().ok()?.into_vec())
    }

    /// For an op that moves elements and has as many as its first operand: whether they stay in their order.
    fn changes_nothing(&self, name: &str) -> bool {
        let Subject { operands, shape, .. } = *self.subject;
        let is_checked = operands[1..].iter().all(|operand| self.graph.constant(operand).is_some());
        let goes_forwards = || self.ints(3).is_some_and(|strides| strides.iter().all(|&stride| stride > 0));
        operands[0].len() == shape.iter().product::<usize>()
            && is_checked
            && (name != "StridedSlice" || goes_forwards())
    }

    fn along_rows(&mut self, op: RowOp, x: &Use, len: usize, shape: &[usize]) -> Option<Use> {
        (2..=MAX_ROW_LEN).contains(&len).then(|| self.node(Action::Row(op, len), std::slice::from_ref(x), shape))
    }

    /// One over the last axes.
    fn reduction(&mut self, op: RowOp) -> Option<Use> {
        let (x, axes) = (&self.subject.operands[0], self.ints(1)?);
        let rank = x.sizes().len();
        let is_reduced = |axis: usize| axes.iter().any(|given| given.rem_euclid(rank as i64) as usize == axis);
        let is_trailing = (0..rank).filter(|&axis| x.sizes()[axis] > 1).map(is_reduced).is_sorted();
        let len = x.len() / self.subject.shape.iter().product::<usize>();
        self.along_rows(op, x, Some(len).filter(|_| is_trailing)?, self.subject.shape)
    }

    fn image_means(&mut self) -> Option<Use> {
        let is_spatial = matches!(self.ints(1)?[..], [1 | -3, 2 | -2] | [2 | -2, 1 | -3]);
        (is_spatial && self.subject.operands[0].sizes().len() == 4).then(|| self.hinted(Hint::ImageMeans))?
    }

    fn batch_norm(&mut self, attrs: &Attrs) -> Option<Use> {
        let [x, scale, offset, mean, variance] = self.subject.operands else { return None };
        let (shape, epsilon) = (self.subject.shape, attrs.get_or("epsilon", 1e-4_f32).ok()?);
        let vector = per_channel(shape, DataFormat::of(attrs).ok()?);
        if attrs.get_or("is_training", true).ok()? {
            // With one image and its channels first, each channel is a row: this is how Keras normalizes layers.
            let is_by_rows = shape[0] == 1 && DataFormat::of(attrs).ok()? == DataFormat::ChannelsFirst;
            let len = Some(x.len() / scale.len()).filter(|_| is_by_rows)?;
            let mean = self.along_rows(RowOp::Mean, x, len, &vector)?;
            let centred = self.binary(Binary::Subtract, x, &mean);
            let squares = self.unary(Unary::Square, &centred);
            let variance = self.along_rows(RowOp::Mean, &squares, len, &vector)?;
            let epsilon = self.graph.add_constant(Tensor::scalar(epsilon));
            let padded = self.binary(Binary::Add, &variance, &epsilon);
            let deviation = self.unary(Unary::Sqrt, &padded);
            let factor = self.binary(Binary::Divide, &scale.reshaped(&vector), &deviation);
            let scaled = self.binary(Binary::Multiply, &centred, &factor);
            return Some(self.binary(Binary::Add, &scaled, &offset.reshaped(&vector)));
        }
        let factor = |(scale, variance): (&f32, &f32)| scale / (variance + epsilon).sqrt();
        let factors: Vec<f32> =
            self.graph.floats(scale)?.iter().zip(self.graph.floats(variance)?).map(factor).collect();
        let factors = self.graph.add_constant(Tensor::new(&vector, &factors).ok()?);
        let centred = self.binary(Binary::Subtract, x, &mean.reshaped(&vector));
        let scaled = self.binary(Binary::Multiply, &centred, &factors);
        Some(self.binary(Binary::Add, &scaled, &offset.reshaped(&vector)))
    }

    fn transpose(&mut self) -> Option<Use> {
        let x = &self.subject.operands[0];
        let (sizes, order) = (x.sizes(), self.ints(1)?);
        let axes =
            order.iter().map(|axis| axis.rem_euclid(sizes.len() as i64) as usize).filter(|&axis| sizes[axis] != 1);
        let order: Shape = axes.map(|axis| squeezed(&sizes[..axis]).len()).collect();
        if order.is_sorted() { Some(x.reshaped(self.subject.shape)) } else { self.hinted(Hint::Transpose(order)) }
    }

    fn pad(&mut self) -> Option<Use> {
        let [0, 0, top, bottom, left, right, 0, 0] = self.ints(1)?[..] else { return None };
        self.hinted(Hint::Pad([[top, bottom], [left, right]].map(|sides| sides.map(|cells| cells as usize))))
    }

    /// One that cuts a single axis, and not the last.
    fn slice_of_rows(&mut self, attrs: &Attrs) -> Option<Use> {
        let (sizes, bounds) = (self.subject.operands[0].sizes(), &self.subject.operands[1..]);
        let bounds: Vec<Tensor> = bounds.iter().map(|bound| self.graph.constant(bound)).collect::<Option<_>>()?;
        let ranges = chainrt_ops::sliced_ranges(attrs, sizes, &bounds)?;
        let mut cut = (0..sizes.len()).filter(|&axis| ranges[axis].len() < sizes[axis]);
        let axis = cut.next().filter(|&axis| axis + 1 < sizes.len() && cut.next().is_none())?;
        let (outer, range) = (sizes[..axis].iter().product(), &ranges[axis]);
        self.hinted(Hint::Rows(Selection { outer, count: sizes[axis], start: range.start, len: range.len() }))
    }

    fn blocks(&self, images_and_tiles: [&[usize]; 2]) -> Option<Box<Blocks>> {
        let as_images = |shape: &[usize]| match *shape {
            [batch, length, channels] => Some([batch, 1, length, channels]),
            _ => shape.try_into().ok(),
        };
        let (sizes, before) = match (images_and_tiles[0].len(), &self.ints(1)?[..], &self.ints(2)?[..]) {
            (3, &[size], &[left, _]) => ([1, size], [0, left]),
            (4, &[rows, columns], &[top, _, left, _]) => ([rows, columns], [top, left]),
            _ => return None,
        };
        let [sizes, before] = [sizes, before].map(|pair| pair.map(|cells| cells as usize));
        Some(Box::new(Blocks {
            images: as_images(images_and_tiles[0])?,
            tiles: as_images(images_and_tiles[1])?,
            sizes,
            before,
        }))
    }

    /// An operand that is itself a concatenation along the same rows is read from its own parts.
    fn concatenation(&mut self) -> Option<Use> {
        /// The operand of each column op would be as long.
        const MAX_JOINED_ROW_LEN: usize = 1 << 14;
        let (shape, (_, given)) = (self.subject.shape, self.subject.operands.split_last()?);
        let axis = self.ints(given.len())?[0].rem_euclid(shape.len() as i64) as usize;
        let [rows, width] = [&shape[..axis], &shape[axis..]].map(|sizes| sizes.iter().product());
        let own_parts = |part: &Use| {
            let node = &self.graph.nodes[self.graph.values[part.value].producer?];
            let Action::Layer(inner) = &node.action else { return None };
            (!inner.has_window() && inner.window.output_pixels() == rows).then(|| node.inputs.to_vec())
        };
        let flat: Vec<Use> = given.iter().flat_map(|part| own_parts(part).unwrap_or(vec![part.clone()])).collect();
        let parts = [&flat, given].into_iter().find(|parts| parts.len() < MAX_INPUTS && width <= MAX_JOINED_ROW_LEN)?;
        Some(self.node(Action::Layer(Box::new(Layer::join([rows, width], parts.len(), false))), parts, shape))
    }

    fn convolution(&mut self, attrs: &Attrs, has_groups: bool) -> Option<Use> {
        let (images, filter) = (&self.subject.operands[0], self.graph.constant(&self.subject.operands[1])?);
        let geometry = Geometry::of(attrs, 2).ok().filter(|geometry| geometry.format == DataFormat::ChannelsLast)?;
        let (window, filters) = (geometry.window(images.sizes(), filter.shape()), self.subject.shape[3]);
        let weights = match filter.shape()[2] {
            depth if has_groups && (depth > 1 || window.channels == 1) => Weights::Matrix {
                shape: [filter.len() / filters, filters],
                strides: [filters, 1],
                groups: window.channels / depth,
            },
            _ if filters == window.channels && depthwise::fits(&window) => Weights::Depthwise,
            _ => return None,
        };
        let layer = Layer::new(window, filter, weights, filters);
        Some(self.node(Action::Layer(Box::new(layer)), std::slice::from_ref(images), self.subject.shape))
    }

    fn matrices(&mut self, attrs: &Attrs, flags: [&str; 2]) -> Option<Use> {
        let [left, right] = flags.map(|flag| attrs.get_or(flag, false).unwrap_or_default());
        self.product(&format!("...{},...{}->...ij", if left { "ki" } else { "ik" }, if right { "jk" } else { "kj" }))
    }

    fn product(&mut self, equation: &str) -> Option<Use> {
        let (equation, Subject { operands, shape, .. }) = (Equation::parse(equation).ok()?, self.subject);
        let sides = [
            (&equation.operands[0], operands[0].sizes()),
            (&equation.operands[1], operands[1].sizes()),
            (&equation.result, shape),
        ];
        let axes = sides.map(|(term, shape)| Axes::new(&term.labels(shape.len()), shape));
        // A label that stands twice walks a diagonal.
        if axes.iter().zip(sides).any(|(axes, side)| axes.labels().len() != squeezed(side.1).len()) {
            return None;
        }
        self.dense(&axes).or_else(|| self.hinted(Hint::Product(Box::new(axes.map(|axes| axes.labels())))))
    }

    /// A product of rows that lie one after another, and a weight.
    fn dense(&mut self, [left, right, result]: &[Axes; 3]) -> Option<Use> {
        let weight = self.graph.constant(&self.subject.operands[1])?;
        let (rows, depth) = (left.select(|label| result.has(label)), left.select(|label| !result.has(label)));
        let columns = result.select(|label| !left.has(label));
        let then = |first: &Labels, second: &Labels| first.iter().chain(second).copied().collect::<Labels>();
        let is_plain = left.labels() == then(&rows, &depth)
            && result.labels() == then(&rows, &columns)
            && right.labels().len() == depth.len() + columns.len()
            && then(&depth, &columns).iter().all(|&label| right.has(label));
        let strides = [right.merged_stride(&depth)?, right.merged_stride(&columns).filter(|_| is_plain)?];
        let layer = Layer::dense(left.count(&rows), weight, [left.count(&depth), result.count(&columns)], strides);
        Some(self.node(Action::Layer(Box::new(layer)), &self.subject.operands[..1], self.subject.shape))
    }
}
