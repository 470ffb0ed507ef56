//! From a graph to steps, with a place for every value.

use chainrt_core::tensor::{Shape, Tensor};
use smallvec::SmallVec;

use super::graph::{Action, Graph, Use, ValueId};

/// Offsets in the arena are multiples of a cache line.
const ALIGNMENT: usize = 16;
/// With more values alive in the arena, finding room for the next would take too long; it becomes a tensor.
const MAX_ALIVE: usize = 256;

pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub outputs: Vec<Operand>,
    pub register_count: usize,
    /// In floats.
    pub arena_len: usize,
    /// Roughly what the plan holds that no other does.
    pub bytes: usize,
}

pub(super) struct Step {
    pub action: Action,
    pub operands: SmallVec<[Operand; 2]>,
    pub results: SmallVec<[Place; 1]>,
    /// Of the result, unless the action is a kernel.
    pub shape: Shape,
    /// The registers that no later step reads.
    pub released: SmallVec<[usize; 2]>,
    /// In order.
    pub sites: SmallVec<[usize; 2]>,
}

pub(super) struct Operand {
    pub place: Place,
    /// If it differs from that of the value.
    pub shape: Option<Shape>,
    /// Whether nothing reads the value after this, in this step either.
    pub is_last: bool,
}

#[derive(Clone)]
pub(super) enum Place {
    Input(usize),
    Constant(Tensor),
    Register(usize),
    /// What only fused steps make and read needs no tensor: it is a range of the arena.
    Arena(std::ops::Range<usize>),
}

pub(super) fn schedule(mut graph: Graph, input_count: usize) -> Plan {
    let mut nodes = std::mem::take(&mut graph.nodes);
    nodes.retain(|node| !matches!(node.action, Action::Gone));
    let (mut reads_left, mut needs_tensor) = (vec![0_usize; graph.values.len()], vec![false; graph.values.len()]);
    let operands = nodes
        .iter()
        .flat_map(|node| node.inputs.iter().map(|input| (input, matches!(node.action, Action::Kernel(..)))));
    for (operand, is_tensor) in operands.chain(graph.outputs.iter().map(|output| (output, true))) {
        reads_left[operand.value] += 1;
        needs_tensor[operand.value] |= is_tensor;
    }
    let mut places = Places {
        graph: &graph,
        input_count,
        reads_left,
        assigned: vec![None; graph.values.len()],
        alive: Vec::new(),
        free: Vec::new(),
        register_count: 0,
        arena_len: 0,
        constant_bytes: 0,
    };
    let mut steps = Vec::with_capacity(nodes.len());
    for mut node in nodes {
        if let Action::Layer(layer) = &mut node.action {
            layer.choose_method();
        }
        let is_kernel = matches!(node.action, Action::Kernel(..));
        let shape = if is_kernel { Shape::new() } else { places.own_shape(node.outputs[0]).unwrap_or_default().into() };
        let mut operands: SmallVec<[Operand; 2]> = node.inputs.iter().map(|input| places.operand(input)).collect();
        // Results are placed while the operands are still alive, so the two never overlap.
        let room = |&value: &ValueId| {
            (!is_kernel && value == node.outputs[0] && !needs_tensor[value]).then(|| shape.iter().product())
        };
        let results = node.outputs.iter().map(|value| places.assign(*value, room(value))).collect();
        let mut released = SmallVec::new();
        for (input, operand) in node.inputs.iter().zip(&mut operands) {
            operand.is_last = places.reads_left[input.value] == 1;
        }
        node.inputs.iter().for_each(|input| places.reads_left[input.value] -= 1);
        for value in node.inputs.iter().map(|input| input.value).chain(node.outputs) {
            released.extend(places.release_if_done(value));
        }
        node.sites.sort_unstable();
        node.sites.dedup();
        steps.push(Step { action: node.action, operands, results, shape, released, sites: node.sites });
    }
    let outputs = graph.outputs.iter().map(|output| places.operand(output)).collect();
    let Places { register_count, arena_len, constant_bytes, .. } = places;
    let bytes = constant_bytes + steps.iter().map(|step| size_of::<Step>() + 128 * step.sites.len()).sum::<usize>();
    Plan { steps, outputs, register_count, arena_len, bytes }
}

struct Places<'a> {
    graph: &'a Graph,
    input_count: usize,
    reads_left: Vec<usize>,
    assigned: Vec<Option<Place>>,
    /// The ranges of the arena that are in use, in order.
    alive: Vec<std::ops::Range<usize>>,
    /// Registers.
    free: Vec<usize>,
    register_count: usize,
    arena_len: usize,
    constant_bytes: usize,
}

impl Places<'_> {
    fn own_shape(&self, value: ValueId) -> Option<&[usize]> {
        self.graph.values[value].ty.as_ref()?.sizes().ok()
    }

    fn operand(&mut self, operand: &Use) -> Operand {
        let shape = operand.shape.clone().filter(|shape| Some(&shape[..]) != self.own_shape(operand.value));
        let place = match &self.graph.values[operand.value].constant {
            _ if operand.value < self.input_count => Place::Input(operand.value),
            Some(tensor) => {
                self.constant_bytes +=
                    if self.graph.values[operand.value].is_shared { 0 } else { tensor.bytes().len() };
                Place::Constant(tensor.clone())
            }
            None => self.assigned[operand.value].clone().expect("a value is made before it is read"),
        };
        Operand { place, shape, is_last: false }
    }

    /// In the arena if it is given the `room` that it needs there: in the first gap that is wide enough.
    fn assign(&mut self, value: ValueId, room: Option<usize>) -> Place {
        let place = match room.filter(|_| self.alive.len() < MAX_ALIVE) {
            Some(len) => {
                let start_after = |index: usize| {
                    index.checked_sub(1).map_or(0, |before| self.alive[before].end.next_multiple_of(ALIGNMENT))
                };
                let gap = (0..self.alive.len()).find(|&index| start_after(index) + len <= self.alive[index].start);
                let index = gap.unwrap_or(self.alive.len());
                let range = start_after(index)..start_after(index).saturating_add(len).min(isize::MAX as usize);
                self.arena_len = self.arena_len.max(range.end);
                self.alive.insert(index, range.clone());
                Place::Arena(range)
            }
            None => Place::Register(self.free.pop().unwrap_or_else(|| {
                self.register_count += 1;
                self.register_count - 1
            })),
        };
        self.assigned[value].insert(place).clone()
    }

    /// Gives the register that this frees.
    fn release_if_done(&mut self, value: ValueId) -> Option<usize> {
        match self.assigned[value].take_if(|_| self.reads_left[value] == 0)? {
            Place::Register(register) => {
                self.free.push(register);
                Some(register)
            }
            Place::Arena(range) => {
                self.alive.retain(|other| *other != range);
                None
            }
            Place::Input(_) | Place::Constant(_) => None,
        }
    }
}
