//! The transfer guard: the levels of the process and of each thread, and their verdict on a copy.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::Device;
use crate::error::{Error, Result};

/// What the guard does about a copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Allows every copy.
    #[default]
    Allow,
    /// Logs an implicit copy.
    Log,
    /// Refuses an implicit copy.
    Disallow,
    /// Logs every copy, explicit ones too.
    LogExplicit,
    /// Refuses every copy, explicit ones too.
    DisallowExplicit,
}

/// The way that a copy goes. Only `CPU:0` is the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
#[non_exhaustive]
pub enum Direction {
    HostToDevice,
    DeviceToDevice,
    DeviceToHost,
}

const LEVELS: [(&str, Level); 5] = [
    ("allow", Level::Allow),
    ("log", Level::Log),
    ("disallow", Level::Disallow),
    ("log_explicit", Level::LogExplicit),
    ("disallow_explicit", Level::DisallowExplicit),
];

const DIRECTIONS: [(&str, Direction); 3] = [
    ("host_to_device", Direction::HostToDevice),
    ("device_to_device", Direction::DeviceToDevice),
    ("device_to_host", Direction::DeviceToHost),
];

impl FromStr for Level {
    type Err = Error;

    /// As JAX spells it: `allow`, `log`, `disallow`, `log_explicit` or `disallow_explicit`.
    fn from_str(name: &str) -> Result<Self> {
        crate::error::choose("level", &LEVELS, name)
    }
}

impl FromStr for Direction {
    type Err = Error;

    /// As JAX spells it: `host_to_device`, `device_to_device` or `device_to_host`.
    fn from_str(name: &str) -> Result<Self> {
        crate::error::choose("direction", &DIRECTIONS, name)
    }
}

impl fmt::Display for Direction {
    /// As in messages: `host-to-device`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&DIRECTIONS[*self as usize].0.replace('_', "-"))
    }
}

#[doc(hidden)]
impl Direction {
    pub fn between(from: Device, to: Device) -> Self {
        match (from, to) {
            (Device::HOST, _) => Self::HostToDevice,
            (_, Device::HOST) => Self::DeviceToHost,
            _ => Self::DeviceToDevice,
        }
    }

    fn chosen(direction: Option<Self>) -> impl Iterator<Item = usize> {
        (0..DIRECTIONS.len()).filter(move |&index| direction.is_none_or(|only| only as usize == index))
    }
}

/// For each direction, an index into [`LEVELS`].
static GLOBAL: [AtomicU8; 3] = [const { AtomicU8::new(0) }; 3];

type Setting = (Option<Direction>, Level);

thread_local! {
    /// The open scopes, innermost last. One that is dropped before a later one leaves a hole.
    static SCOPES: RefCell<Vec<Option<Setting>>> = const { RefCell::new(Vec::new()) };
}

/// Sets the level of one direction, or with `None` of all three, for every thread that has no [`scope`] for it.
pub fn set_global(direction: Option<Direction>, level: Level) {
    Direction::chosen(direction).for_each(|index| GLOBAL[index].store(level as u8, Relaxed));
}

/// Sets the level of one direction, or with `None` of all three, for this thread until the result is dropped. The
/// innermost scope wins. A new thread does not inherit it.
pub fn scope(direction: Option<Direction>, level: Level) -> Scope {
    let open = |scopes: &RefCell<Vec<_>>| {
        scopes.borrow_mut().push(Some((direction, level)));
        scopes.borrow().len() - 1
    };
    Scope { index: SCOPES.try_with(open).ok(), thread: PhantomData }
}

/// Keeps a level that [`scope`] has set in force until it is dropped.
#[derive(Debug)]
#[must_use = "the level holds only until this is dropped"]
pub struct Scope {
    /// `None` if the thread was already exiting.
    index: Option<usize>,
    thread: PhantomData<*const ()>,
}

impl Drop for Scope {
    /// Another thread-local may hold a scope, and be destroyed after the thread's list of scopes.
    fn drop(&mut self) {
        let Some(index) = self.index else { return };
        let _ = SCOPES.try_with(|scopes| {
            let mut scopes = scopes.borrow_mut();
            scopes[index] = None;
            while scopes.pop_if(|scope| scope.is_none()).is_some() {}
        });
    }
}

/// What the guard says of one copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Log,
    Refuse,
}

/// The level of each direction, as one thread saw them at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levels([Level; 3]);

impl Levels {
    pub fn current() -> Self {
        let mut levels = GLOBAL.each_ref().map(|level| LEVELS[usize::from(level.load(Relaxed))].1);
        let _ = SCOPES.try_with(|scopes| {
            for &(direction, level) in scopes.borrow().iter().flatten() {
                Direction::chosen(direction).for_each(|index| levels[index] = level);
            }
        });
        Self(levels)
    }

    /// Makes these levels this thread's, until the result is dropped.
    pub fn enter(self) -> [Scope; 3] {
        DIRECTIONS.map(|(_, direction)| scope(Some(direction), self.0[direction as usize]))
    }

    pub fn verdict(self, direction: Direction, is_explicit: bool) -> Verdict {
        match (self.0[direction as usize], is_explicit) {
            (Level::Allow, _) | (Level::Log | Level::Disallow, true) => Verdict::Allow,
            (Level::Log | Level::LogExplicit, _) => Verdict::Log,
            (Level::Disallow | Level::DisallowExplicit, _) => Verdict::Refuse,
        }
    }
}
