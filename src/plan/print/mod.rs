//! An entry as the optimiser leaves it, as MLIR: each `chainrt.region` becomes a `plan.region` with an op for each kernel.
//!
//! The graphs are made as a session makes them, but from what the analysis knows of each region's inputs. Where it knows
//! every size, they are scheduled too. `docs/optimizer.md` describes the ops.

mod bodies;
mod kernels;
mod writer;

use std::rc::Rc;

use chainrt_core::error::{Diagnostic, Error, Result};
use chainrt_core::kernel::Environment;
use chainrt_core::kernel::placement::Policy;
use chainrt_core::memory::Metered;
use chainrt_core::tensor::{Tensor, attribute};
use chainrt_dialect::conventions::defined_functions;
use chainrt_dialect::{Module, Op, Value};
use foldhash::{HashMap, HashSet};

use self::kernels::{Form, Outcome, RegionWriter};
use super::back_end::Compiled;
use super::build::{Folded, ResultDTypes};
use super::graph::{self, Graph};
use super::placement::{self, place};
use super::{Region, Variation};
use crate::analysis::calls::CallGraph;
use crate::analysis::catalog::Catalog;
use crate::analysis::flow::{Entries, EntryFacts, Known, OpenSizes};
use crate::analysis::slots::Slots;
use crate::passes::rewrite::{Replacements, blocks};
use crate::{Device, DrawOptions, Drawing, Program, Signature};

/// What [`Program::plan`] assumes of the calls.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PlanOptions {
    /// The shapes of some inputs, by name. The sizes that other inputs leave open stay symbolic.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The device that takes the ops which are placed on the host. The default is the host.
    pub device: Option<Device>,
}

impl Program {
    /// A function and its callees as the optimiser leaves them, in the dialect `plan`, with one op for each kernel.
    /// It is for reading: it cannot run, and may change in any release.
    ///
    /// ```
    /// let mut options = chainrt::PlanOptions::default();
    /// options.shapes = vec![("a".into(), vec![100]), ("b".into(), vec![100])];
    /// let plan = chainrt::Program::load("examples/executeop.mlir")?.plan("hypotenuse", &options)?;
    /// assert!(plan.to_string().contains("plan.elementwise"));
    /// # Ok::<(), chainrt::Error>(())
    /// ```
    pub fn plan(&self, function: &str, options: &PlanOptions) -> Result<crate::Module> {
        self.write_plan(function, options, Form::Full)
    }

    /// Draws the kernels of a function's [plan](Self::plan), under the names that it and profiles give them.
    pub fn draw_plan(&self, function: &str, options: &PlanOptions, drawing: &DrawOptions) -> Result<Drawing> {
        self.write_plan(function, options, Form::KernelsOnly)?.draw(function, drawing)
    }

    fn write_plan(&self, function: &str, options: &PlanOptions, form: Form) -> Result<crate::Module> {
        let (id, signature) = self.find(function)?;
        let ir = self.code.ir(&self.module);
        let entry = defined_functions(ir).nth(id.0).expect("the passes keep the functions in their order");
        let shapes = given_shapes(signature, options)?;
        let default = options.device.unwrap_or(Device::HOST);
        let facts = Entries::new(ir, &self.options.kernels, default).follow(
            entry,
            signature,
            &shapes,
            OpenSizes::AreNotBroadcast,
        );
        let facts = facts.ok_or_else(|| Error::Invalid(format!("@{function} cannot run")))?;
        let policy = Policy::assuming_all_devices(default);
        let planner = Planner { ir, policy, known: known_values(&facts), facts: &facts, weights: weights(ir) };
        let regions: HashMap<Op, &Region> = self.code.regions.iter().map(|region| (region.op, &**region)).collect();

        let mut out = ir.clone();
        let reached = CallGraph::of(ir, ir.root).reachable(|op| op == entry);
        let scope = out.body(out.root).expect("a module has a body");
        out[scope].ops.retain(|op| reached.contains(op));
        out.resources.clear();
        let mut replacements = Replacements::default();
        Catalog::new(&self.options.kernels).with_environment(Metered::system(), |environment| {
            for block in blocks(&out, out.root) {
                for op in std::mem::take(&mut out[block].ops) {
                    let Some(region) = regions.get(&op) else {
                        out[block].ops.push(op);
                        continue;
                    };
                    let outcome = planner.plan(region, environment).ok_or_else(|| self.refuse_region(region))?;
                    let results = RegionWriter::write(&mut out, block, region, &outcome, form);
                    for (old, new) in ir[op].results.iter().zip(results) {
                        replacements.insert(old, new);
                    }
                }
            }
            Ok::<(), Error>(())
        })?;
        replacements.apply_within(&mut out, ir.root);
        drop_unused_weights(&mut out);
        Ok(crate::Module::of(out, self.module.text.clone()))
    }

    fn refuse_region(&self, region: &Region) -> Error {
        let ir = self.code.ir(&self.module);
        let message = "there is no plan for the ops from here on, since one of them fails on inputs of these shapes; a run \
                       on such inputs names it";
        let error = Diagnostic::error(&ir.source_name, ir[region.op].location.position, message);
        Error::Program(self.module.text.annotate(vec![error]))
    }
}

/// For each input of the signature, the shape that the options give it.
fn given_shapes(signature: &Signature, options: &PlanOptions) -> Result<Vec<Option<Vec<usize>>>> {
    let inputs = signature.inputs();
    let mut shapes = vec![None; inputs.len()];
    for (name, shape) in &options.shapes {
        let refuse = |reason: String| Error::Invalid(format!("the shape of {name:?} cannot be set: {reason}"));
        let index = inputs
            .iter()
            .position(|it| it.name() == name)
            .ok_or_else(|| refuse(format!("it is no input of {signature}")))?;
        let ty = inputs[index].ty().ok_or_else(|| refuse("the program does not show its dtype".to_owned()))?;
        let stand_in =
            Tensor::without_elements(ty.dtype(), shape).ok_or_else(|| refuse("it has too many elements".to_owned()))?;
        if !ty.admits(&stand_in) {
            return Err(refuse(format!("it must be {ty}")));
        }
        if shapes[index].replace(shape.clone()).is_some() {
            return Err(refuse("it is given twice".to_owned()));
        }
    }
    Ok(shapes)
}

/// What is known of the values of the entry and of its callees. A function that has several callers is seen from one.
fn known_values(facts: &EntryFacts) -> HashMap<Value, Rc<Known>> {
    let mut known = HashMap::default();
    let mut seen = HashSet::default();
    let mut summaries = vec![&facts.summary];
    while let Some(summary) = summaries.pop() {
        if seen.insert(summary.block) {
            known.extend(summary.values.iter().map(|(&value, facts)| (value, Rc::clone(facts))));
            summaries.extend(summary.callees.iter().map(|callee| &callee.summary));
        }
    }
    known
}

/// The results of `get_resource` whose slots are filled with constants.
fn weights(ir: &Module) -> HashMap<Value, Tensor> {
    let constant = |(result, stored): (Value, Value)| {
        let source = ir.defining_op(stored).filter(|&op| ir.is(op, "tfrt_fallback_async.const_dense_tensor"))?;
        Some((result, attribute::tensor_of(ir, ir.attr(source, "value")?).ok()?))
    };
    Slots::of(ir).iter().filter_map(constant).collect()
}

/// Drops the ops that fetch weights which are now the constants of plans.
fn drop_unused_weights(module: &mut Module) {
    for block in blocks(module, module.root) {
        let mut used = HashSet::<Value>::default();
        let mut kept = Vec::new();
        for op in std::mem::take(&mut module[block].ops).into_iter().rev() {
            let only_fetches =
                ["tfrt_fallback_async.get_resource", "tfrt.new.chain"].iter().any(|name| module.is(op, name));
            if !only_fetches || module[op].results.iter().any(|result| used.contains(&result)) {
                used.extend(&module[op].operands);
                kept.push(op);
            }
        }
        module[block].ops = kept.into_iter().rev().collect();
    }
}

struct Planner<'a> {
    ir: &'a Module,
    policy: Policy,
    facts: &'a EntryFacts,
    known: HashMap<Value, Rc<Known>>,
    weights: HashMap<Value, Tensor>,
}

impl Planner<'_> {
    /// `None` if an op is sure to fail.
    fn plan(&self, region: &Region, environment: Environment<'_>) -> Option<Outcome> {
        let operands = &self.ir[region.op].operands;
        let inputs: Vec<graph::Value> =
            operands.iter().zip(&region.inputs).map(|(&it, &variation)| self.input(it, variation)).collect();
        let device = region.request.device().filter(|&device| device != Device::HOST).unwrap_or(self.policy.default);
        let residences: Option<Vec<Tensor>> =
            operands.iter().zip(&inputs).map(|(&operand, input)| self.residence(operand, input, device)).collect();
        let assign = |dtypes: &ResultDTypes| {
            let residences: Vec<&Tensor> = residences.iter().flatten().collect();
            place(region, &residences, dtypes, &self.policy)?.assignment(&residences)
        };
        // Without the dtypes of the inputs it is not known which ops a GPU takes.
        let unfused = (device.is_gpu() && residences.is_none()).then(|| region.without_rewrites());
        let region = unfused.as_ref().unwrap_or(region);
        let compile = |graph| {
            let assign = |dtypes: &ResultDTypes| residences.as_ref().and_then(|_| assign(dtypes));
            Some(Compiled::new(region, graph, environment, &Folded::default(), assign)?.template)
        };
        let stand_ins: Option<Vec<Tensor>> =
            inputs.iter().zip(&region.inputs).map(|(input, &it)| stand_in(input, it)).collect();
        let (template, names, scheduled) = match stand_ins {
            Some(stand_ins) => {
                let stand_ins: Vec<&Tensor> = stand_ins.iter().collect();
                let template = compile(Graph::for_call(region, &stand_ins))?;
                let binding = template.graph().contract.bind(&stand_ins)?;
                let executable = template.schedule(&binding, environment)?;
                (template, Default::default(), Some((binding, executable)))
            }
            None => (compile(Graph::for_types(inputs, self.facts.sizes.clone()))?, self.facts.names(), None),
        };
        let is_left_to_host = device.is_gpu() && unfused.is_none() && template.assignment().is_none();
        Some(Outcome { template, device: if is_left_to_host { Device::HOST } else { device }, names, scheduled })
    }

    /// A stand-in that is where the analysis has found an input, or else on the region's device.
    fn residence(&self, value: Value, input: &graph::Value, device: Device) -> Option<Tensor> {
        let dtype = input.ty.as_ref()?.dtype();
        match self.known.get(&value).and_then(|known| known.place) {
            Some(place) => placement::stand_in(dtype, place.device, place.is_from_constants),
            None if input.is_fixed() => placement::stand_in(dtype, Device::HOST, true),
            None => placement::stand_in(dtype, device, false),
        }
    }

    fn input(&self, value: Value, variation: Variation) -> graph::Value {
        let known = self.known.get(&value).cloned().unwrap_or_default();
        let constant = self.weights.get(&value).or(known.constant.as_ref()).filter(|_| variation != Variation::Any);
        match (constant, known.ty.clone()) {
            (Some(constant), _) => graph::Value::of_constant(constant.clone()),
            (None, Some(mut ty)) => {
                self.facts.sizes.resolve_type(&mut ty);
                graph::Value::with_ints(ty, known.ints.clone().filter(|_| variation == Variation::WithShapes))
            }
            (None, None) => graph::Value::of_type(None),
        }
    }
}

/// A tensor that a plan cannot tell from the real input, if all that a plan would read of it is known.
fn stand_in(input: &graph::Value, variation: Variation) -> Option<Tensor> {
    let ty = input.ty.as_ref()?;
    let blank = Tensor::without_elements(ty.dtype(), ty.sizes().ok()?)?;
    if variation.of(&blank) == Variation::Any { Some(blank) } else { input.constant.clone() }
}
