//! Which pairs of effects must be in order.
//!
//! Each effect is paired only with the last write of its resource, and a write also with the reads since then. If those
//! pairs are in order, all are. A write in a branch stands only for the earlier effects that have its conditions too.

use chainrt_dialect::{Op, Value};
use foldhash::{HashMap, HashSet};

use super::guards::{Guards, exclude_each_other};
use super::known::ResourceId;
use super::races::Event;
use super::summary::{Access, Site, Touch};

/// An access to a tensor array is compared with at most this many earlier ones, since arrays have no last write.
const MAX_COMPARED_ACCESSES: usize = 1024;
/// Once this many uses of a resource wait for a write to stand for them, conditions are ignored, which bounds the work.
const MAX_OPEN_USES: usize = 256;

/// Two events that must be in order, by their indices.
pub(super) struct Conflict {
    pub earlier: usize,
    pub later: usize,
}

/// The conflicts among the events of a block. Those between two effects of one op are left to its callee.
pub(super) fn within_block(events: &[Event]) -> Vec<Conflict> {
    let mut conflicts = resource_conflicts(events);
    conflicts.extend(array_conflicts(events));
    conflicts
}

/// An event that reads or changes the whole of a resource.
#[derive(Clone)]
struct ResourceUse {
    event: usize,
    resource: ResourceId,
    is_write: bool,
    guards: Guards,
}

/// The uses of one resource that no later write stands for.
#[derive(Default)]
struct OpenUses {
    writes: Vec<ResourceUse>,
    reads: Vec<ResourceUse>,
}

/// The values that choose the branches of several ops. Only a condition on one of these can tell two ops apart.
fn shared_selectors(events: &[Event]) -> HashSet<Value> {
    let mut first_users = HashMap::<Value, Op>::default();
    let mut shared = HashSet::default();
    for Event { site, guards, .. } in events {
        for guard in guards {
            if *first_users.entry(guard.selector).or_insert(site.through) != site.through {
                shared.insert(guard.selector);
            }
        }
    }
    shared
}

fn resource_conflicts(events: &[Event]) -> Vec<Conflict> {
    let shared = shared_selectors(events);
    let mut open_by_resource = HashMap::<ResourceId, OpenUses>::default();
    let mut conflicts = Vec::new();
    let mut first_event = 0;
    for of_one_op in events.chunk_by(|a, b| a.site.through == b.site.through) {
        let mut uses = Vec::new();
        for (index, Event { site, guards, .. }) in (first_event..).zip(of_one_op) {
            let Some(resource) = site.touch.resource().filter(|_| !matches!(site.touch, Touch::Cells(..))) else {
                continue;
            };
            let open = open_by_resource.entry(resource).or_default();
            let has_room = open.writes.len() + open.reads.len() < MAX_OPEN_USES;
            let guards = guards.iter().copied().filter(|guard| has_room && shared.contains(&guard.selector)).collect();
            uses.push(ResourceUse { event: index, resource, is_write: site.touch.changes_all(), guards });
        }
        first_event += of_one_op.len();
        for used in distinct_uses(uses.clone()) {
            let OpenUses { writes, reads } = open_by_resource.entry(used.resource).or_default();
            let opposed = writes.iter().chain(if used.is_write { &reads[..] } else { &[] });
            let possible = opposed.filter(|earlier| !exclude_each_other(&earlier.guards, &used.guards));
            conflicts.extend(possible.map(|earlier| Conflict { earlier: earlier.event, later: used.event }));
            if used.is_write {
                let stays_open =
                    |earlier: &ResourceUse| !used.guards.iter().all(|guard| earlier.guards.contains(guard));
                writes.retain(stays_open);
                reads.retain(stays_open);
            }
        }
        for used in uses {
            let open = open_by_resource.entry(used.resource).or_default();
            if used.is_write { open.writes.push(used) } else { open.reads.push(used) }
        }
    }
    conflicts
}

/// The effects of an op all start after it does, so one use of a resource stands for the rest that have the same
/// conditions: a write, if there is one.
fn distinct_uses(mut uses: Vec<ResourceUse>) -> Vec<ResourceUse> {
    uses.sort_by(|a, b| (a.resource, &a.guards, !a.is_write).cmp(&(b.resource, &b.guards, !b.is_write)));
    uses.dedup_by(|a, b| a.resource == b.resource && a.guards == b.guards);
    uses
}

fn array_conflicts(events: &[Event]) -> Vec<Conflict> {
    let mut events_by_array = HashMap::<ResourceId, Vec<usize>>::default();
    let mut conflicts = Vec::new();
    for (later, Event { site, guards, .. }) in events.iter().enumerate() {
        let Touch::Cells(array, _) = site.touch else { continue };
        let history = events_by_array.entry(array).or_default();
        for &earlier in &history[history.len().saturating_sub(MAX_COMPARED_ACCESSES)..] {
            let other = events[earlier].site;
            let are_both_possible = !exclude_each_other(&events[earlier].guards, guards);
            if other.through != site.through && other.touch.conflicts_with(site.touch) && are_both_possible {
                conflicts.push(Conflict { earlier, later });
            }
        }
        history.push(later);
    }
    conflicts
}

/// For each resource, the first pair of a body's effects that race when two runs of the body overlap. `is_ordered` says
/// whether an effect of one run comes before an effect of the next.
pub(super) fn between_runs(accesses: &[Access], is_ordered: impl Fn(&Access, &Access) -> bool) -> Vec<[Site; 2]> {
    let resource = |access: &Access| access.site.touch.resource();
    let mut accesses: Vec<&Access> = accesses.iter().filter(|access| resource(access).is_some()).collect();
    accesses.sort_by_key(|access| resource(access));
    let first_race = |of_one_resource: &[&Access]| {
        for earlier in of_one_resource {
            for later in of_one_resource {
                if earlier.site.touch.conflicts_with(later.site.touch) && !is_ordered(earlier, later) {
                    return Some([earlier.site, later.site]);
                }
            }
        }
        None
    };
    accesses.chunk_by(|a, b| resource(a) == resource(b)).filter_map(first_race).collect()
}
