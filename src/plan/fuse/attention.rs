//! Recognizing attention: a product, a formula along its rows and a second product, with the transposes around them.
//!
//! ```text
//! scores  = product(queries, keys)      [batch..., query, key]
//! weights = formula(scores, others...)  the same shape, such as a scale, a mask and a softmax
//! result  = product(weights, values)    [batch..., query, width]
//! ```
//!
//! One kernel does all three on a few rows at a time, so the scores are never stored.

use chainrt_core::kernel::{Label, Labels};
use chainrt_core::tensor::Shape;
use chainrt_kernels::attention::Attention;
use chainrt_kernels::formula::Formula;
use chainrt_ops::Axes;
use smallvec::SmallVec;

use crate::plan::graph::{Action, Graph, Hint, NodeId, ProductLabels, Use, User, Users, squeezed};

pub(super) fn recognize(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(Replacement { action, inputs, absorbed, last }) = find(graph, &users, id) else { continue };
        for node in absorbed {
            graph.absorb(last, node);
        }
        graph.nodes[last].action = action;
        graph.nodes[last].inputs = inputs;
    }
}

struct Replacement {
    action: Action,
    inputs: SmallVec<[Use; 2]>,
    absorbed: Vec<NodeId>,
    /// The node that gives the result, and becomes the attention.
    last: NodeId,
}

/// Finds the attention whose first product is `first`.
fn find(graph: &Graph, users: &Users, first: NodeId) -> Option<Replacement> {
    let chain = Chain::starting_at(graph, users, first)?;
    let (middle, second) = (chain.formula_user.node, chain.weights_user.node);
    let mut absorbed = vec![first, middle];
    let mut operand = |node: NodeId, operand: usize| untransposed(graph, users, User { node, operand }, &mut absorbed);
    let key_side = usize::from(chain.first.operands[1].contains(&chain.key_in_scores()));
    let (queries, query_axes) = operand(first, 1 - key_side)?;
    let (keys, key_axes) = operand(first, key_side)?;
    let (values, value_axes) = operand(second, 1 - chain.weights_user.operand)?;
    let (last, result_axes) = match transposed_result(graph, users, &chain) {
        Some(transposed) => {
            absorbed.push(second);
            transposed
        }
        None => (second, Axes::new(&chain.second.result, &squeezed(graph.shape(second)))),
    };
    let layout = Layout { queries: query_axes, keys: key_axes, values: value_axes, result: result_axes };
    let attention = Box::new(layout.describe(&chain)?);
    let scores = chain.formula_user.operand;
    let mut inputs = graph.nodes[middle].inputs.clone();
    inputs.remove(scores);
    inputs.insert_many(0, [queries, keys, values]);
    Some(Replacement { action: Action::Attention { attention, scores }, inputs, absorbed, last })
}

/// The two products and the formula between them. Each product has its own labels for the axes of the scores.
struct Chain<'a> {
    first: &'a ProductLabels,
    /// The formula's node, and which of its inputs the scores are.
    formula_user: User,
    formula: &'a Formula,
    /// The second product's node, and which of its operands the weights are.
    weights_user: User,
    second: &'a ProductLabels,
    /// The squeezed shape of the scores and of the weights. The keys are its last axis.
    sizes: Shape,
}

impl<'a> Chain<'a> {
    fn starting_at(graph: &'a Graph, users: &Users, node: NodeId) -> Option<Self> {
        let first = product(graph, node)?;
        let formula_user = users.only_after(graph, node)?;
        let Action::Formula(formula) = &graph.nodes[formula_user.node].action else { return None };
        let weights_user = users.only_after(graph, formula_user.node)?;
        let second = product(graph, weights_user.node)?;
        let sizes = squeezed(graph.shape(node));
        let weights = &graph.nodes[weights_user.node].inputs[weights_user.operand];
        let keeps_shape = graph.len(formula_user.node) == graph.len(node) && squeezed(weights.sizes()) == sizes;
        let runs_along_keys = sizes.last() == Some(&formula.row_len()?);
        (keeps_shape && runs_along_keys && formula.can_overwrite(formula_user.operand)).then_some(Self {
            first,
            formula_user,
            formula,
            weights_user,
            second,
            sizes,
        })
    }

    /// The first product's labels for the axes of the scores.
    fn scores(&self) -> &Labels {
        &self.first.result
    }

    /// The second product's labels for the same axes.
    fn weights(&self) -> &Labels {
        &self.second.operands[self.weights_user.operand]
    }

    fn key_axis(&self) -> usize {
        self.sizes.len() - 1
    }

    fn key_in_scores(&self) -> Label {
        self.scores()[self.key_axis()]
    }

    fn key_in_weights(&self) -> Label {
        self.weights()[self.key_axis()]
    }

    /// The labels of the result that come from the values alone.
    fn width(&self) -> Labels {
        self.second.result.iter().copied().filter(|label| !self.weights().contains(label)).collect()
    }
}

/// How the operands and the result lie in memory, with the transposes around the products undone.
struct Layout {
    queries: Axes,
    keys: Axes,
    values: Axes,
    result: Axes,
}

impl Layout {
    /// Whether the first product sums over `depth` alone, and each query lies in one piece.
    fn makes_scores(&self, chain: &Chain<'_>, depth: &Labels) -> bool {
        let summed_in_keys = self.keys.select(|label| !chain.scores().contains(&label));
        !self.queries.has(chain.key_in_scores())
            && summed_in_keys.len() == depth.len()
            && depth.iter().all(|&label| self.keys.has(label))
            && self.queries.are_adjacent(depth)
    }

    /// Whether the second product sums over the keys alone, and each row of the result lies in one piece.
    fn weighs_values(&self, chain: &Chain<'_>, width: &Labels) -> bool {
        let (weights, key) = (chain.weights(), chain.key_in_weights());
        self.values.has(key)
            && self.values.select(|label| !weights.contains(&label)).len() == width.len()
            && !self.result.has(key)
            && weights[..chain.key_axis()].iter().all(|&label| self.result.has(label))
            && self.result.are_adjacent(width)
    }

    /// The strides of the queries, the keys, the values and the result along an axis of the scores.
    fn strides(&self, chain: &Chain<'_>, axis: usize) -> [usize; 4] {
        let (in_scores, in_weights) = (chain.scores()[axis], chain.weights()[axis]);
        [(&self.queries, in_scores), (&self.keys, in_scores), (&self.values, in_weights), (&self.result, in_weights)]
            .map(|(axes, label)| axes.get(label).map_or(0, |axis| axis.stride))
    }

    fn describe(&self, chain: &Chain<'_>) -> Option<Attention> {
        let depth = self.queries.select(|label| !chain.scores().contains(&label));
        let width = chain.width();
        if !self.makes_scores(chain, &depth) || !self.weighs_values(chain, &width) {
            return None;
        }
        let mut batch: SmallVec<[_; 3]> =
            (0..chain.key_axis()).map(|axis| (chain.sizes[axis], self.strides(chain, axis))).collect();
        // The axis before the keys is that of the queries if the keys and the values do not vary along it.
        let (query_count, [query_stride, _, _, result_stride]) = match batch.last() {
            Some((_, [_, 0, 0, _])) => batch.pop()?,
            _ => (1, [0; 4]),
        };
        let [_, key_stride, value_stride, _] = self.strides(chain, chain.key_axis());
        Some(Attention {
            batch,
            query_count,
            key_count: chain.sizes[chain.key_axis()],
            depths: [self.queries.count(&depth), self.result.count(&width)],
            row_strides: [query_stride, result_stride],
            key_strides: [self.keys.merged_stride(&depth)?, key_stride],
            value_strides: [value_stride, self.values.merged_stride(&width)?],
            weigh: chain.formula.clone(),
        })
    }
}

fn product(graph: &Graph, node: NodeId) -> Option<&ProductLabels> {
    if let Action::Kernel(_, Hint::Product(labels)) = &graph.nodes[node].action { Some(labels) } else { None }
}

fn transpose(graph: &Graph, node: NodeId) -> Option<&[usize]> {
    if let Action::Kernel(_, Hint::Transpose(order)) = &graph.nodes[node].action { Some(order) } else { None }
}

/// An operand of a product, as it lies before the transposes that only it needs. Those are added to `absorbed`.
fn untransposed(graph: &Graph, users: &Users, user: User, absorbed: &mut Vec<NodeId>) -> Option<(Use, Axes)> {
    let mut operand = &graph.nodes[user.node].inputs[user.operand];
    let mut labels = product(graph, user.node)?.operands[user.operand].clone();
    while users.only(operand.value).is_some()
        && let Some(producer) = graph.values[operand.value].producer
        && let Some(order) = transpose(graph, producer)
        && squeezed(graph.shape(producer)) == squeezed(operand.sizes())
    {
        for (&axis, label) in order.iter().zip(labels.clone()) {
            labels[axis] = label;
        }
        operand = &graph.nodes[producer].inputs[0];
        absorbed.push(producer);
    }
    Some((operand.clone(), Axes::new(&labels, &squeezed(operand.sizes()))))
}

/// The transpose after the second product and the layout of its result, if the kernel can write that directly.
fn transposed_result(graph: &Graph, users: &Users, chain: &Chain<'_>) -> Option<(NodeId, Axes)> {
    let second = chain.weights_user.node;
    let after = users.successor(graph, second)?;
    let order = transpose(graph, after)?;
    if squeezed(graph.nodes[after].inputs[0].sizes()) != squeezed(graph.shape(second)) {
        return None;
    }
    let labels: Labels = order.iter().map(|&axis| chain.second.result[axis]).collect();
    let axes = Axes::new(&labels, &squeezed(graph.shape(after)));
    axes.are_adjacent(&chain.width()).then_some((after, axes))
}
