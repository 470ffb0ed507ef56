//! Going through one block, op by op, to make its [`Summary`].

use std::rc::Rc;

use chainrt_core::kernel::placement::Request;
use chainrt_dialect::views::{CreateOp, ExecuteOp};
use chainrt_dialect::{Block, Module, Op, Value};
use foldhash::{HashMap, HashSet};

use super::Analyzer;
use super::capacity::Allocation;
use super::guards::Guards;
use super::known::{Known, Place, Resource, ResourceId};
use super::races::{Event, Timeline};
use super::summary::{Problem, Site, Summary, Touch, Transfer};
use crate::Device;

/// The state of the walk through one block.
pub(super) struct Walk<'a, 'm> {
    pub analyzer: &'a mut Analyzer<'m>,
    pub module: &'m Module,
    pub summary: Summary,
    /// The effects so far that are checked for races, in the order of the text.
    pub events: Vec<Event>,
    /// The values that an allocator with a capacity may have given.
    pub allocations: HashMap<Value, Rc<Allocation>>,
    /// The operand of each op that negates a scalar.
    pub negations: HashMap<Op, Value>,
    /// What [`Self::known`] gives for a value that has no entry.
    nothing_known: Rc<Known>,
}

/// How the analysis has come to a block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reached {
    AsRoot,
    /// A call, a branch or a loop runs it, and needs to know its effects.
    FromCaller,
}

/// Follows `block`, given what is known of its arguments.
pub(super) fn summarize(analyzer: &mut Analyzer<'_>, block: Block, arguments: Vec<Known>, reached: Reached) -> Summary {
    let module = analyzer.module;
    let given_handles: HashSet<ResourceId> = arguments.iter().flat_map(|known| &known.handles).copied().collect();
    analyzer.spend(module[block].ops.len());
    let mut walk = Walk {
        analyzer,
        module,
        summary: Summary::new(block),
        events: Vec::new(),
        allocations: HashMap::default(),
        negations: HashMap::default(),
        nothing_known: Rc::default(),
    };
    for (&argument, known) in module[block].arguments.iter().zip(arguments) {
        walk.define(argument, known);
    }
    for &op in &module[block].ops {
        walk.follow_op(op);
    }

    let Walk { mut summary, events, .. } = walk;
    if let Some(timeline) = Timeline::of(module, block, &events) {
        summary.problems.extend(timeline.races());
        summary.problems.extend(timeline.unawaited_effects());
        if reached == Reached::FromCaller {
            summary.accesses = timeline.accesses();
        }
    }
    if reached == Reached::FromCaller {
        hide_local_resources(analyzer, &mut summary, given_handles);
        // A block may have many summaries, and its values are seldom asked for.
        if !analyzer.keeps_values {
            summary.values = HashMap::default();
            summary.devices = HashMap::default();
        }
    }
    summary
}

/// Drops the accesses to resources that have no name and do not escape the block. Each call has its own of those, so
/// callers cannot race for them.
fn hide_local_resources(analyzer: &Analyzer<'_>, summary: &mut Summary, given_handles: HashSet<ResourceId>) {
    let mut passed = given_handles;
    passed.extend(summary.results.iter().flat_map(|known| &known.handles));
    let is_local = |id: ResourceId| {
        let is_nameless = matches!(
            analyzer.resources[id],
            Resource::AnonymousVariable(_) | Resource::Array { .. } | Resource::Behind(_)
        );
        is_nameless && !passed.contains(&id) && !analyzer.stored.holds(id)
    };
    summary.accesses.retain(|access| !access.site.touch.resource().is_some_and(is_local));
}

impl Walk<'_, '_> {
    fn follow_op(&mut self, op: Op) {
        let module = self.module;
        let Some(def) = module[op].def else {
            self.mark_as_barrier(op);
            self.define_opaque(op);
            return;
        };
        if let Some(execute) = ExecuteOp::of(module, op) {
            self.follow_execute(execute);
        } else if let Some(create) = CreateOp::of(module, op) {
            self.follow_create(create);
        } else if let Some(control) = self.analyzer.functions.control(module, op) {
            self.follow_control(op, &control);
        } else {
            self.follow_dialect_op(op, def);
        }
        self.check_capacity(op);
    }

    pub fn known(&self, value: Value) -> Rc<Known> {
        Rc::clone(self.summary.values.get(&value).unwrap_or(&self.nothing_known))
    }

    pub fn define(&mut self, value: Value, known: impl Into<Rc<Known>>) {
        self.summary.values.insert(value, known.into());
    }

    /// Notes that nothing is known of the op's results.
    pub fn define_opaque(&mut self, op: Op) {
        for result in self.module[op].results.iter() {
            let known = self.analyzer.opaque(result);
            self.define(result, known);
        }
    }

    /// Notes an effect that the op has itself, and not through a block that it runs.
    pub fn touch(&mut self, op: Op, touch: Touch) {
        self.summary.touches.push((op, touch));
        self.events.push(Event { site: Site { touch, op, through: op }, awaited_by: None, guards: Guards::new() });
    }

    /// Tells the passes that `op` may touch anything. Unlike [`Self::touch`], this leads to no warning.
    pub fn mark_as_barrier(&mut self, op: Op) {
        self.summary.touches.push((op, Touch::Unknown));
    }

    /// Notes that `op` may touch anything. Only an op that gives a chain can be blamed for not being awaited.
    pub fn touch_anything(&mut self, op: Op, gives_chain: bool) {
        if gives_chain { self.touch(op, Touch::Unknown) } else { self.mark_as_barrier(op) }
    }

    /// Notes that `op` needs `value` on the device `to`, and gives what is known of the value there.
    pub fn transfer(&mut self, op: Op, value: Value, to: Device, is_explicit: bool) -> Known {
        let known = self.known(value);
        // Strings, handles and variants are never copied.
        if known.ty.as_ref().is_some_and(|ty| ty.dtype().size().is_none()) {
            return Known::clone(&known);
        }
        // The transfer guard lets constants pass.
        if let Some(place) = known.place
            && place.device != to
            && !place.is_from_constants
        {
            let transfer = Transfer { op, value, ty: known.ty.clone(), from: place.device, to, is_explicit };
            self.summary.problems.push(Problem::Transfer(transfer));
        }
        let is_from_constants = known.place.is_some_and(|place| place.is_from_constants);
        Known { place: Some(Place { device: to, is_from_constants }), ..Known::clone(&known) }
    }

    /// Notes that `op` reads `value` on the host, which may take an implicit transfer.
    pub fn read_on_host(&mut self, op: Op, value: Value) -> Known {
        self.transfer(op, value, Device::HOST, false)
    }
}

/// The device that an op asks for, which is the host if it names none.
pub(super) fn requested_device(module: &Module, op: Op) -> Request {
    match module.attr(op, "device").and_then(|name| module.as_name(name)) {
        Some(name) => Request::new(&module.text(name)),
        None => Request::new("CPU:0"),
    }
}
