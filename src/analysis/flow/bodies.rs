//! Following calls, branches and loops into the blocks that they run.

use std::rc::Rc;

use chainrt_dialect::limits::MAX_FOLLOWED_DEPTH;
use chainrt_dialect::{Block, Op};

use super::conflicts;
use super::guards::Guard;
use super::known::{Known, Place};
use super::races::Event;
use super::summary::{Access, Callee, Problem, Site, Summary};
use super::walk::{self, Reached, Walk};
use crate::Device;
use crate::analysis::control::{Control, Kind};
use crate::analysis::shapes::Broadcasting;

/// Once a block has this many summaries, its further callers are told apart only by their handles and devices.
const MAX_TYPED_CONTEXTS: usize = 16;
/// After this many rounds without a fixed point, a loop forgets the types of its carried values.
const MAX_TYPED_ROUNDS: usize = 4;

/// A block whose walk is in progress.
pub(super) struct OpenBlock {
    /// What a recursive call gets in the place of the summary that is being made.
    provisional: Rc<Summary>,
    has_recursed: bool,
}

impl Walk<'_, '_> {
    pub(super) fn follow_control(&mut self, op: Op, control: &Control) {
        self.mark_as_barrier(op);
        // What the ops of a branch or of a loop require of sizes need not hold outside it.
        let broadcasting = self.analyzer.sizes.broadcasting.get();
        if control.kind != Kind::Choice || control.bodies.len() > 1 {
            self.analyzer.sizes.broadcasting.set(Broadcasting::Possible);
        }
        let condition = self.constant_condition(op);
        let given = self.given_to_bodies(op, control.kind);
        let results = match control.kind {
            Kind::Loop { .. } => {
                let is_skipped =
                    (self.module.is(op, "tfrt.while") || control.has_preheader) && condition == Some(false);
                self.follow_loop(op, control, given, !is_skipped)
            }
            _ => self.follow_branches(op, control, &given, condition),
        };
        self.analyzer.sizes.broadcasting.set(broadcasting);
        self.define_opaque(op);
        let Some(results) = results else {
            self.summary.problems.push(Problem::NotFollowed(op));
            self.analyzer.unfollowed.extend(&control.bodies);
            return;
        };
        if control.kind == Kind::Batch {
            // The op gives only its own rows of the body's results, on the host.
            for result in self.module[op].results.iter() {
                let opaque = self.analyzer.opaque(result);
                self.define(result, Known { place: Some(Place::computed_on(Device::HOST)), ..opaque });
            }
        } else {
            for (result, known) in self.module[op].results.iter().zip(results) {
                self.define(result, known);
            }
        }
    }

    /// The op's first operand, if that is a constant boolean.
    fn constant_condition(&self, op: Op) -> Option<bool> {
        let known = self.known(*self.module[op].operands.first()?);
        known.constant.as_ref()?.as_slice::<bool>()?.first().copied()
    }

    /// What is known of the op's operands when they reach its bodies.
    fn given_to_bodies(&mut self, op: Op, kind: Kind) -> Vec<Known> {
        // These ops run a body on values other than just their operands, whose types may differ.
        let loses_types = matches!(kind, Kind::Batch | Kind::Parallel) || self.analyzer.recursive_calls.contains(&op);
        let mut given = Vec::new();
        for &operand in &self.module[op].operands {
            let known =
                if kind == Kind::Batch { self.read_on_host(op, operand) } else { Known::clone(&self.known(operand)) };
            given.push(if loses_types { known.without_type() } else { known });
        }
        given
    }

    /// Follows each body once, and joins the results of those that may run. It gives `None` at a limit.
    fn follow_branches(
        &mut self,
        op: Op,
        control: &Control,
        given: &[Known],
        condition: Option<bool>,
    ) -> Option<Vec<Known>> {
        let taken_branch = match (condition, control.bodies.len()) {
            (Some(true), 2) => Some(0),
            (Some(false), 2) => Some(1),
            _ => None,
        };
        let mut results: Option<Vec<Known>> = None;
        for (index, &body) in control.bodies.iter().enumerate() {
            let summary = self.summary_of(body, given)?;
            let may_run = taken_branch.is_none_or(|taken| taken == index);
            if may_run {
                results = Some(match results {
                    Some(earlier) => earlier.iter().zip(&summary.results).map(|(a, b)| a.join(b)).collect(),
                    None => summary.results.clone(),
                });
            }
            if control.kind == Kind::Parallel {
                self.report_races_between_runs(op, &summary, |_, _| false);
            }
            self.add_callee(
                control.kind,
                Callee { op, summary, may_run },
                self.branch_guard(op, index, control.bodies.len()),
            );
        }
        results
    }

    /// Follows a loop's body until what is known of the carried values stops changing, and gives that fixed point. It
    /// gives `None` at a limit.
    fn follow_loop(&mut self, op: Op, control: &Control, mut given: Vec<Known>, may_run: bool) -> Option<Vec<Known>> {
        let (&body, mut conditions) = control.bodies.split_last()?;
        let taker = if control.has_preheader { conditions[0] } else { body };
        let first_carried = given.len().saturating_sub(self.module[taker].arguments.len());
        let mut carried = given.split_off(first_carried);
        let mut invariants = Vec::new();
        if control.has_preheader {
            let summary = self.summary_of(conditions.split_off_first().copied()?, &carried)?;
            invariants.clone_from(&summary.results);
            self.add_callee(control.kind, Callee { op, summary, may_run }, None);
        }
        let mut round = 0;
        let summary = loop {
            let summary = self.summary_of(body, &[&carried[..], &invariants].concat())?;
            let next = carried_after(&carried, &summary, round);
            if next == carried {
                break summary;
            }
            self.analyzer.spend(carried.len());
            carried = next;
            round += 1;
        };
        if let Kind::Loop { iterations_may_overlap: true } = control.kind {
            // The next iteration waits for the condition, which is the result after the carried ones. An effect in it
            // also waits for the carried values that it follows.
            let condition_result = carried.len();
            self.report_races_between_runs(op, &summary, |earlier, later| {
                earlier.awaited_by.contains(condition_result) || !earlier.awaited_by.is_disjoint(&later.follows)
            });
        }
        self.add_callee(control.kind, Callee { op, summary, may_run }, None);
        for &condition in conditions {
            let summary = self.summary_of(condition, &carried)?;
            self.add_callee(control.kind, Callee { op, summary, may_run }, None);
        }
        Some(carried)
    }

    fn report_races_between_runs(&mut self, op: Op, body: &Summary, is_ordered: impl Fn(&Access, &Access) -> bool) {
        for sites in conflicts::between_runs(&body.accesses, is_ordered) {
            self.summary.problems.push(Problem::RaceWithin { op, body: body.block, sites });
        }
    }

    /// Records a callee, and makes its effects those of the op that runs it. `branch` is the condition for it to run.
    fn add_callee(&mut self, kind: Kind, callee: Callee, branch: Option<Guard>) {
        let results = self.module[callee.op].results;
        // The callee of a shared `tfrt.once` may have run for another op, so its effects are not this one's.
        if kind != (Kind::Once { is_shared: true }) {
            for access in &callee.summary.accesses {
                let awaited_by = if kind == Kind::Choice {
                    let positions = access.awaited_by.ones().filter(|&position| position < results.len());
                    positions.map(|position| results.at(position)).collect()
                } else {
                    results.iter().collect()
                };
                let site = Site { through: callee.op, ..access.site };
                // A loop gives its body other arguments each time, so conditions on those say nothing here.
                let inner = if kind == Kind::Choice { &access.guards[..] } else { &[] };
                let guards = self.guards_in_caller(callee.op, callee.summary.block, branch, inner);
                self.events.push(Event { site, awaited_by: Some(awaited_by), guards });
            }
        }
        self.analyzer.spend(callee.summary.accesses.len());
        self.summary.callees.push(callee);
    }

    /// The summary of `block` when its last arguments are the last of `given`, or `None` at a limit.
    fn summary_of(&mut self, block: Block, given: &[Known]) -> Option<Rc<Summary>> {
        let analyzer = &mut *self.analyzer;
        if analyzer.open_blocks.len() >= MAX_FOLLOWED_DEPTH || analyzer.work_left == 0 {
            return None;
        }
        let mut arguments = align_at_end(given, self.module[block].arguments.len());
        #[expect(clippy::mutable_key_type, reason = "a tensor's cache of derived forms is not part of its hash")]
        let cached = analyzer.summaries.entry(block).or_default();
        if cached.len() >= MAX_TYPED_CONTEXTS && !cached.contains_key(&arguments) {
            arguments = arguments.iter().map(Known::without_type).collect();
        }
        if let Some(summary) = cached.get(&arguments) {
            for open in &mut analyzer.open_blocks {
                open.has_recursed |= Rc::ptr_eq(&open.provisional, summary);
            }
            return Some(Rc::clone(summary));
        }
        // A recursive call first finds that the block does nothing. If there was one, a second walk corrects that.
        let mut summary = Rc::new(Summary::new(block));
        for _ in 0..2 {
            analyzer.summaries.entry(block).or_default().insert(arguments.clone(), Rc::clone(&summary));
            analyzer.open_blocks.push(OpenBlock { provisional: summary, has_recursed: false });
            summary = Rc::new(walk::summarize(analyzer, block, arguments.clone(), Reached::FromCaller));
            let open = analyzer.open_blocks.pop().expect("it was pushed above");
            if !open.has_recursed {
                break;
            }
        }
        analyzer.summaries.entry(block).or_default().insert(arguments, Rc::clone(&summary));
        Some(summary)
    }
}

/// What is known of a loop's carried values if its body may have run once more.
fn carried_after(carried: &[Known], body: &Summary, round: usize) -> Vec<Known> {
    let nothing_known = Known::default();
    let mut next = Vec::new();
    for (index, known) in carried.iter().enumerate() {
        let joined = known.join(body.results.get(index).unwrap_or(&nothing_known));
        next.push(if round >= MAX_TYPED_ROUNDS { joined.without_type() } else { joined });
    }
    next
}

/// The last `count` of `given`, with unknown values in front if there are too few.
fn align_at_end(given: &[Known], count: usize) -> Vec<Known> {
    let mut aligned = vec![Known::default(); count.saturating_sub(given.len())];
    aligned.extend_from_slice(&given[given.len().saturating_sub(count)..]);
    aligned
}
