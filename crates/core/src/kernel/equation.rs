//! Einstein's notation for a contraction, such as `ik,kj->ij`, and the shapes that it implies.

use smallvec::SmallVec;

use super::{Dim, Dims, Fact, KernelResult, bail, ensure};
use crate::tensor::Bracketed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Label {
    Letter(u8),
    /// One of the axes that `...` stands for, counted from the last, as they broadcast.
    Elided(usize),
}

pub type Labels = SmallVec<[Label; 6]>;

/// The subscripts of an operand or of the result.
#[derive(Clone)]
pub struct Term {
    letters: Vec<u8>,
    /// How many letters come before `...`, if there is one.
    ellipsis: Option<usize>,
}

impl Term {
    fn parse(text: &str) -> KernelResult<Self> {
        let (ellipsis, letters) = (text.find("..."), text.replacen("...", "", 1));
        ensure!(!letters.contains('.'), "the subscripts {text:?} may have one '...', and no other dots");
        Ok(Self { letters: letters.into_bytes(), ellipsis })
    }

    /// The rank of a tensor for which `...`, if the term has it, stands for `elided` axes.
    pub fn rank_with(&self, elided: usize) -> usize {
        self.letters.len() + self.ellipsis.map_or(0, |_| elided)
    }

    /// A label for each axis of a tensor that fits the term.
    pub fn labels(&self, rank: usize) -> Labels {
        let mut labels: Labels = self.letters.iter().copied().map(Label::Letter).collect();
        labels.insert_many(self.ellipsis.unwrap_or(0), (0..rank - self.letters.len()).rev().map(Label::Elided));
        labels
    }

    /// The sizes that the letters stand for, and those that `...` does.
    fn split(&self, operand: Fact<'_>) -> KernelResult<(Dims, Dims)> {
        let count = self.letters.len();
        let Some(start) = self.ellipsis else {
            let dims = operand.dims().map_or_else(|_| Dims::from_elem(Dim::UNKNOWN, count), Dims::from_slice);
            ensure!(dims.len() == count, "{operand} must have rank {count}, as its subscripts say");
            return Ok((dims, Dims::new()));
        };
        let mut dims = Dims::from_slice(operand.of_rank_at_least(count)?);
        let elided = dims.drain(start..start + dims.len() - count).collect();
        Ok((dims, elided))
    }
}

#[derive(Clone)]
pub struct Equation {
    /// There is one operand, or there are two.
    pub operands: Vec<Term>,
    pub result: Term,
}

impl Equation {
    pub fn parse(text: &str) -> KernelResult<Self> {
        let Some((operands, result)) = text.split_once("->").filter(|(_, result)| !result.contains("->")) else {
            bail!("the equation {text:?} must have exactly one '->'")
        };
        let operands: Vec<Term> = operands.split(',').map(Term::parse).collect::<KernelResult<_>>()?;
        ensure!(operands.len() <= 2, "the equation {text:?} must have one operand or two");
        let result = Term::parse(result)?;
        for letter in &result.letters {
            ensure!(
                operands.iter().any(|term| term.letters.contains(letter)),
                "the label '{}' of the result is in no operand of the equation {text:?}",
                letter.escape_ascii()
            );
        }
        Ok(Self { operands, result })
    }

    /// The product of the last two axes of two operands, each of which may be transposed. Other axes broadcast.
    pub fn matmul([transposes_left, transposes_right]: [bool; 2]) -> Self {
        let term = |letters: &[u8; 2]| Term { letters: letters.to_vec(), ellipsis: Some(0) };
        let left = term(if transposes_left { b"ki" } else { b"ik" });
        let right = term(if transposes_right { b"jk" } else { b"kj" });
        Self { operands: vec![left, right], result: term(b"ij") }
    }

    /// Whether, for matrices, each row of the result is made from the same row of operand 0 and from no other.
    pub fn keeps_rows(&self) -> bool {
        let [left, right] = &self.operands[..] else { return false };
        match (&left.letters[..], &self.result.letters[..]) {
            ([row, depth], [result_row, _]) => row == result_row && row != depth && !right.letters.contains(row),
            _ => false,
        }
    }

    pub fn result_dims(&self, args: &[Fact<'_>]) -> KernelResult<Dims> {
        let count = self.operands.len();
        ensure!(args.len() == count, "the equation has {count} operands, but the op has {}", args.len());
        let (mut sizes, mut elided) = ([Dim::UNKNOWN; 1 << u8::BITS], Dims::new());
        for (term, &operand) in self.operands.iter().zip(args) {
            let (lettered, own_elided) = term.split(operand)?;
            for (&letter, dim) in term.letters.iter().zip(lettered) {
                let size = &mut sizes[usize::from(letter)];
                let Some(merged) = size.merge(dim) else {
                    bail!("the label '{}' has the size {size}, and then {dim} in {operand}", letter.escape_ascii())
                };
                *size = merged;
            }
            let Some(broadcast) = Dim::broadcast(&elided, &own_elided) else {
                bail!("the axes under '...' in {} and {operand} do not broadcast", args[0])
            };
            elided = broadcast;
        }
        ensure!(
            elided.is_empty() || self.result.ellipsis.is_some(),
            "the result has no '...' for the sizes {}",
            Bracketed(&elided)
        );
        let mut dims: Dims = self.result.letters.iter().map(|&letter| sizes[usize::from(letter)]).collect();
        dims.insert_from_slice(self.result.ellipsis.unwrap_or(0), &elided);
        Ok(dims)
    }
}
