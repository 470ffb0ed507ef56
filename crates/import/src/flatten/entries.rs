//! Each entry stands or falls by itself: one that cannot be imported, or cannot be set up, leaves the others usable.

use chainrt_dialect::limits::MAX_IMPORTED_NODES;
use foldhash::HashMap;

use super::super::error::{ImportError, Imported};
use super::super::flat::{Action, Body, Operand, ResourceId, State, Step};
use super::super::graph::{Entry, Function};
use super::super::liveness::Liveness;
use super::{Flattener, Prepared, values};

/// An entry, with its function once that has been prepared.
pub(super) struct Candidate<'a> {
    entry: &'a mut Entry,
    prepared: Option<Prepared>,
}

impl<'a> Candidate<'a> {
    pub fn new(entry: &'a mut Entry) -> Self {
        Self { entry, prepared: None }
    }

    fn refuse(&mut self, reason: String) {
        self.entry.refuse(reason);
        self.prepared = None;
    }
}

impl Flattener<'_> {
    /// A damaged file and a model that is too large are still the end of the whole import.
    pub(super) fn entry_or_refusal(&mut self, candidate: &mut Candidate<'_>) -> Imported<Body> {
        // A training flag can lead to a branch that cannot run. The graph is of more use without that flag.
        if let Some(fixed) = candidate.entry.with_fixed_defaults.take()
            && !self.can_run(&candidate.entry.function)
            && self.can_run(&fixed)
        {
            candidate.entry.function = fixed;
            candidate.entry.inputs.retain(|input| !input.is_optional);
        }
        let first_body = self.flat.bodies.len();
        match self.entry(candidate) {
            Err(ImportError::Model(reason)) if self.node_count <= MAX_IMPORTED_NODES => {
                self.flat.bodies.truncate(first_body);
                candidate.refuse(reason);
                self.entry(candidate)
            }
            outcome => outcome,
        }
    }

    fn entry(&mut self, candidate: &mut Candidate<'_>) -> Imported<Body> {
        let prepared = match &mut candidate.prepared {
            Some(prepared) => prepared,
            empty => empty.insert(self.prepare(&candidate.entry.function)?),
        };
        self.entry_body(prepared)
    }

    /// Whether the function can be imported, and then has all its kernels.
    fn can_run(&mut self, function: &Function) -> bool {
        let first_body = self.flat.bodies.len();
        let node_count = self.node_count;
        let body = self.prepare(function).and_then(|prepared| self.entry_body(&prepared));
        let can_run = body.is_ok_and(|body| body.steps.iter().all(|step| self.op_without_kernel(step).is_none()));
        self.flat.bodies.truncate(first_body);
        self.node_count = node_count;
        can_run
    }

    fn entry_body(&mut self, prepared: &Prepared) -> Imported<Body> {
        let mut body = Body { argument_count: prepared.function.arguments.len(), ..Body::default() };
        let arguments = values((0..body.argument_count).map(Operand::Argument));
        let results = self.inline_outermost(&mut body, prepared, &arguments)?;
        body.results = self.read_all(&mut body, &results)?;
        Ok(body)
    }

    /// Refuses each entry that uses a table or a variable which the initializer cannot fill, so that the initializer
    /// need not try. If no entry would be left, none is refused: the program then lists the kernels that it lacks.
    /// Gives whether any was refused.
    pub(super) fn refuse_users_of_unfilled_resources(&self, candidates: &mut [Candidate<'_>]) -> bool {
        let unfilled = self.unfilled_resources();
        if unfilled.is_empty() {
            return false;
        }
        let mut reasons = vec![None; candidates.len()];
        let mut used: Vec<_> = Liveness::of(&self.flat).globals().filter_map(handle_in_body).collect();
        used.sort_unstable();
        for (body, resource) in used {
            if body > self.flat.initializer
                && let Some(op) = unfilled.get(&resource)
            {
                // An entry's own body comes after those of its branches and loops.
                let entry = self.flat.entries.partition_point(|&own| own < body);
                let name = &self.flat.resources[resource].name;
                reasons[entry] = Some(format!("there is no kernel for 'tf.{op}', which is needed to fill {name:?}"));
            }
        }
        let is_left = |(candidate, reason): (&Candidate<'_>, &Option<String>)| {
            reason.is_none() && candidate.entry.refusal.is_none()
        };
        if reasons.iter().all(Option::is_none) || !candidates.iter().zip(&reasons).any(is_left) {
            return false;
        }
        for (candidate, reason) in candidates.iter_mut().zip(reasons) {
            if let Some(reason) = reason {
                candidate.refuse(reason);
            }
        }
        true
    }

    /// The resources whose contents depend on an op without a kernel, each with such an op.
    fn unfilled_resources(&self) -> HashMap<ResourceId, &str> {
        let mut unfilled = HashMap::default();
        let mut lacks_by_step: Vec<Option<&str>> = Vec::new();
        for step in &self.flat.bodies[self.flat.initializer].steps {
            let inherited = step.inputs.iter().find_map(|input| match input {
                Operand::Result(port) => lacks_by_step[port.node],
                Operand::Handle(id) => unfilled.get(id).copied(),
                _ => None,
            });
            let lacks = inherited.or_else(|| self.op_without_kernel(step));
            for state in &step.footprint.writes {
                if let (State::Resource(id), Some(op)) = (state, lacks) {
                    unfilled.insert(*id, op);
                }
            }
            lacks_by_step.push(lacks);
        }
        unfilled
    }

    fn op_without_kernel<'s>(&'s self, step: &'s Step) -> Option<&'s str> {
        match &step.action {
            Action::Kernel(kernel) if self.options.kernels.find(&kernel.op).is_none() => Some(&kernel.op),
            action => {
                let mut inner = action.bodies().iter().flat_map(|&id| &self.flat.bodies[id].steps);
                inner.find_map(|step| self.op_without_kernel(step))
            }
        }
    }
}

fn handle_in_body((body, operand): (usize, Operand)) -> Option<(usize, ResourceId)> {
    if let Operand::Handle(resource) = operand { Some((body, resource)) } else { None }
}
