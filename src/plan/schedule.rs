//! Turning a fused graph into steps, with a place for every value.

use std::ops::Range;

use chainrt_core::kernel::{Environment, Specialization};
use chainrt_core::tensor::{Shape, Tensor};
use smallvec::SmallVec;

use super::graph::{Action, Graph, Known, Node, Use, ValueId};

/// Offsets in the arena are multiples of this many floats, which fill a cache line.
const ALIGNMENT: usize = 16;

/// With more values alive in the arena, finding room for the next would take too long, so it gets a register.
const MAX_ALIVE: usize = 256;

/// Roughly what a step holds on the heap for each op that it stands for.
const BYTES_PER_SITE: usize = 128;

pub(super) struct Plan {
    pub steps: Vec<Step>,
    pub outputs: Vec<Operand>,
    pub register_count: usize,
    /// The number of floats in the arena.
    pub arena_len: usize,
    /// Roughly the memory that this plan holds and no other does.
    pub bytes: usize,
}

pub(super) struct Step {
    pub action: Action,
    /// What a kernel has decided ahead, if all that its shape rule reads is known.
    pub specialization: Option<Box<Specialization>>,
    pub operands: SmallVec<[Operand; 2]>,
    pub results: SmallVec<[Place; 1]>,
    /// The shape of the first result, unless the action is a kernel.
    pub shape: Shape,
    /// The registers that no later step reads.
    pub released: SmallVec<[usize; 2]>,
    /// The sites that the step stands for, in order.
    pub sites: SmallVec<[usize; 2]>,
}

pub(super) struct Operand {
    pub place: Place,
    /// The shape in which the value is read, if that is not its own.
    pub shape: Option<Shape>,
    /// Whether this is the only read of the value that is left, so that a kernel may write over it.
    pub is_last: bool,
}

#[derive(Clone)]
pub(super) enum Place {
    Input(usize),
    Constant(Tensor),
    Register(usize),
    /// A value that only fused steps make and read needs no tensor.
    Arena(Range<usize>),
}

pub(super) fn schedule(mut graph: Graph, input_count: usize, environment: Environment<'_>) -> Plan {
    let mut nodes = std::mem::take(&mut graph.nodes);
    nodes.retain(|node| !matches!(node.action, Action::Removed));
    let mut scheduler = Scheduler::new(&graph, &nodes, input_count);
    let steps: Vec<Step> = nodes.into_iter().map(|node| scheduler.step(node, environment)).collect();
    let outputs = graph.outputs.iter().map(|output| scheduler.operand(output)).collect();
    let step_bytes: usize = steps.iter().map(|step| size_of::<Step>() + BYTES_PER_SITE * step.sites.len()).sum();
    Plan {
        steps,
        outputs,
        register_count: scheduler.register_count,
        arena_len: scheduler.arena.len,
        bytes: scheduler.constant_bytes + step_bytes,
    }
}

struct Scheduler<'a> {
    graph: &'a Graph,
    input_count: usize,
    /// For each value, how many reads of it have not been scheduled.
    reads_left: Vec<usize>,
    /// For each value, whether a kernel or the caller reads it.
    needs_tensor: Vec<bool>,
    places: Vec<Option<Place>>,
    arena: Arena,
    free_registers: Vec<usize>,
    register_count: usize,
    constant_bytes: usize,
}

impl<'a> Scheduler<'a> {
    fn new(graph: &'a Graph, nodes: &[Node], input_count: usize) -> Self {
        let mut reads_left = vec![0; graph.values.len()];
        let mut needs_tensor = vec![false; graph.values.len()];
        let readers = nodes.iter().map(|node| (&node.inputs[..], node.action.is_kernel()));
        for (operands, reads_tensors) in readers.chain([(&graph.outputs[..], true)]) {
            for operand in operands {
                reads_left[operand.value] += 1;
                needs_tensor[operand.value] |= reads_tensors;
            }
        }
        Self {
            graph,
            input_count,
            reads_left,
            needs_tensor,
            places: vec![None; graph.values.len()],
            arena: Arena::default(),
            free_registers: Vec::new(),
            register_count: 0,
            constant_bytes: 0,
        }
    }

    fn step(&mut self, mut node: Node, environment: Environment<'_>) -> Step {
        if let Action::Layer(layer) = &mut node.action {
            layer.choose_method();
        }
        let is_fused = !node.action.is_kernel();
        let shape = if is_fused { self.own_shape(node.outputs[0]).unwrap_or_default().into() } else { Shape::new() };
        let operands = node.inputs.iter().map(|input| self.operand(input)).collect();
        // Results are placed while the operands are still alive, so the two never overlap.
        let mut results = SmallVec::new();
        for (index, &value) in node.outputs.iter().enumerate() {
            let suits_arena = is_fused && index == 0 && !self.needs_tensor[value];
            results.push(self.place(value, suits_arena.then(|| shape.iter().product())));
        }
        for input in &node.inputs {
            self.reads_left[input.value] -= 1;
        }
        let touched = node.inputs.iter().map(|input| input.value).chain(node.outputs.iter().copied());
        let released = touched.filter_map(|value| self.release_if_dead(value)).collect();
        let specialization = self.specialize(&node, environment).map(Box::new);
        node.sites.sort_unstable();
        node.sites.dedup();
        Step { action: node.action, specialization, operands, results, shape, released, sites: node.sites }
    }

    fn specialize(&self, node: &Node, environment: Environment<'_>) -> Option<Specialization> {
        let Action::Kernel(kernel, _) = &node.action else { return None };
        let known = |input: &Use| input.shape.as_ref().and_then(|_| self.graph.known(input));
        let operands: SmallVec<[Known; 4]> = node.inputs.iter().map(known).collect::<Option<_>>()?;
        kernel.specialize(environment, &operands.iter().map(Known::fact).collect::<SmallVec<[_; 4]>>())
    }

    fn own_shape(&self, value: ValueId) -> Option<&[usize]> {
        self.graph.values[value].ty.as_ref()?.sizes().ok()
    }

    fn operand(&mut self, operand: &Use) -> Operand {
        let value = &self.graph.values[operand.value];
        let place = match &value.constant {
            _ if operand.value < self.input_count => Place::Input(operand.value),
            Some(tensor) => {
                self.constant_bytes += if value.is_shared { 0 } else { tensor.bytes().len() };
                Place::Constant(tensor.clone())
            }
            None => self.places[operand.value].clone().expect("a value is made before it is read"),
        };
        let shape = operand.shape.clone().filter(|shape| Some(&shape[..]) != self.own_shape(operand.value));
        Operand { place, shape, is_last: self.reads_left[operand.value] == 1 }
    }

    /// Puts a value in the arena if it is given its length there, and otherwise in a register.
    fn place(&mut self, value: ValueId, arena_len: Option<usize>) -> Place {
        let place = match arena_len.and_then(|len| self.arena.allocate(len)) {
            Some(range) => Place::Arena(range),
            None => Place::Register(self.free_registers.pop().unwrap_or_else(|| {
                self.register_count += 1;
                self.register_count - 1
            })),
        };
        self.places[value].insert(place).clone()
    }

    /// Frees the place of a value that nothing more reads, and gives it if it is a register.
    fn release_if_dead(&mut self, value: ValueId) -> Option<usize> {
        match self.places[value].take_if(|_| self.reads_left[value] == 0)? {
            Place::Register(register) => {
                self.free_registers.push(register);
                return Some(register);
            }
            Place::Arena(range) => self.arena.free(&range),
            Place::Input(_) | Place::Constant(_) => {}
        }
        None
    }
}

/// A first-fit allocator of ranges of floats.
#[derive(Default)]
struct Arena {
    /// The ranges in use, in order.
    alive: Vec<Range<usize>>,
    /// The end of the last range that has ever been in use.
    len: usize,
}

impl Arena {
    fn allocate(&mut self, len: usize) -> Option<Range<usize>> {
        if self.alive.len() >= MAX_ALIVE {
            return None;
        }
        let (mut index, mut start) = (0, 0);
        while let Some(next) = self.alive.get(index).filter(|next| start + len > next.start) {
            (index, start) = (index + 1, next.end.next_multiple_of(ALIGNMENT));
        }
        // An arena that is too large fails to be allocated when the plan runs, and must not overflow here.
        let range = start..start.saturating_add(len).min(isize::MAX as usize);
        self.len = self.len.max(range.end);
        self.alive.insert(index, range.clone());
        Some(range)
    }

    fn free(&mut self, range: &Range<usize>) {
        self.alive.retain(|other| other != range);
    }
}
