//! Convolutions, in any layout. Each is brought to images with their channels last, and filters with theirs last too.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::DTypes;

use super::arrays::Array;
use super::graph::{Graph, ints, text};
use super::linalg::Factor;
use super::sizes::{Size, known};
use super::slices::{Edges, Range};
use super::view::HloOp;
use super::{Arrays, Rule, Translator};

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    matches!(kind, "convolution" | "dynamic_conv").then_some(convolution)
}

/// A convolution that has no kernel is a product for each tap, up to this many.
const MAX_UNROLLED_TAPS: i64 = 4096;

/// Images `[batch, spatial..., channels]` and a filter `[spatial..., channels of a group, filters]`.
struct Convolution {
    images: Array,
    filter: Array,
    groups: i64,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    /// The zeros around and between the cells of each spatial axis.
    edges: Vec<Edges>,
    /// The sizes of the result, `[batch, spatial..., filters]`, where they are known.
    dims: Vec<Option<Size>>,
}

fn convolution<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [images, filter, stated @ ..] = operands else { bail!("it needs images and a filter") };
    let result = op.result()?;
    let rank = images.rank();
    let layout = |names: [&str; 3]| {
        let axes = op.axes(&names, rank)?;
        ensure!(
            rank >= 2 && [axes.len(), filter.rank(), result.dims.len()] == [rank; 3],
            "its layouts do not suit its ranks"
        );
        KernelResult::Ok(axes)
    };
    let images_layout = layout(["input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension"])?;
    let filter_layout =
        layout(["kernel_spatial_dimensions", "kernel_input_feature_dimension", "kernel_output_feature_dimension"])?;
    let result_layout = layout(["output_batch_dimension", "output_spatial_dimensions", "output_feature_dimension"])?;
    let count = rank - 2;
    let positive = |name: &str, count: usize| {
        let values = op.list(name, count, Some(1))?;
        ensure!(
            values.iter().all(|value| (1..=i32::MAX.into()).contains(value)),
            "its attribute '{name}' must be positive"
        );
        KernelResult::Ok(values)
    };
    let graph = &mut this.graph;
    let padding = match stated.first() {
        Some(padding) => graph.sizes_in(padding, 2 * count)?,
        None => op.sizes("padding", 2 * count, Some(0))?,
    };
    let edges =
        |(pair, dilation): (&[Size], i64)| Edges { low: pair[0], high: pair[1], interior: Size::Known(dilation - 1) };
    let [images, filter] = [(images, &images_layout), (filter, &filter_layout)].map(|(array, layout)| {
        let converted = graph.cast(array, result.dtype);
        graph.transpose(&converted, layout)
    });
    let reversal = op.list("window_reversal", count, Some(0))?;
    let batch_groups = positive("batch_group_count", 1)?[0];
    let mut convolution = Convolution {
        images: batch_to_channels(graph, images, batch_groups),
        filter: graph.reverse(&filter, &(0..count).filter(|&axis| reversal[axis] != 0).collect::<Vec<_>>()),
        groups: batch_groups * positive("feature_group_count", 1)?[0],
        strides: positive("window_strides", count)?,
        dilations: positive("rhs_dilation", count)?,
        edges: padding.chunks(2).zip(positive("lhs_dilation", count)?).map(edges).collect(),
        dims: result_layout.iter().map(|&axis| result.dims[axis]).collect(),
    };
    convolution.dims[0] = Some(convolution.images.dims[0]);
    convolution.dims[rank - 1] = Some(convolution.filter.dims[rank - 1]);
    let convolved = convolution.translate(graph)?;
    let mut dims = convolved.dims.clone();
    result_layout.iter().zip(&convolved.dims).for_each(|(&axis, &size)| dims[axis] = size);
    Ok(vec![graph.moved(&convolved, &result_layout, dims)])
}

/// Makes each group of the batch a group of channels.
fn batch_to_channels(graph: &mut Graph, images: Array, groups: i64) -> Array {
    if groups == 1 {
        return images;
    }
    let rank = images.rank();
    let mut dims = images.dims.clone();
    dims[0] = graph.over(dims[0], groups);
    let split = graph.reshape(&images, &[&[Size::Known(groups)], &dims[..]].concat());
    let moved = graph.transpose(&split, &(1..rank).chain([0, rank]).collect::<Vec<_>>());
    dims[rank - 1] = graph.times(dims[rank - 1], Size::Known(groups));
    graph.reshape(&moved, &dims)
}

impl Convolution {
    fn translate(mut self, graph: &mut Graph) -> KernelResult<Array> {
        let dtype = self.images.dtype;
        let is_empty = |array: &Array| array.dims.contains(&Size::ZERO);
        if let Some(dims) = self.dims.iter().copied().collect::<Option<Vec<Size>>>()
            && (dims.contains(&Size::ZERO) || is_empty(&self.images) || is_empty(&self.filter))
        {
            return Ok(Array::splat(graph.number(dtype, 0.0), dtype, dims));
        }
        match self.strides.len() {
            _ if !self.images.is(DTypes::FLOATS) => self.by_taps(graph),
            0 | 1 => {
                self.add_unit_axis(graph);
                let convolved = self.translate(graph)?;
                Ok(graph.reshape(&convolved, &convolved.dims_at(&convolved.axes_but(&[1]))))
            }
            2 => Ok(self.transposed(graph).unwrap_or_else(|| self.of_images(graph))),
            3 if self.groups == 1 => {
                let inputs = [self.padded(graph), self.filter.clone()];
                let inputs = graph.all_full(&inputs);
                let attrs = [
                    ("strides", framed(&self.strides)),
                    ("dilations", framed(&self.dilations)),
                    ("padding", text("VALID")),
                ];
                let port = graph.node("Conv3D", &inputs, &attrs);
                Ok(graph.array(port, dtype, self.dims))
            }
            _ => self.by_taps(graph),
        }
    }

    fn add_unit_axis(&mut self, graph: &mut Graph) {
        for (array, axis) in [(&mut self.images, 1), (&mut self.filter, 0)] {
            let mut dims = array.dims.clone();
            dims.insert(axis, Size::ONE);
            *array = graph.reshape(array, &dims);
        }
        self.strides.insert(0, self.strides.first().copied().unwrap_or(1));
        self.dilations.insert(0, 1);
        self.edges.insert(0, Edges::NONE);
        self.dims.insert(1, Some(Size::ONE));
    }

    fn padded(&self, graph: &mut Graph) -> Array {
        let zero = graph.number(self.images.dtype, 0.0);
        graph.pad(&self.images, zero, &[&[Edges::NONE], &self.edges[..], &[Edges::NONE]].concat())
    }

    fn outer_edges(&self) -> Option<Vec<i64>> {
        known(&self.edges.iter().flat_map(|edges| [edges.low, edges.high]).collect::<Vec<_>>())
    }

    fn of_images(&self, graph: &mut Graph) -> Array {
        let is_outer = self.edges.iter().all(|edges| edges.interior == Size::ZERO);
        let (images, edges) = match self.outer_edges().filter(|edges| is_outer && edges.iter().all(|&cells| cells >= 0))
        {
            Some(edges) => (self.images.clone(), edges),
            None => (self.padded(graph), vec![0; 4]),
        };
        let mut attrs = vec![("strides", framed(&self.strides)), ("dilations", framed(&self.dilations))];
        attrs.extend(padding_attrs(&edges));
        let mut filter = self.filter.clone();
        let is_depthwise = self.groups > 1 && filter.dims[2] == Size::ONE && self.strides[0] == self.strides[1];
        if is_depthwise {
            let dims =
                [filter.dims[0], filter.dims[1], Size::Known(self.groups), graph.over(filter.dims[3], self.groups)];
            filter = graph.reshape(&filter, &dims);
        }
        let inputs = graph.all_full(&[images, filter]);
        let port = graph.node(if is_depthwise { "DepthwiseConv2dNative" } else { "Conv2D" }, &inputs, &attrs);
        graph.array(port, self.images.dtype, self.dims.iter().copied())
    }

    /// A convolution of dilated images is the transpose of a strided one, whose kernel multiplies no zeros.
    fn transposed(&self, graph: &mut Graph) -> Option<Array> {
        let strides: Vec<i64> =
            self.edges.iter().map(|edges| Some(edges.interior.get()? + 1)).collect::<Option<_>>()?;
        let taps = known(&self.filter.dims[..2])?;
        let own = self.outer_edges()?;
        let edges: Vec<i64> = (0..4).map(|index| (taps[index / 2] - 1).saturating_sub(own[index])).collect();
        let is_plain = self.groups == 1 && self.strides == [1, 1] && self.dilations == [1, 1];
        if !is_plain || strides == [1, 1] || own.iter().any(|&cells| cells < 0) {
            return None;
        }
        // Further cells at the end, which no window of the strided convolution reaches, must be fewer than a stride.
        let fits = |axis: usize| edges[2 * axis] >= 0 && edges[2 * axis + 1] > -strides[axis];
        if !(fits(0) && fits(1)) {
            return None;
        }
        let mut dims = self.images.dims.clone();
        for axis in 0..2 {
            let dilated = graph.times(dims[axis + 1], Size::Known(strides[axis]));
            let added = taps[axis] - strides[axis] - edges[2 * axis] - edges[2 * axis + 1];
            dims[axis + 1] = graph.plus(dilated, Size::Known(added));
        }
        dims[3] = self.filter.dims[3];
        let reversed = graph.reverse(&self.filter, &[0, 1]);
        let filter = graph.transpose(&reversed, &[0, 1, 3, 2]);
        let inputs = [graph.shape(&dims), graph.full(&filter), graph.full(&self.images)];
        let mut attrs = vec![("strides", framed(&strides))];
        attrs.extend(padding_attrs(&edges.iter().map(|&cells| cells.max(0)).collect::<Vec<_>>()));
        Some(Array::new(graph.node("Conv2DBackpropInput", &inputs, &attrs), self.images.dtype, dims))
    }

    /// The sum of a product for each tap, which serves every dtype and rank.
    fn by_taps(&self, graph: &mut Graph) -> KernelResult<Array> {
        let count = self.strides.len();
        let Some(taps) = known(&self.filter.dims[..count]) else { bail!("its filter must have a static size") };
        let total = taps.iter().try_fold(1_i64, |total, &size| total.checked_mul(size));
        let Some(total) = total.filter(|total| (1..=MAX_UNROLLED_TAPS).contains(total)) else {
            bail!("in this dtype or rank, its filter may have at most {MAX_UNROLLED_TAPS} taps")
        };
        let images = self.padded(graph);
        let groups = Size::Known(self.groups);
        let [depth, filters] = [count, count + 1].map(|axis| self.filter.dims[axis]);
        let whole = |size: Size| Range { start: Size::ZERO, limit: size, stride: Size::ONE };
        let mut sum: Option<Array> = None;
        for mut number in 0..total {
            let mut cells: Vec<Range> = images.dims.iter().copied().map(whole).collect();
            let mut weights: Vec<Range> = self.filter.dims.iter().copied().map(whole).collect();
            for axis in (0..count).rev() {
                let tap = number % taps[axis];
                number /= taps[axis];
                let limit =
                    graph.minus(images.dims[axis + 1], Size::Known((taps[axis] - 1 - tap) * self.dilations[axis]));
                cells[axis + 1] = Range {
                    start: Size::Known(tap * self.dilations[axis]),
                    limit,
                    stride: Size::Known(self.strides[axis]),
                };
                weights[axis] = Range { start: Size::Known(tap), ..whole(Size::Known(tap + 1)) };
            }
            let cells = graph.slice(&images, &cells);
            let places = &cells.dims[..=count];
            let grouped = graph.reshape(&cells, &[places, &[groups, depth]].concat());
            let weights = graph.slice(&self.filter, &weights);
            let per_group = graph.over(filters, self.groups);
            let weights = graph.reshape(&weights, &[depth, groups, per_group]);
            let factors = [
                Factor { array: &grouped, paired: &[count + 1, count + 2] },
                Factor { array: &weights, paired: &[1, 0] },
            ];
            let product = graph.contract(factors, 1, images.dtype)?;
            let product = graph.transpose(&product, &(1..count + 2).chain([0, count + 2]).collect::<Vec<_>>());
            let term = graph.reshape(&product, &[places, &[filters]].concat());
            sum = Some(match sum {
                Some(sum) => super::elementwise::apply(graph, "add", &[sum, term])?.remove(0),
                None => term,
            });
        }
        Ok(sum.expect("there is a tap"))
    }
}

/// A value for each spatial axis, with a 1 for the batch and for the channels.
fn framed(values: &[i64]) -> AttrValue {
    ints([&[1], values, &[1]].concat())
}

fn padding_attrs(edges: &[i64]) -> Vec<(&'static str, AttrValue)> {
    if edges.iter().all(|&cells| cells == 0) {
        return vec![("padding", text("VALID"))];
    }
    vec![("padding", text("EXPLICIT")), ("explicit_paddings", ints([&[0, 0], edges, &[0, 0]].concat()))]
}
