//! Checks for tests, of what the rest relies on: a shape rule on partly known operands, and a routine's result.

use std::borrow::Cow;

use super::{Dim, Environment, Fact, Instance, TensorType};
use crate::memory::Metered;
use crate::{Device, Tensor};

impl Instance {
    /// Panics if the op has a routine for `tensors` that does not give the bits of its kernel.
    #[cold]
    pub(super) fn check_routine(
        &self,
        environment: Environment<'_>,
        tensors: &[Cow<'_, Tensor>],
        types: &[TensorType],
    ) {
        // An op with effects cannot be run twice.
        if !self.def.is_pure()
            || environment.device != Device::HOST
            || tensors.iter().any(|tensor| tensor.device() != Device::HOST)
        {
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
        for _ in 0..4 {
            let blur = |tensor: &Cow<'_, Tensor>| match rng.u8(..4) {
                0 => (TensorType::unranked(tensor.dtype()), false),
                1 => (
                    TensorType::new(
                        tensor.dtype(),
                        tensor.shape().iter().map(|&size| if rng.bool() { Dim::UNKNOWN } else { size.into() }),
                    ),
                    false,
                ),
                known => (Fact::of(tensor).to_type(), known == 2),
            };
            let blurred: Vec<(TensorType, bool)> = tensors.iter().map(blur).collect();
            let mut facts: Vec<Fact<'_>> = blurred
                .iter()
                .zip(tensors)
                .map(|((ty, is_known), tensor)| if *is_known { Fact::of(tensor) } else { Fact::of_type(ty) })
                .collect();
            let may_be = |(less, full): (&TensorType, &TensorType)| {
                less.dtype == full.dtype
                    && less.dims().zip(full.dims()).is_none_or(|(less, full)| Dim::merge_all(less, full).is_some())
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
}
