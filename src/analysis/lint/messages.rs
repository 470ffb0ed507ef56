//! The words of each warning: what is wrong, every place that is involved, and the fix.

use chainrt_core::device::guard::{Direction, Levels, Verdict};
use chainrt_core::error::{Diagnostic, Severity};
use chainrt_dialect::limits::MAX_FOLLOWED_DEPTH;
use chainrt_dialect::names::{kernel_name, node_name, value_name};
use chainrt_dialect::{Module, Op, Type, Value};

use super::Lint;
use crate::Device;
use crate::analysis::flow::{Analysis, CellAccess, LiveResult, Problem, Site, Touch, Transfer, Visit};

/// The warning of an invalid op says where this many of its operands come from.
const MAX_OPERAND_NOTES: usize = 4;

/// What a warning is about. Warnings of one lint and one subject are the same, however they were reached.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    ops: Vec<Op>,
    /// What tells apart two warnings about the same ops, such as the resource of a race.
    detail: String,
}

struct Note {
    op: Op,
    text: String,
}

pub(super) struct Warning {
    pub lint: Lint,
    pub subject: Subject,
    /// The op that the warning is shown at.
    op: Op,
    message: String,
    notes: Vec<Note>,
    fix: String,
}

impl Warning {
    pub fn new(lint: Lint, op: Op, message: impl Into<String>, fix: impl Into<String>) -> Self {
        let subject = Subject { ops: vec![op], detail: String::new() };
        Self { lint, subject, op, message: message.into(), notes: Vec::new(), fix: fix.into() }
    }

    pub fn note(mut self, op: Op, text: impl Into<String>) -> Self {
        self.notes.push(Note { op, text: text.into() });
        self
    }

    fn notes(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }

    fn about(self, subject: Subject) -> Self {
        Self { subject, ..self }
    }

    /// The ops whose `chainrt.allow` can silence the warning.
    pub fn involved_ops(&self) -> impl Iterator<Item = Op> {
        self.subject.ops.iter().copied().chain([self.op])
    }

    pub fn into_diagnostic(self, module: &Module) -> Diagnostic {
        let position = |op: Op| module[op].location.position;
        let mut notes = Vec::new();
        // An imported model has no text, and its ops are found by the names of their nodes.
        if let Some(node) = node_name(module, self.op) {
            notes.push(Note { op: self.op, text: format!("the op is the node {node:?}") });
        }
        notes.extend(self.notes);
        notes.push(Note { op: self.op, text: format!("to fix it, {}", self.fix) });
        let message = format!("{} [{}]", self.message, self.lint);
        Diagnostic::new(Severity::Warning, &module.source_name, position(self.op), message)
            .with_notes(notes.into_iter().map(|note| (position(note.op), note.text)))
    }
}

/// Turns the problems that an analysis has found into warnings.
pub(super) struct Writer<'a> {
    pub module: &'a Module,
    pub analysis: &'a Analysis,
    pub guard: Levels,
}

impl Writer<'_> {
    /// The warning for a problem of the visited block, or `None` if the problem is harmless.
    pub fn warning(&self, problem: &Problem, visit: &Visit<'_>) -> Option<Warning> {
        let caller = visit.caller.map(|op| Note { op, text: "that is so when it is run from here".to_owned() });
        Some(match problem {
            Problem::Race { sites, .. } => self.race_in_block(*sites),
            Problem::RaceWithin { op, sites, .. } => self.race_in_loop(*op, *sites),
            Problem::Unchained(op) => self.unchained(*op),
            Problem::Unawaited { site, .. } => self.unawaited(*site, visit)?,
            Problem::Invalid(op, reason) => self.invalid(*op, reason).notes(caller),
            Problem::NoKernel(op, reason) => missing_kernel(*op, reason),
            Problem::Disagrees { op, createop, difference } => createop_mismatch(*op, *createop, difference),
            Problem::TooSmall { op, allocator, needed, holders } => {
                self.small_arena(*op, *allocator, *needed, holders)?.notes(caller)
            }
            Problem::Transfer(transfer) => self.transfer(transfer)?.notes(caller),
            Problem::NotFollowed(op) => not_followed(*op),
        })
    }

    fn race_in_block(&self, sites: [Site; 2]) -> Warning {
        let fix = if let Touch::Cells(..) = sites[0].touch {
            "make the later op wait for a result of the earlier one; `check --fix` does that"
        } else {
            "make the later op wait for a chain that the earlier one gives; `check --fix` does that"
        };
        self.race(sites, "", fix).notes(sites.into_iter().filter_map(|site| self.reached_through(site)))
    }

    fn race_in_loop(&self, loop_op: Op, sites: [Site; 2]) -> Warning {
        if self.module.is(loop_op, "tfrt.while") {
            let fix = "pass a chain round the loop through both, or say parallel_iterations(1)";
            self.race(sites, " in the iteration before", fix).note(loop_op, "the iterations of this loop may overlap")
        } else {
            let fix = "use a loop whose iterations follow each other";
            self.race(sites, " in another block", fix).note(loop_op, "the blocks of this loop run side by side")
        }
    }

    /// `when` ends the message, and says when the first effect happens.
    fn race(&self, [first, second]: [Site; 2], when: &str, fix: &str) -> Warning {
        let resource =
            first.touch.resource().map(|id| self.analysis.resources[id].describe(self.module)).unwrap_or_default();
        let preposition = if let Touch::Draw(_) = second.touch { " from" } else { "" };
        let message = format!(
            "race on {resource}: {} {}s{preposition} it, in no order with the {} by {}{when}",
            kernel_name(self.module, second.op),
            action(second.touch),
            action(first.touch),
            kernel_name(self.module, first.op),
        );
        Warning::new(Lint::Race, second.op, message, fix)
            .note(first.op, format!("the {} is here", action(first.touch)))
            .about(Subject { ops: vec![first.op, second.op, first.through, second.through], detail: resource })
    }

    fn unchained(&self, op: Op) -> Warning {
        let name = kernel_name(self.module, op);
        let message = format!("{name} has an effect but no chain, so it may run at any time, be shared, or be removed");
        Warning::new(Lint::UnchainedEffect, op, message, "write it as `executeop.seq`; `check --fix` does that")
    }

    fn unawaited(&self, site: Site, visit: &Visit<'_>) -> Option<Warning> {
        if !site.touch.must_be_awaited() {
            return None;
        }
        let terminator = *self.module[visit.summary.block].ops.last()?;
        let message = format!("the returned chain does not wait for this {}", kernel_name(self.module, site.op));
        let fix = "merge its chain into the one that is returned; `check --fix` does that";
        let warning = Warning::new(Lint::UnawaitedEffect, site.op, message, fix);
        Some(warning.notes(self.reached_through(site)).note(terminator, "the chain is returned here"))
    }

    fn invalid(&self, op: Op, reason: &str) -> Warning {
        let tensors = self.module[op].operands.iter().filter(|&&operand| self.module[operand].ty == Type::TENSOR);
        let origins = tensors
            .take(MAX_OPERAND_NOTES)
            .enumerate()
            .filter_map(|(index, &tensor)| self.origin(tensor, &format!("operand {index}")));
        let fix = "change its operands or attributes: as it is, it fails whenever it runs";
        Warning::new(Lint::InvalidOp, op, reason, fix).notes(origins)
    }

    fn small_arena(&self, op: Op, allocator: Op, needed: usize, holders: &[LiveResult]) -> Option<Warning> {
        let capacity = self.module.integer(allocator, "capacity")?;
        let message = format!("this op needs {needed} bytes at once of an allocator whose capacity is {capacity}");
        let mut warning =
            Warning::new(Lint::SmallArena, op, message, format!("raise the capacity to at least {needed}"))
                .note(allocator, "the allocator is made here");
        for holder in holders {
            warning = warning.note(holder.op, format!("a result of this op holds {} bytes", holder.bytes));
        }
        Some(warning)
    }

    /// A transfer that the guard allows gets no warning.
    fn transfer(&self, transfer: &Transfer) -> Option<Warning> {
        let Transfer { op, value, from, to, is_explicit, .. } = *transfer;
        let direction = Direction::between(from, to);
        let verdict = match self.guard.verdict(direction, is_explicit) {
            Verdict::Allow => return None,
            Verdict::Log => "log",
            Verdict::Refuse => "refuse",
        };
        let name = value_name(self.module, value);
        let ty = transfer.ty.as_ref().map(|ty| format!(" ({ty})")).unwrap_or_default();
        let kind = if is_explicit { "explicit" } else { "implicit" };
        let message =
            format!("the guard would {verdict} an {kind} {direction} transfer of {name}{ty} from {from} to {to}");
        let fix = match (is_explicit, to) {
            (true, _) => format!("keep the value on {from}"),
            (_, Device::HOST) => format!("copy it with `chainrt.device_get`, or run the op on {from}"),
            _ => format!("copy it with `chainrt.device_put`, or run the op on {from}"),
        };
        let subject = Subject { ops: vec![op], detail: format!("{value:?} {from}") };
        Some(Warning::new(Lint::Transfer, op, message, fix).notes(self.origin(value, &name)).about(subject))
    }

    /// A note at the call, branch or loop that leads to an effect, if the effect is in another block.
    fn reached_through(&self, site: Site) -> Option<Note> {
        if site.through == site.op {
            return None;
        }
        let effect = kernel_name(self.module, site.op);
        let caller = kernel_name(self.module, site.through);
        Some(Note { op: site.through, text: format!("{effect} is reached through this {caller}") })
    }

    /// A note at the op that defines `value`, which the note calls `name`. An argument has no such op.
    fn origin(&self, value: Value, name: &str) -> Option<Note> {
        Some(Note { op: self.module.defining_op(value)?, text: format!("{name} comes from here") })
    }
}

/// All the ops that lack the same kernel share one warning.
fn missing_kernel(op: Op, reason: &str) -> Warning {
    Warning::new(Lint::MissingKernel, op, reason, "use an op that `chainrt ops` lists, or register a kernel")
        .about(Subject { ops: Vec::new(), detail: reason.to_owned() })
}

fn createop_mismatch(op: Op, createop: Op, difference: &str) -> Warning {
    let message = format!("this op disagrees with its createop: {difference}");
    Warning::new(Lint::CreateopMismatch, op, message, "make the two agree, or give them different keys")
        .note(createop, "the kernel of that key is created here")
}

/// A program gets this warning only once.
fn not_followed(op: Op) -> Warning {
    let message = "what this op runs is checked apart from its callers, so a race between them is not found";
    let fix = format!("nest fewer than {MAX_FOLLOWED_DEPTH} calls, or call functions with fewer different handles");
    Warning::new(Lint::NotFollowed, op, message, fix).about(Subject::default())
}

/// The word for an effect in a race, which serves as a noun and as a verb.
fn action(touch: Touch) -> &'static str {
    match touch {
        Touch::Read(_) | Touch::Cells(_, CellAccess::Read(_)) => "read",
        Touch::Cells(_, CellAccess::Close) => "close",
        Touch::Draw(_) => "draw",
        _ => "write",
    }
}
