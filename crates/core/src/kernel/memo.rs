//! What one op remembers of its last operands: the answer of its shape rule and, once they have come back, a routine.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::routine::{BoundRoutine, MAX_ROUTINE_OPERANDS};
use super::specialization::Reads;
use super::{Environment, Fact, Instance, KernelResult, List, TensorType};
use crate::tensor::{DType, Signature, Tensor};

/// The most bytes of an operand whose value is remembered.
const MAX_VALUE_BYTES: usize = 64;

/// The most axes of an operand whose type is remembered.
const MAX_REMEMBERED_RANK: usize = 6;

/// After this many routines, the number of hits that must pay for the next stops doubling.
const MAX_ATTEMPTS: u8 = 12;

/// What one op has decided for its last operands. The op's kernels must outlive it.
///
/// A long program runs through thousands of memos, so what a call of the routine does not read lies behind a pointer.
pub struct Memo {
    routine: Option<BoundRoutine>,
    /// The types of the operands that the routine is for.
    signatures: [Signature; MAX_ROUTINE_OPERANDS],
    /// Whether the routine depends on the value of an operand that can change.
    checks_values: bool,
    is_constant: [bool; MAX_ROUTINE_OPERANDS],
    last: Option<Box<LastCall>>,
}

#[derive(Default)]
struct LastCall {
    key: Key,
    types: List<TensorType>,
    /// The address of the kernel, or 0 if the key does not describe the operands.
    kernel: usize,
    /// How many calls in a row have matched the key.
    hits: u32,
    /// How often a routine has been made. Each time, twice as many hits must pay for the next.
    attempts: u8,
}

impl Instance {
    /// As [`Self::run`], but with what `memo` knows of the last call from the same place, which it then remembers.
    ///
    /// The operands are on the host.
    pub fn run_remembering(
        &self,
        memo: &mut Memo,
        environment: Environment<'_>,
        operands: &mut [Cow<'_, Tensor>],
    ) -> KernelResult<List<Tensor>> {
        if !self.has_fixed_rule() {
            return self.run(environment, operands);
        }
        let last = memo.last.get_or_insert_default();
        if last.kernel != self.address() || !last.key.matches(operands.iter().map(|operand| &**operand)) {
            memo.routine = None;
            last.replace(self, operands)?;
        } else if last.earns_routine() {
            memo.add_routine(self, environment, operands);
        }
        self.run_with_types(environment, operands, &memo.last.get_or_insert_default().types)
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Memo {
    /// `is_constant` says which of the first operands are the same tensor in every call.
    pub fn new(is_constant: [bool; MAX_ROUTINE_OPERANDS]) -> Self {
        Self { routine: None, signatures: Default::default(), checks_values: false, is_constant, last: None }
    }

    /// Whether [`Self::routine_for`] can give anything.
    #[inline(always)]
    pub fn has_routine(&self) -> bool {
        self.routine.is_some()
    }

    /// The routine, if there is one and it was made for such operands. There are as many as in the last call.
    #[inline(always)]
    pub fn routine_for(&self, operands: &[&Tensor]) -> Option<&BoundRoutine> {
        let mut matches = true;
        for (operand, &signature) in operands.iter().zip(&self.signatures) {
            matches &= operand.signature() == signature;
        }
        self.routine.as_ref().filter(|_| matches && (!self.checks_values || self.has_same_values(operands)))
    }

    #[inline(never)]
    fn has_same_values(&self, operands: &[&Tensor]) -> bool {
        self.last.as_ref().is_some_and(|last| last.key.matches(operands.iter().copied()))
    }

    #[cold]
    fn add_routine(
        &mut self,
        kernel: &Instance,
        environment: Environment<'_>,
        operands: &[Cow<'_, Tensor>],
    ) -> Option<()> {
        let reads = Reads::new(operands.len());
        let mut facts = reads.watching(operands.iter().map(|operand| Fact::of(operand)));
        let types = kernel.result_types(&mut facts).ok()?;
        let routine = kernel.bind_routine(environment, &facts, &types)?;
        let mut signatures = [Signature::default(); MAX_ROUTINE_OPERANDS];
        for (signature, operand) in signatures.iter_mut().zip(operands) {
            *signature = operand.exact_signature()?;
        }
        // The routine may have asked for values that the shape rule did not.
        let mut key = Key::default();
        key.describe(operands, &reads).then_some(())?;
        self.last.as_mut()?.key = key;
        self.checks_values = reads.iter().zip(self.is_constant).any(|(was_read, is_constant)| was_read && !is_constant);
        self.signatures = signatures;
        self.routine = Some(routine);
        Some(())
    }
}

impl LastCall {
    fn replace(&mut self, kernel: &Instance, operands: &[Cow<'_, Tensor>]) -> KernelResult<()> {
        self.kernel = 0;
        self.hits = 0;
        let reads = Reads::new(operands.len());
        let mut facts = reads.watching(operands.iter().map(|operand| Fact::of(operand)));
        self.types = kernel.result_types(&mut facts)?;
        if self.key.describe(operands, &reads) {
            self.kernel = kernel.address();
        }
        Ok(())
    }

    /// Counts a hit. A routine takes several calls' time to make, so only operands that have come back earn one.
    #[inline]
    fn earns_routine(&mut self) -> bool {
        self.hits = self.hits.saturating_add(1);
        let has_earned = self.hits == 1 << self.attempts;
        if has_earned {
            self.attempts = MAX_ATTEMPTS.min(self.attempts + 1);
            self.hits = u32::MAX;
        }
        has_earned
    }
}

/// All that the types and the routine depend on.
#[derive(Default)]
struct Key {
    operands: SmallVec<[OperandKey; 3]>,
    /// The bytes of the operands whose values matter, one after another.
    values: SmallVec<[u8; 16]>,
}

#[derive(Clone, Copy)]
struct OperandKey {
    dtype: DType,
    rank: u8,
    value_matters: bool,
    sizes: [u16; MAX_REMEMBERED_RANK],
}

impl Key {
    /// Makes this the key of `operands`, or gives `false` if they are too large for one.
    fn describe(&mut self, operands: &[Cow<'_, Tensor>], reads: &Reads) -> bool {
        self.operands.clear();
        self.values.clear();
        for (operand, value_matters) in operands.iter().zip(reads.iter()) {
            let mut sizes = [0; MAX_REMEMBERED_RANK];
            if operand.rank() > sizes.len() || operand.shape().iter().any(|&size| size > u16::MAX.into()) {
                return false;
            }
            sizes.iter_mut().zip(operand.shape()).for_each(|(short, &size)| *short = size as u16);
            if value_matters {
                let Some(bytes) = operand.as_bytes().filter(|bytes| bytes.len() <= MAX_VALUE_BYTES) else {
                    return false;
                };
                self.values.extend_from_slice(bytes);
            }
            self.operands.push(OperandKey { dtype: operand.dtype(), rank: operand.rank() as u8, value_matters, sizes });
        }
        true
    }

    #[inline(always)]
    fn matches<'a>(&self, operands: impl ExactSizeIterator<Item = &'a Tensor>) -> bool {
        let mut values = &self.values[..];
        operands.len() == self.operands.len()
            && operands.zip(&self.operands).all(|(operand, key)| {
                let shape = operand.shape();
                let has_type = operand.dtype() == key.dtype
                    && shape.len() == usize::from(key.rank)
                    && shape.iter().zip(key.sizes).all(|(&size, short)| size == usize::from(short));
                has_type && (!key.value_matters || values.split_off(..operand.bytes().len()) == Some(operand.bytes()))
            })
    }
}
