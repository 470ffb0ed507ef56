//! The update steps of optimizers.

use super::launch::narrow;
use super::{Array, Cuda, Error, Module};

#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Optimizer {
    /// Updates a value, given a rate.
    GradientDescent,
    /// Updates a value and its velocity, given a rate and a momentum.
    Momentum,
    /// Updates a value and its two moments, given the powers of the two betas, a rate, the betas and an epsilon.
    Adam,
}

#[repr(C)]
struct Step {
    variables: [u64; 3],
    scalars: [u64; 6],
    gradient: u64,
    optimizer: Optimizer,
    nesterov: u32,
    count: u32,
}

impl Cuda<'_> {
    /// Updates the variables in place.
    pub fn optimize(
        self,
        optimizer: Optimizer,
        nesterov: bool,
        variables: &[Array<'_>],
        scalars: &[Array<'_>],
        gradient: Array<'_>,
    ) -> Result<(), Error> {
        assert_eq!((variables.len(), scalars.len()), [(1, 1), (2, 2), (3, 6)][optimizer as usize]);
        variables.iter().for_each(|variable| variable.check(gradient.element, &[gradient.len()]));
        scalars.iter().for_each(|scalar| scalar.check(gradient.element, &[]));
        let address = |array: Option<&Array<'_>>| array.map_or(0, |array| self.address(array.span));
        let step = Step {
            variables: std::array::from_fn(|index| address(variables.get(index))),
            scalars: std::array::from_fn(|index| address(scalars.get(index))),
            gradient: self.address(gradient.span),
            optimizer,
            nesterov: nesterov.into(),
            count: narrow(gradient.len(), "the size of a variable")?,
        };
        // SAFETY: the optimizer has all the arrays that it reads, and each has its size.
        unsafe { self.launch(Module::Optimizers, ["step", gradient.element.suffix()], gradient.len(), step) }
    }
}
