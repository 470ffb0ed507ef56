//! Turning a fused graph into steps for the sizes of one call, with a place for every value.

use std::borrow::Cow;
use std::ops::Range;

use chainrt_core::kernel::{Environment, Instance, KernelResult, Specialization, TensorType};
use chainrt_core::tensor::{DType, Shape, Tensor};
use chainrt_kernels::first_fit::FirstFit;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::bound::Bound;
use super::build::evaluate;
use super::graph::{Action, Fused, Node, NodeId, Use, ValueId};
use crate::analysis::shapes::{self, Binding, constant_of};

/// Offsets in the arena are multiples of this many bytes, which fill a cache line.
const ALIGNMENT: usize = 64;

/// With more values alive in the arena, finding room for the next would take too long, so it gets a register.
const MAX_ALIVE: usize = 256;

/// Roughly what a step holds on the heap for each op that it stands for.
const BYTES_PER_SITE: usize = 128;

/// The steps of a graph, each with a kernel `K` of some back end.
pub(super) struct Schedule<K> {
    pub steps: Vec<Step<K>>,
    /// The values that these sizes decide.
    pub computed: Vec<Tensor>,
    pub outputs: Vec<Operand>,
    pub register_count: usize,
    pub arena_bytes: usize,
    /// Roughly the memory that this schedule holds and no other does.
    pub bytes: usize,
}

pub(super) struct Step<K> {
    pub node: NodeId,
    pub kernel: K,
    pub operands: SmallVec<[Operand; 2]>,
    pub results: SmallVec<[Place; 1]>,
    /// The type of the first result, unless the kernel is an op's own.
    pub dtype: DType,
    pub shape: Shape,
    /// The registers that no later step reads.
    pub released: SmallVec<[usize; 2]>,
}

pub(super) struct Operand {
    pub value: ValueId,
    pub place: Place,
    /// The shape in which a tensor is read, if that is not its own.
    pub shape: Option<Shape>,
    /// Whether this is the only read of the value that is left, so that a kernel may write over it.
    pub is_last: bool,
}

impl Operand {
    /// Gives the operand's value in the shape in which it is read.
    pub fn view<'a>(&self, tensor: Cow<'a, Tensor>) -> KernelResult<Cow<'a, Tensor>> {
        Ok(match &self.shape {
            Some(shape) => Cow::Owned(tensor.into_owned().reshaped(shape)?),
            None => tensor,
        })
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Place {
    Input(usize),
    /// A constant of the graph.
    Constant(ValueId),
    /// One of the values that were computed with the schedule.
    Computed(usize),
    Register(usize),
    /// A value that only fused kernels make and read needs no tensor, and lies in these bytes.
    Arena(Range<usize>),
}

impl Place {
    pub fn register(&self) -> Option<usize> {
        if let Self::Register(register) = *self { Some(register) } else { None }
    }
}

/// What makes a [`Schedule`]. A back end asks it what the sizes have decided.
pub(super) struct Scheduler<'a, K> {
    graph: &'a Fused,
    pub bound: Bound<'a>,
    environment: Environment<'a>,
    /// For each value, how many reads of it have not been scheduled.
    reads_left: Vec<u32>,
    /// The values that the sizes have decided so far.
    decided: HashMap<ValueId, Tensor>,
    places: Vec<Option<Place>>,
    pub steps: Vec<Step<K>>,
    /// The schedule keeps these tensors, which the sizes decide and a step or the caller reads.
    computed: Vec<Tensor>,
    arena: Option<FirstFit>,
    free_registers: Vec<usize>,
    register_count: usize,
}

impl<'a, K> Scheduler<'a, K> {
    /// `binding` has the sizes of inputs that meet the graph's contract. Every value gets a register.
    pub fn new(graph: &'a Fused, binding: &'a Binding, environment: Environment<'a>) -> Self {
        Self {
            graph,
            bound: Bound { table: &graph.contract.table, binding },
            environment,
            reads_left: graph.reads.clone(),
            decided: HashMap::default(),
            places: vec![None; graph.values.len()],
            steps: Vec::with_capacity(graph.nodes.len()),
            computed: Vec::new(),
            arena: None,
            free_registers: Vec::new(),
            register_count: 0,
        }
    }

    /// Puts the values that need no tensor in an arena instead.
    pub fn with_arena(self) -> Self {
        Self { arena: Some(FirstFit::new(ALIGNMENT)), ..self }
    }

    /// Schedules the nodes in their order. `kernel` gives the kernel of each that has to run in every call.
    pub fn run(mut self, mut kernel: impl FnMut(&Self, NodeId, &Node) -> Option<K>) -> Option<Schedule<K>> {
        let graph = self.graph;
        let mut bytes = 0;
        for (id, node) in graph.nodes.iter().enumerate() {
            if self.evaluate_now(node).is_none() {
                self.add_step(id, node, kernel(&self, id, node)?)?;
                bytes += size_of::<Step<K>>() + BYTES_PER_SITE * node.sites.len();
            }
        }
        let outputs = graph.outputs.iter().map(|output| self.operand(output)).collect::<Option<_>>()?;
        let Self { steps, computed, register_count, arena, .. } = self;
        bytes += computed.iter().map(|tensor| tensor.bytes().len()).sum::<usize>();
        let arena_bytes = arena.map_or(0, |arena| arena.peak());
        Some(Schedule { steps, computed, outputs, register_count, arena_bytes, bytes })
    }

    /// The value of a constant, or of what the sizes decide.
    fn known(&self, id: ValueId) -> Option<Tensor> {
        let value = &self.graph.values[id];
        let from_sizes = || {
            let ints = value.ints.as_ref()?.iter().map(|&int| self.bound.binding.int(self.bound.table, int));
            constant_of(value.ty.as_ref()?, ints)
        };
        value.constant.as_ref().or_else(|| self.decided.get(&id)).cloned().or_else(from_sizes)
    }

    fn own_shape(&self, value: ValueId) -> Option<Shape> {
        self.bound.shape(self.graph.values[value].dims()?)
    }

    fn known_operand(&self, operand: &Use) -> Option<Tensor> {
        self.known(operand.value)?.reshaped(&self.bound.shape(operand.shape.as_ref()?)?).ok()
    }

    /// Runs an op whose results the sizes decide, so that the calls need not.
    fn evaluate_now(&mut self, node: &Node) -> Option<()> {
        let Action::Op { kernel, .. } = &node.action else { return None };
        if !self.graph.values[*node.outputs.first()?].is_per_shape {
            return None;
        }
        let operands: SmallVec<[Tensor; 4]> =
            node.inputs.iter().map(|it| self.known_operand(it)).collect::<Option<_>>()?;
        let lens = node.outputs.iter().map(|&value| Some(self.own_shape(value)?.iter().product::<usize>()));
        let results = evaluate(kernel, self.environment, &operands, lens.sum::<Option<usize>>()?)?;
        self.decided.extend(node.outputs.iter().copied().zip(results.0));
        Some(())
    }

    fn add_step(&mut self, id: NodeId, node: &Node, kernel: K) -> Option<()> {
        let operands = node.inputs.iter().map(|input| self.operand(input)).collect::<Option<_>>()?;
        let is_fused = node.action.is_fused();
        let (dtype, shape) = match node.outputs.first().filter(|_| is_fused) {
            Some(&result) => (self.graph.values[result].ty.as_ref()?.dtype(), self.own_shape(result)?),
            None => (DType::F32, Shape::new()),
        };
        let bytes = shape.iter().product::<usize>() * dtype.size()?;
        // Results are placed while the operands are still alive, so the two never overlap.
        let mut results = SmallVec::new();
        for (index, &value) in node.outputs.iter().enumerate() {
            let suits_arena = is_fused && index == 0 && !self.graph.needs_tensor[value];
            results.push(self.place(value, suits_arena.then_some(bytes)));
        }
        for input in &node.inputs {
            self.reads_left[input.value] -= 1;
        }
        let touched = node.inputs.iter().map(|input| input.value).chain(node.outputs.iter().copied());
        let released = touched.filter_map(|value| self.release_if_dead(value)).collect();
        self.steps.push(Step { node: id, kernel, operands, results, dtype, shape, released });
        Some(())
    }

    /// What an op's own kernel can decide ahead, if all that its shape rule reads is known.
    pub fn specialize(&self, kernel: &Instance, node: &Node) -> Option<Specialization> {
        let known = |input: &Use| {
            let shape = self.bound.shape(input.shape.as_ref()?)?;
            let ty =
                TensorType::new(self.graph.values[input.value].ty.as_ref()?.dtype(), shape.into_iter().map(Into::into));
            Some(shapes::Operand { ty, constant: self.known_operand(input).map(Cow::Owned), ints: None })
        };
        let operands: SmallVec<[_; 4]> = node.inputs.iter().map(known).collect::<Option<_>>()?;
        kernel.specialize(self.environment, &operands.iter().map(shapes::Operand::fact).collect::<SmallVec<[_; 4]>>())
    }

    fn operand(&mut self, operand: &Use) -> Option<Operand> {
        let value = &self.graph.values[operand.value];
        let place = match &self.places[operand.value] {
            _ if operand.value < self.graph.input_count => Place::Input(operand.value),
            Some(place) => place.clone(),
            None if value.constant.is_some() => Place::Constant(operand.value),
            None => {
                self.computed.push(self.known(operand.value)?);
                self.places[operand.value].insert(Place::Computed(self.computed.len() - 1)).clone()
            }
        };
        let shape = match operand.shape.as_deref().filter(|&dims| Some(dims) != value.dims()) {
            Some(dims) => Some(self.bound.shape(dims)?),
            None => None,
        };
        Some(Operand { value: operand.value, place, shape, is_last: self.reads_left[operand.value] == 1 })
    }

    /// Puts a value in the arena if it is given its bytes there, and otherwise in a register.
    fn place(&mut self, value: ValueId, bytes: Option<usize>) -> Place {
        let place = match self.arena.as_mut().filter(|arena| arena.count() < MAX_ALIVE).zip(bytes) {
            Some((arena, bytes)) => Place::Arena(arena.allocate(bytes)),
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
            Place::Arena(range) => self.arena.as_mut()?.free(&range),
            Place::Input(_) | Place::Constant(_) | Place::Computed(_) => {}
        }
        None
    }
}
