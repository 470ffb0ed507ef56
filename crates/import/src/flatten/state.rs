//! Variables and tables: which one a node means, what it holds when a session starts, and whether that ever changes.

use std::collections::BTreeMap;

use chainrt_core::kernel::declarations::Declaration;
use chainrt_core::kernel::{ANONYMOUS_RESOURCE, AttrValue, Attrs, Effect};
use chainrt_core::tensor::{ByteString, DType, Tensor};
use foldhash::{HashMap, HashSet};

use super::super::error::Imported;
use super::super::flat::{Action, Body, ConstantId, Kernel, Operand, Resource, ResourceId, Step};
use super::super::graph::{Constant, Node};
use super::{Binding, Flattener, Site, values};

/// The reads that have a pure equivalent, which [`Flattener::read_of_known`] gives.
const FOLDED_READS: [&str; 5] =
    ["ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "VarIsInitializedOp"];

#[derive(Default)]
pub(super) struct Variables {
    /// Each resource, by whether it is a variable, by its container and by its name.
    ids: HashMap<(bool, ByteString, ByteString), ResourceId>,
    /// The constants that the initializers have assigned, as long as no step has had to see the assignment.
    initial: BTreeMap<ResourceId, ConstantId>,
    /// The variables that have an initial constant and that no entry writes.
    frozen: HashSet<ResourceId>,
}

impl Flattener<'_> {
    /// Any op but calls, control flow and identities.
    pub(super) fn stateful_or_plain(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        inputs: &[Binding],
    ) -> Imported<Vec<Binding>> {
        let node = site.node;
        let kernels = &self.options.kernels;
        let successor = self.successor_with_handles(&node.op);
        let op = successor.as_deref().unwrap_or(&node.op);
        if matches!(op, "Variable" | "VariableV2") {
            return Ok(vec![Binding::Reference(self.resource(site, "VarHandleOp")?)]);
        }
        let is_anonymous = node.attrs.get::<ByteString>("shared_name").is_ok_and(|name| *name == *ANONYMOUS_RESOURCE);
        if kernels.find(op).is_some_and(|entry| entry.def.effect == Effect::Names) && !is_anonymous {
            return Ok(values([Operand::Handle(self.resource(site, op)?)]));
        }
        if let Some(&Binding::Reference(variable)) = inputs.first()
            && let Some(op) = resource_equivalent(op)
        {
            return self.on_reference(body, site, &op, variable, inputs);
        }
        let inputs = self.read_all(body, inputs)?;
        match self.reading_files(body, site, op, &inputs)? {
            Some(results) => Ok(values(results)),
            None => self.access(body, site, op, node.attrs.clone(), inputs).map(values),
        }
    }

    fn resource(&mut self, site: &Site<'_>, op: &str) -> Imported<ResourceId> {
        let node = site.node;
        let is_variable = op == "VarHandleOp";
        let text = |name| node.attrs.get_or(name, ByteString::default()).map_err(|error| node.error(error));
        let is_named_by_node = is_variable || node.attrs.get_or("use_node_name_sharing", false)?;
        let name = match (text("shared_name")?, self.calls.last()) {
            (shared, _) if !shared.is_empty() => shared,
            (_, Some(function)) if !is_named_by_node => format!("{function}/{}", node.name).into_bytes().into(),
            _ => node.name.as_str().into(),
        };
        let resources = &mut self.flat.resources;
        Ok(*self.variables.ids.entry((is_variable, text("container")?, name.clone())).or_insert_with(|| {
            let mut kernel = Kernel::new(op, node.attrs.clone(), Effect::Names);
            kernel.attrs.set("shared_name", AttrValue::String(name.clone()));
            resources.push(Resource { name: String::from_utf8_lossy(&name).into_owned(), kernel });
            resources.len() - 1
        }))
    }

    /// TensorFlow 1's table ops pass a reference where their successors, which have the kernels, pass a handle.
    fn successor_with_handles(&self, op: &str) -> Option<String> {
        let declaration = Declaration::of(op)?;
        if !declaration.operands().chain(declaration.results()).any(|port| port.is_reference) {
            return None;
        }
        let successor = format!("{op}V2");
        self.options.kernels.find(&successor).is_some().then_some(successor)
    }

    fn on_reference(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        op: &str,
        variable: ResourceId,
        inputs: &[Binding],
    ) -> Imported<Vec<Binding>> {
        let def = self.options.kernels.find(op).map(|entry| entry.def);
        let mut operands = Vec::new();
        for (index, &input) in inputs.iter().enumerate() {
            let dtype = def.and_then(|def| def.required_dtype(index, inputs.len(), None));
            operands.push(match input {
                Binding::Reference(id) if index == 0 || dtype == Some(DType::Resource) => Operand::Handle(id),
                _ => self.read(body, input)?,
            });
        }
        let mut attrs = site.node.attrs.clone();
        if def.is_some_and(|def| def.dtype_attribute == "dtype")
            && let Some(dtype) = attrs.remove("T")
        {
            attrs.set("dtype", dtype);
        }
        if let Some(declared) = def.and_then(|def| def.declared_attributes()) {
            attrs.retain(|name| name.starts_with('_') || declared.contains(&name));
        }
        let results = self.access(body, site, op, attrs, operands)?;
        Ok(if op == "VarIsInitializedOp" { values(results) } else { vec![Binding::Reference(variable)] })
    }

    pub(super) fn read_all(&mut self, body: &mut Body, bindings: &[Binding]) -> Imported<Vec<Operand>> {
        bindings.iter().map(|&binding| self.read(body, binding)).collect()
    }

    /// The value that a binding has at this point.
    pub(super) fn read(&mut self, body: &mut Body, binding: Binding) -> Imported<Operand> {
        let id = match binding {
            Binding::Value(operand) => return Ok(operand),
            Binding::Reference(id) => id,
        };
        let node = self.node_on_variable(id, "ReadVariableOp");
        let results =
            self.access(body, &Site::added(&node), &node.op, node.attrs.clone(), vec![Operand::Handle(id)])?;
        results.first().copied().ok_or_else(|| node.error("its kernel has no result"))
    }

    fn node_on_variable(&self, id: ResourceId, op: &str) -> Node {
        let variable = &self.flat.resources[id];
        let mut node = Node::new(format!("{}/{op}", variable.name), op, Vec::new());
        if let Some(dtype) = variable.kernel.attrs.value("dtype") {
            node.attrs.set("dtype", dtype.clone());
        }
        node
    }

    /// Whether the current body runs once, before anything else, so that the values of variables can be followed.
    pub(super) fn knows_variables(&self) -> bool {
        self.is_initializing && self.control_depth == 0
    }

    /// Adds a step as [`Self::kernel`] does, unless it assigns or reads a variable whose value is known.
    fn access(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        op: &str,
        attrs: Attrs,
        inputs: Vec<Operand>,
    ) -> Imported<Vec<Operand>> {
        match inputs[..] {
            [Operand::Handle(id), Operand::Constant(value)] if op == "AssignVariableOp" && self.knows_variables() => {
                self.variables.initial.insert(id, value);
                let constant = &mut self.flat.constants[value];
                constant.name = self.flat.resources[id].name.clone();
                constant.is_variable = true;
                Ok(Vec::new())
            }
            [Operand::Handle(id), Operand::Constant(value)]
                if op == "AssignVariableOp"
                    && !self.is_initializing
                    && self.variables.frozen.contains(&id)
                    && self.variables.initial.get(&id) == Some(&value) =>
            {
                Ok(Vec::new())
            }
            [Operand::Handle(id), ..]
                if FOLDED_READS.contains(&op)
                    && (self.knows_variables() || !self.is_initializing && self.variables.frozen.contains(&id))
                    && let Some(&value) = self.variables.initial.get(&id) =>
            {
                self.read_of_known(body, site, op, attrs, [&[Operand::Constant(value)], &inputs[1..]].concat())
            }
            _ => self.kernel(body, site, op, attrs, inputs),
        }
    }

    /// Replaces one of the [`FOLDED_READS`] by its pure equivalent. The first input is the variable's value.
    fn read_of_known(
        &mut self,
        body: &mut Body,
        site: &Site<'_>,
        op: &str,
        mut attrs: Attrs,
        mut inputs: Vec<Operand>,
    ) -> Imported<Vec<Operand>> {
        let mut scalar = |value: Tensor| self.constant(site.name(), &Constant::from(value));
        if let Some(dtype) = attrs.remove("dtype") {
            attrs.set("Tparams", dtype);
        }
        let pure = match op {
            "ReadVariableOp" => return Ok(inputs),
            "VarIsInitializedOp" => return Ok(vec![scalar(Tensor::scalar(true))]),
            "VariableShape" => "Shape",
            "ResourceGatherNd" => "GatherNd",
            _ => {
                attrs.remove("validate_indices");
                let axis: i64 = attrs.get_or("batch_dims", 0)?;
                if axis < 0 {
                    return Err(site.node.error("a negative batch_dims is not supported"));
                }
                inputs.push(scalar(Tensor::scalar(axis)));
                "GatherV2"
            }
        };
        self.kernel(body, site, pure, attrs, inputs)
    }

    /// Makes the assignments that were put off, for the variables among `operands`.
    pub(super) fn assign_before_use(
        &mut self,
        body: &mut Body,
        operands: impl Iterator<Item = Operand>,
    ) -> Imported<()> {
        if self.knows_variables() {
            for operand in operands {
                if let Operand::Handle(id) = operand
                    && let Some(value) = self.variables.initial.remove(&id)
                {
                    self.assign(body, id, value)?;
                }
            }
        }
        Ok(())
    }

    /// Ends the initializer. The assignments to frozen variables are dropped later, since nothing needs them.
    pub(super) fn assign_initial_values(&mut self, body: &mut Body) -> Imported<()> {
        let initial = std::mem::take(&mut self.variables.initial);
        initial.iter().try_for_each(|(&id, &value)| self.assign(body, id, value))?;
        self.variables.initial = initial;
        Ok(())
    }

    fn assign(&mut self, body: &mut Body, id: ResourceId, value: ConstantId) -> Imported<()> {
        let node = self.node_on_variable(id, "AssignVariableOp");
        let inputs = [Operand::Handle(id), Operand::Constant(value)];
        self.kernel(body, &Site::added(&node), &node.op, node.attrs.clone(), inputs.into()).map(drop)
    }

    /// Marks as frozen the variables that the entries only read, and gives whether there are any.
    pub(super) fn freeze_unwritten_variables(&mut self) -> bool {
        let mut frozen: HashSet<ResourceId> = std::mem::take(&mut self.variables.initial).into_keys().collect();
        for body in &self.flat.bodies[self.flat.initializer + 1..] {
            let other_uses = body.steps.iter().flat_map(|step| {
                let only_reads = matches!(&step.action, Action::Kernel(kernel) if FOLDED_READS.contains(&&*kernel.op));
                step.inputs.iter().skip((only_reads || writes_back(body, step)).into())
            });
            for operand in other_uses.chain(&body.results) {
                if let Operand::Handle(id) = operand {
                    frozen.remove(id);
                }
            }
        }
        self.variables.frozen = frozen;
        !self.variables.frozen.is_empty()
    }
}

/// Whether a step assigns to a variable what was read from it. Keras on JAX does so with each that it does not train.
fn writes_back(body: &Body, step: &Step) -> bool {
    let is = |step: &Step, op: &str| matches!(&step.action, Action::Kernel(kernel) if kernel.op == op);
    let [handle, Operand::Result(value)] = step.inputs[..] else { return false };
    let source = &body.steps[value.node];
    is(step, "AssignVariableOp") && is(source, "ReadVariableOp") && source.inputs == [handle]
}

/// The op that does to a resource variable what `op` does to a reference variable.
fn resource_equivalent(op: &str) -> Option<String> {
    if op == "IsVariableInitialized" {
        return Some("VarIsInitializedOp".to_owned());
    }
    // An op that updates a reference variable takes it first, and gives it back.
    let declaration = Declaration::of(op)?;
    if !(declaration.operands().next()?.is_reference && declaration.results().next()?.is_reference) {
        return None;
    }
    [format!("{op}VariableOp"), format!("Resource{op}")].into_iter().find(|name| Declaration::of(name).is_some())
}

impl<'a> Site<'a> {
    /// The site of a node that the importer adds, and that the model does not have.
    fn added(node: &'a Node) -> Self {
        Self { node, scope: "", used_outputs: 1, is_demanded: false }
    }
}
