//! Translating the primitives that become layers: convolutions and products with constant weights, and concatenations.

use chainrt_core::kernel::{Equation, Labels};
use chainrt_kernels::depthwise;
use chainrt_kernels::window::Window;
use chainrt_ops::Axes;

use super::{Subject, Translator};
use crate::plan::graph::{Action, Hint, ProductLabels, Use, squeezed};
use crate::plan::layer::{Layer, MAX_INPUTS, Weights};

/// A wider concatenation is no layer, because each column op that it absorbs would need an operand as long.
const MAX_JOINED_ROW_LEN: usize = 1 << 14;

impl Translator<'_> {
    fn layer(&mut self, layer: Layer, inputs: &[Use]) -> Use {
        self.node(Action::Layer(Box::new(layer)), inputs, self.subject.shape)
    }

    pub(super) fn concatenation(&mut self, axis: usize, count: usize) -> Option<Use> {
        let Subject { operands, shape, .. } = self.subject;
        let (rows, width) = (shape[..axis].iter().product(), shape[axis..].iter().product());
        if width > MAX_JOINED_ROW_LEN {
            return None;
        }
        let given = &operands[..count];
        let flattened: Vec<Use> = given.iter().flat_map(|part| self.parts_of(part, rows)).collect();
        let parts = [&flattened, given].into_iter().find(|parts| parts.len() < MAX_INPUTS)?;
        Some(self.layer(Layer::join([rows, width], parts.len(), false), parts))
    }

    /// The parts of an operand that is itself a concatenation of `rows` rows, or else the operand.
    fn parts_of(&self, operand: &Use, rows: usize) -> Vec<Use> {
        if let Some(node) = self.graph.producer(operand)
            && let Action::Layer(inner) = &node.action
            && !inner.has_window()
            && inner.window.output_pixels() == rows
        {
            return node.inputs.to_vec();
        }
        vec![operand.clone()]
    }

    pub(super) fn convolution(&mut self, window: Window, is_depthwise: bool) -> Option<Use> {
        let Subject { operands, shape, .. } = self.subject;
        let filter = self.graph.constant(&operands[1])?;
        let (depth, filters) = (filter.shape()[2], shape[3]);
        // A grouped convolution whose groups have one channel each is depthwise too.
        let is_depthwise = is_depthwise || (depth == 1 && window.channels > 1);
        let form = if !is_depthwise {
            let shape = [filter.len() / filters, filters];
            Weights::Matrix { shape, strides: [filters, 1], groups: window.channels / depth }
        } else if filters == window.channels && depthwise::fits(&window) {
            Weights::Depthwise
        } else {
            return None;
        };
        Some(self.layer(Layer::new(window, filter, form, filters), &operands[..1]))
    }

    pub(super) fn contraction(&mut self, equation: &Equation) -> Option<Use> {
        let Subject { operands, shape, .. } = self.subject;
        let terms = [&equation.operands[0], &equation.operands[1], &equation.result];
        let shapes = [operands[0].sizes(), operands[1].sizes(), shape];
        let axes: [Axes; 3] =
            std::array::from_fn(|side| Axes::new(&terms[side].labels(shapes[side].len()), shapes[side]));
        // A label that stands twice in a term walks a diagonal, which only the op's kernel can do.
        if axes.iter().zip(shapes).any(|(axes, shape)| axes.labels().len() != squeezed(shape).len()) {
            return None;
        }
        if let Some(layer) = self.dense_layer(&axes) {
            return Some(self.layer(layer, &operands[..1]));
        }
        let [left, right, result] = axes.map(|axes| axes.labels());
        Some(self.hinted(Hint::Product(Box::new(ProductLabels { operands: [left, right], result }))))
    }

    /// The layer for a product of a matrix, whose rows lie one after another, with a constant.
    fn dense_layer(&self, [left, right, result]: &[Axes; 3]) -> Option<Layer> {
        let weights = self.graph.constant(&self.subject.operands[1])?;
        let rows = left.select(|label| result.has(label));
        let depth = left.select(|label| !result.has(label));
        let columns = result.select(|label| !left.has(label));
        let joined = |first: &Labels, second: &Labels| first.iter().chain(second).copied().collect::<Labels>();
        let is_matrix_product = left.labels() == joined(&rows, &depth)
            && result.labels() == joined(&rows, &columns)
            && right.labels().len() == depth.len() + columns.len()
            && depth.iter().chain(&columns).all(|&label| right.has(label));
        if !is_matrix_product {
            return None;
        }
        let strides = [right.merged_stride(&depth)?, right.merged_stride(&columns)?];
        Some(Layer::dense(left.count(&rows), weights, [left.count(&depth), result.count(&columns)], strides))
    }
}
