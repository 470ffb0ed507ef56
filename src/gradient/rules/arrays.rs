//! Ops that only move elements: each sends the gradient back to where its elements came from.

use chainrt_core::kernel::ensure;

use super::{Gradients, Rules, Site, Term};

pub(super) const RULES: Rules = &[
    ("Reshape ExpandDims Squeeze", |site| Ok(vec![site.g().reshape(site.inputs[0].shape())])),
    ("BroadcastTo", |site| site.unbroadcast([site.g()])),
    ("Fill", |site| Ok(vec![site.nothing(), site.g().sum_to(site.inputs[1])])),
    ("Transpose", |site| {
        let [x, order] = site.inputs();
        Ok(vec![site.g().then("Transpose", [order.axis_of(x).map("InvertPermutation")])])
    }),
    ("ReverseV2", |site| Ok(vec![site.g().then("ReverseV2", [site.inputs[1]])])),
    ("Roll", |site| Ok(vec![site.g().then("Roll", [-site.inputs[1], site.inputs[2]])])),
    ("MatrixBandPart", |site| Ok(vec![site.g().then("MatrixBandPart", [site.inputs[1], site.inputs[2]])])),
    ("DepthToSpace", |site| Ok(vec![site.g().map("SpaceToDepth").with_all(site.attrs)])),
    ("SpaceToDepth", |site| Ok(vec![site.g().map("DepthToSpace").with_all(site.attrs)])),
    ("Pack", |site| {
        let (count, axis) = (site.inputs.len(), site.attrs.get_or("axis", 0_i64)?);
        Ok(results(site.g().map("Unpack").with("num", count as i64).with("axis", axis), count))
    }),
    ("Unpack", |site| {
        Ok(vec![site.terms.op("Pack", site.gradients()).with("axis", site.attrs.get_or("axis", 0_i64)?)])
    }),
    ("ConcatV2", concatenation),
    ("Split", |site| Ok(vec![site.nothing(), site.terms.op("ConcatV2", site.gradients().chain([site.inputs[0]]))])),
    ("SplitV", |site| Ok(vec![site.terms.op("ConcatV2", site.gradients().chain([site.inputs[2]]))])),
    ("Slice", |site| {
        let ([x, y, g], before) = (site.xyg(), site.inputs[1].index());
        Ok(vec![g.then("Pad", [side_by_side(before, x.shape() - y.shape() - before)])])
    }),
    ("Pad PadV2", padding),
    ("StridedSlice", |site| {
        let [x, begin, end, strides] = site.inputs();
        let operands = [begin.index(), end.index(), strides.index(), site.g()];
        Ok(vec![x.shape().then("StridedSliceGrad", operands).with_all(site.attrs).with("Index", crate::DType::I32)])
    }),
    ("StridedSliceGrad", |site| {
        let ([_, begin, end, strides], none) = (site.inputs(), site.nothing());
        Ok(vec![none, none, none, none, site.g().then("StridedSlice", [begin, end, strides]).with_all(site.attrs)])
    }),
    ("Tile", |site| {
        let ([x, multiples], terms) = (site.inputs(), site.terms);
        let split = side_by_side(multiples.index(), x.shape()).flat();
        let copies = terms.int(0).then("Range", [split.map("Size"), terms.int(2)]);
        Ok(vec![site.g().reshape(split).then("Sum", [copies])])
    }),
    ("Gather GatherV2", gathering),
    ("GatherNd", |site| {
        let [x, indices] = site.inputs();
        Ok(vec![indices.index().then("ScatterNd", [site.g(), x.shape()])])
    }),
    ("ScatterNd", |site| Ok(vec![site.nothing(), site.g().then("GatherNd", [site.inputs[0]])])),
    ("UnsortedSegmentSum", segment_sum),
];

fn results(op: Term<'_>, count: usize) -> Vec<Term<'_>> {
    (0..count).map(|index| op.nth(index)).collect()
}

/// Two vectors as the columns of a matrix.
fn side_by_side<'t>(left: Term<'t>, right: Term<'t>) -> Term<'t> {
    left.then("Pack", [right]).with("axis", 1_i64)
}

fn concatenation<'t>(site: &Site<'t>) -> Gradients<'t> {
    let (parts, terms) = (&site.inputs[..site.inputs.len() - 1], site.terms);
    let axis = site.inputs[parts.len()].axis_of(site.outputs[0]).reshape(terms.ints(&[]));
    let sizes = terms.op("Pack", parts.iter().map(|part| part.shape().then("Gather", [axis])));
    Ok(results(site.g().then("SplitV", [sizes, axis]).with("num_split", parts.len() as i64), parts.len()))
}

fn padding<'t>(site: &Site<'t>) -> Gradients<'t> {
    let ([x, paddings], g, terms) = (site.inputs(), site.g(), site.terms);
    let before = paddings.index().then("GatherV2", [terms.int(0), terms.int(1)]);
    let border = x.map("ZerosLike").then("PadV2", [paddings, terms.number(1.0)]);
    let to_value = site.inputs.get(2).map(|&value| border.exceeds(0.0).choose(g, 0.0).sum_to(value));
    Ok([g.then("Slice", [before, x.shape()]), site.nothing()].into_iter().chain(to_value).collect())
}

/// The operand is seen as `[before, axis, after]`, and what was gathered is summed into the middle.
fn gathering<'t>(site: &Site<'t>) -> Gradients<'t> {
    ensure!(site.attrs.get_or("batch_dims", 0_i64)? == 0, "there is no rule for batch_dims other than 0");
    let ([x, indices], terms) = (site.inputs(), site.terms);
    let (shape, axis) = (x.shape(), site.inputs.get(2).map_or(terms.int(0), |axis| axis.axis_of(x)).flat());
    let size = |start, len| shape.then("Slice", [start, len]).then("Prod", [terms.int(0)]);
    let (one, swap) = (terms.ints(&[1]), terms.ints(&[1, 0, 2]));
    let (before, after) = (size(terms.ints(&[0]), axis), size(axis + one, terms.ints(&[-1])));
    let rows = site.g().reshape(before.then("Pack", [indices.map("Size"), after])).then("Transpose", [swap]);
    let sums = rows.then("UnsortedSegmentSum", [indices.flat(), size(axis, one)]);
    Ok(vec![sums.then("Transpose", [swap]).reshape(shape)])
}

/// Rows with negative ids were dropped, and read a row of zeros that is put in front.
fn segment_sum<'t>(site: &Site<'t>) -> Gradients<'t> {
    let ([_, y, g], ids, terms) = (site.xyg(), site.inputs[1].index(), site.terms);
    let zeros = y.map("ZerosLike").sum_along(terms.int(0));
    let rows = (ids + terms.int(1)).then("Maximum", [terms.int(0)]);
    Ok(vec![zeros.then("ConcatV2", [g, terms.int(0)]).then("Gather", [rows])])
}
