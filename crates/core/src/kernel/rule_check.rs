//! A check of shape rules for tests: the optimiser and the lints rely on what a rule says of partly known operands.

use std::borrow::Cow;

use super::{Dim, Fact, Instance, TensorType};
use crate::Tensor;

impl Instance {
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
