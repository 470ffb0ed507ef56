//! The conditions under which an effect happens. Two effects whose conditions contradict each other cannot race.

use chainrt_dialect::{Block, Op, Type, Value};
use smallvec::SmallVec;

use super::walk::Walk;

/// An effect keeps this many of its conditions, the outermost. Forgetting one can only add a warning.
const MAX_GUARDS: usize = 4;
/// A condition is traced back through at most this many ops.
const MAX_STEPS: usize = 16;

/// What the value that chooses a branch must be.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Outcome {
    /// The value is true, or false. For a tensor that is what `predicate` says of it.
    Holds(bool),
    /// The value is this index of a `tfrt.case`.
    Is(usize),
    /// The value is none of the indices below this one, which selects the last branch.
    NotBelow(usize),
}

/// One condition for an effect to happen.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Guard {
    pub selector: Value,
    outcome: Outcome,
}

pub(super) type Guards = SmallVec<[Guard; 1]>;

impl Guard {
    fn contradicts(self, other: Self) -> bool {
        self.selector == other.selector
            && match (self.outcome, other.outcome) {
                (Outcome::Holds(own), Outcome::Holds(theirs)) => own != theirs,
                (Outcome::Is(own), Outcome::Is(theirs)) => own != theirs,
                (Outcome::Is(index), Outcome::NotBelow(end)) | (Outcome::NotBelow(end), Outcome::Is(index)) => {
                    index < end
                }
                _ => false,
            }
    }
}

/// Whether at most one of two effects happens in any run of their block.
pub(super) fn exclude_each_other(a: &[Guard], b: &[Guard]) -> bool {
    a.iter().any(|own| b.iter().any(|&theirs| own.contradicts(theirs)))
}

impl Walk<'_, '_> {
    /// The condition under which `op` runs the body `index` of `count`. A call has none.
    pub(super) fn branch_guard(&self, op: Op, index: usize, count: usize) -> Option<Guard> {
        let &selector = self.module[op].operands.first().filter(|_| count > 1)?;
        let outcome = match self.module[selector].ty {
            Type::I32 if index + 1 == count => Outcome::NotBelow(index),
            Type::I32 => Outcome::Is(index),
            _ => Outcome::Holds(index == 0),
        };
        Some(self.traced(Guard { selector, outcome }))
    }

    /// The guards of an effect of `body` as `op` sees them: that of the branch, and then the effect's own, which are on
    /// the body's arguments.
    pub(super) fn guards_in_caller(&self, op: Op, body: Block, branch: Option<Guard>, inner: &[Guard]) -> Guards {
        let passed = |guard: &Guard| {
            let mut pairs = self.module[body].arguments.iter().rev().zip(self.module[op].operands.iter().rev());
            let (_, &selector) = pairs.find(|(argument, _)| **argument == guard.selector)?;
            Some(self.traced(Guard { selector, ..*guard }))
        };
        branch.into_iter().chain(inner.iter().filter_map(passed)).take(MAX_GUARDS).collect()
    }

    /// The same condition on the earliest value that decides it, so that equal conditions have equal selectors.
    fn traced(&self, mut guard: Guard) -> Guard {
        let module = self.module;
        for _ in 0..MAX_STEPS {
            let Some(op) = module.defining_op(guard.selector) else { break };
            guard = match (&module[op].operands[..], guard.outcome) {
                (&[selector], _) if module.is(op, "tfrt_fallback_async.predicate") => Guard { selector, ..guard },
                (&[_, selector], _) if module.is(op, "tfrt.alias.value") => Guard { selector, ..guard },
                (_, Outcome::Holds(truth)) if let Some(&selector) = self.negations.get(&op) => {
                    Guard { selector, outcome: Outcome::Holds(!truth) }
                }
                _ => break,
            };
        }
        guard
    }
}
