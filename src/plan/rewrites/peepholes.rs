//! Small rewrites of functions of `f32`, each of which gives the same bits in fewer operations.

use chainrt_core::kernel::{Dim, Primitive};
use chainrt_core::tensor::Tensor;
use chainrt_kernels::scalar::{Binary, Unary};

use super::Rewrite;
use super::expand::become_function;
use crate::plan::graph::{Function, Graph, NodeId, Users};

pub(super) const SMALL_POWER: Rewrite =
    Rewrite::new("small-power", "`x ** 2` and `x ** 3` become products, which fuse.");
pub(super) const EXACT_RECIPROCAL: Rewrite =
    Rewrite::new("exact-reciprocal", "A division by powers of two becomes a multiplication.");
pub(super) const SWISH: Rewrite = Rewrite::new("swish", "`x * sigmoid(x)` becomes one function.");

/// `pow(x, 2) => square(x)` and `pow(x, 3) => cube(x)`
pub(super) fn multiply_out_powers(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        let Some(Primitive::Binary(Binary::Pow)) = node.primitive() else { continue };
        let op = match graph.floats(&node.inputs[1]) {
            Some([2.0]) => Unary::Square,
            Some([3.0]) => Unary::Cube,
            _ => continue,
        };
        let base = node.inputs[0].reshaped(graph.shape(id));
        become_function(&mut graph.nodes[id], Function::Unary(op), &[base]);
    }
}

/// `x / constant => x * (1 / constant)`, if every element of the constant has an exact reciprocal.
pub(super) fn multiply_by_reciprocals(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        if node.function() == Some(Function::Binary(Binary::Div))
            && let Some(divisors) = graph.floats(&node.inputs[1])
            && let Some(factors) = divisors.iter().copied().map(exact_reciprocal).collect::<Option<Vec<f32>>>()
            && let Ok(shape) = Dim::to_sizes(node.inputs[1].dims())
            && let Ok(factors) = Tensor::new(shape, &factors)
        {
            let inputs = [node.inputs[0].clone(), graph.add_constant(factors)];
            become_function(&mut graph.nodes[id], Function::Binary(Binary::Mul), &inputs);
        }
    }
}

/// The factor that gives the same as a division by `divisor` for every dividend, which only a power of two has.
fn exact_reciprocal(divisor: f32) -> Option<f32> {
    let has_empty_mantissa = divisor.to_bits() << 9 == 0;
    (has_empty_mantissa && divisor.is_normal() && divisor.recip().is_normal()).then(|| divisor.recip())
}

/// `x * sigmoid(x) => swish(x)`, in either order, if nothing else reads the sigmoid.
pub(super) fn find_swishes(graph: &mut Graph) {
    let users = graph.users();
    for sigmoid in 0..graph.nodes.len() {
        if let Some(product) = product_with_operand(graph, &users, sigmoid) {
            let x = graph.absorb(product, sigmoid).inputs[0].reshaped(graph.shape(product));
            become_function(&mut graph.nodes[product], Function::Unary(Unary::Swish), &[x]);
        }
    }
}

/// For a sigmoid, the node that multiplies it by its own operand.
fn product_with_operand(graph: &Graph, users: &Users, sigmoid: NodeId) -> Option<NodeId> {
    let node = &graph.nodes[sigmoid];
    if node.function()? != Function::Unary(Unary::Sigmoid) || !graph.gives_f32(node) {
        return None;
    }
    let user = users.only_after(graph, sigmoid)?;
    let product = &graph.nodes[user.node];
    if product.function()? != Function::Binary(Binary::Mul) {
        return None;
    }
    let [gate, x] = [user.operand, 1 - user.operand].map(|side| &product.inputs[side]);
    (x.value == node.inputs[0].value && x.shape == gate.shape).then_some(user.node)
}
