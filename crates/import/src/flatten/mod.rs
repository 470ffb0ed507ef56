//! From graphs to [`Flat`] bodies: calls are inlined, and every constant and resource is traced to its uses.

mod control;
mod entries;
mod files;
mod modules;
mod state;

use std::rc::Rc;

use chainrt_core::kernel::{Attrs, Cost, Effect};
use chainrt_core::tensor::DType;
use chainrt_dialect::limits::{MAX_IMPORTED_NODES, MAX_MODEL_NESTING};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::Options;
use super::error::{ImportError, Imported, refuse};
use super::flat::{
    Action, Body, BodyId, ConstantId, Flat, Footprint, Kernel, NamedConstant, Operand, ResourceId, State, Step,
};
use super::functionalize::functionalize;
use super::graph::{ARGUMENT, Constant, Files, Function, Model, Node, NodeId, Port};
use super::library::Library;
use super::stablehlo::{CallModule, Translation};
use entries::Candidate;

/// Ops that give their operands, as far as a runtime is concerned.
const IDENTITIES: [&str; 7] = [
    "Identity",
    "IdentityN",
    "RefIdentity",
    "PlaceholderWithDefault",
    "Snapshot",
    "GuaranteeConst",
    "DebugGradientIdentity",
];

pub(super) fn flatten(model: &mut Model, options: &Options) -> Imported<Flat> {
    let mut flattener = Flattener {
        options,
        library: &mut model.library,
        files: &model.files,
        flat: Flat::default(),
        prepared: HashMap::default(),
        translations: HashMap::default(),
        constant_ids: HashMap::default(),
        variables: state::Variables::default(),
        calls: Vec::new(),
        call_path: Vec::new(),
        origins: IndexSet::new(),
        control_depth: 0,
        is_initializing: false,
        is_first_round: true,
        has_put_off_a_file: false,
        node_count: 0,
    };
    let initializers: Vec<_> =
        model.initializers.iter().map(|function| flattener.prepare(function)).collect::<Imported<_>>()?;
    let mut entries: Vec<_> = model.entries.iter_mut().map(Candidate::new).collect();
    // The first round finds the variables that nothing writes, and the second puts their values in their place.
    flattener.round(&initializers, &mut entries)?;
    let has_frozen = flattener.freeze_unwritten_variables();
    if has_frozen || flattener.has_put_off_a_file {
        flattener.is_first_round = false;
        flattener.round(&initializers, &mut entries)?;
    }
    if flattener.refuse_users_of_unfilled_resources(&mut entries) {
        flattener.round(&initializers, &mut entries)?;
    }
    if let Some(reasons) = model.entries.iter().map(|entry| entry.refusal.as_ref()).collect::<Option<Vec<_>>>()
        && let Some(reason) = reasons.first()
    {
        refuse!("{reason}");
    }
    Ok(flattener.flat)
}

/// What one output of a node stands for.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Value(Operand),
    /// A reference variable of TensorFlow 1, which each user reads when it runs.
    Reference(ResourceId),
}

impl Binding {
    fn is_global(self) -> bool {
        !matches!(self, Self::Value(operand) if !operand.is_global())
    }
}

fn values(operands: impl IntoIterator<Item = Operand>) -> Vec<Binding> {
    operands.into_iter().map(Binding::Value).collect()
}

/// A function without dead nodes or TensorFlow 1's control flow, and what inlining needs to know of it.
struct Prepared {
    function: Function,
    order: Vec<NodeId>,
    /// For each node, one more than the last output that is used.
    used_outputs: Vec<usize>,
    /// The nodes that run for their effect.
    demanded: HashSet<NodeId>,
}

/// One node, on its way into a body.
struct Site<'a> {
    node: &'a Node,
    /// What the calls that led here add to its name.
    scope: &'a str,
    used_outputs: usize,
    is_demanded: bool,
}

impl Site<'_> {
    fn name(&self) -> String {
        format!("{}{}", self.scope, self.node.name)
    }
}

struct Flattener<'a> {
    options: &'a Options,
    library: &'a mut Library,
    files: &'a Files,
    flat: Flat,
    prepared: HashMap<String, Rc<Prepared>>,
    translations: HashMap<CallModule, Rc<Translation>>,
    constant_ids: HashMap<usize, ConstantId>,
    variables: state::Variables,
    /// The functions that are being inlined, the outermost first.
    calls: Vec<String>,
    /// The outermost function, and then the node and the function of each call that the model itself makes.
    call_path: Vec<String>,
    /// The nodes that draw random numbers, each with its call path. TensorFlow makes one kernel for each.
    origins: IndexSet<(Vec<String>, String)>,
    /// How many branches and loops the current body lies within.
    control_depth: usize,
    is_initializing: bool,
    is_first_round: bool,
    /// Whether the first round has met an op that reads a file, and has not known which.
    has_put_off_a_file: bool,
    node_count: usize,
}

impl Flattener<'_> {
    fn round(&mut self, initializers: &[Prepared], entries: &mut [Candidate<'_>]) -> Imported<()> {
        self.flat.bodies.clear();
        self.flat.entries.clear();
        self.node_count = 0;
        self.is_initializing = true;
        let mut body = Body::default();
        for function in initializers {
            self.inline_outermost(&mut body, function, &[])?;
        }
        self.assign_initial_values(&mut body)?;
        self.flat.initializer = self.add_body(body);
        self.is_initializing = false;
        for entry in entries {
            let body = self.entry_or_refusal(entry)?;
            let id = self.add_body(body);
            self.flat.entries.push(id);
        }
        Ok(())
    }

    fn inline_outermost(&mut self, body: &mut Body, outer: &Prepared, arguments: &[Binding]) -> Imported<Vec<Binding>> {
        self.control_depth = 0;
        self.call_path = vec![outer.function.name.clone()];
        self.inline(body, outer, arguments, "")
    }

    fn add_body(&mut self, body: Body) -> BodyId {
        self.flat.bodies.push(body);
        self.flat.bodies.len() - 1
    }

    fn prepare(&mut self, function: &Function) -> Imported<Prepared> {
        let arguments: Vec<Port> = function.arguments.iter().map(|&node| Port { node, index: 0 }).collect();
        let function =
            functionalize(&function.extract(&arguments, &function.results, &function.effects), self.library)?;
        let mut used_outputs = vec![0; function.nodes.len()];
        for port in function.nodes.iter().flat_map(|node| &node.inputs).chain(&function.results) {
            used_outputs[port.node] = used_outputs[port.node].max(port.index + 1);
        }
        let demanded =
            function.nodes.iter().flat_map(|node| &node.controls).chain(&function.effects).copied().collect();
        Ok(Prepared { order: function.schedule()?, function, used_outputs, demanded })
    }

    fn callee(&mut self, name: &str) -> Imported<Rc<Prepared>> {
        if !self.prepared.contains_key(name) {
            let function = self.library.get(name, &self.options.kernels)?;
            let prepared = self.prepare(&function)?;
            self.prepared.insert(name.to_owned(), Rc::new(prepared));
        }
        Ok(Rc::clone(&self.prepared[name]))
    }

    /// Inlines the function `name` for the node at `site`.
    fn call(&mut self, body: &mut Body, site: &Site<'_>, name: &str, arguments: &[Binding]) -> Imported<Vec<Binding>> {
        let callee = self.callee(name)?;
        let wanted = callee.function.arguments.len();
        let given = arguments.len();
        if wanted != given {
            return Err(site.node.error(format_args!("the function {name:?} takes {wanted} arguments, not {given}")));
        }
        if self.calls.iter().any(|caller| caller == name) {
            refuse!("the function {name:?} is recursive, which is not supported");
        }
        if self.calls.len() >= MAX_MODEL_NESTING {
            refuse!("the function {name:?} lies within more than {MAX_MODEL_NESTING} calls, branches and loops");
        }
        // A call's own name says nothing, and a branch or a loop has passed its name on to the nodes inside.
        let path = site.name();
        let is_call = site.node.op.ends_with("PartitionedCall");
        let scope = if is_call { &path[..path.rfind('/').map_or(0, |slash| slash + 1)] } else { site.scope };
        let depth = self.call_path.len();
        if !callee.function.is_outlined {
            self.call_path.extend([site.node.name.clone(), name.to_owned()]);
        }
        self.calls.push(name.to_owned());
        let results = self.inline(body, &callee, arguments, scope);
        self.calls.pop();
        self.call_path.truncate(depth);
        results
    }

    fn inline(
        &mut self,
        body: &mut Body,
        callee: &Prepared,
        arguments: &[Binding],
        scope: &str,
    ) -> Imported<Vec<Binding>> {
        let nodes = &callee.function.nodes;
        self.node_count += nodes.len() + 1;
        if self.node_count > MAX_IMPORTED_NODES {
            refuse!("with its calls inlined, the model has more than the limit of {MAX_IMPORTED_NODES} nodes");
        }
        let mut outputs: Vec<Vec<Binding>> = vec![Vec::new(); nodes.len()];
        for (&id, &argument) in callee.function.arguments.iter().zip(arguments) {
            outputs[id].push(argument);
        }
        let gather = |outputs: &[Vec<Binding>], ports: &[Port]| {
            let output = |port: &Port| {
                let missing = || nodes[port.node].error(format_args!("it has no output {}", port.index));
                outputs[port.node].get(port.index).copied().ok_or_else(missing)
            };
            ports.iter().map(output).collect::<Result<Vec<_>, ImportError>>()
        };
        for &id in callee.order.iter().filter(|&&id| nodes[id].op != ARGUMENT) {
            let node = &nodes[id];
            let is_demanded = callee.demanded.contains(&id);
            let site = Site { node, scope, used_outputs: callee.used_outputs[id], is_demanded };
            let step_count = body.steps.len();
            outputs[id] = self.node(body, &site, &gather(&outputs, &node.inputs)?)?;
            if !self.options.kept_nodes.is_empty() && self.control_depth == 0 {
                self.keep_if_asked(body, &site, step_count, &outputs[id])?;
            }
        }
        gather(&outputs, &callee.function.results)
    }

    fn node(&mut self, body: &mut Body, site: &Site<'_>, inputs: &[Binding]) -> Imported<Vec<Binding>> {
        let node = site.node;
        match &*node.op {
            "NoOp" | "ControlTrigger" => Ok(Vec::new()),
            "Const" => {
                let value = node.value.as_ref().ok_or_else(|| node.error("it has no value"))?;
                Ok(values([self.constant(site.name(), value)]))
            }
            "Placeholder" | "PlaceholderV2" => Err(node.error("it is needed, but is none of the inputs")),
            // With control inputs, the identity of a reference is a read at this point.
            op if IDENTITIES.contains(&op) && (node.controls.is_empty() || op == "RefIdentity") => Ok(inputs.to_vec()),
            op if IDENTITIES.contains(&op) => self.read_all(body, inputs).map(values),
            // Batching changes no result, and is a matter for the server.
            "PartitionedCall" | "StatefulPartitionedCall" | "BatchFunction" => {
                self.call(body, site, &node.attr::<String>("f")?, inputs)
            }
            "If" | "StatelessIf" | "Case" | "StatelessCase" => self.branch(body, site, inputs),
            "While" | "StatelessWhile" => self.repeat(body, site, inputs),
            CallModule::OP => self.call_module(body, site, inputs),
            op if self.library.contains(op) => self.call(body, site, op, inputs),
            _ => self.stateful_or_plain(body, site, inputs),
        }
    }

    /// Makes sure that a step of the node's name gives its outputs, if they are to be fetched.
    fn keep_if_asked(&mut self, body: &mut Body, site: &Site<'_>, first: usize, outputs: &[Binding]) -> Imported<()> {
        let name = site.name();
        if !self.options.kept_nodes.iter().any(|kept| chainrt_dialect::names::names_node(kept, &name)) {
            return Ok(());
        }
        if !body.steps[first..].last().is_some_and(|step| step.name == name && matches!(step.action, Action::Kernel(_)))
        {
            let inputs = self.read_all(body, outputs)?;
            let kernel = Kernel::new("IdentityN", Attrs::default(), Effect::None);
            let action = Action::Kernel(kernel);
            let footprint = Footprint::default();
            let result_count = inputs.len();
            body.push(Step { name, action, inputs, result_count, footprint, is_kept: true });
        }
        if let Some(step) = body.steps.last_mut() {
            step.is_kept = true;
        }
        Ok(())
    }

    fn constant(&mut self, name: String, value: &Constant) -> Operand {
        let constants = &mut self.flat.constants;
        Operand::Constant(*self.constant_ids.entry(value.identity()).or_insert_with(|| {
            ConstantId::push(constants, NamedConstant { name, value: value.clone(), is_variable: false })
        }))
    }

    /// Adds a step that runs `op` for the node at `site`.
    fn kernel(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        op: &str,
        attrs: Attrs,
        inputs: Vec<Operand>,
    ) -> Imported<Vec<Operand>> {
        let def = self.options.kernels.find(op).map(|entry| entry.def);
        let result_count = def
            .map_or(Ok(site.used_outputs), |def| def.result_count(&attrs))
            .map_err(|error| site.node.error(error))?;
        let handle = |input: &Operand| if let Operand::Handle(id) = *input { Some(State::Resource(id)) } else { None };
        let mut touched: std::collections::BTreeSet<State> = inputs.iter().filter_map(handle).collect();
        let guess = if site.is_demanded || !touched.is_empty() { Effect::Writes } else { Effect::None };
        let effect = def.map_or(guess, |def| def.effect);
        let is_unknown_handle = |(index, input): (usize, &Operand)| {
            !input.is_global()
                && def.and_then(|def| def.required_dtype(index, inputs.len(), None)) == Some(DType::Resource)
        };
        let is_unbounded = inputs.iter().enumerate().any(is_unknown_handle);
        let footprint = match effect {
            Effect::Reads => Footprint { reads: touched, is_unbounded, ..Footprint::default() },
            Effect::Writes | Effect::Prints | Effect::Reaches => {
                let is_outside = effect == Effect::Reaches || (touched.is_empty() && !is_unbounded);
                if is_outside {
                    touched.insert(State::World);
                }
                Footprint { writes: touched, is_unbounded, may_write: true, ..Footprint::default() }
            }
            _ => Footprint { has_checks: effect == Effect::Checks, ..Footprint::default() },
        };
        self.assign_before_use(body, inputs.iter().copied())?;
        let mut kernel = Kernel::new(op, attrs, effect);
        kernel.is_gather = def.is_some_and(|def| matches!(def.cost, Cost::Gather));
        if effect == Effect::Draws {
            kernel.origin = Some(self.origins.insert_full((self.call_path.clone(), site.node.name.clone())).0);
        }
        let action = Action::Kernel(kernel);
        Ok(body.push(Step { name: site.name(), action, inputs, result_count, footprint, is_kept: false }))
    }
}
