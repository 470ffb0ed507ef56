//! The part of an op's definition that is data.

use super::axes::AxisMapping;
use super::{Cost, Fact, KernelResult, Output, bail, ensure};
use crate::tensor::{DType, DTypes};

/// One operand of a kernel, or a list of them.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    name: &'static str,
    /// `None` for the op's main dtype.
    dtypes: Option<DTypes>,
    is_list: bool,
    /// Whether it says what the op is to do, like a shape or an axis, and so is needed on the host.
    steers: bool,
    /// Whether it is the shape of the first result, and says nothing else.
    is_result_shape: bool,
}

impl Input {
    /// An operand of the op's main dtype, TensorFlow's `T`. All such operands must agree.
    pub const fn main(name: &'static str) -> Self {
        Self { name, dtypes: None, is_list: false, steers: false, is_result_shape: false }
    }

    /// An operand of any of these dtypes.
    pub const fn of(name: &'static str, dtypes: DTypes) -> Self {
        Self { name, dtypes: Some(dtypes), is_list: false, steers: false, is_result_shape: false }
    }

    /// An operand of `i32` or `i64` that steers the op, such as a shape or an axis. It stays on the host.
    pub const fn index(name: &'static str) -> Self {
        Self::of(name, DTypes::INDICES).steering()
    }

    /// The same, kept on the host wherever the op runs.
    #[doc(hidden)]
    pub const fn steering(self) -> Self {
        Self { steers: true, ..self }
    }

    /// The same, as an operand that states the shape of the first result.
    #[doc(hidden)]
    pub const fn result_shape(self) -> Self {
        Self { is_result_shape: true, ..self.steering() }
    }

    /// Any number of such operands. A kernel has at most one list.
    pub const fn list(self) -> Self {
        Self { is_list: true, ..self }
    }

    /// As TensorFlow names it.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether it stands for any number of operands.
    pub fn is_list(&self) -> bool {
        self.is_list
    }
}

/// What an op does besides computing its results, which decides what it must be ordered with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// The op gives the handle of the resource that its `shared_name` says.
    Names,
    /// The op reads the resources that it is given.
    Reads,
    /// The op may change the resources that it is given; if it is given none, anything outside the program.
    Writes,
    Prints,
    /// The op acts outside the program, whatever resources it is given.
    Reaches,
    /// The op makes a client or a server, and the handle that it gives orders what follows.
    FlowOrdered,
    /// The op acts on a tensor array. The flow values that it takes and gives order it, so it needs no chain.
    Array(ArrayUse),
    /// The op draws random numbers from its kernel's stream, which the attributes `seed` and `seed2` start.
    Draws,
    /// The op does nothing, or fails.
    Checks,
    /// The op may touch anything, as an op that has no definition may.
    Unknown,
}

impl Effect {
    /// Whether only a chain can order the op.
    pub fn needs_chain(self) -> bool {
        !matches!(self, Self::None | Self::Names | Self::FlowOrdered | Self::Array(_))
    }
}

/// What an op does to a tensor array. The array's handle is operand 0, and the index or indices are operand 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ArrayUse {
    /// The op makes a new array, which can grow if the attribute `dynamic_size` says so.
    Create,
    Read,
    Write,
    Gather,
    Scatter,
    /// The op reads every cell, and has no indices.
    Concatenate,
    /// The op writes every cell, and has no indices.
    Split,
    Size,
    Close,
}

/// A kind of state that an op names by its `shared_name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    Variable,
    /// A table that is filled once, and cannot be searched before that.
    ImmutableTable,
    /// A table that starts empty, and can be searched and changed at any time.
    MutableTable,
}

/// How an op gets its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locality {
    /// From its resource operands, if it has any.
    WithResources,
    /// As it is placed, wherever its resources are.
    Anywhere,
    /// As it is placed, even if its operands are only sizes: the op makes a container that later ops will follow.
    AsContainer,
    /// The op reads no elements, so it runs on the host and its operands stay where they are.
    ShapesOnly,
    /// The op runs where its first operand is, and its kernel fetches what else it needs to read.
    FirstOperand,
}

/// An op's name, operands and effects. The checks on operands and `chainrt ops` both read it.
#[derive(Clone, Copy, Debug)]
pub struct KernelDef {
    name: &'static str,
    summary: &'static str,
    inputs: &'static [Input],
    attributes: Option<&'static [&'static str]>,
    dtypes: DTypes,
    #[doc(hidden)]
    pub dtype_attribute: &'static str,
    pub(super) outputs: Option<&'static [Output]>,
    #[doc(hidden)]
    pub effect: Effect,
    #[doc(hidden)]
    pub waits: bool,
    pub(super) widens_halves: bool,
    pub(super) updates_in_place: bool,
    #[doc(hidden)]
    pub locality: Locality,
    /// The kind of resource whose handle the op gives.
    #[doc(hidden)]
    pub named_resource: Option<ResourceKind>,
    /// The kind of resource that the op fails on while that is uninitialized.
    #[doc(hidden)]
    pub needs_initialized: Option<ResourceKind>,
    /// Whether the op has one result for each operand, which is that operand.
    #[doc(hidden)]
    pub forwards_operands: bool,
    /// Whether the op's one result is the tensor in its attribute `value`.
    #[doc(hidden)]
    pub is_constant: bool,
    cuda_dtypes: DTypes,
    #[doc(hidden)]
    pub only_moves_elements: bool,
    pub(super) axis_mapping: AxisMapping,
    #[doc(hidden)]
    pub cost: Cost,
    #[doc(hidden)]
    pub is_planned_alone: bool,
}

impl KernelDef {
    /// An op whose results depend on its operands alone. `name` is as programs spell it, such as `tf.AddV2`.
    pub const fn pure(name: &'static str, summary: &'static str) -> Self {
        Self {
            name,
            summary,
            inputs: &[],
            attributes: None,
            dtypes: DTypes::ANY,
            dtype_attribute: "T",
            outputs: None,
            effect: Effect::None,
            waits: false,
            widens_halves: false,
            updates_in_place: false,
            locality: Locality::WithResources,
            named_resource: None,
            needs_initialized: None,
            forwards_operands: false,
            is_constant: false,
            cuda_dtypes: DTypes::of(&[]),
            only_moves_elements: false,
            axis_mapping: AxisMapping::None,
            cost: Cost::PerElement,
            is_planned_alone: false,
        }
    }

    /// An op that has state or effects. Each session makes its own instance for each key.
    pub const fn stateful(name: &'static str, summary: &'static str) -> Self {
        Self { effect: Effect::Writes, ..Self::pure(name, summary) }
    }

    /// The operands, in order. The default is none.
    pub const fn inputs(self, inputs: &'static [Input]) -> Self {
        Self { inputs, ..self }
    }

    /// The names of all the op's attributes. A program that gives any other gets a warning. The default is the list
    /// that TensorFlow declares for an op of this name, or no check if it has no such op.
    pub const fn attributes(self, names: &'static [&'static str]) -> Self {
        Self { attributes: Some(names), ..self }
    }

    /// The results, as TensorFlow names them. Importing a model needs this of an op that has not exactly one.
    pub const fn outputs(self, outputs: &'static [Output]) -> Self {
        Self { outputs: Some(outputs), ..self }
    }

    /// States the effect of an op that does less than write.
    #[doc(hidden)]
    pub const fn effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    /// States that the op gives the handle of the resource that its `shared_name` says.
    #[doc(hidden)]
    pub const fn names(self, kind: ResourceKind) -> Self {
        Self { effect: Effect::Names, named_resource: Some(kind), ..self }
    }

    /// For an op that fails on an uninitialized resource of this kind, and so never initializes one.
    #[doc(hidden)]
    pub const fn needs_initialized(self, kind: ResourceKind) -> Self {
        Self { needs_initialized: Some(kind), ..self }
    }

    /// For an op that has one result for each operand, which is that operand.
    #[doc(hidden)]
    pub const fn forwards_operands(self) -> Self {
        Self { forwards_operands: true, ..self }
    }

    /// States that the op's one result is the tensor in its attribute `value`.
    #[doc(hidden)]
    pub const fn constant(self) -> Self {
        Self { is_constant: true, ..self }
    }

    /// What the main dtype may be. The default is anything.
    pub const fn dtypes(self, dtypes: DTypes) -> Self {
        Self { dtypes, ..self }
    }

    /// As [`Self::dtypes`], but the kernel never computes with `f16` or `bf16`: it is given such operands as `f32`,
    /// and its results are rounded once.
    #[doc(hidden)]
    pub const fn computes(self, dtypes: DTypes) -> Self {
        Self { dtypes, widens_halves: true, ..self }
    }

    /// For an op that changes a few cells of its first operand, and is quick only if it may overwrite that.
    #[doc(hidden)]
    pub const fn updates_in_place(self) -> Self {
        Self { updates_in_place: true, ..self }
    }

    /// For an op whose result has only elements of its main operands, and zeros, placed without a look at them.
    #[doc(hidden)]
    pub const fn only_moves_elements(self) -> Self {
        Self { only_moves_elements: true, ..self }
    }

    /// For an op whose operands broadcast, and that makes each element of its results from theirs at that place.
    #[doc(hidden)]
    pub const fn elementwise(self) -> Self {
        Self { axis_mapping: AxisMapping::Elementwise, ..self }
    }

    /// For an op that works on the last `inner_rank` axes of one operand, and repeats that along the axes before them,
    /// which are the first axes of every result.
    #[doc(hidden)]
    pub const fn keeps_leading_axes(self, operand: usize, inner_rank: usize) -> Self {
        Self { axis_mapping: AxisMapping::Leading { operand, inner_rank }, ..self }
    }

    /// States the cost of an op that does not do one operation for each element.
    #[doc(hidden)]
    pub const fn cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    /// For an op that is worth a plan even with no neighbour to fuse, since a plan may choose a faster algorithm.
    #[doc(hidden)]
    pub const fn planned_alone(self) -> Self {
        Self { is_planned_alone: true, ..self }
    }

    /// The attribute that states the main dtype, if that is not `T`.
    #[doc(hidden)]
    pub const fn dtype_attribute(self, dtype_attribute: &'static str) -> Self {
        Self { dtype_attribute, ..self }
    }

    /// For an op that only hands its resources on: they may be on several devices, and it does not go to them.
    pub const fn exempt_from_colocation(self) -> Self {
        self.locality(Locality::Anywhere)
    }

    #[doc(hidden)]
    pub const fn locality(self, locality: Locality) -> Self {
        Self { locality, ..self }
    }

    pub(super) const fn waiting(self) -> Self {
        Self { waits: true, ..self }
    }

    #[doc(hidden)]
    pub const fn on_cuda(self, dtypes: DTypes) -> Self {
        Self { cuda_dtypes: dtypes.and(self.dtypes), ..self }
    }

    /// The main dtypes for which the op has a kernel on a GPU.
    pub fn cuda_dtypes(&self) -> DTypes {
        self.cuda_dtypes
    }

    /// As programs spell it.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// One line on what the op does.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// What [`Self::inputs`] has declared.
    pub fn operands(&self) -> &'static [Input] {
        self.inputs
    }

    /// The names of the attributes that the op may be given, if they are declared.
    pub fn declared_attributes(&self) -> Option<Vec<&'static str>> {
        match self.attributes {
            Some(names) => Some(names.to_vec()),
            None => super::declarations::attributes(super::registry::bare(self.name)),
        }
    }

    /// Whether the op can wait for a callback or for the network.
    pub fn may_wait(&self) -> bool {
        self.waits
    }

    /// What the main dtype may be.
    pub fn main_dtypes(&self) -> DTypes {
        self.dtypes
    }

    /// Whether the results depend on the operands alone.
    #[inline]
    pub fn is_pure(&self) -> bool {
        self.effect == Effect::None
    }

    #[doc(hidden)]
    pub fn check_arity(&self, count: usize) -> KernelResult<()> {
        let has_list = self.inputs.iter().any(|input| input.is_list);
        let fixed = self.inputs.len() - usize::from(has_list);
        if count == fixed || (has_list && count > fixed) {
            return Ok(());
        }
        let names: Vec<String> = self
            .inputs
            .iter()
            .map(|input| format!("{}{}", input.name, if input.is_list { "..." } else { "" }))
            .collect();
        bail!(
            "it takes {}{fixed} operands ({}), but has {count}",
            if has_list { "at least " } else { "" },
            names.join(", ")
        )
    }

    /// The input that operand `index` of `count` belongs to. The arity has been checked.
    fn input(&self, index: usize, count: usize) -> &Input {
        let list = self.inputs.iter().position(|input| input.is_list).filter(|&list| list <= index);
        &self.inputs[list.map_or(index, |list| (index + self.inputs.len()).saturating_sub(count).max(list))]
    }

    pub(super) fn name_of(&self, index: usize, count: usize) -> &'static str {
        self.input(index, count).name
    }

    /// Whether an operand says what the op is to do, like a shape or an axis.
    #[doc(hidden)]
    pub fn steers(&self, index: usize, count: usize) -> bool {
        self.input(index, count).steers
    }

    /// Whether an operand is the shape of the first result, and says nothing else.
    #[doc(hidden)]
    pub fn is_result_shape(&self, index: usize, count: usize) -> bool {
        self.input(index, count).is_result_shape
    }

    #[doc(hidden)]
    pub fn is_main(&self, index: usize, count: usize) -> bool {
        self.input(index, count).dtypes.is_none()
    }

    /// The first operand that is of the main dtype.
    #[doc(hidden)]
    pub fn main_operand(&self, count: usize) -> Option<usize> {
        self.check_arity(count).ok()?;
        (0..count).find(|&index| self.is_main(index, count))
    }

    /// The dtype that an operand must have, if there is only one. `declared` is the main dtype that the op states.
    #[doc(hidden)]
    pub fn required_dtype(&self, index: usize, count: usize, declared: Option<DType>) -> Option<DType> {
        self.check_arity(count).ok()?;
        match self.input(index, count).dtypes {
            None => declared,
            Some(dtypes) => dtypes.iter().next().filter(|&only| dtypes == DTypes::of(&[only])),
        }
    }

    /// Checks the number and the dtypes of the operands, and names them.
    pub(super) fn check(&self, args: &mut [Fact<'_>], declared: Option<DType>) -> KernelResult<()> {
        let count = args.len();
        self.check_arity(count)?;
        let mut first_main: Option<Fact<'_>> = None;
        for (index, arg) in args.iter_mut().enumerate() {
            let input = self.input(index, count);
            arg.name = input.name;
            let allowed = input.dtypes.unwrap_or(self.dtypes);
            if let (None, Some(first)) = (input.dtypes, first_main) {
                ensure!(first.dtype() == arg.dtype(), "{first} and {arg} must have the same dtype");
            } else if let (None, Some(declared)) = (input.dtypes, declared) {
                ensure!(
                    declared == arg.dtype(),
                    "{arg} must be {declared}, as the attribute {} says",
                    self.dtype_attribute
                );
            }
            ensure!(allowed.contains(arg.dtype()), "the dtype of {arg} must be one of: {allowed}");
            first_main = first_main.or(input.dtypes.is_none().then_some(*arg));
        }
        Ok(())
    }
}
