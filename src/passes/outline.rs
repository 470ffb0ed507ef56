//! Gathering the ops that the optimiser compiles together into `chainrt.region`s.
//!
//! A region starts when all its inputs are there, so it must not both feed and need another op. Each op gets a stage,
//! which grows by one wherever a value leaves the plannable ops of a device, and a region holds ops of one stage and
//! one device. They also depend on the same [pending] results.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use chainrt_core::kernel::Locality;
use chainrt_dialect::conventions::LOOK_AHEAD_MARK;
use chainrt_dialect::ops::Effects;
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Block, Module, Name, NewOp, Op, Type, Value, ops};
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;

use super::pure_kernels::{PureKernel, PureKernels};
use super::rewrite::{Replacements, shallow_copy};
use crate::Device;
use crate::analysis::control::Functions;
use crate::analysis::dependencies::{self, Dependencies};
use crate::analysis::pending::{self, Class};
use crate::program::Kernels;

pub(super) fn run(module: &mut Module, kernels: &Kernels) {
    let mut outliner = Outliner { kernels: PureKernels::new(module, kernels), from_shapes: HashSet::default() };
    let functions = Functions::of(module, module.root);
    let mut preheaders = HashMap::default();
    for op in module.walk(module.root) {
        if let Some(control) = functions.control(module, op).filter(|control| control.has_preheader) {
            preheaders.insert(control.bodies[1], control.bodies[0]);
        }
    }
    // A preheader comes before its body, which is given what it has computed from shapes.
    let mut returned = HashMap::<Block, Vec<Value>>::default();
    for block in plain_blocks(module) {
        let terminator = module[block].ops[module[block].ops.len() - 1];
        let invariants = preheaders.get(&block).and_then(|preheader| returned.get(preheader));
        for (&argument, given) in module[block].arguments.iter().rev().zip(invariants.into_iter().flatten().rev()) {
            if outliner.from_shapes.contains(given) {
                outliner.from_shapes.insert(argument);
            }
        }
        returned.insert(block, module[terminator].operands.to_vec());
        outliner.outline(module, block);
    }
}

/// The blocks of the outermost functions whose values are used only in them, in order, and that are in no region yet.
fn plain_blocks(module: &Module) -> Vec<Block> {
    let is_plain = |&block: &Block| {
        let may_capture = |&op: &Op| module[op].def.is_none() && !module[op].regions.is_empty();
        module[block].ops.last().is_some_and(|&last| module.is(last, ops::RETURN))
            && !module[block].ops.iter().any(may_capture)
    };
    let mut holders: Vec<Op> = module.children(module.root).filter(|&op| module.is(op, ops::FUNC)).rev().collect();
    let mut blocks = Vec::new();
    while let Some(holder) = holders.pop() {
        let only_blocks =
            module[holder].regions.iter().filter_map(|&it| if let [only] = module[it][..] { Some(only) } else { None });
        for block in only_blocks.filter(is_plain) {
            blocks.push(block);
            holders.extend(
                module[block].ops.iter().filter(|&&op| !module[op].regions.is_empty() && !module.is(op, ops::REGION)),
            );
        }
    }
    blocks
}

/// The step that an op ends up in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Home {
    /// The op of this index stays a step of its own.
    Alone(usize),
    Region {
        class: Class,
        stage: usize,
        device: DeviceName,
    },
}

/// What an op's `device` says. Two spellings of one device are equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum DeviceName {
    Valid(Device),
    Invalid(Option<Name>),
}

struct Outliner<'a> {
    kernels: PureKernels<'a>,
    /// The values that constants and the shapes of tensors decide.
    from_shapes: HashSet<Value>,
}

fn is_constant(module: &Module, op: Op) -> bool {
    ["tfrt_fallback_async.const_dense_tensor", "tfrt_fallback_async.const_string_tensor"]
        .iter()
        .any(|name| module.is(op, name))
}

fn dependencies_of(module: &Module, ops: &[Op]) -> Dependencies {
    dependencies::of(ops.iter().map(|&op| (&module[op].operands[..], module[op].results.iter())))
}

impl Outliner<'_> {
    fn outline(&mut self, module: &mut Module, block: Block) {
        let (&terminator, all) = module[block].ops.split_last().expect("the block ends in a return");
        let (constants, ops): (Vec<Op>, Vec<Op>) = all.iter().partition(|&&op| is_constant(module, op));
        let mut plannable: Vec<Option<PureKernel>> = Vec::with_capacity(ops.len());
        for &op in &ops {
            let stays_apart = module.attr(op, LOOK_AHEAD_MARK).is_some();
            plannable.push(self.kernels.of(module, op).filter(|kernel| kernel.is_plannable && !stays_apart));
        }
        if plannable.iter().all(Option::is_none) {
            return;
        }
        self.find_from_shapes(module, &constants, &ops, &plannable);
        let mut groups = IndexMap::<Home, Vec<usize>>::new();
        for (index, home) in self.homes(module, &ops, &plannable).into_iter().enumerate() {
            groups.entry(home).or_default().push(index);
        }
        let gains_from_a_plan = |members: &[usize]| {
            members.len() > 1 || plannable[members[0]].as_ref().is_some_and(|it| it.instance.def.is_planned_alone)
        };
        let groups: Vec<(bool, Vec<Op>)> = groups
            .into_values()
            .map(|members| (gains_from_a_plan(&members), members.into_iter().map(|index| ops[index]).collect()))
            .collect();

        let mut readers = HashMap::<Value, Readers>::default();
        for (group, (is_region, members)) in groups.iter().chain([&(false, vec![terminator])]).enumerate() {
            let reader = if *is_region { Readers::Region(group) } else { Readers::Others };
            for &operand in members.iter().flat_map(|&op| &module[op].operands) {
                readers.entry(operand).and_modify(|earlier| *earlier = earlier.and(reader)).or_insert(reader);
            }
        }
        let mut replacements = Replacements::default();
        let mut steps = Vec::new();
        for (group, (is_region, members)) in groups.into_iter().enumerate() {
            let is_private = |value: Value| readers.get(&value).is_none_or(|&it| it == Readers::Region(group));
            steps.push(if is_region {
                self.make_region(module, &members, is_private, &mut replacements)
            } else {
                members[0]
            });
        }
        steps.push(terminator);
        steps.iter().for_each(|&op| replacements.apply_to(module, op));
        let is_left = |&op: &Op| readers.get(&module[op].results.at(0)).is_none_or(|&it| it == Readers::Others);
        let left: Vec<Op> = constants.into_iter().filter(is_left).collect();
        module[block].ops = [left, in_running_order(module, &steps[..steps.len() - 1]), vec![terminator]].concat();
    }

    fn find_from_shapes(&mut self, module: &Module, constants: &[Op], ops: &[Op], plannable: &[Option<PureKernel>]) {
        self.from_shapes.extend(constants.iter().map(|&op| module[op].results.at(0)));
        for (&op, kernel) in ops.iter().zip(plannable) {
            let Some(kernel) = kernel else { continue };
            let is_decided = module[op].operands.iter().all(|operand| self.from_shapes.contains(operand));
            if is_decided || kernel.instance.def.locality == Locality::ShapesOnly {
                self.from_shapes.extend(module[op].results.iter());
            }
        }
    }

    fn may_wait(&self, module: &Module, op: Op) -> bool {
        match ExecuteOp::of(module, op) {
            Some(execute) => !self.kernels.never_waits(&execute),
            None => {
                let may_run_more = |effects| matches!(effects, Effects::RunsBodies | Effects::Unknown);
                let is_async =
                    module[op].def.is_none_or(|def| may_run_more(def.effects) || def.name.starts_with("tfrt_test."));
                (is_async || [ops::BATCH_FUNCTION, ops::BATCH_FUNCTION_2021].iter().any(|name| module.is(op, name)))
                    && !module.is(op, ops::CREATE_OP)
            }
        }
    }

    fn homes(&self, module: &Module, ops: &[Op], plannable: &[Option<PureKernel>]) -> Vec<Home> {
        let graph = dependencies_of(module, ops);
        let waits: Vec<bool> =
            ops.iter().zip(plannable).map(|(&op, it)| it.is_none() && self.may_wait(module, op)).collect();
        let classes = pending::classes(&graph, |node| waits[node]);
        let mut parsed = HashMap::default();
        let mut device = |node: usize| {
            let name = ExecuteOp::of(module, ops[node]).filter(|_| plannable[node].is_some())?.device();
            let parse = || name.and_then(|name| Device::parse(&module.text(name)));
            Some(*parsed.entry(name).or_insert_with(|| parse().map_or(DeviceName::Invalid(name), DeviceName::Valid)))
        };
        let devices: Vec<Option<DeviceName>> = (0..ops.len()).map(&mut device).collect();
        let neighbours =
            |node, direction| graph.neighbors_directed(NodeIndex::new(node), direction).map(NodeIndex::index);
        let mut stages = Vec::<usize>::with_capacity(ops.len());
        let mut homes = Vec::with_capacity(ops.len());
        for node in 0..ops.len() {
            let leaves = |producer: usize| devices[producer].is_some() && devices[producer] != devices[node];
            let stage = neighbours(node, Incoming).map(|it| stages[it] + usize::from(leaves(it))).max().unwrap_or(0);
            stages.push(stage);
            homes.push(devices[node].map_or(Home::Alone(node), |device| Home::Region {
                class: classes[node],
                stage,
                device,
            }));
        }
        // What only one later region needs is made there, so that it knows the shapes that are computed for it.
        for node in (0..ops.len()).rev() {
            let mut users = neighbours(node, Outgoing).map(|user| homes[user]);
            if let Some(home @ Home::Region { class, device, .. }) = users.next()
                && (class, Some(device)) == (classes[node], devices[node])
                && users.all(|other| other == home)
            {
                homes[node] = home;
            }
        }
        homes
    }

    /// Moves `members` into a new region. `is_private` says whether nothing outside it reads a value.
    fn make_region(
        &self,
        module: &mut Module,
        members: &[Op],
        is_private: impl Fn(Value) -> bool,
        replacements: &mut Replacements,
    ) -> Op {
        let location = module[members[0]].location;
        let body = module.create_block();
        let mut inner: HashMap<Value, Value> =
            members.iter().flat_map(|&op| module[op].results.iter()).map(|it| (it, it)).collect();
        let mut inputs = IndexSet::<Value>::new();
        for &op in members {
            for index in 0..module[op].operands.len() {
                let outer = module[op].operands[index];
                module[op].operands[index] = *inner.entry(outer).or_insert_with(|| {
                    let Some(constant) = module.defining_op(outer).filter(|&op| is_constant(module, op)) else {
                        inputs.insert(outer);
                        return module.add_argument(body, Type::TENSOR, location);
                    };
                    let own =
                        if is_private(outer) { constant } else { module.create_op(shallow_copy(module, constant)) };
                    module[body].ops.push(own);
                    module[own].results.at(0)
                });
            }
            module[body].ops.push(op);
        }
        let outputs = members.iter().flat_map(|&op| module[op].results.iter()).filter(|&value| !is_private(value));
        let outputs: Vec<Value> = outputs.collect();
        let terminator =
            NewOp { operands: outputs[..].into(), ..NewOp::new(module.intern_name(ops::RETURN), location) };
        let terminator = module.create_op(terminator);
        module[body].ops.push(terminator);

        let mut new = NewOp::new(module.intern_name(ops::REGION), location);
        new.operands = inputs.iter().copied().collect();
        new.result_types = outputs.iter().map(|_| Type::TENSOR).collect();
        new.regions.push(module.create_region(vec![body]));
        let region = module.create_op(new);
        let from_shapes = (0..inputs.len()).filter(|&index| self.from_shapes.contains(&inputs[index]));
        let sizes: Vec<_> = from_shapes.map(|index| module.integer_attr(index as i64, Type::I64)).collect();
        if !sizes.is_empty() {
            let sizes = module.array_attr(sizes);
            module.set_attr(region, "sizes", sizes);
        }
        for (output, result) in outputs.into_iter().zip(module[region].results.iter()) {
            replacements.insert(output, result);
        }
        region
    }
}

/// What reads a value.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    /// Only the ops of the group of this index do, which becomes a region.
    Region(usize),
    Regions,
    /// At least one op that is in no region does.
    Others,
}

impl Readers {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Others, _) | (_, Self::Others) => Self::Others,
            _ => Self::Regions,
        }
    }
}

/// Sorts ops so that each follows those that it reads from, and otherwise keeps their order.
fn in_running_order(module: &Module, ops: &[Op]) -> Vec<Op> {
    let graph = dependencies_of(module, ops);
    let mut waiting: Vec<usize> =
        graph.node_indices().map(|node| graph.neighbors_directed(node, Incoming).count()).collect();
    let mut ready: BinaryHeap<_> = (0..ops.len()).filter(|&node| waiting[node] == 0).map(Reverse).collect();
    let next = || {
        let Reverse(node) = ready.pop()?;
        for user in graph.neighbors(NodeIndex::new(node)).map(NodeIndex::index) {
            waiting[user] -= 1;
            ready.extend((waiting[user] == 0).then_some(Reverse(user)));
        }
        Some(ops[node])
    };
    let ordered: Vec<Op> = std::iter::from_fn(next).collect();
    assert_eq!(ordered.len(), ops.len(), "regions form no cycle");
    ordered
}
