//! The result of following one block with some knowledge of its arguments: its effects, problems and results.

use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::kernel::{Instance, TensorType};
use chainrt_dialect::{Block, Op, Value};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::cells::CellAccess;
use super::guards::Guards;
use super::known::{Known, ResourceId};
use crate::Device;

/// One effect of an op.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Touch {
    Read(ResourceId),
    Write(ResourceId),
    /// A draw that advances a seeded random stream.
    Draw(ResourceId),
    /// A draw from a stream that has no seed, so that one order of its draws is as good as another.
    UnseededDraw,
    /// An access to some cells of a tensor array.
    Cells(ResourceId, CellAccess),
    /// An assertion, which does nothing or fails.
    Check,
    /// An effect that may touch anything.
    Unknown,
}

impl Touch {
    pub fn resource(self) -> Option<ResourceId> {
        match self {
            Self::Read(resource) | Self::Write(resource) | Self::Draw(resource) | Self::Cells(resource, _) => {
                Some(resource)
            }
            Self::UnseededDraw | Self::Check | Self::Unknown => None,
        }
    }

    /// Whether the order of this effect and another on the same resource can show.
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Cells(_, own), Self::Cells(_, theirs)) => own.conflicts_with(theirs),
            _ => self.changes_all() || other.changes_all(),
        }
    }

    /// Whether the effect conflicts with every other on its resource.
    pub(super) fn changes_all(self) -> bool {
        matches!(self, Self::Write(_) | Self::Draw(_))
    }

    /// Whether the returned chain should wait for the effect. A read or a draw matters only through its result.
    pub fn must_be_awaited(self) -> bool {
        matches!(self, Self::Write(_) | Self::Check | Self::Unknown)
    }

    /// The effect as a caller sees it. An index that is a value of this block may be another at each call.
    pub(super) fn seen_from_outside(self) -> Self {
        match self {
            Self::Cells(array, access) => Self::Cells(array, access.seen_from_outside()),
            other => other,
        }
    }
}

/// An effect, as it is seen from some block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub touch: Touch,
    /// The op that has the effect.
    pub op: Op,
    /// The op of this block that leads to the effect: `op` itself, or a call, a branch or a loop.
    pub through: Op,
}

/// An effect of a block, as its callers see it.
#[derive(Clone)]
pub(super) struct Access {
    pub site: Site,
    /// The positions of the block's results that come after the effect.
    pub awaited_by: FixedBitSet,
    /// The positions of the block's arguments that come before the effect.
    pub follows: FixedBitSet,
    /// What the block's arguments must be for the effect to happen.
    pub guards: Guards,
}

/// Something that the lints may warn of.
pub(crate) enum Problem {
    /// Two conflicting effects, in the order of the text, have no order. Waiting for `end` would order them.
    Race {
        sites: [Site; 2],
        end: Option<Value>,
    },
    /// The loop `op` lets runs of its `body` overlap, and an effect of one run races with an effect of another.
    RaceWithin {
        op: Op,
        body: Block,
        sites: [Site; 2],
    },
    /// The op has an effect, but takes no chain.
    Unchained(Op),
    /// No chain that the block returns comes after the effect. Waiting for `end` would mend that.
    Unawaited {
        site: Site,
        end: Option<Value>,
    },
    /// The op fails whenever it runs, for this reason.
    Invalid(Op, String),
    /// The op has no kernel, for this reason.
    NoKernel(Op, String),
    /// An `executeop` contradicts the `createop` whose kernel it runs.
    Disagrees {
        op: Op,
        createop: Op,
        difference: String,
    },
    /// When `op` runs, all of `holders` are alive, and they need more bytes than `allocator` has.
    TooSmall {
        op: Op,
        allocator: Op,
        needed: usize,
        holders: Vec<LiveResult>,
    },
    Transfer(Transfer),
    /// The analysis has reached a limit at this call.
    NotFollowed(Op),
}

/// A result of `op` that holds memory of an allocator.
pub(crate) struct LiveResult {
    pub op: Op,
    pub bytes: usize,
}

/// A copy of `value` between devices, which `op` needs or makes.
pub(crate) struct Transfer {
    pub op: Op,
    pub value: Value,
    pub ty: Option<TensorType>,
    pub from: Device,
    pub to: Device,
    pub is_explicit: bool,
}

pub(crate) struct Summary {
    pub block: Block,
    pub problems: Vec<Problem>,
    /// The effects of the block's own ops, in order. An op that runs other blocks has [`Touch::Unknown`].
    pub touches: Vec<(Op, Touch)>,
    /// What is known of each value. It is kept only for a root.
    pub values: HashMap<Value, Rc<Known>>,
    /// The device that each op runs on. It is kept only for a root.
    pub devices: HashMap<Op, Device>,
    /// The kernel of each `executeop`, in a summary of [one entry](super::Entries).
    pub kernels: HashMap<Op, Arc<Instance>>,
    pub results: Vec<Known>,
    /// The effects that a caller must know of. A root has none.
    pub(super) accesses: Vec<Access>,
    pub callees: Vec<Callee>,
}

/// A block that `op` runs.
pub(crate) struct Callee {
    pub op: Op,
    pub summary: Rc<Summary>,
    /// `false` if a constant condition says that the block never runs.
    pub may_run: bool,
}

impl Summary {
    pub(super) fn new(block: Block) -> Self {
        Self {
            block,
            problems: Vec::new(),
            touches: Vec::new(),
            values: HashMap::default(),
            devices: HashMap::default(),
            kernels: HashMap::default(),
            results: Vec::new(),
            accesses: Vec::new(),
            callees: Vec::new(),
        }
    }
}
