//! Products, convolutions, pooling and losses.

use chainrt_core::kernel::{bail, ensure};

use super::{Gradients, Rules, Site, Term};

/// An op, its gradient for the image, and its gradient for the filter.
type Convolution = [&'static str; 3];

const DENSE: Convolution = ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"];
const DEPTHWISE: Convolution =
    ["DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"];

pub(super) const RULES: Rules = &[
    ("MatMul", |site| product(site, "MatMul", ["transpose_a", "transpose_b"])),
    ("BatchMatMul BatchMatMulV2 BatchMatMulV3", |site| product(site, "BatchMatMulV2", ["adj_x", "adj_y"])),
    ("Einsum", einsum),
    ("BiasAdd", |site| Ok(vec![site.g(), site.g().map("BiasAddGrad").with_all(site.attrs)])),
    ("BiasAddGrad", |site| Ok(vec![site.inputs[0].map("ZerosLike").then("BiasAdd", [site.g()]).with_all(site.attrs)])),
    (DENSE[0], |site| convolution(site, DENSE, 0)),
    (DENSE[1], |site| convolution(site, DENSE, 1)),
    (DENSE[2], |site| convolution(site, DENSE, 2)),
    (DEPTHWISE[0], |site| convolution(site, DEPTHWISE, 0)),
    (DEPTHWISE[1], |site| convolution(site, DEPTHWISE, 1)),
    (DEPTHWISE[2], |site| convolution(site, DEPTHWISE, 2)),
    ("AvgPool", |site| Ok(vec![site.inputs[0].shape().then("AvgPoolGrad", [site.g()]).with_all(site.attrs)])),
    ("AvgPoolGrad", |site| Ok(vec![site.nothing(), site.g().map("AvgPool").with_all(site.attrs)])),
    ("MaxPool", |site| {
        let [x, y, g] = site.xyg();
        Ok(vec![x.then("MaxPoolGrad", [y, g]).with_all(site.attrs)])
    }),
    ("MaxPoolGrad", |site| opposite_of_max_pool(site, "MaxPoolGradGrad")),
    ("MaxPoolGradGrad", |site| opposite_of_max_pool(site, "MaxPoolGrad")),
    ("Softmax", |site| Ok(vec![through_softmax(site, site.outputs[0], site.g())])),
    ("LogSoftmax", |site| {
        let [_, y, g] = site.xyg();
        Ok(vec![g - y.map("Exp") * g.sum_along(site.terms.int(-1))])
    }),
    ("SoftmaxCrossEntropyWithLogits", |site| {
        let (to_logits, per_row) = cross_entropy(site);
        let to_labels = -(per_row * site.inputs[0].map("LogSoftmax"));
        site.unbroadcast([to_logits, site.incoming[1].map_or(to_labels, |second| to_labels - second)])
    }),
    ("SparseSoftmaxCrossEntropyWithLogits", |site| Ok(vec![cross_entropy(site).0])),
];

fn product<'t>(site: &Site<'t>, op: &'static str, flags: [&str; 2]) -> Gradients<'t> {
    let ([a, b], g) = (site.inputs(), site.g());
    let [flips_a, flips_b] = [site.attrs.get_or(flags[0], false)?, site.attrs.get_or(flags[1], false)?];
    let times = |(x, flips_x): (Term<'t>, bool), (y, flips_y): (Term<'t>, bool)| {
        x.then(op, [y]).with(flags[0], flips_x).with(flags[1], flips_y)
    };
    let to_a = if flips_a { times((b, flips_b), (g, true)) } else { times((g, false), (b, !flips_b)) };
    let to_b = if flips_b { times((g, true), (a, flips_a)) } else { times((a, !flips_a), (g, false)) };
    if op == "MatMul" { Ok(vec![to_a, to_b]) } else { site.unbroadcast([to_a, to_b]) }
}

/// The gradient of an operand is the same sum, with that operand and the result exchanged.
fn einsum<'t>(site: &Site<'t>) -> Gradients<'t> {
    let equation = site.attrs.get::<String>("equation")?.replace(' ', "");
    let Some((operands, result)) = equation.split_once("->") else { bail!("the equation has no ->") };
    let operands: Vec<&str> = operands.split(',').collect();
    ensure!(operands.len() == site.inputs.len(), "the equation is not for {} operands", site.inputs.len());
    let gradient = |(index, own): (usize, &&str)| {
        let others = || (0..operands.len()).filter(move |&other| other != index);
        let sources = [result].into_iter().chain(others().map(|other| operands[other])).collect::<Vec<_>>().join(",");
        let is_plain = |label: char| label == '.' || (sources.contains(label) && own.matches(label).count() == 1);
        ensure!(
            !site.wanted[index] || own.chars().all(is_plain),
            "there is no rule for {equation:?}: an operand has a label twice, or one that stands nowhere else"
        );
        let leading = if sources.contains("...") && !own.contains("...") { "..." } else { "" };
        let inputs = [site.g()].into_iter().chain(others().map(|other| site.inputs[other]));
        let sum = site.terms.op("Einsum", inputs).with("equation", &*format!("{sources}->{leading}{own}"));
        Ok(sum.sum_to(site.inputs[index]))
    };
    operands.iter().enumerate().map(gradient).collect()
}

/// The three ops are the three derivatives of one form that is linear in the image, the filter and the result; so each
/// has the other two as its gradients.
fn convolution<'t>(site: &Site<'t>, ops: Convolution, which: usize) -> Gradients<'t> {
    let (inputs, g, none) = (&site.inputs, site.g(), site.nothing());
    let [image, filter, result] = match which {
        0 => [inputs[0], inputs[1], g],
        1 => [g, inputs[1], inputs[2]],
        _ => [inputs[0], g, inputs[2]],
    };
    let to_result = image.then(ops[0], [filter]).with_all(site.attrs);
    let to_image = image.shape().then(ops[1], [filter, result]).with_all(site.attrs);
    let to_filter = image.then(ops[2], [filter.shape(), result]).with_all(site.attrs);
    Ok(match which {
        0 => vec![to_image, to_filter],
        1 => vec![none, to_filter, to_result],
        _ => vec![to_image, none, to_result],
    })
}

fn opposite_of_max_pool<'t>(site: &Site<'t>, op: &'static str) -> Gradients<'t> {
    let [x, y] = site.inputs();
    Ok(vec![site.nothing(), site.nothing(), x.then(op, [y, site.g()]).with_all(site.attrs)])
}

fn through_softmax<'t>(site: &Site<'t>, softmax: Term<'t>, g: Term<'t>) -> Term<'t> {
    softmax * (g - (g * softmax).sum_along(site.terms.int(-1)))
}

/// The gradient of the logits, and that of the losses as a column. As in TensorFlow, the labels of a row are taken
/// to sum to 1.
fn cross_entropy<'t>(site: &Site<'t>) -> (Term<'t>, Term<'t>) {
    let per_row = site.g().then("ExpandDims", [site.terms.int(-1)]);
    let first = per_row * site.outputs[1];
    let second = site.incoming[1].map(|second| through_softmax(site, site.inputs[0].map("Softmax"), second));
    (second.map_or(first, |second| first + second), per_row)
}
