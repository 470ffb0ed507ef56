//! The lowered form of a program: functions of streams of steps. It never changes once it is made.

use chainrt_core::kernel::MAX_ROUTINE_OPERANDS;
use chainrt_dialect::Op;
use smallvec::SmallVec;

use super::instructions::StateSites;
use super::{Instruction, SlotLayout, Value};

pub(crate) struct Code {
    pub functions: Vec<Function>,
    pub layout: SlotLayout,
    /// Whether some op is placed elsewhere than on the host.
    pub names_devices: bool,
    /// The number of streams in all the functions.
    pub stream_count: usize,
    pub state: StateSites,
    pub regions: Vec<std::sync::Arc<crate::plan::Region>>,
    /// The module after the optimiser's passes, if they have run. Ops that they keep have the ids that they had.
    pub optimized: Option<chainrt_dialect::Module>,
}

impl Code {
    /// The IR that the steps refer to, for the module that was lowered.
    pub fn ir<'a>(&'a self, written: &'a crate::Module) -> &'a chainrt_dialect::Module {
        self.optimized.as_ref().unwrap_or(&written.ir)
    }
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
    /// For a direct function, where its results are when its stream has ended.
    ///
    /// A function is direct if it is one stream that never waits. A step can then call it with no frame, and its steps
    /// send nothing to any target.
    pub direct_results: Option<Vec<Operand>>,
}

/// Steps that one thread runs in order, on registers that are theirs alone.
pub(crate) struct Stream {
    /// The stream's index among all the streams of the program.
    pub id: usize,
    pub steps: Vec<Step>,
    /// For each step that may run a routine, where the routine finds its operands. A step that does so reads little
    /// else, so these lie together. A stream in which no step runs a kernel has none, and needs no memos.
    pub routine_sites: Vec<Option<RoutineSite>>,
    pub register_count: usize,
    /// The stream starts when this many values have arrived in its first registers.
    pub import_count: usize,
    pub cost: u64,
    /// Whether it takes long enough that other work should not wait for it.
    pub is_heavy: bool,
}

pub(crate) struct Step {
    pub instruction: Box<dyn Instruction>,
    pub operands: SmallVec<[Operand; 2]>,
    /// The registers whose values no later step reads.
    pub released: SmallVec<[u32; 4]>,
    pub results: SmallVec<[Destination; 1]>,
    /// The op that errors are located at.
    pub op: Op,
}

/// Where the routine of a step reads its tensors, and makes the step's tensor if it gives one.
#[derive(Clone, Copy)]
pub(crate) struct RoutineSite {
    pub tensors: [Location; MAX_ROUTINE_OPERANDS],
    pub tensor_count: u8,
    /// The number of operands before the tensors: a chain, an allocator, both or neither.
    pub first_tensor: u8,
    pub gives_tensor: bool,
    /// Whether the step gives just a tensor, which only its own stream reads.
    pub is_local: bool,
    /// The register in which the result is made. No operand is there.
    pub output: u32,
}

/// Where an operand lies while a routine has borrowed its output register from among the others.
#[derive(Clone, Copy, Default)]
pub(crate) struct Location {
    pub area: Area,
    pub index: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Area {
    #[default]
    BeforeOutput,
    AfterOutput,
    Constants,
}

impl Location {
    pub fn of(operand: Operand, output: u32) -> Self {
        match operand {
            Operand::Constant(index) => Self { area: Area::Constants, index },
            Operand::Read(register) | Operand::Move(register) => match register.checked_sub(output + 1) {
                Some(index) => Self { area: Area::AfterOutput, index },
                None => Self { area: Area::BeforeOutput, index: register },
            },
        }
    }
}

impl RoutineSite {
    /// `None` if the step has more tensors than a routine takes.
    pub fn new(step: &Step, first_tensor: u8, gives_tensor: bool, output: u32) -> Option<Self> {
        let operands = &step.operands[first_tensor.into()..];
        let mut tensors = [Location::default(); MAX_ROUTINE_OPERANDS];
        for (location, &operand) in tensors.get_mut(..operands.len())?.iter_mut().zip(operands) {
            *location = Location::of(operand, output);
        }
        let is_local =
            gives_tensor && matches!(&step.results[..], [only] if only.register.is_some() && only.targets.is_empty());
        Some(Self { tensors, tensor_count: operands.len() as u8, first_tensor, gives_tensor, is_local, output })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Read(u32),
    /// The last use of a register: the step may take the value, and so write over its buffer.
    Move(u32),
    Constant(u32),
}

pub(crate) struct Destination {
    /// The register in which later steps of the same stream read the result. One that can be pending has none.
    pub register: Option<u32>,
    /// The other streams that read the result, and the results of the function that it is.
    pub targets: Targets,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    Register { stream: u32, register: u32 },
    Result(u32),
}
