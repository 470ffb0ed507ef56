//! From [`Flat`] bodies to a module in the shape that TensorFlow's own compiler gives.

use chainrt_core::ir::builder::{Builder, chain_and};
use chainrt_core::ir::chains::Chains;
use chainrt_dialect::conventions::{INITIALIZER_MARK, KERNEL_INIT, RESOURCE_INIT, SCALAR_MARK};
use chainrt_dialect::{Attr, Module, Op, Type, Value};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::error::{Imported, refuse};
use super::flat::{Action, BodyId, Flat, Operand, Step};
use super::graph::{Entry, Parameter, Port};
use super::liveness::Liveness;

const INITIALIZER: &str = "_initialize";

/// A constant with more elements is written once, however many functions use it.
const MAX_REPEATED: usize = 64;

pub(super) fn emit(source_name: &str, flat: &Flat, live: &Liveness, entries: &[Entry]) -> Imported<Module> {
    let reserved =
        [KERNEL_INIT, RESOURCE_INIT, INITIALIZER].into_iter().chain(entries.iter().map(|entry| &*entry.name));
    let mut emitter = Emitter {
        builder: Builder::new(source_name),
        flat,
        live,
        hoisted: hoisted(flat, live)?,
        slots: IndexSet::new(),
        names: reserved.map(str::to_owned).collect(),
        callees: Vec::new(),
    };
    let mut functions = Vec::new();
    for (entry, &body) in entries.iter().zip(&flat.entries) {
        let attrs = [("arg_attrs", emitter.describe(&entry.inputs)), ("res_attrs", emitter.describe(&entry.outputs))];
        let arguments = entry.inputs.iter().map(|input| &*input.name).enumerate().collect();
        let results = (0..entry.outputs.len()).collect();
        functions.push(
            emitter.function(Job { name: entry.name.clone(), body, arguments, results, is_loop: false }, &attrs)?,
        );
    }
    if (0..flat.bodies[flat.initializer].steps.len()).any(|step| live.has_step(flat.initializer, step)) {
        let job = Job { name: INITIALIZER.to_owned(), body: flat.initializer, ..Job::default() };
        functions.push(emitter.function(job, &[(INITIALIZER_MARK, Attr::UNIT)])?);
    }
    let private = [("sym_visibility", emitter.builder.module.string_attr("private"))];
    while let Some(job) = emitter.callees.pop() {
        functions.push(emitter.function(job, &private)?);
    }
    if !emitter.slots.is_empty() {
        functions.push(emitter.fill_slots()?);
    }
    let mut builder = emitter.builder;
    let (start, _) = builder.begin(KERNEL_INIT, [].into_iter());
    let created = builder.create_kernels(start);
    functions.insert(0, builder.end(KERNEL_INIT, &[created], &[]));
    Ok(builder.finish(functions))
}

/// The constants and handles that requests find in the session's slots, and do not make themselves.
fn hoisted(flat: &Flat, live: &Liveness) -> Imported<HashSet<Operand>> {
    let mut seen = HashSet::default();
    let mut hoisted = HashSet::default();
    for (_, operand) in live.globals().filter(|&(body, _)| body > flat.initializer) {
        let is_hoisted = match operand {
            Operand::Constant(id) if !flat.constants[id].is_variable => {
                !seen.insert(id) && flat.constants[id].value.get()?.len() > MAX_REPEATED
            }
            _ => true,
        };
        if is_hoisted {
            hoisted.insert(operand);
        }
    }
    Ok(hoisted)
}

/// A function that is to be written.
#[derive(Default)]
struct Job<'a> {
    name: String,
    body: BodyId,
    /// The index and the name of each argument of the body that the function takes.
    arguments: Vec<(usize, &'a str)>,
    /// The index of each result of the body that the function gives.
    results: Vec<usize>,
    is_loop: bool,
}

struct Emitter<'a> {
    builder: Builder,
    flat: &'a Flat,
    live: &'a Liveness,
    hoisted: HashSet<Operand>,
    slots: IndexSet<Operand>,
    /// The names of functions that are taken.
    names: HashSet<String>,
    callees: Vec<Job<'a>>,
}

type Values = HashMap<Operand, Value>;

impl<'a> Emitter<'a> {
    /// The attributes of a function's arguments or results, the first of which is a chain.
    fn describe(&mut self, parameters: &[Parameter]) -> Attr {
        let described = parameters
            .iter()
            .map(|parameter| self.builder.describe(&parameter.name, parameter.ty.as_ref(), parameter.is_optional));
        let all: Vec<Attr> = [Attr::EMPTY_DICTIONARY].into_iter().chain(described).collect();
        self.builder.module.array_attr(all)
    }

    fn function(&mut self, job: Job<'a>, attrs: &[(&str, Attr)]) -> Imported<Op> {
        let body = &self.flat.bodies[job.body];
        let live = self.live;
        let (start, arguments) = self.builder.begin(&job.name, job.arguments.iter().map(|argument| argument.1));
        let mut values: Values =
            job.arguments.iter().map(|argument| Operand::Argument(argument.0)).zip(arguments).collect();
        if job.body > self.flat.initializer {
            self.builder.at(&job.name);
            self.fetch_hoisted(job.body, &mut values);
        }
        let mut chains = Chains::new(start);
        for (node, step) in body.steps.iter().enumerate().filter(|&(node, _)| live.has_step(job.body, node)) {
            let result = |index| Operand::Result(Port { node, index });
            let is_kernel = step.action.bodies().is_empty();
            let wanted: Vec<usize> =
                (0..step.result_count).filter(|&index| is_kernel || live.has(job.body, result(index))).collect();
            let results = self.step(step, &wanted, &mut values, &mut chains)?;
            values.extend(wanted.into_iter().map(result).zip(results));
        }
        let mut results = self.values(job.results.iter().map(|&index| body.results[index]), &mut values)?;
        if job.is_loop {
            let again = self.values(body.results.last().copied(), &mut values)?;
            results.push(self.builder.at(&job.name).predicate(again[0], body.needs_scalar_selector));
        }
        results.insert(0, chains.all(|chains| self.builder.at(&job.name).merge(chains)));
        Ok(self.builder.end(&job.name, &results, attrs))
    }

    fn fetch_hoisted(&mut self, body: BodyId, values: &mut Values) {
        let is_fetched = |operand: &Operand| self.hoisted.contains(operand) && self.live.has(body, *operand);
        let fetched: IndexSet<Operand> = self.flat.bodies[body].operands().filter(is_fetched).collect();
        if !fetched.is_empty() {
            let indices = self.builder.integers(fetched.iter().map(|&operand| self.slots.insert_full(operand).0));
            let ready = self.builder.op("tfrt.new.chain", &[], &[Type::CHAIN], &[]);
            let results =
                self.builder.placed_op("get_resource", &ready, &chain_and(fetched.len()), &[("indices", indices)]);
            values.extend(fetched.into_iter().zip(results.into_iter().skip(1)));
        }
    }

    fn fill_slots(&mut self) -> Imported<Op> {
        let (mut chain, _) = self.builder.begin(RESOURCE_INIT, [].into_iter());
        for (index, operand) in std::mem::take(&mut self.slots).into_iter().enumerate() {
            let value = self.global(operand)?;
            let index = self.builder.integer(index);
            chain = self.builder.placed_op("set_resource", &[chain, value], &[Type::CHAIN], &[("index", index)])[0];
        }
        Ok(self.builder.end(RESOURCE_INIT, &[chain], &[]))
    }

    fn global(&mut self, operand: Operand) -> Imported<Value> {
        match operand {
            Operand::Constant(id) => {
                let constant = &self.flat.constants[id];
                let name = &constant.name;
                let tensor = constant.value.get()?;
                match self.builder.at(name).constant(tensor) {
                    Some(value) => Ok(value),
                    None => refuse!("the constant {name:?} is a {}, which a program cannot hold", tensor.dtype()),
                }
            }
            Operand::Handle(id) => {
                let resource = &self.flat.resources[id];
                Ok(self.builder.at(&resource.name).execute(
                    (&resource.kernel.op, &resource.kernel.attrs),
                    None,
                    &[],
                    1,
                    1,
                )[0])
            }
            _ => unreachable!("what a live step uses is live, and comes before it"),
        }
    }

    /// Constants and handles are made where they are first used.
    fn values(&mut self, operands: impl IntoIterator<Item = Operand>, values: &mut Values) -> Imported<Vec<Value>> {
        let value = |operand| {
            let value = values.get(&operand).map_or_else(|| self.global(operand), |&value| Ok(value))?;
            values.insert(operand, value);
            Ok(value)
        };
        operands.into_iter().map(value).collect()
    }

    /// Gives the results that are `wanted`.
    fn step(
        &mut self,
        step: &'a Step,
        wanted: &[usize],
        values: &mut Values,
        chains: &mut Chains,
    ) -> Imported<Vec<Value>> {
        // The first input of a branch or a loop chooses, and the others are the arguments of its bodies.
        let is_passed = |&index: &usize| match step.action.bodies() {
            [body, ..] if index > 0 => self.live.has(*body, Operand::Argument(index - 1)),
            _ => true,
        };
        let passed: Vec<usize> = (0..step.inputs.len()).filter(is_passed).collect();
        let inputs = self.values(passed.iter().map(|&index| step.inputs[index]), values)?;
        let cost = self.cost(step)?;
        let builder = self.builder.at(&step.name);
        if let Action::Kernel(kernel) = &step.action
            && !kernel.effect.needs_chain()
        {
            return Ok(builder.execute((&kernel.op, &kernel.attrs), None, &inputs, wanted.len(), cost));
        }
        let chain = chains.before(&step.footprint, |chains| builder.merge(chains));
        let mut results = match &step.action {
            Action::Kernel(kernel) => {
                let results = builder.execute((&kernel.op, &kernel.attrs), Some(chain), &inputs, wanted.len(), cost);
                if let Some(origin) = kernel.origin {
                    builder.share_kernel(origin);
                }
                results
            }
            _ => self.control(step, chain, &passed[1..], &inputs, wanted),
        };
        chains.after(&step.footprint, results.remove(0));
        Ok(results)
    }

    /// Shapes are not known here, so the weights stand in for all the operands.
    fn cost(&self, step: &Step) -> Imported<usize> {
        let is_gather = matches!(&step.action, Action::Kernel(kernel) if kernel.is_gather);
        let size = |input: &Operand| match *input {
            Operand::Constant(id) if !is_gather && step.action.bodies().is_empty() => {
                Ok(self.flat.constants[id].value.get()?.len())
            }
            _ => Ok(1),
        };
        Ok(1 + step.inputs.iter().map(size).sum::<Imported<usize>>()?)
    }

    /// `inputs` holds the one that chooses, and then those at the positions `passed`.
    fn control(
        &mut self,
        step: &'a Step,
        chain: Value,
        passed: &[usize],
        inputs: &[Value],
        wanted: &[usize],
    ) -> Vec<Value> {
        let mut callee = |&body: &BodyId| {
            let mut name = self.flat.bodies[body].name.clone();
            while !self.names.insert(name.clone()) {
                name = format!("{name}_{}", self.names.len());
            }
            let symbol = self.builder.symbol(&name);
            let is_loop = matches!(step.action, Action::While(_));
            let arguments = passed.iter().map(|&index| (index - 1, &*step.name)).collect();
            self.callees.push(Job { name, body, arguments, results: wanted.to_vec(), is_loop });
            symbol
        };
        let callees: Vec<Attr> = step.action.bodies().iter().map(&mut callee).collect();
        let needs_scalar = self.flat.bodies[step.action.bodies()[0]].needs_scalar_selector;
        let builder = &mut self.builder;
        let (op, selector, attrs) = match step.action {
            Action::If(_) => (
                "tfrt.cond",
                builder.predicate(inputs[0], needs_scalar),
                vec![("a_true_fn", callees[0]), ("b_false_fn", callees[1])],
            ),
            Action::While(_) => {
                let attrs = vec![("body_fn", callees[0]), ("parallel_iterations", builder.integer(1))];
                ("tfrt.while", builder.predicate(inputs[0], needs_scalar), attrs)
            }
            _ => {
                let handle = builder.placed_op(
                    "fallback_tensor_to_corert_tensorhandle",
                    &inputs[..1],
                    &[Type::TENSOR_HANDLE],
                    &[],
                );
                let index =
                    builder.op("corert.tensorhandle_to_int32", &handle, &[Type::I32], &[(SCALAR_MARK, Attr::UNIT)])[0];
                ("tfrt.case", index, vec![("branches", builder.module.array_attr(callees))])
            }
        };
        builder.op(op, &[&[selector, chain], &inputs[1..]].concat(), &chain_and(wanted.len()), &attrs)
    }
}
