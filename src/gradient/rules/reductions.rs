//! Reductions and scans.

use super::{Gradients, Rules, Site, Term};

pub(super) const RULES: Rules = &[
    ("Sum", |site| Ok(vec![spread(site, site.g())])),
    ("Mean", |site| {
        let [x, y, g] = site.xyg();
        let count = x.map("Size").then("FloorDiv", [y.map("Size").then("Maximum", [site.terms.int(1)])]);
        Ok(vec![spread(site, g / count.cast(site.dtype("T")?))])
    }),
    // Equal extremes share the gradient.
    ("Max Min", |site| {
        let [x, y, g] = site.xyg();
        let is_extreme = x.then("Equal", [spread(site, y)]).choose(1.0, 0.0);
        Ok(vec![spread(site, g) * (is_extreme / is_extreme.sum_along(site.inputs[1]))])
    }),
    ("Prod", product),
    ("L2Loss", |site| Ok(vec![site.g() * site.inputs[0]])),
    ("Cumsum", |site| {
        let is_reversed = site.attrs.get_or("reverse", false)?;
        Ok(vec![site.g().then("Cumsum", [site.inputs[1]]).with_all(site.attrs).with("reverse", !is_reversed)])
    }),
];

fn axes<'t>(site: &Site<'t>) -> Term<'t> {
    site.inputs[1].flat().axis_of(site.inputs[0])
}

fn all_axes<'t>(site: &Site<'t>) -> Term<'t> {
    site.terms.int(0).then("Range", [site.inputs[0].map("Rank"), site.terms.int(1)])
}

/// Something of the result's shape, repeated along the axes that were reduced.
fn spread<'t>(site: &Site<'t>, reduced: Term<'t>) -> Term<'t> {
    let (shape, terms) = (site.inputs[0].shape(), site.terms);
    let matches = all_axes(site).then("ExpandDims", [terms.int(1)]).then("Equal", [axes(site)]);
    let kept = matches.then("Any", [terms.int(1)]).choose(terms.int(1), shape);
    reduced.reshape(kept).then("BroadcastTo", [shape])
}

/// Each element gets the product of the others. Dividing the whole product by it would fail at a zero.
fn product<'t>(site: &Site<'t>) -> Gradients<'t> {
    let ([x, y, g], axes, first) = (site.xyg(), axes(site), site.terms.int(0));
    let order = axes.then("ConcatV2", [all_axes(site).then("ListDiff", [axes]), first]);
    let (moved, count) = (x.then("Transpose", [order]), x.shape().then("Gather", [axes]).then("Prod", [first]));
    let columns = moved.reshape(count.then("Pack", [y.map("Size")]));
    let scan = |reverse: bool| columns.then("Cumprod", [first]).with("exclusive", true).with("reverse", reverse);
    let others = (scan(false) * scan(true)).reshape(moved.shape());
    Ok(vec![spread(site, g) * others.then("Transpose", [order.map("InvertPermutation")])])
}
