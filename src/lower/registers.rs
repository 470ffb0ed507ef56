//! Giving values places: a register in each stream that uses them, freed at their last use there.

use chainrt_dialect::Value;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::streams::PlannedStream;
use super::{Constants, Unit};
use crate::runtime::code::{Destination, Function, Operand, Step, Stream, Target};

pub(super) struct Body<'a> {
    pub arguments: &'a [Value],
    pub returned: &'a [Value],
    pub constants: Constants,
}

/// Where each value must be sent, outside the stream that makes it.
type Exports = HashMap<Value, SmallVec<[Target; 1]>>;

/// The values that one stream reads.
#[derive(Default)]
struct Reads {
    /// The step that reads each last, and how many times that step does.
    last: HashMap<Value, (usize, u32)>,
    /// Those that come from outside. They get the first registers.
    imports: Vec<Value>,
}

impl Body<'_> {
    /// The plan's nodes index `units`.
    pub fn assemble(self, name: String, plan: Vec<PlannedStream>, units: Vec<Unit>) -> Function {
        let mut exports = Exports::default();
        let reads: Vec<Reads> = plan.iter().map(|stream| self.reads(stream, &units)).collect();
        for (stream, reads) in (0..).zip(&reads) {
            for (register, &value) in (0..).zip(&reads.imports) {
                exports.entry(value).or_default().push(Target::Register { stream, register });
            }
        }
        for (index, &value) in (0..).zip(self.returned) {
            exports.entry(value).or_default().push(Target::Result(index));
        }
        let mut units: Vec<_> = units.into_iter().map(Some).collect();
        let streams = plan
            .iter()
            .zip(reads)
            .map(|(stream, reads)| self.stream(stream, &reads, &mut units, &mut exports))
            .collect();
        let arguments = self.arguments.iter().map(|argument| exports.remove(argument).unwrap_or_default()).collect();
        let constants =
            self.constants.into_iter().map(|(value, constant)| (constant, exports.remove(&value).unwrap_or_default()));
        let (constants, targets): (Vec<_>, Vec<_>) = constants.unzip();
        let returned_constants = targets.into_iter().enumerate().filter(|(_, targets)| !targets.is_empty()).collect();
        Function { name, arguments, result_count: self.returned.len(), constants, returned_constants, streams }
    }

    fn reads(&self, stream: &PlannedStream, units: &[Unit]) -> Reads {
        let mut reads = Reads::default();
        let mut defined = foldhash::HashSet::default();
        for (step, &node) in stream.nodes.iter().enumerate() {
            let op = &units[node];
            for &value in op.operands.iter().filter(|value| !self.constants.contains_key(*value)) {
                let last = reads.last.entry(value).or_insert_with(|| {
                    reads.imports.extend((!defined.contains(&value)).then_some(value));
                    (step, 0)
                });
                *last = (step, if last.0 == step { last.1 + 1 } else { 1 });
            }
            defined.extend(op.results.iter().copied());
        }
        reads
    }

    fn stream(
        &self,
        planned: &PlannedStream,
        reads: &Reads,
        units: &mut [Option<Unit>],
        exports: &mut Exports,
    ) -> Stream {
        let mut live: HashMap<Value, u32> = reads.imports.iter().copied().zip(0..).collect();
        let (mut free, mut register_count) = (Vec::new(), reads.imports.len() as u32);
        let mut steps = Vec::with_capacity(planned.nodes.len());
        for (index, &node) in planned.nodes.iter().enumerate() {
            let op = units[node].take().expect("each node is in one stream");
            let operand = |value: &Value| match self.constants.get_index_of(value) {
                Some(constant) => Operand::Constant(constant as u32),
                None if reads.last[value] == (index, 1) => Operand::Move(live[value]),
                None => Operand::Read(live[value]),
            };
            let operands = op.operands.iter().map(operand).collect();
            let is_last_use = |value: &&Value| reads.last.get(*value).is_some_and(|last| last.0 == index);
            let released: SmallVec<[u32; 4]> =
                op.operands.iter().filter(is_last_use).filter_map(|value| live.remove(value)).collect();
            free.extend(released.iter().rev());
            let destination = |value: Value| {
                let register = reads.last.contains_key(&value).then(|| {
                    let register = free.pop().unwrap_or(register_count);
                    register_count = register_count.max(register + 1);
                    live.insert(value, register);
                    register
                });
                Destination { register, targets: exports.remove(&value).unwrap_or_default() }
            };
            let results = op.results.iter().copied().map(destination).collect();
            steps.push(Step {
                instruction: op.selected.instruction,
                shortcut: op.selected.shortcut,
                operands,
                released,
                results,
                op: op.ops[0],
            });
        }
        Stream {
            steps,
            register_count: register_count as usize,
            import_count: reads.imports.len(),
            cost: planned.cost,
            is_heavy: planned.is_heavy,
        }
    }
}
