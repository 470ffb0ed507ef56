//! Polynomials with integer coefficients, in a normal form, so that equal ones compare equal.

use smallvec::{SmallVec, smallvec};

/// An index into the atoms of a [`SizeTable`](super::SizeTable).
pub(super) type AtomId = u32;

/// The factors of a term, sorted.
type Monomial = SmallVec<[AtomId; 4]>;

/// Arithmetic gives up on a result with more terms, or with a term of more factors. No real shape comes near.
const MAX_TERMS: usize = 16;
const MAX_DEGREE: usize = 8;

/// The terms are sorted by degree and then by their factors, and none has the coefficient 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Polynomial(SmallVec<[(Monomial, i64); 1]>);

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        if value == 0 { Self::default() } else { Self(smallvec![(Monomial::new(), value)]) }
    }

    pub fn atom(atom: AtomId) -> Self {
        Self(smallvec![(smallvec![atom], 1)])
    }

    pub fn as_constant(&self) -> Option<i64> {
        match &self.0[..] {
            [] => Some(0),
            [(factors, value)] if factors.is_empty() => Some(*value),
            _ => None,
        }
    }

    /// Each term's factors and coefficient, the highest degree first.
    pub fn terms(&self) -> impl Iterator<Item = (&[AtomId], i64)> {
        self.0.iter().rev().map(|(factors, coefficient)| (&factors[..], *coefficient))
    }

    pub fn atoms(&self) -> impl Iterator<Item = AtomId> {
        self.0.iter().flat_map(|(factors, _)| factors).copied()
    }

    fn from_terms(mut terms: SmallVec<[(Monomial, i64); 4]>) -> Option<Self> {
        terms.sort_unstable_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        let mut sum = Self::default();
        for like in terms.chunk_by(|a, b| a.0 == b.0) {
            let coefficient = like.iter().try_fold(0_i64, |total, term| total.checked_add(term.1))?;
            if coefficient != 0 {
                sum.0.push((like[0].0.clone(), coefficient));
            }
        }
        (sum.0.len() <= MAX_TERMS && sum.terms().all(|(factors, _)| factors.len() <= MAX_DEGREE)).then_some(sum)
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        Self::from_terms(self.0.iter().chain(&other.0).cloned().collect())
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&other.times(&Self::constant(-1))?)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut terms = SmallVec::new();
        for (left, a) in &self.0 {
            for (right, b) in &other.0 {
                let mut factors: Monomial = left.iter().chain(right).copied().collect();
                factors.sort_unstable();
                terms.push((factors, a.checked_mul(*b)?));
            }
        }
        Self::from_terms(terms)
    }

    /// The quotient, if long division leaves no remainder.
    pub fn divided_by(&self, divisor: &Self) -> Option<Self> {
        let (leading_factors, leading_coefficient) = divisor.0.last()?;
        let mut quotient = Self::default();
        let mut rest = self.clone();
        for _ in 0..=MAX_TERMS {
            let Some((mut factors, coefficient)) = rest.0.last().cloned() else { return Some(quotient) };
            for factor in leading_factors {
                factors.remove(factors.iter().position(|other| other == factor)?);
            }
            if coefficient.checked_rem(*leading_coefficient)? != 0 {
                return None;
            }
            let term = Self(smallvec![(factors, coefficient / leading_coefficient)]);
            rest = rest.minus(&term.times(divisor)?)?;
            quotient = quotient.plus(&term)?;
        }
        None
    }

    /// What `atom` must be for the polynomial to be zero, if that is a polynomial in the other atoms.
    pub fn solved_for(&self, atom: AtomId) -> Option<Self> {
        let (with, without) = self.0.iter().cloned().partition::<SmallVec<[_; 1]>, _>(|term| term.0.contains(&atom));
        let [(factors, coefficient)] = &with[..] else { return None };
        if factors.len() > 1 {
            return None;
        }
        Self(without).divided_by(&Self::constant(coefficient.checked_neg()?))
    }

    /// The same with each atom replaced.
    pub fn substituted(&self, replacement: impl Fn(AtomId) -> Self) -> Option<Self> {
        self.terms().try_fold(Self::default(), |sum, (factors, coefficient)| {
            sum.plus(
                &factors.iter().try_fold(Self::constant(coefficient), |term, &atom| term.times(&replacement(atom)))?,
            )
        })
    }

    /// The value for these values of the atoms. `None` if one is missing, or the arithmetic overflows.
    pub fn evaluate(&self, atoms: &[i64]) -> Option<i64> {
        self.terms().try_fold(0_i64, |sum, (factors, coefficient)| {
            let term = factors.iter().try_fold(coefficient, |term, &atom| term.checked_mul(*atoms.get(atom as usize)?));
            sum.checked_add(term?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng) -> Polynomial {
        let term = |_| ((0..rng.usize(..3)).map(|_| rng.u32(..3)).collect::<Monomial>(), rng.i64(-3..=3));
        let mut terms: SmallVec<[_; 4]> = (0..3).map(term).collect();
        terms.iter_mut().for_each(|term| term.0.sort_unstable());
        Polynomial::from_terms(terms).unwrap()
    }

    #[test]
    fn arithmetic_agrees_with_that_on_the_values() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [a, b] = [(); 2].map(|()| random(&mut rng));
            let values = [(); 3].map(|()| rng.i64(-9..=9));
            let value = |polynomial: &Polynomial| polynomial.evaluate(&values).unwrap();
            let product = a.times(&b).unwrap();
            assert_eq!(value(&a.minus(&b).unwrap()), value(&a) - value(&b));
            assert_eq!(value(&product), value(&a) * value(&b));
            assert_eq!(product.divided_by(&b), (b.as_constant() != Some(0)).then(|| a.clone()));
            if let Some(quotient) = a.divided_by(&b) {
                assert_eq!(quotient.times(&b), Some(a.clone()));
            }
            if let Some(root) = a.solved_for(0) {
                assert_eq!(a.evaluate(&[value(&root), values[1], values[2]]), Some(0));
            }
        }
    }
}
