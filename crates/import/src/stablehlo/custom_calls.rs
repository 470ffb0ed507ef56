//! Custom calls and composites, and the ops that cannot run.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::{DType, DTypes};
use chainrt_dialect::conventions::CUSTOM_CALL_PREFIX;

use super::arrays::Array;
use super::bodies::Source;
use super::graph::text;
use super::sizes::Size;
use super::slices::Range;
use super::view::HloOp;
use super::windows::Slide;
use super::{Arrays, Rule, Translator, elementwise, exactly};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "custom_call" => custom_call,
        "composite" => composite,
        "rng_bit_generator" => random_bits,
        _ => return None,
    })
}

/// A node that has the op's own name, for which there is no kernel.
pub(super) fn without_kernel<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    ensure!(op.name().contains('.') && !op.name().starts_with("tf."), "it is no op of StableHLO");
    unknown(this, op, op.name(), operands)
}

fn unknown<'m>(this: &mut Translator<'m>, op: HloOp<'m>, name: &str, operands: &[Array]) -> Arrays {
    let types = op.result_leaves()?;
    let inputs = this.graph.all_full(operands);
    let node = this.graph.add(name, &inputs, &[]);
    // An op that gives a token, or nothing, is there for its effect.
    if op.flag("has_side_effect") || types.len() < op.results().count().max(1) {
        this.graph.keep(node);
    }
    Ok(this.graph.results(node, &types))
}

fn composite<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let name = op.text("name")?;
    match (&*name, operands) {
        ("chlo.top_k", [x]) if op.attr("composite_attributes/k").is_some() => {
            this.graph.top_k(x, Size::Known(op.integer("composite_attributes/k", None)?))
        }
        _ if name.starts_with("chlo.") && elementwise::is_function(&name) => {
            elementwise::apply(&mut this.graph, &name, operands)
        }
        _ => this.call(this.function_named(op.attr("decomposition"))?, operands),
    }
}

fn custom_call<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let target = op.text("call_target_name")?;
    match (&*target, operands) {
        ("Sharding" | "annotate_device_placement" | "LayoutConstraint", _) => Ok(operands.to_vec()),
        ("shape_assertion", [condition, sizes @ ..]) => shape_assertion(this, op, condition, sizes),
        ("mhlo.erf" | "mhlo.tan", _) => elementwise::apply(&mut this.graph, &target.replace("mhlo", "chlo"), operands),
        ("mhlo.topk", [x]) => this.graph.top_k(x, Size::Known(op.integer("mhlo.attributes/k", None)?)),
        ("stablehlo.dynamic_top_k", [x, k]) => {
            let k = this.graph.sizes_in(k, 1)?[0];
            this.graph.top_k(x, k)
        }
        ("ApproxTopK" | "stablehlo.dynamic_approx_top_k", _) => approximate_top_k(this, op, operands),
        ("stablehlo.dynamic_reduce_window", [values @ .., _, _, _, _, padding]) => {
            let fold = this.fold(values, called(this, op)?)?;
            let rank = fold.inputs[0].rank();
            let lists = this.lists(op, [""; 4], &operands[values.len()..][..4], rank)?;
            let slides = Slide::all(lists, &this.graph.sizes_in(padding, 2 * rank)?);
            this.graph.reduce_windows(op, fold, &slides)
        }
        ("stablehlo.dynamic_rng_bit_generator", _) => random_bits(this, op, operands),
        ("tf.call_tf_function", _) => call_tensorflow(this, op, operands),
        _ => unknown(this, op, &format!("{CUSTOM_CALL_PREFIX}{target}"), operands),
    }
}

/// The function that a custom call takes as its body.
fn called<'m>(this: &Translator<'m>, op: HloOp<'m>) -> KernelResult<Source<'m>> {
    let listed = op.attr("called_computations").and_then(|list| op.module.as_array(list)?.first().copied());
    this.function_named(listed).map(Source::Function)
}

fn shape_assertion<'m>(this: &mut Translator<'m>, op: HloOp<'m>, condition: &Array, sizes: &[Array]) -> Arrays {
    let graph = &mut this.graph;
    if this.setting.skips_shape_assertions || graph.number_of(condition.port) == Some(1.0) {
        return Ok(Vec::new());
    }
    let mut holds = graph.full(condition);
    // `0 < size` is the form that is known to hold of every batch.
    if let Some([size, least]) = graph.operands_of("GreaterEqual", holds)
        && least == graph.integer(DType::I32, 1)
    {
        let zero = graph.integer(DType::I32, 0);
        holds = graph.op("Less", &[zero, size]);
    }
    let inputs = [vec![holds], graph.all_full(sizes)].concat();
    let node = graph.add("chainrt.ShapeAssertion", &inputs, &[("message", text(&op.text("error_message")?))]);
    graph.keep(node);
    Ok(Vec::new())
}

/// The exact answer will do. The operands are the inputs, an initial value for each, and perhaps `k`.
fn approximate_top_k<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let inputs = &operands[..operands.len() / 2];
    let Some(result) = op.result_leaves()?.into_iter().next().filter(|_| !inputs.is_empty()) else {
        bail!("it needs inputs and results")
    };
    let axis = op.axis("mhlo.backend_config/reduction_dim", inputs[0].rank().min(result.dims.len()))?;
    let count = match (result.dims[axis], operands.get(2 * inputs.len())) {
        (Some(count), _) => count,
        (None, Some(k)) => this.graph.sizes_in(k, 1)?[0],
        (None, None) => Size::Known(op.integer("mhlo.backend_config/top_k", None)?),
    };
    let sorted = this.sort(inputs, axis, called(this, op)?)?;
    let range = |(other, &size): (usize, &Size)| Range {
        start: Size::ZERO,
        limit: if other == axis { count } else { size },
        stride: Size::ONE,
    };
    let ranges: Vec<Range> = inputs[0].dims.iter().enumerate().map(range).collect();
    Ok(sorted.iter().map(|array| this.graph.slice(array, &ranges)).collect())
}

fn call_tensorflow<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let index = op.integer("tf.backend_config/called_index", None)?;
    let Some(name) = usize::try_from(index).ok().and_then(|index| this.setting.callbacks.get(index)) else {
        bail!("it calls TensorFlow's function number {index}, which only the SavedModel that it comes from has")
    };
    let inputs = this.graph.all_full(operands);
    let node = this.graph.add("StatefulPartitionedCall", &inputs, &[("f", text(name))]);
    this.graph.keep(node);
    Ok(this.graph.results(node, &op.result_leaves()?))
}

/// On a CPU, XLA's default generator is Philox.
fn random_bits<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let types = op.result_leaves()?;
    let ([_, bits], Some((state, stated))) = (&types[..], operands.split_first()) else {
        bail!("it must take a state, and give a state and bits")
    };
    if op.case("rng_algorithm") == Some("THREE_FRY")
        || state.dtype != DType::U64
        || !DTypes::INTEGERS.contains(bits.dtype)
    {
        return unknown(this, op, "stablehlo.rng_bit_generator", operands);
    }
    let graph = &mut this.graph;
    let dims = match bits.dims.iter().copied().collect() {
        Some(dims) => dims,
        None => graph.sizes_in(&exactly::<1>(stated)?[0], bits.dims.len())?,
    };
    let inputs = [graph.full(state), graph.shape(&dims)];
    let port = graph.node("chainrt.RandomBits", &inputs, &[("dtype", AttrValue::Type(bits.dtype))]);
    Ok(vec![Array::new(port, state.dtype, state.dims.clone()), Array::new(Port { index: 1, ..port }, bits.dtype, dims)])
}
