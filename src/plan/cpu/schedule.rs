//! Turning a fused graph into steps for the sizes of one call, with a place for every value.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use chainrt_core::kernel::{Environment, Instance, Specialization, TensorType};
use chainrt_core::tensor::{DType, Shape, Tensor};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::kernels::{self, Bound, Kernel, MeanOfLines, Rows};
use super::layer::Layer;
use super::template::{Shared, Template};
use crate::analysis::shapes::{self, Binding, constant_of};
use crate::plan::build::evaluate;
use crate::plan::graph::{Action, Node, NodeId, Use, ValueId};

/// Offsets in the arena are multiples of this many bytes, which fill a cache line.
const ALIGNMENT: usize = 64;

/// With more values alive in the arena, finding room for the next would take too long, so it gets a register.
const MAX_ALIVE: usize = 256;

/// Roughly what a step holds on the heap for each op that it stands for.
const BYTES_PER_SITE: usize = 128;

pub(in crate::plan) struct Schedule {
    pub(super) template: Arc<Template>,
    pub steps: Vec<Step>,
    /// The values that these sizes decide.
    pub(super) computed: Vec<Tensor>,
    pub(super) outputs: Vec<Operand>,
    pub(super) register_count: usize,
    pub arena_bytes: usize,
    /// Roughly the memory that this schedule holds and no other does.
    pub bytes: usize,
}

pub(in crate::plan) struct Step {
    pub node: NodeId,
    pub(super) kernel: Kernel,
    pub(super) operands: SmallVec<[Operand; 2]>,
    pub results: SmallVec<[Place; 1]>,
    /// The type of the first result, unless the kernel is an op's own.
    pub(super) dtype: DType,
    pub(super) shape: Shape,
    /// The registers that no later step reads.
    pub(super) released: SmallVec<[usize; 2]>,
}

pub(super) struct Operand {
    pub place: Place,
    /// The shape in which a tensor is read, if that is not its own.
    pub shape: Option<Shape>,
    /// Whether this is the only read of the value that is left, so that a kernel may write over it.
    pub is_last: bool,
}

#[derive(Clone)]
pub(in crate::plan) enum Place {
    Input(usize),
    /// A constant of the graph.
    Constant(ValueId),
    /// One of the values that were computed with the schedule.
    Computed(usize),
    Register(usize),
    /// A value that only fused kernels make and read needs no tensor, and lies in these bytes.
    Arena(Range<usize>),
}

impl Schedule {
    /// `binding` has the sizes of inputs that meet the graph's contract, of which there are `input_count`.
    pub fn new(
        template: Arc<Template>,
        binding: &Binding,
        input_count: usize,
        environment: Environment<'_>,
    ) -> Option<Self> {
        let graph = &template.graph;
        let mut scheduler = Scheduler::new(&template, binding, input_count, environment);
        let mut bytes = 0;
        for (id, node) in graph.nodes.iter().enumerate() {
            if scheduler.evaluate_now(node).is_none() {
                scheduler.add_step(id, node)?;
                bytes += size_of::<Step>() + BYTES_PER_SITE * node.sites.len();
            }
        }
        let outputs = graph.outputs.iter().map(|output| scheduler.operand(output)).collect::<Option<_>>()?;
        let Scheduler { steps, computed, register_count, arena, .. } = scheduler;
        bytes += computed.iter().map(|tensor| tensor.bytes().len()).sum::<usize>();
        Some(Self { template, steps, computed, outputs, register_count, arena_bytes: arena.len, bytes })
    }
}

struct Scheduler<'a> {
    template: &'a Template,
    bound: Bound<'a>,
    input_count: usize,
    environment: Environment<'a>,
    /// For each value, how many reads of it have not been scheduled.
    reads_left: Vec<u32>,
    /// The values that the sizes have decided so far.
    decided: HashMap<ValueId, Tensor>,
    places: Vec<Option<Place>>,
    steps: Vec<Step>,
    /// The schedule keeps these tensors, which the sizes decide and a step or the caller reads.
    computed: Vec<Tensor>,
    arena: Arena,
    free_registers: Vec<usize>,
    register_count: usize,
}

impl<'a> Scheduler<'a> {
    fn new(template: &'a Template, binding: &'a Binding, input_count: usize, environment: Environment<'a>) -> Self {
        let graph = &template.graph;
        Self {
            template,
            bound: Bound { table: &graph.contract.table, binding },
            input_count,
            environment,
            reads_left: template.reads.clone(),
            decided: HashMap::default(),
            places: vec![None; graph.values.len()],
            steps: Vec::with_capacity(graph.nodes.len()),
            computed: Vec::new(),
            arena: Arena::default(),
            free_registers: Vec::new(),
            register_count: 0,
        }
    }

    /// The value of a constant, or of what the sizes decide.
    fn known(&self, id: ValueId) -> Option<Tensor> {
        let value = &self.template.graph.values[id];
        let from_sizes = || {
            let ints = value.ints.as_ref()?.iter().map(|&int| self.bound.binding.int(self.bound.table, int));
            constant_of(value.ty.as_ref()?, ints)
        };
        value.constant.as_ref().or_else(|| self.decided.get(&id)).cloned().or_else(from_sizes)
    }

    fn own_shape(&self, value: ValueId) -> Option<Shape> {
        self.bound.shape(self.template.graph.values[value].dims()?)
    }

    fn known_operand(&self, operand: &Use) -> Option<Tensor> {
        self.known(operand.value)?.reshaped(&self.bound.shape(operand.shape.as_ref()?)?).ok()
    }

    /// Runs an op whose results the sizes decide, so that the calls need not.
    fn evaluate_now(&mut self, node: &Node) -> Option<()> {
        let Action::Op { kernel, .. } = &node.action else { return None };
        if !self.template.graph.values[*node.outputs.first()?].is_per_shape {
            return None;
        }
        let operands: SmallVec<[Tensor; 4]> =
            node.inputs.iter().map(|it| self.known_operand(it)).collect::<Option<_>>()?;
        let lens = node.outputs.iter().map(|&value| Some(self.own_shape(value)?.iter().product::<usize>()));
        let results = evaluate(kernel, self.environment, &operands, lens.sum::<Option<usize>>()?)?;
        self.decided.extend(node.outputs.iter().copied().zip(results.0));
        Some(())
    }

    fn add_step(&mut self, id: NodeId, node: &Node) -> Option<()> {
        let kernel = self.kernel(id, node)?;
        let operands = node.inputs.iter().map(|input| self.operand(input)).collect::<Option<_>>()?;
        let is_fused = !node.action.is_op();
        let (dtype, shape) = match node.outputs.first().filter(|_| is_fused) {
            Some(&result) => (self.template.graph.values[result].ty.as_ref()?.dtype(), self.own_shape(result)?),
            None => (DType::F32, Shape::new()),
        };
        let bytes = shape.iter().product::<usize>() * dtype.size()?;
        // Results are placed while the operands are still alive, so the two never overlap.
        let mut results = SmallVec::new();
        for (index, &value) in node.outputs.iter().enumerate() {
            let suits_arena = is_fused && index == 0 && !self.template.needs_tensor[value];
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

    fn kernel(&self, id: NodeId, node: &Node) -> Option<Kernel> {
        let bound = self.bound;
        match (&self.template.shared[id], &node.action) {
            (Shared::Layer(constants), Action::Layer(layer)) => {
                return Some(Kernel::Layer(Arc::new(Layer::new(layer, constants, bound)?)));
            }
            (Shared::KernelOf(earlier), _) => {
                let step = self.steps.binary_search_by_key(earlier, |step| step.node).ok()?;
                return Some(self.steps[step].kernel.clone());
            }
            _ => {}
        }
        Some(match &node.action {
            Action::Op { kernel, .. } => Kernel::Op(Arc::clone(kernel), self.specialize(kernel, node).map(Arc::new)),
            Action::Elementwise(body) => Kernel::Formula(Arc::new(kernels::formula(body, bound)?)),
            Action::Rows(selection) => Kernel::Rows(Rows::new(selection, bound)?),
            Action::MeanOfLines { pixels } => {
                let [_, lines, _, channels] = bound.shape(node.inputs[0].dims())?[..] else { return None };
                Kernel::MeanOfLines(MeanOfLines { lines, channels, pixels_per_image: bound.size(*pixels)? })
            }
            Action::Attention(described) => {
                let attention = Arc::new(kernels::attention(described, bound)?);
                Kernel::Attention { attention, scores_input: described.scores_input }
            }
            Action::Layer(_) => unreachable!("every layer has its constants in the template"),
            Action::Map { .. } | Action::Removed => unreachable!("the rewrites leave no such node"),
        })
    }

    fn specialize(&self, kernel: &Instance, node: &Node) -> Option<Specialization> {
        let known = |input: &Use| {
            let shape = self.bound.shape(input.shape.as_ref()?)?;
            let ty = TensorType::new(
                self.template.graph.values[input.value].ty.as_ref()?.dtype(),
                shape.into_iter().map(Into::into),
            );
            Some(shapes::Operand { ty, constant: self.known_operand(input).map(Cow::Owned), ints: None })
        };
        let operands: SmallVec<[_; 4]> = node.inputs.iter().map(known).collect::<Option<_>>()?;
        kernel.specialize(self.environment, &operands.iter().map(shapes::Operand::fact).collect::<SmallVec<[_; 4]>>())
    }

    fn operand(&mut self, operand: &Use) -> Option<Operand> {
        let value = &self.template.graph.values[operand.value];
        let place = match &self.places[operand.value] {
            _ if operand.value < self.input_count => Place::Input(operand.value),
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
        Some(Operand { place, shape, is_last: self.reads_left[operand.value] == 1 })
    }

    /// Puts a value in the arena if it is given its bytes there, and otherwise in a register.
    fn place(&mut self, value: ValueId, bytes: Option<usize>) -> Place {
        let place = match bytes.and_then(|bytes| self.arena.allocate(bytes)) {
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
            Place::Input(_) | Place::Constant(_) | Place::Computed(_) => {}
        }
        None
    }
}

/// A first-fit allocator of ranges of bytes.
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
