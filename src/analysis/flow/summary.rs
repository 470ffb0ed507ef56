//! What comes of following one block with some knowledge of its arguments.

use std::rc::Rc;

use chainrt_core::kernel::TensorType;
use chainrt_dialect::{Block, Op, Value};
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::cells::CellAccess;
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
    Cells(ResourceId, CellAccess),
    Check,
    /// Anything at all.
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

    /// Whether the effect is more than a way to get a result.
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
    /// The op that has it.
    pub op: Op,
    /// That op, or the one of this block that leads to it.
    pub through: Op,
}

/// An effect of a block, for its callers.
#[derive(Clone)]
pub(super) struct Access {
    pub site: Site,
    /// The results of the block that come after it.
    pub awaited_by: FixedBitSet,
    /// The arguments that come before it.
    pub follows: FixedBitSet,
}

pub(crate) enum Problem {
    /// In the order of the text. The first is over when `end` is there, if it has such a value.
    Race {
        sites: [Site; 2],
        end: Option<Value>,
    },
    /// Of a loop whose iterations or blocks overlap: an effect in one, and an effect in another.
    RaceWithin {
        op: Op,
        body: Block,
        sites: [Site; 2],
    },
    /// It has an effect, and no chain.
    Unchained(Op),
    /// No chain that the block returns comes after the effect.
    Unawaited {
        site: Site,
        end: Option<Value>,
    },
    /// It fails whenever it runs.
    Invalid(Op, String),
    NoKernel(Op, String),
    Disagrees {
        op: Op,
        createop: Op,
        difference: String,
    },
    /// When `op` runs, the results of `holders` are all alive.
    TooSmall {
        op: Op,
        allocator: Op,
        needed: usize,
        holders: Vec<(Op, usize)>,
    },
    Transfer(Transfer),
    /// The analysis has reached a limit at this call.
    NotFollowed(Op),
}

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
    /// The effects of the block's own ops, and a stand-in for those of each op that runs other blocks.
    pub touches: Vec<(Op, Touch)>,
    /// These two are kept only for a function that is followed from outside.
    pub values: HashMap<Value, Rc<Known>>,
    pub devices: HashMap<Op, Device>,
    pub(super) results: Vec<Known>,
    pub(super) accesses: Vec<Access>,
    pub(super) callees: Vec<Callee>,
}

pub(super) struct Callee {
    pub op: Op,
    pub summary: Rc<Summary>,
    /// `false` if a constant condition says that it never runs.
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
            results: Vec::new(),
            accesses: Vec::new(),
            callees: Vec::new(),
        }
    }
}
