//! Reverse-mode differentiation of a list of ops, for tapes and for the IR alike.
//!
//! A [rule](rules) describes the gradients of one op as [terms](terms). Only the terms that are wanted are then given
//! to a [`Builder`], which runs them at once or writes them as ops.

mod rules;
mod terms;

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use chainrt_core::kernel::{Attrs, Instance, KernelError, KernelResult, TensorType, bail, ensure};
use foldhash::{HashMap, HashSet};

use crate::{Code, DType, DTypes, Tensor};
use rules::{Rule, Site};
use terms::Terms;

pub(crate) use rules::{differentiable_ops, has_rule};

/// Makes the values that gradients consist of.
pub(crate) trait Builder {
    type Value: Clone;
    type Key: Copy + Eq + Hash;

    fn key(value: &Self::Value) -> Self::Key;
    fn type_of(&self, value: &Self::Value) -> Option<TensorType>;
    fn constant(&mut self, tensor: Tensor) -> KernelResult<Self::Value>;
    fn apply(&mut self, op: &str, inputs: &[Self::Value], attrs: &Attrs) -> KernelResult<Vec<Self::Value>>;
}

#[derive(Clone)]
pub(crate) enum Action {
    Kernel(Arc<Instance>),
    /// Anything else that has made values from others, by its name.
    Opaque(Arc<str>),
}

impl Action {
    fn name(&self) -> &str {
        match self {
            Self::Kernel(kernel) => kernel.def.name(),
            Self::Opaque(name) => name,
        }
    }

    /// Whether small changes to its inputs leave its results as they are.
    pub fn stops_gradients(&self) -> bool {
        matches!(self, Self::Kernel(kernel) if rules::stops_gradients(kernel.def.name()))
    }

    fn rule(&self) -> KernelResult<(Rule, &Instance)> {
        let found = match self {
            Self::Kernel(kernel) => rules::find(kernel.def.name()).map(|rule| (rule, &**kernel)),
            Self::Opaque(_) => None,
        };
        found.ok_or_else(|| {
            let name = self.name();
            let message = format!("there is no derivative rule for {name}; tf.StopGradient keeps a gradient from it");
            KernelError::new(message).with_code(Code::Unimplemented)
        })
    }
}

/// One op that has run, or would.
pub(crate) struct Step<V> {
    pub action: Action,
    pub inputs: Vec<V>,
    pub outputs: Vec<V>,
}

/// Handles and variants stand for the floats within them.
pub(crate) fn carries_gradients(dtype: DType) -> bool {
    DTypes::FLOATS.or(DTypes::COMPLEX).or(DTypes::of(&[DType::Resource, DType::Variant])).contains(dtype)
}

/// Why there is no gradient, and the index of the step that is to blame.
pub(crate) struct Obstacle(pub Option<usize>, pub KernelError);

impl From<KernelError> for Obstacle {
    fn from(error: KernelError) -> Self {
        Self(None, error)
    }
}

/// The gradient of each source, or `None` if no seed depends on it. `steps` are in the order in which they run, and
/// each seed is a value with its own gradient.
pub(crate) fn backpropagate<B: Builder>(
    builder: &mut B,
    steps: &[Step<B::Value>],
    seeds: Vec<(B::Value, B::Value)>,
    sources: &[B::Value],
) -> Result<Vec<Option<B::Value>>, Obstacle> {
    let may_carry = |value: &&B::Value| builder.type_of(value).is_none_or(|ty| carries_gradients(ty.dtype()));
    let kept: HashSet<B::Key> = sources.iter().filter(may_carry).map(B::key).collect();
    let mut varying = kept.clone();
    for step in steps.iter().filter(|step| !step.action.stops_gradients()) {
        if step.inputs.iter().any(|input| varying.contains(&B::key(input))) {
            varying.extend(step.outputs.iter().filter(may_carry).map(B::key));
        }
    }
    let mut sums = HashMap::default();
    for (value, gradient) in seeds.into_iter().filter(|seed| varying.contains(&B::key(&seed.0))) {
        accumulate(builder, &mut sums, &value, gradient)?;
    }
    for (index, step) in steps.iter().enumerate().rev().filter(|step| !step.1.action.stops_gradients()) {
        let take = |key| if kept.contains(&key) { sums.get(&key).cloned() } else { sums.remove(&key) };
        let incoming: Vec<_> = step.outputs.iter().map(B::key).map(take).collect();
        let wanted: Vec<bool> = step.inputs.iter().map(|input| varying.contains(&B::key(input))).collect();
        if incoming.iter().any(Option::is_some) && wanted.contains(&true) {
            let outgoing = derive(builder, step, &incoming, &wanted).map_err(|error| Obstacle(Some(index), error))?;
            for (input, gradient) in step.inputs.iter().zip(outgoing) {
                gradient.map_or(Ok(()), |gradient| accumulate(builder, &mut sums, input, gradient))?;
            }
        }
    }
    Ok(sources.iter().map(|source| sums.get(&B::key(source)).cloned()).collect())
}

fn accumulate<B: Builder>(
    builder: &mut B,
    sums: &mut HashMap<B::Key, B::Value>,
    value: &B::Value,
    gradient: B::Value,
) -> KernelResult<()> {
    match sums.entry(B::key(value)) {
        Entry::Vacant(place) => drop(place.insert(gradient)),
        Entry::Occupied(mut sum) => {
            let total = builder.apply("AddV2", &[sum.get().clone(), gradient], &Attrs::default())?.remove(0);
            sum.insert(total);
        }
    }
    Ok(())
}

/// The gradients of the inputs that are `wanted`, from those of the outputs.
pub(crate) fn derive<B: Builder>(
    builder: &mut B,
    step: &Step<B::Value>,
    incoming: &[Option<B::Value>],
    wanted: &[bool],
) -> KernelResult<Vec<Option<B::Value>>> {
    let ((rule, kernel), terms) = (step.action.rule()?, Terms::default());
    let given: Vec<&B::Value> = step.inputs.iter().chain(&step.outputs).chain(incoming.iter().flatten()).collect();
    let dtypes: Vec<Option<DType>> = given.iter().map(|value| builder.type_of(value).map(|ty| ty.dtype())).collect();
    let mut derive = || {
        if let Some(complex) = dtypes.iter().flatten().find(|&&dtype| DTypes::COMPLEX.contains(dtype)) {
            bail!("its rule is for real numbers, not for {complex}");
        }
        let mut leaves = (0..given.len()).map(|index| terms.given(index));
        let site = Site {
            terms: &terms,
            inputs: leaves.by_ref().take(step.inputs.len()).collect(),
            outputs: leaves.by_ref().take(step.outputs.len()).collect(),
            incoming: incoming.iter().map(|gradient| gradient.as_ref().and_then(|_| leaves.next())).collect(),
            attrs: &kernel.attrs,
            input_dtypes: &dtypes[..step.inputs.len()],
            wanted,
        };
        ensure!(kernel.def.check_arity(site.inputs.len()).is_ok(), "it has the wrong number of operands");
        let roots = rule(&site)?;
        let roots: Vec<_> =
            (0..wanted.len()).map(|index| roots.get(index).copied().filter(|_| wanted[index])).collect();
        let float =
            dtypes.iter().rev().flatten().copied().chain(kernel.declared).find(|&it| DTypes::FLOATS.contains(it));
        terms.build(builder, &given, float, &roots)
    };
    derive().map_err(|error| error.within(format_args!("in the gradient of {}", kernel.def.name())))
}
