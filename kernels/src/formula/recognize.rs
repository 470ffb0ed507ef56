//! Functions that models spell in many ways, and that have a quicker form of their own.

use super::{Binary, Extent, Formula, Term, Unary, Walk};
use crate::elementwise::Input;
use crate::{Level, math};

/// So few operations cannot make a function that agrees with another at every probe, and differs between them.
const MOST_OPERATIONS: usize = 8;

impl Formula {
    /// The same, or GELU if it is that: arithmetic around one error function, with GELU's values throughout.
    pub fn with_known_functions(self) -> Self {
        let terms = || self.instructions.iter().map(|instruction| &instruction.term);
        let is_arithmetic = |term: &&Term| {
            use Binary::{Add, Divide, Multiply, Subtract};
            matches!(
                term,
                Term::Input(..)
                    | Term::Constant(_)
                    | Term::Unary(Unary::Negate, _)
                    | Term::Binary(Add | Subtract | Multiply | Divide, _)
            )
        };
        let mut others = terms().filter(|term| !is_arithmetic(term));
        let has_one_erf =
            matches!((others.next(), others.next()), (Some(Term::Unary(Unary::Erf | Unary::Erfc, _)), None));
        if !(has_one_erf && self.is_activation() && self.operation_count() <= MOST_OPERATIONS) {
            return self;
        }
        let probes: [f32; 129] = std::array::from_fn(|index| (index as f32 / 4.0 - 16.0).powi(3));
        let mut values = probes;
        self.evaluate_part(Level::best(), &[Input::Output], 0, &mut values);
        if !probes.iter().zip(values).all(|(&x, value)| (value - math::gelu(x)).abs() <= 1e-6 * x.abs()) {
            return self;
        }
        Self::new(vec![Term::Input(0, Walk::contiguous(), Extent::Elements), Term::Unary(Unary::Gelu, 0)], 1)
    }
}
