//! Following the elements of small integer tensors through the arithmetic that models do on shapes.

use chainrt_core::kernel::{
    Dim, Environment, Fact, Instance, Int, Measure, PartialInts, Primitive, Reducer, TensorType,
};
use chainrt_core::tensor::{DType, DTypes, Tensor};
use chainrt_kernels::scalar::{Binary, Unary};
use smallvec::{SmallVec, smallvec};

use super::{Operand, Sizes};

/// The most elements of a tensor that are followed one by one.
pub(crate) const MAX_FOLLOWED_LEN: usize = 16;

/// The number of elements of a type whose elements are followed.
fn followed_len(ty: &TensorType) -> Option<usize> {
    let len = Dim::product(ty.dims()?).get()?;
    (DTypes::INDICES.or(DTypes::BOOL).contains(ty.dtype()) && len <= MAX_FOLLOWED_LEN).then_some(len)
}

fn is_followed(ty: &TensorType) -> bool {
    followed_len(ty).is_some()
}

/// The elements of a tensor whose type [is followed](is_followed).
pub(crate) fn ints_of(tensor: &Tensor) -> Option<PartialInts> {
    let fact = Fact::of(tensor);
    (tensor.len() <= MAX_FOLLOWED_LEN && is_followed(&fact.to_type())).then(|| fact.partial_ints().ok())?
}

/// The tensor that has these elements, if they are all known and fit its dtype.
pub(crate) fn constant_of(ty: &TensorType, ints: impl IntoIterator<Item = Option<i64>>) -> Option<Tensor> {
    let values: SmallVec<[i64; 8]> = ints.into_iter().collect::<Option<_>>()?;
    let shape = ty.sizes().ok()?;
    match ty.dtype() {
        DType::I64 => Tensor::new(shape, &values),
        DType::I32 => {
            let narrow: Option<SmallVec<[i32; 8]>> = values.iter().map(|&value| value.try_into().ok()).collect();
            Tensor::new(shape, &narrow?)
        }
        _ => Tensor::new(shape, &values.iter().map(|&value| value != 0).collect::<SmallVec<[bool; 8]>>()),
    }
    .ok()
}

/// An op that has passed its shape rule.
pub(super) struct Subject<'a> {
    pub sizes: &'a Sizes,
    pub environment: Environment<'a>,
    pub kernel: &'a Instance,
    pub primitive: Option<&'a Primitive>,
    pub operands: &'a [Operand<'a>],
    pub facts: &'a [Fact<'a>],
    pub results: &'a [TensorType],
}

impl Subject<'_> {
    /// The elements of each result, if the op reads a shape or computes on what was read from one.
    pub fn elements(&self) -> Option<Vec<PartialInts>> {
        if let Some(&Primitive::Measure(measure)) = self.primitive {
            return self.facts.iter().map(|operand| self.measure(measure, operand.dims().ok()?)).collect();
        }
        if self.operands.iter().all(|operand| operand.ints.is_none()) || !self.results.iter().all(is_followed) {
            return None;
        }
        if self.kernel.def.only_moves_elements {
            return self.moved();
        }
        let len = followed_len(self.results.first()?)?;
        let elements = match *self.primitive? {
            Primitive::Identity => return (0..self.operands.len()).map(|index| self.operand(index)).collect(),
            Primitive::Convert if self.results[0].dtype() != DType::Bool => self.operand(0)?,
            Primitive::Unary(Unary::Neg) => self.combine(Binary::Sub, &[Int::Known(0)], &self.operand(0)?, len)?,
            Primitive::Unary(Unary::Not) => self.combine(Binary::Sub, &[Int::Known(1)], &self.operand(0)?, len)?,
            Primitive::Binary(op) => self.combine(op, &self.operand(0)?, &self.operand(1)?, len)?,
            Primitive::Reduce { reducer, .. } if len == 1 => {
                let op = match reducer {
                    Reducer::Sum => Binary::Add,
                    Reducer::Product => Binary::Mul,
                    Reducer::Max => Binary::Max,
                    Reducer::Min => Binary::Min,
                    Reducer::Mean => return None,
                };
                smallvec![self.operand(0)?.into_iter().reduce(|total, next| self.sizes.apply(op, total, next))?]
            }
            _ => return None,
        };
        Some(vec![elements])
    }

    fn measure(&self, measure: Measure, dims: &[Dim]) -> Option<PartialInts> {
        match measure {
            Measure::Sizes => {
                (dims.len() <= MAX_FOLLOWED_LEN).then(|| dims.iter().map(|&dim| self.sizes.measure(dim)).collect())
            }
            Measure::Count => Some(smallvec![self.sizes.measure(self.sizes.product(dims))]),
            Measure::Rank => Some(smallvec![Int::Known(dims.len() as i64)]),
        }
    }

    /// What is known of each element of an operand.
    fn operand(&self, index: usize) -> Option<PartialInts> {
        let operand = &self.operands[index];
        match (&operand.ints, &operand.constant) {
            (Some(ints), _) => Some(ints.iter().map(|&int| self.sizes.resolve_int(int)).collect()),
            (_, Some(constant)) => ints_of(constant),
            _ => Some(smallvec![Int::Open(Dim::UNKNOWN); followed_len(&operand.ty)?]),
        }
    }

    /// A function of two operands, each of which has the result's `len` elements or one.
    fn combine(&self, op: Binary, a: &[Int], b: &[Int], len: usize) -> Option<PartialInts> {
        let element = |operand: &[Int], index: usize| match *operand {
            [only] => Some(only),
            _ => (operand.len() == len).then(|| operand[index]),
        };
        (0..len).map(|index| Some(self.sizes.apply(op, element(a, index)?, element(b, index)?))).collect()
    }

    /// The results of an op that only moves elements.
    fn moved(&self) -> Option<Vec<PartialInts>> {
        let count = self.operands.len();
        let mut numbered = vec![Int::Known(0)];
        for index in (0..count).filter(|&index| self.kernel.def.is_main(index, count)) {
            numbered.extend(self.operand(index)?);
        }
        let traced = self.kernel.trace_moves(self.environment, self.facts, self.results)?;
        let elements = |numbers: &Tensor| numbers.values::<i32>().iter().map(|&it| numbered[it as usize]).collect();
        Some(traced.iter().map(elements).collect())
    }
}
