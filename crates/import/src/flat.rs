//! A model without calls, names or implicit state: lists of steps in the order in which TensorFlow would run them.

use chainrt_core::kernel::{Attrs, Effect};

use super::graph::{Constant, Port};
use super::id::typed_index;
pub(super) use chainrt_core::ir::chains::{Footprint, State};

/// An index into [`Flat::bodies`].
pub(super) type BodyId = usize;
/// An index into [`Flat::resources`], as [`State::Resource`] holds it.
pub(super) type ResourceId = usize;

typed_index! {
    /// An index into [`Flat::constants`].
    pub(super) struct ConstantId for NamedConstant
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Argument(usize),
    /// A result of an earlier step of the same body.
    Result(Port),
    Constant(ConstantId),
    Handle(ResourceId),
}

impl Operand {
    /// Whether the operand means the same in every body.
    pub fn is_global(self) -> bool {
        matches!(self, Self::Constant(_) | Self::Handle(_))
    }
}

pub(super) struct Step {
    /// The node's name, after the names of the calls that led to it.
    pub name: String,
    pub action: Action,
    pub inputs: Vec<Operand>,
    pub result_count: usize,
    pub footprint: Footprint,
    /// Whether the step stays even if nothing needs it.
    pub is_kept: bool,
}

pub(super) enum Action {
    Kernel(Kernel),
    /// The first input chooses the body, and the others are its arguments.
    If([BodyId; 2]),
    Case(Vec<BodyId>),
    /// The first input says whether to start. The body gives its next arguments, and last whether to go on.
    While(BodyId),
}

impl Action {
    pub fn bodies(&self) -> &[BodyId] {
        match self {
            Self::Kernel(_) => &[],
            Self::If(bodies) => bodies,
            Self::Case(bodies) => bodies,
            Self::While(body) => std::slice::from_ref(body),
        }
    }
}

#[derive(Clone)]
pub(super) struct Kernel {
    /// The op's name, without `tf.` unless it is of another dialect.
    pub op: String,
    pub attrs: Attrs,
    pub effect: Effect,
    /// For an op that draws random numbers, the node that it comes from. All copies of one node share a stream.
    pub origin: Option<usize>,
    /// Whether the op reads only as much of its operands as it writes.
    pub is_gather: bool,
}

impl Kernel {
    pub fn new(op: &str, attrs: Attrs, effect: Effect) -> Self {
        Self { op: op.to_owned(), attrs, effect, origin: None, is_gather: false }
    }
}

/// An entry, the initializer, or what a single step of one of those runs.
#[derive(Default)]
pub(super) struct Body {
    pub name: String,
    pub argument_count: usize,
    pub steps: Vec<Step>,
    pub results: Vec<Operand>,
    /// Whether the tensor that chooses this branch, or repeats this loop, must be a scalar.
    pub needs_scalar_selector: bool,
}

impl Body {
    /// Gives the step's results.
    pub fn push(&mut self, step: Step) -> Vec<Operand> {
        let results = (0..step.result_count).map(|index| Operand::Result(Port { node: self.steps.len(), index }));
        let results = results.collect();
        self.steps.push(step);
        results
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        self.steps.iter().flat_map(|step| &step.inputs).chain(&self.results).copied()
    }
}

pub(super) struct NamedConstant {
    pub name: String,
    pub value: Constant,
    /// Whether the constant is the value of a variable that nothing writes.
    pub is_variable: bool,
}

/// A variable or a table, with the op that gives its handle.
pub(super) struct Resource {
    pub name: String,
    pub kernel: Kernel,
}

#[derive(Default)]
pub(super) struct Flat {
    /// A step's bodies come before its own.
    pub bodies: Vec<Body>,
    pub constants: Vec<NamedConstant>,
    pub resources: Vec<Resource>,
    /// The bodies up to this one run only while a session starts.
    pub initializer: BodyId,
    /// The body of each of the model's entries, in their order.
    pub entries: Vec<BodyId>,
}
