//! Checks for tests, of what the rest relies on: a shape rule on partly known operands, a routine's result, and the
//! axes that an op maps.

use std::borrow::Cow;

use super::{AxisQuery, Dim, Environment, Fact, Instance, Int, PartialInts, TensorType};
use crate::memory::Metered;
use crate::tensor::{DType, DTypes, Shape, with_slot};
use crate::{Device, Tensor};

impl Instance {
    /// Whether the op has no effects, and everything is on the host.
    fn can_run_again(&self, environment: Environment<'_>, tensors: &[Cow<'_, Tensor>]) -> bool {
        self.def.is_pure()
            && environment.device == Device::HOST
            && tensors.iter().all(|tensor| tensor.device() == Device::HOST)
    }

    /// Panics if the op has a routine for `tensors` that does not give the bits of its kernel.
    #[cold]
    pub(super) fn check_routine(
        &self,
        environment: Environment<'_>,
        tensors: &[Cow<'_, Tensor>],
        types: &[TensorType],
    ) {
        if !self.can_run_again(environment, tensors) {
            return;
        }
        let environment = Environment { allocator: Metered::system(), ..environment };
        let operands: Vec<&Tensor> = tensors.iter().map(|tensor| &**tensor).collect();
        let facts: Vec<Fact<'_>> = operands.iter().map(|tensor| Fact::of(tensor)).collect();
        let Some(routine) = self.specialize(environment, &facts).and_then(|found| found.routine) else { return };
        // A routine may be given any memory that is large enough.
        let mut found = Tensor::new(&[64], &[u64::MAX; 64]).expect("the shape fits");
        if routine.run(environment.cpu.level(), &operands, environment.allocator, &mut found) {
            let mut borrowed: Vec<_> = operands.iter().copied().map(Cow::Borrowed).collect();
            let expected = self.compute(environment, &mut borrowed, types).expect("the routine has succeeded");
            assert_eq!(found, expected[0], "the routine differs from the kernel on {operands:?}");
        }
    }

    /// Panics if the shape rule, told less about `tensors`, says anything that their true `types` contradict.
    #[cold]
    pub(super) fn check_rule_on_less(&self, tensors: &[Cow<'_, Tensor>], types: &[TensorType]) {
        let mut rng = fastrand::Rng::with_seed(tensors.iter().map(|tensor| tensor.len() as u64).sum());
        for _ in 0..8 {
            let blurred: Vec<Blurred> = tensors.iter().map(|tensor| Blurred::new(tensor, &mut rng)).collect();
            let mut facts: Vec<Fact<'_>> = blurred.iter().zip(tensors).map(|(less, full)| less.fact(full)).collect();
            let may_be = |(less, full): (&TensorType, &TensorType)| {
                let revealed = less.dims().map(|dims| dims.iter().copied().map(Blurred::reveal).collect::<Vec<_>>());
                less.dtype == full.dtype
                    && revealed.zip(full.dims()).is_none_or(|(less, full)| Dim::merge_all(&less, full).is_some())
            };
            match self.result_types(&mut facts) {
                Ok(less) => assert!(
                    less.len() == types.len() && less.iter().zip(types).all(may_be),
                    "on {blurred:?} the rule gives {less:?}, not {types:?}"
                ),
                Err(error) => assert!(error.is_unknown(), "on {blurred:?} the rule refuses: {error}"),
            }
        }
    }

    /// Panics if the op says that it maps an axis, but gives another last slice for the last slices of its operands.
    #[cold]
    pub(super) fn check_mapped_axes(
        &self,
        environment: Environment<'_>,
        tensors: &[Cow<'_, Tensor>],
        types: &[TensorType],
    ) {
        if !self.can_run_again(environment, tensors) || self.def.waits {
            return;
        }
        let facts: Vec<Fact<'_>> = tensors.iter().map(|tensor| Fact::of(tensor)).collect();
        let borrowed = || tensors.iter().map(|tensor| Cow::Borrowed(&**tensor)).collect::<Vec<_>>();
        let Ok(wholes) = self.compute(environment, &mut borrowed(), types) else { return };
        for (result, whole) in wholes.iter().enumerate().filter(|(_, whole)| !whole.is_empty()) {
            for target in (0..whole.rank()).filter(|&axis| whole.shape()[axis] > 1) {
                let mut operands = borrowed();
                for (operand, tensor) in tensors.iter().enumerate().filter(|(_, tensor)| !tensor.is_empty()) {
                    let maps = |&axis: &usize| {
                        self.mapped_axis(&facts, AxisQuery { operand, axis, result }, whole.rank()) == Some(target)
                    };
                    if let Some(axis) = (0..tensor.rank()).find(maps) {
                        operands[operand] = Cow::Owned(last_slice(tensor, axis));
                    }
                }
                // An operand that states a size may refuse the slices, or repeat them.
                let Ok(part_types) = self.types_for(&operands) else { continue };
                let was_sliced = operands.iter().any(|operand| matches!(operand, Cow::Owned(_)));
                if was_sliced && part_types[result].dims().is_none_or(|dims| dims[target].may_be(1)) {
                    let parts = self.compute(environment, &mut operands, &part_types).expect("the whole has succeeded");
                    let expected = last_slice(whole, target);
                    assert!(are_close(&parts[result], &expected), "axis {target} of result {result} is not mapped");
                }
            }
        }
    }
}

/// A part of what is known of an operand.
#[derive(Debug)]
struct Blurred {
    ty: TensorType,
    is_known: bool,
    ints: Option<PartialInts>,
}

impl Blurred {
    fn new(tensor: &Tensor, rng: &mut fastrand::Rng) -> Self {
        let form = rng.u8(..6);
        // The index of a symbol is the size that it hides.
        let mut hide = |int: i64| match (rng.u8(..3), u32::try_from(int)) {
            (0, _) => Int::Open(Dim::UNKNOWN),
            (1, Ok(size)) => Int::Open(Dim::symbol(size)),
            _ => Int::Known(int),
        };
        let ty = match form {
            0 => TensorType::unranked(tensor.dtype()),
            1 | 2 => TensorType::new(tensor.dtype(), tensor.shape().iter().map(|&size| hide(size as i64).to_dim())),
            _ => TensorType::of(tensor),
        };
        let has_ints = form == 3 && DTypes::INDICES.contains(tensor.dtype());
        let ints = has_ints.then(|| Fact::of(tensor).ints().ok()).flatten();
        let ints = ints.map(|ints| ints.into_iter().map(hide).collect());
        Self { ty, is_known: form == 4, ints }
    }

    fn fact<'a>(&'a self, tensor: &'a Tensor) -> Fact<'a> {
        match &self.ints {
            _ if self.is_known => Fact::of(tensor),
            Some(ints) => Fact::of_type(&self.ty).with_partial_ints(ints),
            None => Fact::of_type(&self.ty),
        }
    }

    fn reveal(dim: Dim) -> Dim {
        dim.symbol_index().map_or(dim, |size| Dim::from(size as usize))
    }
}

fn last_slice(tensor: &Tensor, axis: usize) -> Tensor {
    let mut shape = Shape::from_slice(tensor.shape());
    let size = std::mem::replace(&mut shape[axis], 1);
    let inner: usize = shape[axis..].iter().product();
    let mut slice = Tensor::zeros(tensor.dtype(), &shape).expect("a slice is smaller than its tensor");
    with_slot!(tensor.dtype(), T => {
        for (to, from) in slice.slots_mut::<T>().chunks_mut(inner).zip(tensor.slots::<T>().chunks(size * inner)) {
            to.clone_from_slice(&from[(size - 1) * inner..]);
        }
    });
    slice
}

/// Whether two results are equal, but for the rounding of sums that were taken in another order.
fn are_close(a: &Tensor, b: &Tensor) -> bool {
    if a.shape() != b.shape() || !DTypes::FLOATS.or(DTypes::COMPLEX).contains(a.dtype()) {
        return a == b;
    }
    let [a, b] = [a, b].map(|tensor| tensor.cast(DType::F64).expect("numbers can be converted"));
    let [a, b] = [a.values::<f64>(), b.values()];
    let largest = b.iter().filter(|value| value.is_finite()).fold(1e-3_f64, |largest, value| largest.max(value.abs()));
    a.iter().zip(b).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 1e-2 * largest)
}
