//! What a kernel has decided for operands of certain types, so that later calls need not decide it again.
//!
//! A shape rule or a routine may also depend on an operand's value, as that of a reshape does. Every [`Fact`] notes
//! whether it is asked for its value, so what the decision depends on is observed and never assumed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::routine::{BoundRoutine, MAX_ROUTINE_LEN, MAX_ROUTINE_OPERANDS};
use super::{Environment, Fact, Instance, List, TensorType};
use crate::tensor::{DType, DTypes, Template};

/// The types of a kernel's results, and its routine if it has one.
pub struct Specialization {
    pub types: List<TensorType>,
    pub routine: Option<BoundRoutine>,
}

/// For each operand, whether its value has been asked for.
pub(super) struct Reads(SmallVec<[AtomicBool; 8]>);

impl Reads {
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| AtomicBool::new(false)).collect())
    }

    pub fn watching<'a>(&'a self, facts: impl Iterator<Item = Fact<'a>>) -> SmallVec<[Fact<'a>; 4]> {
        facts.zip(&self.0).map(|(fact, flag)| fact.noting_reads(flag)).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = bool> {
        self.0.iter().map(|flag| flag.load(Relaxed))
    }
}

impl Instance {
    /// Decides all that the facts allow. `None` if the shape rule fails, or asks for a value that is not known.
    pub fn specialize(&self, environment: Environment<'_>, facts: &[Fact<'_>]) -> Option<Specialization> {
        let reads = Reads::new(facts.len());
        let mut watched = reads.watching(facts.iter().copied());
        let had_all_values =
            || facts.iter().zip(reads.iter()).all(|(fact, was_read)| !was_read || fact.value().is_ok());
        let types = self.result_types(&mut watched).ok().filter(|_| had_all_values())?;
        let routine = self.bind_routine(environment, &watched, &types).filter(|_| had_all_values());
        Some(Specialization { types, routine })
    }

    pub(super) fn bind_routine(
        &self,
        environment: Environment<'_>,
        args: &[Fact<'_>],
        types: &[TensorType],
    ) -> Option<BoundRoutine> {
        let suits = |ty: &TensorType| {
            let len = ty.sizes().map_or(0, |sizes| sizes.iter().copied().fold(1, usize::saturating_mul));
            let is_widened = self.def.widens_halves && DTypes::HALVES.contains(ty.dtype);
            (1..=MAX_ROUTINE_LEN).contains(&len) && ty.dtype.size().is_some() && !is_widened
        };
        let is_handle = |arg: &Fact<'_>| !self.def.is_pure() && arg.dtype() == DType::Resource;
        if args.len() > MAX_ROUTINE_OPERANDS || !args.iter().all(|arg| is_handle(arg) || suits(&arg.to_type())) {
            return None;
        }
        if !self.def.is_pure() {
            let routine = self.kernel.routine(args, &[]).filter(|_| types.len() <= 1)?;
            return Some(BoundRoutine { routine, result: None, kernel_may_share: true });
        }
        let result = types.first().filter(|result| types.len() == 1 && suits(result))?;
        let shape = result.sizes().ok()?;
        let template = Template::new(result.dtype, shape)?;
        let routine = if self.def.only_moves_elements {
            self.routine_of_moves(environment, args, result)
        } else {
            self.kernel.routine(args, shape)
        }?;
        Some(BoundRoutine { routine, result: Some(template), kernel_may_share: self.def.only_moves_elements })
    }
}
