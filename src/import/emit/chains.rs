//! The fewest chains that keep the order of a body's effects.
//!
//! A read follows the last write of the same state, and a write the reads since then. A write also follows every
//! earlier check, so that a request that is refused changes nothing. Steps on different state are not ordered.

use chainrt_dialect::Value;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::super::flat::{Footprint, State};

#[derive(Default)]
struct Track {
    write: Option<Value>,
    reads: Vec<Value>,
    /// How many checks `write` follows.
    checks_passed: usize,
}

pub(super) struct Chains {
    /// Everything follows this.
    base: Value,
    tracks: HashMap<State, Track>,
    check_count: usize,
    /// Together they follow every check.
    checks: Vec<Value>,
    /// The chains that no other waits for.
    ends: IndexSet<Value, foldhash::fast::RandomState>,
}

impl Chains {
    pub fn new(base: Value) -> Self {
        Self { base, tracks: HashMap::default(), check_count: 0, checks: Vec::new(), ends: IndexSet::default() }
    }

    /// The chain that a step must wait for. `merge` joins several.
    pub fn before(&mut self, footprint: &Footprint, mut merge: impl FnMut(&[Value]) -> Value) -> Value {
        if footprint.is_unbounded {
            return self.all(merge);
        }
        let track = |state| self.tracks.get(state);
        let mut awaited: Vec<Value> =
            footprint.reads.difference(&footprint.writes).filter_map(|state| track(state)?.write).collect();
        let mut checks_passed = 0;
        for track in footprint.writes.iter().filter_map(track) {
            awaited.extend(if track.reads.is_empty() { track.write.as_slice() } else { &track.reads });
            checks_passed = checks_passed.max(track.checks_passed);
        }
        if footprint.may_write && checks_passed < self.check_count {
            let checks = std::mem::take(&mut self.checks);
            self.checks = vec![self.join(checks, &mut merge)];
            awaited.push(self.checks[0]);
        }
        self.join(awaited, merge)
    }

    /// Records the chain that the step gives.
    pub fn after(&mut self, footprint: &Footprint, chain: Value) {
        if footprint.is_unbounded {
            *self = Self::new(chain);
            return;
        }
        for &state in footprint.reads.difference(&footprint.writes) {
            self.tracks.entry(state).or_default().reads.push(chain);
        }
        if footprint.has_checks {
            self.check_count += 1;
            self.checks.push(chain);
        }
        for &state in &footprint.writes {
            self.tracks.insert(state, Track { write: Some(chain), reads: Vec::new(), checks_passed: self.check_count });
        }
        self.ends.insert(chain);
    }

    /// A chain that follows every step so far.
    pub fn all(&mut self, merge: impl FnMut(&[Value]) -> Value) -> Value {
        self.join(self.ends.iter().copied().collect(), merge)
    }

    /// The caller makes something wait for the result.
    fn join(&mut self, mut chains: Vec<Value>, mut merge: impl FnMut(&[Value]) -> Value) -> Value {
        chains.sort_unstable();
        chains.dedup();
        for chain in &chains {
            self.ends.swap_remove(chain);
        }
        match chains[..] {
            [] => self.base,
            [only] => only,
            _ => merge(&chains),
        }
    }
}
