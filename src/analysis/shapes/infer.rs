//! The types of one op's results, in terms of the symbols of its operands.

use std::borrow::Cow;

use chainrt_core::kernel::{
    AxisQuery, Dim, Dims, Environment, Equation, Fact, Instance, Int, KernelResult, Label, List, Margins, Motion,
    PartialInts, Primitive, TensorType,
};
use chainrt_core::tensor::{DTypes, Tensor};
use chainrt_kernels::scalar::Binary;
use smallvec::SmallVec;

use super::Sizes;
use super::elements::Subject;

/// What is known of an operand.
#[derive(Clone)]
pub(crate) struct Operand<'a> {
    pub ty: TensorType,
    pub constant: Option<Cow<'a, Tensor>>,
    /// What is known of the elements of a small tensor of integers that is no constant.
    pub ints: Option<PartialInts>,
}

impl Operand<'_> {
    pub fn fact(&self) -> Fact<'_> {
        match (&self.constant, &self.ints) {
            (Some(constant), _) => Fact::of(constant),
            (_, Some(ints)) => Fact::of_type(&self.ty).with_partial_ints(ints),
            _ => Fact::of_type(&self.ty),
        }
    }

    /// Whether a size or an element is a symbol.
    pub fn is_symbolic(&self) -> bool {
        self.ints.is_some() || self.ty.dims().is_some_and(|dims| dims.iter().any(|dim| dim.symbol_index().is_some()))
    }

    /// The operand as a shape rule may see it. A user's rule knows no symbols, and a built-in one no negative symbols.
    pub fn for_rule_of(&self, kernel: &Instance, sizes: &Sizes) -> Self {
        let mut operand = self.clone();
        if !kernel.is_built_in {
            operand.ints = None;
            operand.ty.dims.iter_mut().flatten().filter(|dim| dim.get().is_none()).for_each(|dim| *dim = Dim::UNKNOWN);
        }
        sizes.resolve_type(&mut operand.ty);
        for int in operand.ints.iter_mut().flatten() {
            *int = sizes.resolve_int(*int);
            if int.get().is_none() && !sizes.is_nonnegative(*int) {
                *int = Int::Open(Dim::UNKNOWN);
            }
        }
        operand
    }
}

/// What is known of a result.
#[derive(Clone)]
pub(crate) struct Inferred {
    pub ty: TensorType,
    pub ints: Option<PartialInts>,
}

#[derive(Clone)]
pub(crate) struct Inference {
    pub results: SmallVec<[Inferred; 1]>,
    pub primitive: Option<Primitive>,
}

/// Runs the op's shape rule, and adds what its primitive shows. What it gives holds whenever the op succeeds.
pub(crate) fn infer(
    sizes: &Sizes,
    environment: Environment<'_>,
    kernel: &Instance,
    operands: &[Operand<'_>],
) -> KernelResult<Inference> {
    let is_symbolic = operands.iter().any(Operand::is_symbolic);
    let seen: Cow<'_, [Operand<'_>]> =
        if is_symbolic { operands.iter().map(|it| it.for_rule_of(kernel, sizes)).collect() } else { operands.into() };
    let mut facts: SmallVec<[Fact<'_>; 4]> = seen.iter().map(Operand::fact).collect();
    let mut types = kernel.result_types(&mut facts)?;
    let primitive = kernel.primitive(&facts);
    if is_symbolic {
        if let Some(primitive) = &primitive {
            Refiner { sizes, operands, facts: &facts }.refine(primitive, &mut types);
        }
        types.0.iter_mut().for_each(|ty| sizes.resolve_type(ty));
    }
    let subject =
        Subject { sizes, environment, kernel, primitive: primitive.as_ref(), operands, facts: &facts, results: &types };
    let mut elements = subject.elements().into_iter().flatten();
    let results = types.0.into_iter().map(|ty| Inferred { ty, ints: elements.next() }).collect();
    Ok(Inference { results, primitive })
}

/// Whether the sizes of an op's results, where they are unknown, are a function of what is known of its operands.
///
/// They are if no size or steering operand is unknown, and the op has a primitive or maps an axis of each result, since
/// slices could not be joined again if their sizes depended on their data.
pub(crate) fn sizes_follow_from_shapes(kernel: &Instance, operands: &[Operand<'_>], inference: &Inference) -> bool {
    let is_decided = |operand: &Operand<'_>| {
        operand.constant.is_some() || operand.ints.as_ref().is_some_and(|ints| !ints.contains(&Int::Open(Dim::UNKNOWN)))
    };
    let is_known = |(index, operand): (usize, &Operand<'_>)| {
        let may_steer = kernel.def.steers(index, operands.len()) || operand.ty.dims().is_some_and(<[Dim]>::is_empty);
        operand.ty.dims().is_some_and(|dims| !dims.contains(&Dim::UNKNOWN)) && (!may_steer || is_decided(operand))
    };
    let facts: SmallVec<[Fact<'_>; 4]> = operands.iter().map(Operand::fact).collect();
    let maps_an_axis = |(result, inferred): (usize, &Inferred)| {
        let rank = inferred.ty.dims().map_or(0, <[Dim]>::len);
        let mut ranked = (0..operands.len()).filter(|&operand| facts[operand].rank().is_ok_and(|rank| rank > 0));
        ranked.any(|operand| kernel.mapped_axis(&facts, AxisQuery { operand, axis: 0, result }, rank).is_some())
    };
    let is_numeric = matches!(&inference.primitive, Some(primitive) if !matches!(primitive, Primitive::List(_)));
    kernel.def.is_pure()
        && operands.iter().enumerate().all(is_known)
        && (is_numeric || inference.results.iter().enumerate().all(maps_an_axis))
}

/// Works out the sizes that a shape rule leaves unknown, because it can only copy symbols.
struct Refiner<'a> {
    sizes: &'a Sizes,
    operands: &'a [Operand<'a>],
    facts: &'a [Fact<'a>],
}

impl Refiner<'_> {
    fn dims(&self, operand: usize) -> Option<&[Dim]> {
        self.facts[operand].dims().ok()
    }

    /// The elements of an integer operand, also where they may be negative.
    fn ints(&self, operand: usize) -> Option<PartialInts> {
        let is_integer = DTypes::INDICES.contains(self.facts[operand].dtype());
        self.operands[operand].ints.clone().or_else(|| is_integer.then(|| self.facts[operand].partial_ints().ok())?)
    }

    fn apply(&self, op: Binary, a: impl Into<Int>, b: i64) -> Int {
        self.sizes.apply(op, a.into(), Int::Known(b))
    }

    fn refine(&self, primitive: &Primitive, types: &mut List<TensorType>) -> Option<()> {
        let mut dims = types.first()?.dims.clone()?;
        self.refine_first(primitive, &mut dims, types.len())?;
        let alike = if matches!(primitive, Primitive::Split { .. }) { types.len() } else { 1 };
        for ty in &mut types.0[..alike] {
            // What the rule knows stands, since it is exact.
            for (own, &refined) in ty.dims.iter_mut().flatten().zip(&dims) {
                if own.get().is_none() && refined != Dim::UNKNOWN {
                    *own = refined;
                }
            }
        }
        Some(())
    }

    fn refine_first(&self, primitive: &Primitive, dims: &mut Dims, result_count: usize) -> Option<()> {
        let sizes = self.sizes;
        match *primitive {
            Primitive::Binary(_) | Primitive::Select | Primitive::Fold(_) => {
                dims.fill(1.into());
                for operand in 0..self.facts.len() {
                    for (dim, &other) in dims.iter_mut().rev().zip(self.dims(operand)?.iter().rev()) {
                        *dim = sizes.broadcast(*dim, other);
                    }
                }
            }
            Primitive::AlongAxis { axis, .. } => dims[axis] = sizes.merge(dims[axis], *self.dims(1)?.first()?),
            Primitive::Normalize(normalization) => {
                let channels = *self.dims(0)?.get(normalization.axis)?;
                dims[normalization.axis] = sizes.merge(channels, *self.dims(1)?.first()?);
            }
            Primitive::View => {
                let mut unknown = (0..dims.len()).filter(|&axis| dims[axis] == Dim::UNKNOWN);
                let (Some(axis), None) = (unknown.next(), unknown.next()) else { return None };
                dims[axis] = 1.into();
                let (len, others) = (sizes.product(self.dims(0)?), sizes.product(dims));
                let floored = || sizes.apply(Binary::FloorDiv, len.into(), others.into()).to_dim();
                dims[axis] = sizes.exact_quotient(len, others).unwrap_or_else(floored);
            }
            Primitive::Tile => {
                *dims = self.dims(0)?.iter().zip(self.ints(1)?).map(|(&dim, n)| sizes.times(dim, n.to_dim())).collect();
            }
            Primitive::Range => {
                let [start, limit, step] = [0, 1, 2].map(|operand| self.ints(operand)?.first().copied());
                dims[0] = sizes.apply(Binary::Sub, limit?, start.filter(|_| step == Some(Int::Known(1)))?).to_dim();
            }
            Primitive::Pad(ref padding) => {
                let padded = |(&dim, sides): (&Dim, &[usize; 2])| sizes.sum([dim, sides[0].into(), sides[1].into()]);
                *dims = self.dims(0)?.iter().zip(padding).map(padded).collect();
            }
            Primitive::Concatenate { axis, count } => {
                let parts: SmallVec<[&[Dim]; 4]> = (0..count).map(|part| self.dims(part)).collect::<Option<_>>()?;
                for (index, dim) in dims.iter_mut().enumerate() {
                    let along = parts.iter().map(|part| part[index]);
                    *dim = if index == axis { sizes.sum(along) } else { along.reduce(|a, b| sizes.merge(a, b))? };
                }
            }
            Primitive::Split { operand, axis } => {
                dims[axis] = self.apply(Binary::FloorDiv, self.dims(operand)?[axis], result_count as i64).to_dim();
            }
            Primitive::SpaceToBatch(ref blocking) => {
                dims[0] = sizes.times(self.dims(0)?[0], Dim::product(Dim::from_sizes(&blocking.sizes)));
            }
            Primitive::BatchToSpace(ref blocking) => {
                let cells = Dim::product(Dim::from_sizes(&blocking.sizes));
                dims[0] = sizes.apply(Binary::FloorDiv, self.dims(0)?[0].into(), cells.into()).to_dim();
            }
            Primitive::Convolution { motions, is_depthwise } => {
                let (images, filter) = (self.dims(0)?, self.dims(1)?);
                for axis in 0..2 {
                    dims[axis + 1] = self.positions(motions[axis], images[axis + 1], filter[axis].get()?);
                }
                if is_depthwise {
                    sizes.merge(images[3], filter[2]);
                }
            }
            Primitive::Contraction(ref equation) => self.contract(equation, dims)?,
            Primitive::Quantized(ref quantized) => self.refine_first(&quantized.product, dims, result_count)?,
            _ => return None,
        }
        Some(())
    }

    /// How many positions a window has along an axis.
    fn positions(&self, motion: Motion, input: Dim, taps: usize) -> Dim {
        let stride = motion.stride as i64;
        let added = match motion.padding {
            Margins::Same => Some(stride - 1),
            Margins::Explicit([before, after]) => {
                let reach = taps.saturating_sub(1).checked_mul(motion.dilation).and_then(|it| i64::try_from(it).ok());
                reach.map(|reach| (before + after) as i64 + stride - 1 - reach)
            }
        };
        added.map_or(Dim::UNKNOWN, |added| {
            self.apply(Binary::FloorDiv, self.apply(Binary::Add, input, added), stride).to_dim()
        })
    }

    fn contract(&self, equation: &Equation, dims: &mut Dims) -> Option<()> {
        let mut by_label = SmallVec::<[(Label, Dim); 8]>::new();
        for (operand, term) in equation.operands.iter().enumerate() {
            let own = self.dims(operand)?;
            for (label, &dim) in term.labels(own.len()).into_iter().zip(own) {
                match (by_label.iter_mut().find(|known| known.0 == label), label) {
                    (Some((_, known)), Label::Elided(_)) => *known = self.sizes.broadcast(*known, dim),
                    (Some((_, known)), Label::Letter(_)) => *known = self.sizes.merge(*known, dim),
                    (None, _) => by_label.push((label, dim)),
                }
            }
        }
        let size = |label: &Label| by_label.iter().find(|known| known.0 == *label).map(|known| known.1);
        *dims = equation.result.labels(dims.len()).iter().map(size).collect::<Option<_>>()?;
        Some(())
    }
}
