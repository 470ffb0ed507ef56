//! Following calls, branches and loops.

use std::rc::Rc;

use chainrt_dialect::limits::MAX_FOLLOWED_DEPTH;
use chainrt_dialect::{Block, Op};

use super::known::{Known, Place};
use super::races::{self, Event};
use super::summary::{Access, Callee, Problem, Site, Summary, Touch};
use super::walk::{self, Walk};
use crate::Device;
use crate::analysis::control::{Control, Kind};

/// After this many, a block's further callers are told apart only by their handles and devices.
const MAX_TYPED_CONTEXTS: usize = 16;
/// After this many rounds, a loop that still learns something of its carried values forgets their types.
const MAX_TYPED_ROUNDS: usize = 4;

impl Walk<'_, '_> {
    pub(super) fn control(&mut self, op: Op, Control { kind, bodies }: &Control) {
        self.summary.touches.push((op, Touch::Unknown));
        let (module, operands) = (self.module, &self.module[op].operands);
        let mut given: Vec<Known> = operands.iter().map(|&operand| (*self.known(operand)).clone()).collect();
        let condition = given.first().and_then(|known| known.constant.as_ref()?.as_slice::<bool>()?.first().copied());
        if *kind == Kind::Batch {
            let on_host = |&operand| self.bring(op, operand, Device::HOST, false);
            given = operands.iter().map(on_host).collect();
        }
        if matches!(kind, Kind::Batch | Kind::Blocks) || self.follower.recursive.contains(&op) {
            given = given.iter().map(Known::without_type).collect();
        }
        let results = match *kind {
            Kind::Loop { iterations_may_overlap } => {
                let is_entered = condition != Some(false) || !module.is(op, "tfrt.while");
                self.repeat(op, bodies, given, is_entered, iterations_may_overlap)
            }
            _ => self.choose(op, *kind, bodies, &given, condition.filter(|_| bodies.len() == 2)),
        };
        let Some(results) = results else {
            self.summary.problems.push(Problem::NotFollowed(op));
            self.follower.unfollowed.extend(bodies);
            return self.define_opaque(op);
        };
        self.define_opaque(op);
        if *kind == Kind::Batch {
            let place = Some(Place { device: Device::HOST, is_from_constants: false });
            for result in module[op].results.iter() {
                let opaque = self.follower.opaque(result);
                self.define(result, Known { place, ..opaque });
            }
        } else {
            module[op].results.iter().zip(results).for_each(|(result, known)| self.define(result, known));
        }
    }

    /// Gives what is known of the first results.
    fn choose(
        &mut self,
        op: Op,
        kind: Kind,
        bodies: &[Block],
        given: &[Known],
        condition: Option<bool>,
    ) -> Option<Vec<Known>> {
        let mut results: Option<Vec<Known>> = None;
        for (index, &body) in bodies.iter().enumerate() {
            let (summary, may_run) = (self.follow(body, given)?, condition.is_none_or(|holds| holds == (index == 0)));
            if may_run {
                let either = |known: Vec<Known>| known.iter().zip(&summary.results).map(|(a, b)| a.or(b)).collect();
                results = Some(results.map_or_else(|| summary.results.clone(), either));
            }
            if kind == Kind::Blocks {
                self.report_overlaps(op, &summary, |_, _| false);
            }
            self.adopt(op, kind, Callee { op, summary, may_run });
        }
        results
    }

    fn repeat(
        &mut self,
        op: Op,
        bodies: &[Block],
        mut given: Vec<Known>,
        may_run: bool,
        overlaps: bool,
    ) -> Option<Vec<Known>> {
        let (&body, conditions) = bodies.split_last()?;
        let mut carried = given.split_off(given.len().saturating_sub(self.module[body].arguments.len()));
        for round in 0.. {
            let summary = self.follow(body, &carried)?;
            let after = |(index, known): (usize, &Known)| match known
                .or(summary.results.get(index).unwrap_or(&Known::default()))
            {
                next if round >= MAX_TYPED_ROUNDS => next.without_type(),
                next => next,
            };
            let next: Vec<Known> = carried.iter().enumerate().map(after).collect();
            if next == carried {
                if overlaps {
                    // An iteration starts when the condition, which is the last result, is there.
                    self.report_overlaps(op, &summary, |first, second| {
                        first.awaited_by.contains(carried.len()) || !first.awaited_by.is_disjoint(&second.follows)
                    });
                }
                self.adopt(op, Kind::Loop { iterations_may_overlap: overlaps }, Callee { op, summary, may_run });
                break;
            }
            self.follower.spend(carried.len());
            carried = next;
        }
        for &condition in conditions {
            let summary = self.follow(condition, &carried)?;
            self.adopt(op, Kind::Loop { iterations_may_overlap: false }, Callee { op, summary, may_run });
        }
        Some(carried)
    }

    fn report_overlaps(&mut self, op: Op, body: &Summary, is_ordered: impl Fn(&Access, &Access) -> bool) {
        let races = races::across_runs(&body.accesses, is_ordered).into_iter();
        self.summary.problems.extend(races.map(|sites| Problem::RaceWithin { op, body: body.block, sites }));
    }

    /// Makes the effects of a callee those of the op.
    fn adopt(&mut self, op: Op, kind: Kind, callee: Callee) {
        let results = self.module[op].results;
        for Access { site, awaited_by, .. } in
            callee.summary.accesses.iter().filter(|_| kind != Kind::Once { is_shared: true })
        {
            let ends = match kind {
                Kind::Choice => {
                    awaited_by.ones().filter(|&index| index < results.len()).map(|index| results.at(index)).collect()
                }
                _ => results.iter().collect(),
            };
            self.events.push(Event { site: Site { through: op, ..*site }, ends: Some(ends) });
        }
        self.follower.spend(callee.summary.accesses.len());
        self.summary.callees.push(callee);
    }

    /// The last of `given` are the last arguments. `None` at a limit.
    fn follow(&mut self, block: Block, given: &[Known]) -> Option<Rc<Summary>> {
        let (follower, count) = (&mut *self.follower, self.module[block].arguments.len());
        if follower.open.len() >= MAX_FOLLOWED_DEPTH || follower.work_left == 0 {
            return None;
        }
        let mut arguments = vec![Known::default(); count.saturating_sub(given.len())];
        arguments.extend_from_slice(&given[given.len().saturating_sub(count)..]);
        #[expect(clippy::mutable_key_type, reason = "a tensor's cache of derived forms is not part of its hash")]
        let contexts = follower.contexts.entry(block).or_default();
        if contexts.len() >= MAX_TYPED_CONTEXTS && !contexts.contains_key(&arguments) {
            arguments = arguments.iter().map(Known::without_type).collect();
        }
        if let Some(known) = contexts.get(&arguments) {
            follower.open.iter_mut().filter(|open| Rc::ptr_eq(&open.0, known)).for_each(|open| open.1 = true);
            return Some(Rc::clone(known));
        }
        // A recursive call first finds that the block does nothing. If there was one, the second round corrects that.
        let mut summary = Rc::new(Summary::new(block));
        for _ in 0..2 {
            follower.contexts.entry(block).or_default().insert(arguments.clone(), Rc::clone(&summary));
            follower.open.push((summary, false));
            summary = Rc::new(walk::block(follower, block, arguments.clone(), true));
            if follower.open.pop().is_none_or(|open| !open.1) {
                break;
            }
        }
        follower.contexts.entry(block).or_default().insert(arguments, Rc::clone(&summary));
        Some(summary)
    }
}
