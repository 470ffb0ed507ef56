//! What the entries need: steps, the results of branches, the values that loops carry, and parts of the initializer.

use foldhash::{HashMap, HashSet};

use super::flat::{Action, BodyId, Flat, Operand, ResourceId, State, Step};
use super::graph::Port;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Body(BodyId),
    Step(BodyId, usize),
    Operand(BodyId, Operand),
    Resource(ResourceId),
}

pub(super) struct Liveness(HashSet<Item>);

impl Liveness {
    pub fn of(flat: &Flat) -> Self {
        let mut search = Search { flat, parents: HashMap::default(), setters: HashMap::default(), work: Vec::new() };
        for (id, body) in flat.bodies.iter().enumerate() {
            for (index, step) in body.steps.iter().enumerate() {
                search.parents.extend(step.action.bodies().iter().map(|&inner| (inner, (id, index))));
                for resource in only_sets_up(flat, id, step).into_iter().flatten() {
                    search.setters.entry(resource).or_default().push(Item::Step(id, index));
                }
            }
        }
        search.work.push(Item::Body(flat.initializer));
        for &id in &flat.entries {
            search.work.push(Item::Body(id));
            search.work.extend(flat.bodies[id].results.iter().map(|&result| Item::Operand(id, result)));
        }
        let mut live = HashSet::default();
        while let Some(item) = search.work.pop() {
            if live.insert(item) {
                search.visit(item);
            }
        }
        Self(live)
    }

    pub fn has_step(&self, body: BodyId, step: usize) -> bool {
        self.0.contains(&Item::Step(body, step))
    }

    pub fn has(&self, body: BodyId, operand: Operand) -> bool {
        self.0.contains(&Item::Operand(body, operand))
    }

    /// Each constant and handle that is needed, with a body that needs it, in no particular order.
    pub fn globals(&self) -> impl Iterator<Item = (BodyId, Operand)> {
        self.0.iter().filter_map(|item| match *item {
            Item::Operand(body, operand) if operand.is_global() => Some((body, operand)),
            _ => None,
        })
    }
}

/// The resources that a step of the initializer writes, if it has no other effect.
fn only_sets_up(flat: &Flat, body: BodyId, step: &Step) -> Option<Vec<ResourceId>> {
    let footprint = &step.footprint;
    if body != flat.initializer || footprint.is_unbounded || footprint.has_checks {
        return None;
    }
    footprint.writes.iter().map(|state| if let State::Resource(id) = *state { Some(id) } else { None }).collect()
}

struct Search<'a> {
    flat: &'a Flat,
    /// The step that runs each nested body.
    parents: HashMap<BodyId, (BodyId, usize)>,
    /// The steps of the initializer that are needed if the resource is.
    setters: HashMap<ResourceId, Vec<Item>>,
    work: Vec<Item>,
}

impl Search<'_> {
    fn visit(&mut self, item: Item) {
        let bodies = &self.flat.bodies;
        let work = &mut self.work;
        match item {
            Item::Body(id) => {
                let has_effect = |step: &Step| step.footprint.may_write || step.footprint.has_checks;
                let is_root =
                    |step: &Step| step.is_kept || has_effect(step) && only_sets_up(self.flat, id, step).is_none();
                let roots = bodies[id].steps.iter().enumerate().filter(|(_, step)| is_root(step));
                work.extend(roots.map(|(index, _)| Item::Step(id, index)));
            }
            Item::Step(id, index) => {
                let step = &bodies[id].steps[index];
                let needed = if step.action.bodies().is_empty() { &step.inputs[..] } else { &step.inputs[..1] };
                work.extend(needed.iter().map(|&input| Item::Operand(id, input)));
                work.extend(step.action.bodies().iter().copied().map(Item::Body));
                if let Action::While(inner) = step.action {
                    work.extend(bodies[inner].results.last().map(|&again| Item::Operand(inner, again)));
                }
            }
            Item::Operand(id, Operand::Result(Port { node, index })) => {
                let step = &bodies[id].steps[node];
                work.push(Item::Step(id, node));
                work.extend(
                    step.action.bodies().iter().map(|&inner| Item::Operand(inner, bodies[inner].results[index])),
                );
                if let Action::While(inner) = step.action {
                    work.push(Item::Operand(inner, Operand::Argument(index)));
                }
            }
            Item::Operand(id, Operand::Argument(index)) => {
                let Some(&(parent, node)) = self.parents.get(&id) else { return };
                let step = &bodies[parent].steps[node];
                work.push(Item::Operand(parent, step.inputs[1 + index]));
                work.extend(
                    step.action.bodies().iter().map(|&sibling| Item::Operand(sibling, Operand::Argument(index))),
                );
                if let Action::While(_) = step.action {
                    work.push(Item::Operand(parent, Operand::Result(Port { node, index })));
                }
            }
            Item::Operand(_, Operand::Handle(resource)) => work.push(Item::Resource(resource)),
            Item::Operand(_, Operand::Constant(_)) => {}
            Item::Resource(resource) => work.extend(self.setters.remove(&resource).into_iter().flatten()),
        }
    }
}
