//! The lowered form of a program: functions of streams of steps. It never changes once it is made.

use chainrt_dialect::Op;
use smallvec::SmallVec;

use super::{Instruction, Shortcut, SlotLayout, Value};
use crate::lower::MissingKernels;
use crate::lower::instructions::StateSites;

pub(crate) struct Code {
    pub functions: Vec<Function>,
    pub layout: SlotLayout,
    /// Whether some op is placed elsewhere than on the host.
    pub names_devices: bool,
    pub missing_kernels: MissingKernels,
    pub state: StateSites,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct FunctionId(pub usize);

pub(crate) type Targets = SmallVec<[Target; 1]>;

pub(crate) struct Function {
    pub name: String,
    pub arguments: Vec<Targets>,
    pub result_count: usize,
    /// Steps read these where they are.
    pub constants: Vec<Value>,
    /// The constants that are results, by index.
    pub returned_constants: Vec<(usize, Targets)>,
    pub streams: Vec<Stream>,
}

/// Steps that one thread runs in order, on registers that are theirs alone.
pub(crate) struct Stream {
    pub steps: Vec<Step>,
    pub register_count: usize,
    /// It starts when this many values have arrived in its first registers.
    pub import_count: usize,
    pub cost: u64,
    /// Whether it takes long enough that other work should not wait for it.
    pub is_heavy: bool,
}

pub(crate) struct Step {
    pub instruction: Box<dyn Instruction>,
    pub shortcut: Option<Shortcut>,
    pub operands: SmallVec<[Operand; 2]>,
    /// The registers whose values no later step reads.
    pub released: SmallVec<[u32; 4]>,
    pub results: SmallVec<[Destination; 1]>,
    /// For its location.
    pub op: Op,
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Read(u32),
    /// The last use of a register: the step may take the value, and so write over its buffer.
    Move(u32),
    Constant(u32),
}

pub(crate) struct Destination {
    /// In the step's own stream. A result that can be pending has none.
    pub register: Option<u32>,
    pub targets: Targets,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    Register { stream: u32, register: u32 },
    Result(u32),
}
