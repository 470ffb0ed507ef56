//! Functions that models spell in many ways, and that have a quicker form of their own.

use super::{Binary, Extent, Formula, Term, Unary, Walk};
use crate::elementwise::Input;
use crate::{Level, math};

/// So few operations cannot make a function that agrees with another at every probe, and differs between them.
const MOST_OPERATIONS: usize = 10;

impl Formula {
    /// The same, or a GELU if it is one: arithmetic around one error function or one `tanh`, with that GELU's values
    /// throughout.
    pub fn with_known_functions(self) -> Self {
        let is_arithmetic = |term: &&Term| {
            use Binary::{Add, Divide, Multiply, Subtract};
            matches!(
                term,
                Term::Input(..)
                    | Term::Constant(_)
                    | Term::Unary(Unary::Negate | Unary::Square | Unary::Cube, _)
                    | Term::Binary(Add | Subtract | Multiply | Divide, _)
            )
        };
        let mut others = self.instructions.iter().map(|it| &it.term).filter(|term| !is_arithmetic(term));
        let (known, function): (_, fn(f32) -> f32) = match (others.next(), others.next()) {
            (Some(Term::Unary(Unary::Erf | Unary::Erfc, _)), None) => (Unary::Gelu, math::gelu),
            (Some(Term::Unary(Unary::Tanh, _)), None) => (Unary::TanhGelu, math::tanh_gelu),
            _ => return self,
        };
        if !self.is_activation() || self.operation_count() > MOST_OPERATIONS {
            return self;
        }
        let probes: [f32; 129] = std::array::from_fn(|index| (index as f32 / 4.0 - 16.0).powi(3));
        let mut values = probes;
        self.evaluate_part(Level::best(), &[Input::Output], 0, &mut values);
        if !probes.iter().zip(values).all(|(&x, value)| (value - function(x)).abs() <= 1e-6 * x.abs()) {
            return self;
        }
        Self::new(vec![Term::Input(0, Walk::contiguous(), Extent::Elements), Term::Unary(known, 0)], 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `x / 2 * (1 + tanh(0.798 * (x + cubic * x³)))`
    fn around_tanh(cubic: f32) -> Formula {
        let [add, multiply] = [Binary::Add, Binary::Multiply].map(|op| move |a, b| Term::Binary(op, [a, b]));
        let mut terms = vec![Term::Input(0, Walk::contiguous(), Extent::Elements)];
        terms.extend([cubic, 0.797_884_6, 1.0, 0.5].map(Term::Constant));
        terms.extend([Term::Unary(Unary::Cube, 0), multiply(1, 5), add(0, 6), multiply(2, 7)]);
        terms.extend([Term::Unary(Unary::Tanh, 8), add(3, 9), multiply(4, 0), multiply(11, 10)]);
        Formula::new(terms, 1)
    }

    #[test]
    fn the_tanh_form_of_gelu_is_known_and_a_near_miss_is_not() {
        assert_eq!(around_tanh(0.044_715).with_known_functions().single_function(), Some(Unary::TanhGelu));
        assert_eq!(around_tanh(0.044_7).with_known_functions().single_function(), None);
    }
}
