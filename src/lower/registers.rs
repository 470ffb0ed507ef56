//! Giving values places: a register in each stream that uses them, freed at their last use there.

use chainrt_dialect::Value;
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::function::{Constants, Unit};
use super::streams::PlannedStream;
use crate::runtime::code::{Destination, Function, Operand, RoutineSite, Step, Stream, Target, Targets};

/// The values that a function takes and gives.
pub(super) struct Interface {
    pub arguments: Vec<Value>,
    pub results: Vec<Value>,
}

/// Turns the units of one function into steps.
pub(super) struct Assembler {
    pub interface: Interface,
    pub constants: Constants,
    /// Whether the function is one stream that keeps its results in its registers until it ends.
    pub is_direct: bool,
    pub first_stream_id: usize,
}

/// Where each value must be sent, outside the stream that makes it.
type Exports = HashMap<Value, Targets>;

/// The values that one stream reads.
#[derive(Default)]
struct Reads {
    last: HashMap<Value, LastRead>,
    /// The values that come from outside the stream. They get its first registers.
    imports: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
struct LastRead {
    step: usize,
    /// How many of the step's operands are the value.
    count: u32,
}

/// The registers of a stream, as they are at one step.
struct Registers {
    live: HashMap<Value, u32>,
    free: Vec<u32>,
    count: u32,
}

/// The steps of one stream, and its registers as they are at its end.
struct Assembled {
    steps: Vec<Step>,
    routine_sites: Vec<Option<RoutineSite>>,
    registers: Registers,
}

impl Registers {
    /// A register that nothing uses during the current step, and that stays free.
    fn scratch(&mut self) -> u32 {
        let register = self.take_free();
        self.free.push(register);
        register
    }

    fn take_free(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            self.count - 1
        })
    }
}

impl Assembler {
    /// The nodes of the `planned` streams index `units`.
    pub fn assemble(self, name: String, planned: &[PlannedStream], units: Vec<Unit>) -> Function {
        let reads: Vec<Reads> = planned.iter().map(|stream| self.reads(stream, &units)).collect();
        let mut exports = self.exports(&reads);
        let mut units: Vec<Option<Unit>> = units.into_iter().map(Some).collect();
        let mut streams = Vec::with_capacity(planned.len());
        let mut direct_results = None;
        for (index, (planned, reads)) in planned.iter().zip(&reads).enumerate() {
            let own_units = planned.nodes.iter().map(|&node| units[node].take().expect("each node is in one stream"));
            let Assembled { steps, routine_sites, registers } = self.steps(own_units, reads, &mut exports);
            if self.is_direct {
                direct_results = Some(self.result_operands(&registers));
            }
            streams.push(Stream {
                id: self.first_stream_id + index,
                steps,
                routine_sites,
                register_count: registers.count as usize,
                import_count: reads.imports.len(),
                cost: planned.cost,
                is_heavy: planned.is_heavy,
            });
        }
        let Interface { arguments, results } = self.interface;
        let arguments = arguments.iter().map(|argument| exports.remove(argument).unwrap_or_default()).collect();
        let returned = |(index, value): (usize, &Value)| Some((index, exports.remove(value)?));
        let returned_constants = self.constants.keys().enumerate().filter_map(returned).collect();
        let constants = self.constants.into_values().collect();
        Function {
            name,
            arguments,
            result_count: results.len(),
            constants,
            returned_constants,
            streams,
            direct_results,
        }
    }

    /// The results of a direct function count as the operands of one more step, after its last.
    fn reads(&self, stream: &PlannedStream, units: &[Unit]) -> Reads {
        let steps = stream.nodes.iter().map(|&node| (&units[node].operands[..], &units[node].results[..]));
        let end = self.is_direct.then_some((&self.interface.results[..], &[][..]));
        let mut reads = Reads::default();
        let mut defined = HashSet::default();
        for (step, (operands, results)) in steps.chain(end).enumerate() {
            for &value in operands.iter().filter(|value| !self.constants.contains_key(*value)) {
                let earlier = reads.last.get(&value).copied();
                if earlier.is_none() && !defined.contains(&value) {
                    reads.imports.push(value);
                }
                let count = earlier.filter(|earlier| earlier.step == step).map_or(0, |earlier| earlier.count) + 1;
                reads.last.insert(value, LastRead { step, count });
            }
            defined.extend(results.iter().copied());
        }
        reads
    }

    fn exports(&self, reads: &[Reads]) -> Exports {
        let mut exports = Exports::default();
        for (stream, reads) in (0..).zip(reads) {
            for (register, &value) in (0..).zip(&reads.imports) {
                exports.entry(value).or_default().push(Target::Register { stream, register });
            }
        }
        if !self.is_direct {
            for (index, &value) in (0..).zip(&self.interface.results) {
                exports.entry(value).or_default().push(Target::Result(index));
            }
        }
        exports
    }

    fn steps(&self, units: impl Iterator<Item = Unit>, reads: &Reads, exports: &mut Exports) -> Assembled {
        let live = reads.imports.iter().copied().zip(0..).collect();
        let mut registers = Registers { live, free: Vec::new(), count: reads.imports.len() as u32 };
        let mut steps = Vec::new();
        let mut routine_sites = Vec::new();
        let mut runs_kernels = false;
        for (step, unit) in units.enumerate() {
            let operand = |value: &Value| match self.constants.get_index_of(value) {
                Some(constant) => Operand::Constant(constant as u32),
                None if reads.last[value] == LastRead { step, count: 1 } => Operand::Move(registers.live[value]),
                None => Operand::Read(registers.live[value]),
            };
            let operands = unit.operands.iter().map(operand).collect();
            // Results are placed before operands are released, because a routine writes one while it reads the others.
            let destination = |&value: &Value| {
                let register = reads.last.contains_key(&value).then(|| registers.take_free());
                registers.live.extend(register.map(|register| (value, register)));
                Destination { register, targets: exports.remove(&value).unwrap_or_default() }
            };
            let results: SmallVec<[Destination; 1]> = unit.results.iter().map(destination).collect();
            let routine = unit.selected.kernel.as_ref().filter(|kernel| kernel.may_run_routine).map(|kernel| {
                let tensor = results.last().filter(|_| kernel.gives_tensor);
                let output = tensor.and_then(|tensor| tensor.register).unwrap_or_else(|| registers.scratch());
                (kernel.first_tensor, kernel.gives_tensor, output)
            });
            runs_kernels |= unit.selected.kernel.is_some();
            let is_last_use = |value: &&Value| reads.last.get(*value).is_some_and(|last| last.step == step);
            let released: SmallVec<[u32; 4]> =
                unit.operands.iter().filter(is_last_use).filter_map(|value| registers.live.remove(value)).collect();
            registers.free.extend(released.iter().rev());
            let step = Step { instruction: unit.selected.instruction, operands, released, results, op: unit.op };
            let site =
                |(first_tensor, gives_tensor, output)| RoutineSite::new(&step, first_tensor, gives_tensor, output);
            routine_sites.push(routine.and_then(site));
            steps.push(step);
        }
        Assembled { steps, routine_sites: if runs_kernels { routine_sites } else { Vec::new() }, registers }
    }

    /// Where the results of a direct function are. They are taken in order, so the last mention of a value moves it.
    fn result_operands(&self, registers: &Registers) -> Vec<Operand> {
        let mut mentioned_later = HashSet::default();
        let operand = |value: &Value| match self.constants.get_index_of(value) {
            Some(constant) => Operand::Constant(constant as u32),
            None if mentioned_later.insert(*value) => Operand::Move(registers.live[value]),
            None => Operand::Read(registers.live[value]),
        };
        let mut operands: Vec<Operand> = self.interface.results.iter().rev().map(operand).collect();
        operands.reverse();
        operands
    }
}
