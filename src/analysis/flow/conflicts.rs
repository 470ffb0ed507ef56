//! Which pairs of effects must be in order.
//!
//! Each effect is paired only with the last write of its resource, and a write also with the reads since then. If those
//! pairs are in order, all are.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::known::ResourceId;
use super::races::Event;
use super::summary::{Access, Site, Touch};

/// An access to a tensor array is compared with at most this many earlier ones, since arrays have no last write.
const MAX_COMPARED_ACCESSES: usize = 1024;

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
#[derive(Clone, Copy)]
struct ResourceUse {
    event: usize,
    resource: ResourceId,
    is_write: bool,
}

impl ResourceUse {
    fn of(event: usize, touch: Touch) -> Option<Self> {
        match touch {
            Touch::Cells(..) => None,
            _ => Some(Self { event, resource: touch.resource()?, is_write: touch.changes_all() }),
        }
    }
}

/// The writes of one resource by the last op to write it, and the reads since then.
#[derive(Default)]
struct LatestUses {
    writes: SmallVec<[usize; 1]>,
    reads: Vec<usize>,
}

fn resource_conflicts(events: &[Event]) -> Vec<Conflict> {
    let mut latest_by_resource = HashMap::<ResourceId, LatestUses>::default();
    let mut conflicts = Vec::new();
    let mut first_event = 0;
    for of_one_op in events.chunk_by(|a, b| a.site.through == b.site.through) {
        let numbered = (first_event..).zip(of_one_op);
        let uses: Vec<_> = numbered.filter_map(|(index, event)| ResourceUse::of(index, event.site.touch)).collect();
        first_event += of_one_op.len();
        for used in one_for_each_resource(uses.clone()) {
            let latest = latest_by_resource.entry(used.resource).or_default();
            let with = |earlier: usize| Conflict { earlier, later: used.event };
            conflicts.extend(latest.writes.iter().copied().map(with));
            if used.is_write {
                conflicts.extend(latest.reads.drain(..).map(with));
                latest.writes.clear();
            }
        }
        for used in uses {
            let latest = latest_by_resource.entry(used.resource).or_default();
            if used.is_write { latest.writes.push(used.event) } else { latest.reads.push(used.event) }
        }
    }
    conflicts
}

/// The effects of an op all start after it does, so one use of a resource stands for the rest: a write, if there is one.
fn one_for_each_resource(mut uses: Vec<ResourceUse>) -> Vec<ResourceUse> {
    uses.sort_by_key(|used| (used.resource, !used.is_write));
    uses.dedup_by_key(|used| used.resource);
    uses
}

fn array_conflicts(events: &[Event]) -> Vec<Conflict> {
    let mut events_by_array = HashMap::<ResourceId, Vec<usize>>::default();
    let mut conflicts = Vec::new();
    for (later, Event { site, .. }) in events.iter().enumerate() {
        let Touch::Cells(array, _) = site.touch else { continue };
        let history = events_by_array.entry(array).or_default();
        for &earlier in &history[history.len().saturating_sub(MAX_COMPARED_ACCESSES)..] {
            let other = events[earlier].site;
            if other.through != site.through && other.touch.conflicts_with(site.touch) {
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
