//! The fewest chains that keep the order of a body's effects.
//!
//! A read follows the last write of the same state, and a write the reads since then. A write also follows every
//! earlier check, so that a request that is refused changes nothing. Steps on different state are not ordered.

use std::collections::BTreeSet;

use chainrt_dialect::Value;
use foldhash::HashMap;
use indexmap::IndexSet;

/// A piece of state, by which effects are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum State {
    Resource(usize),
    /// What printing and callbacks change.
    World,
}

/// What a step touches, in its bodies too.
#[derive(Clone, Default)]
pub struct Footprint {
    pub reads: BTreeSet<State>,
    pub writes: BTreeSet<State>,
    /// Whether the step uses a handle that is known only at run time, and so may touch anything.
    pub is_unbounded: bool,
    /// Whether the step has an effect that nothing but a chain waits for, even if `writes` is empty.
    pub may_write: bool,
    pub has_checks: bool,
}

impl Footprint {
    pub fn include(&mut self, other: &Self) {
        self.reads.extend(&other.reads);
        self.writes.extend(&other.writes);
        self.is_unbounded |= other.is_unbounded;
        self.may_write |= other.may_write;
        self.has_checks |= other.has_checks;
    }
}

#[derive(Default)]
struct Track {
    write: Option<Value>,
    reads: Vec<Value>,
    /// How many checks `write` follows.
    checks_passed: usize,
}

pub struct Chains {
    /// The chain that every step follows.
    base: Value,
    tracks: HashMap<State, Track>,
    check_count: usize,
    /// Chains that together follow every check.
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
