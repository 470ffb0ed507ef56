//! The words of each warning: what is wrong, every place that is involved, and the fix.

use chainrt_core::device::guard::{Direction, Levels, Verdict};
use chainrt_core::error::{Diagnostic, Severity};
use chainrt_dialect::limits::MAX_FOLLOWED_DEPTH;
use chainrt_dialect::names::{kernel_name, node_name, value_name};
use chainrt_dialect::{Module, Op, Value};

use super::Lint;
use crate::Device;
use crate::analysis::flow::{Analysis, CellAccess, Problem, Site, Touch, Transfer, Visit};

pub(super) struct Warning {
    pub lint: Lint,
    /// Warnings of one lint and one subject are the same, however they were reached.
    pub subject: (Vec<Op>, String),
    op: Op,
    message: String,
    notes: Vec<(Op, String)>,
    fix: String,
}

impl Warning {
    pub fn new(lint: Lint, op: Op, message: String, fix: impl Into<String>) -> Self {
        Self { lint, subject: (vec![op], String::new()), op, message, notes: Vec::new(), fix: fix.into() }
    }

    pub fn note(mut self, notes: impl IntoIterator<Item = (Op, String)>) -> Self {
        self.notes.extend(notes);
        self
    }

    fn about(self, ops: &[Op], detail: String) -> Self {
        Self { subject: (ops.to_vec(), detail), ..self }
    }

    /// Those that may allow it.
    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.subject.0.iter().copied().chain([self.op])
    }

    pub fn into_diagnostic(self, module: &Module) -> Diagnostic {
        let position = |op: Op| module[op].location.position;
        // An imported model has no text, and its ops are found by the names of their nodes.
        let origin = node_name(module, self.op).map(|node| (self.op, format!("the op is the node {node:?}")));
        let notes = origin.into_iter().chain(self.notes).chain([(self.op, format!("to fix it, {}", self.fix))]);
        Diagnostic::new(
            Severity::Warning,
            &module.source_name,
            position(self.op),
            format!("{} [{}]", self.message, self.lint),
        )
        .with_notes(notes.map(|(op, text)| (position(op), text)))
    }
}

pub(super) struct Writer<'a> {
    pub module: &'a Module,
    pub analysis: &'a Analysis,
    pub guard: Levels,
}

impl Writer<'_> {
    /// `None` if the problem is harmless.
    pub fn write(&self, problem: &Problem, visit: &Visit<'_>) -> Option<Warning> {
        let name = |op: Op| kernel_name(self.module, op);
        let caller = || visit.caller.map(|op| (op, "that is so when it is run from here".to_owned()));
        Some(match *problem {
            Problem::Race { sites: [first, second], .. } => {
                let fix = if let Touch::Cells(..) = first.touch {
                    "make the later op wait for a result of the earlier one; `opt --repair-chains` does that"
                } else {
                    "make the later op wait for a chain that the earlier one gives; `opt --repair-chains` does that"
                };
                self.race([first, second], "", fix).note([first, second].into_iter().filter_map(|it| self.reached(it)))
            }
            Problem::RaceWithin { op, sites, .. } if self.module.is(op, "tfrt.while") => {
                let fix = "pass a chain round the loop through both, or say parallel_iterations(1)";
                self.race(sites, " in the iteration before", fix)
                    .note([(op, "the iterations of this loop may overlap".into())])
            }
            Problem::RaceWithin { op, sites, .. } => self
                .race(sites, " in another block", "use a loop whose iterations follow each other")
                .note([(op, "the blocks of this loop run side by side".into())]),
            Problem::Unchained(op) => Warning::new(
                Lint::UnchainedEffect,
                op,
                format!("{} has an effect but no chain, so it may run at any time, be shared, or be removed", name(op)),
                "write it as `executeop.seq`; `opt --repair-chains` does that",
            ),
            Problem::Unawaited { site, .. } if site.touch.must_be_awaited() => {
                let terminator = *self.module[visit.summary.block].ops.last()?;
                Warning::new(
                    Lint::UnawaitedEffect,
                    site.op,
                    format!("the returned chain does not wait for this {}", name(site.op)),
                    "merge its chain into the one that is returned; `opt --repair-chains` does that",
                )
                .note(self.reached(site))
                .note([(terminator, "the chain is returned here".into())])
            }
            Problem::Unawaited { .. } => return None,
            Problem::Invalid(op, ref message) => {
                let operands =
                    self.module[op].operands.iter().filter(|&&it| self.module[it].ty == chainrt_dialect::Type::TENSOR);
                let sources = operands
                    .enumerate()
                    .take(4)
                    .filter_map(|(index, &it)| self.source(it, &format!("operand {index}")));
                Warning::new(
                    Lint::InvalidOp,
                    op,
                    message.clone(),
                    "change its operands or attributes: as it is, it fails whenever it runs",
                )
                .note(sources)
                .note(caller())
            }
            Problem::NoKernel(op, ref message) => Warning::new(
                Lint::MissingKernel,
                op,
                message.clone(),
                "use an op that `chainrt ops` lists, or register a kernel",
            )
            .about(&[], message.clone()),
            Problem::Disagrees { op, createop, ref difference } => Warning::new(
                Lint::CreateopMismatch,
                op,
                format!("this op disagrees with its createop: {difference}"),
                "make the two agree, or give them different keys",
            )
            .note([(createop, "the kernel of that key is created here".into())]),
            Problem::TooSmall { op, allocator, needed, ref holders } => {
                let capacity = self.module.as_integer(self.module.attr(allocator, "capacity")?)?;
                let message =
                    format!("this op needs {needed} bytes at once of an allocator whose capacity is {capacity}");
                Warning::new(Lint::SmallArena, op, message, format!("raise the capacity to at least {needed}"))
                    .note([(allocator, "the allocator is made here".into())])
                    .note(holders.iter().map(|&(op, bytes)| (op, format!("a result of this op holds {bytes} bytes"))))
                    .note(caller())
            }
            Problem::Transfer(ref transfer) => self.transfer(transfer)?.note(caller()),
            Problem::NotFollowed(op) => Warning::new(
                Lint::NotFollowed,
                op,
                "what this op runs is checked apart from its callers, so a race between them is not found".into(),
                format!("nest fewer than {MAX_FOLLOWED_DEPTH} calls, or call functions with fewer different handles"),
            )
            .about(&[], String::new()),
        })
    }

    fn race(&self, [first, second]: [Site; 2], when: &str, fix: &str) -> Warning {
        let resource =
            first.touch.resource().map(|id| self.analysis.resources[id].describe(self.module)).unwrap_or_default();
        let [other, own] = [first, second].map(|site| kernel_name(self.module, site.op));
        let [earlier, later] = [first, second].map(|site| action(site.touch));
        let preposition = if let Touch::Draw(_) = second.touch { " from" } else { "" };
        let message = format!(
            "race on {resource}: {own} {later}s{preposition} it, in no order with the {earlier} by {other}{when}"
        );
        Warning::new(Lint::Race, second.op, message, fix)
            .note([(first.op, format!("the {earlier} is here"))])
            .about(&[first.op, second.op, first.through, second.through], resource)
    }

    fn reached(&self, site: Site) -> Option<(Op, String)> {
        let text = || {
            format!(
                "{} is reached through this {}",
                kernel_name(self.module, site.op),
                kernel_name(self.module, site.through)
            )
        };
        (site.through != site.op).then(|| (site.through, text()))
    }

    fn source(&self, value: Value, role: &str) -> Option<(Op, String)> {
        Some((self.module.defining_op(value)?, format!("{role} comes from here")))
    }

    fn transfer(&self, &Transfer { op, value, ref ty, from, to, is_explicit }: &Transfer) -> Option<Warning> {
        let direction = Direction::between(from, to);
        let verdict = match self.guard.verdict(direction, is_explicit) {
            Verdict::Allow => return None,
            Verdict::Log => "log",
            Verdict::Refuse => "refuse",
        };
        let (name, ty) = (value_name(self.module, value), ty.as_ref().map(|ty| format!(" ({ty})")).unwrap_or_default());
        let kind = if is_explicit { "explicit" } else { "implicit" };
        let message =
            format!("the guard would {verdict} an {kind} {direction} transfer of {name}{ty} from {from} to {to}");
        let fix = match (is_explicit, to) {
            (true, _) => format!("keep the value on {from}"),
            (_, Device::HOST) => format!("copy it with `chainrt.device_get`, or run the op on {from}"),
            _ => format!("copy it with `chainrt.device_put`, or run the op on {from}"),
        };
        let warning = Warning::new(Lint::Transfer, op, message, fix).note(self.source(value, &name));
        Some(warning.about(&[op], format!("{value:?} {from}")))
    }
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
