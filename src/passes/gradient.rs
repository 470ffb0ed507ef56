//! Adding the gradient of a straight-line function to its module.

use std::sync::Arc;

use chainrt_core::error::Diagnostic;
use chainrt_core::ir::builder::Builder as IrBuilder;
use chainrt_core::ir::signature::{Role, Signature};
use chainrt_core::kernel::{Attrs, Fact, Instance, KernelError, KernelResult, TensorType};
use chainrt_core::tensor::attribute::tensor_of;
use chainrt_dialect::ops;
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Attr, Module, NewOp, Op, Type, Value};
use foldhash::HashMap;

use crate::gradient::{self, Action, Builder, Obstacle, Step};
use crate::program::Kernels;
use crate::{DTypes, Tensor};

/// Writes gradients as ops, and knows what it can of each value.
struct Writer<'a> {
    ir: IrBuilder,
    kernels: &'a Kernels,
    types: HashMap<Value, TensorType>,
    constants: HashMap<Value, Tensor>,
}

/// The module, with a function `NAME_gradient` beside `function`.
pub(crate) fn add_gradient(module: Module, function: Op, kernels: &Kernels) -> Result<Module, Vec<Diagnostic>> {
    let signature = Signature::of(&module, function, kernels);
    let name = format!("{}_gradient", signature.name());
    let (file, position) = (module.source_name.clone(), module[function].location.position);
    let refuse = |position, reason: &dyn std::fmt::Display| {
        vec![Diagnostic::error(&file, position, format!("cannot differentiate @{}: {reason}", signature.name()))]
    };
    if crate::program::fetch::function_named(&module, &name).is_ok() {
        return Err(refuse(position, &format_args!("there is a function @{name} already")));
    }
    if let Some(op) = module.children(function).find(|&op| !module[op].regions.is_empty()) {
        return Err(refuse(
            module[op].location.position,
            &"this op has a region, so the function is not straight-line",
        ));
    }
    let mut writer =
        Writer { ir: IrBuilder::extending(module), kernels, types: HashMap::default(), constants: HashMap::default() };
    let (arguments, ops, returned) = writer.copy_body(function);
    let inputs = arguments.iter().zip(&signature.argument_roles).filter(|it| *it.1 == Role::Tensor).map(|it| *it.0);
    let inputs: Vec<_> = inputs.zip(signature.inputs()).collect();
    writer.types.extend(inputs.iter().filter_map(|(value, input)| Some((*value, input.ty()?.clone()))));
    let steps: Vec<Step<Value>> = ops.iter().map(|&op| writer.follow(op)).collect();
    let sources: Vec<_> =
        inputs.into_iter().filter(|input| !input.1.is_optional() && writer.may_be_float(input.0)).collect();
    let targets: Vec<Value> = returned.iter().copied().filter(|&value| writer.may_be_float(value)).collect();
    if sources.is_empty() || targets.is_empty() {
        return Err(refuse(position, &"it needs an argument and a result that are tensors of floats"));
    }
    writer.ir.at(&name);
    let gradients = writer.differentiate(&steps, &targets, &sources.iter().map(|it| it.0).collect::<Vec<_>>());
    let gradients = gradients.map_err(|Obstacle(step, error)| {
        refuse(step.map_or(position, |step| writer.ir.module[ops[step]].location.position), &error)
    })?;
    let mut ir = writer.ir;
    let mut results: Vec<Value> = returned.into_iter().filter(|&value| ir.module[value].ty == Type::CHAIN).collect();
    let mut described = vec![Attr::EMPTY_DICTIONARY; results.len()];
    described.extend(sources.iter().map(|(_, input)| ir.describe(input.name(), input.ty(), false)));
    results.extend(gradients);
    // SSA names do not survive printing, so the inputs are named outright.
    let mut inputs = signature.inputs().iter();
    let describe = |role: &Role| {
        let input = (*role == Role::Tensor).then(|| inputs.next()).flatten();
        input.map_or(Attr::EMPTY_DICTIONARY, |input| ir.describe(input.name(), input.ty(), input.is_optional()))
    };
    let arguments: Vec<Attr> = signature.argument_roles.iter().map(describe).collect();
    let attrs = [("arg_attrs", ir.module.array_attr(arguments)), ("res_attrs", ir.module.array_attr(described))];
    let added = ir.end(&name, &results, &attrs);
    Ok(ir.finish([added]))
}

impl Writer<'_> {
    /// Starts a body with copies of the function's ops. Gives its arguments, those ops, and what was returned.
    fn copy_body(&mut self, function: Op) -> (Vec<Value>, Vec<Op>, Vec<Value>) {
        let module = &mut self.ir.module;
        let (original, block) = (module[module.body(function).expect("it is defined")].clone(), module.create_block());
        let mut copies = HashMap::default();
        for (&argument, &location) in original.arguments.iter().zip(&original.argument_locations) {
            copies.insert(argument, module.add_argument(block, module[argument].ty, location));
        }
        let mut returned = Vec::new();
        for op in original.ops {
            let operands = module[op].operands.iter().map(|operand| copies[operand]);
            if module.is(op, ops::RETURN) || module.is(op, "func.return") {
                returned.extend(operands);
                continue;
            }
            let mut new = NewOp::new(module[op].name, module[op].location);
            (new.operands, new.result_types) = (operands.collect(), module.result_types(op).collect());
            (new.attributes, new.properties) = (module.attrs(op).to_vec(), module[op].properties);
            let copy = module.create_op(new);
            module[block].ops.push(copy);
            copies.extend(module[op].results.iter().zip(module[copy].results.iter()));
        }
        self.ir.block = block;
        (module[block].arguments.clone(), module[block].ops.clone(), returned)
    }

    fn may_be_float(&self, value: Value) -> bool {
        self.ir.module[value].ty == Type::TENSOR
            && self.types.get(&value).is_none_or(|ty| DTypes::FLOATS.contains(ty.dtype()))
    }

    /// Learns the types of an op's results.
    fn follow(&mut self, op: Op) -> Step<Value> {
        let module = &self.ir.module;
        let is_data = |&value: &Value| matches!(module[value].ty, Type::TENSOR | Type::TENSOR_HANDLE);
        let inputs: Vec<Value> = module[op].operands.iter().copied().filter(is_data).collect();
        let outputs: Vec<Value> = module[op].results.iter().filter(is_data).collect();
        let name = chainrt_dialect::names::kernel_name(module, op).into_owned();
        let kernel = ExecuteOp::of(module, op).filter(|execute| !execute.is_corert()).and_then(|execute| {
            let attrs = Attrs::from_ir(module, [execute.spec().attrs]);
            self.kernels.find(&name)?.instantiate(&attrs).ok()
        });
        let is_copy =
            ["chainrt.device_put", "chainrt.device_get", "tfrt.alias.value"].iter().any(|it| module.is(op, it))
                && inputs.len() == 1;
        let identity = || self.kernels.find("Identity")?.instantiate(&Attrs::default()).ok();
        let kernel = kernel.or_else(|| is_copy.then(identity)?);
        let value = module.attr(op, "value").filter(|_| module.is(op, "tfrt_fallback_async.const_dense_tensor"));
        if let Some(tensor) = value.and_then(|value| tensor_of(module, value).ok()) {
            self.note_constant(outputs[0], tensor);
        }
        // A rule relies on the number of results, which nothing has checked yet.
        let kernel = kernel.filter(|kernel| {
            kernel.def.result_count(&kernel.attrs).is_ok_and(|it| it == outputs.len())
                || kernel.def.name() == "tf.IdentityN"
        });
        kernel.iter().for_each(|kernel| self.infer(kernel, &inputs, &outputs));
        let action = kernel.map_or_else(|| Action::Opaque(name.into()), |kernel| Action::Kernel(Arc::new(kernel)));
        Step { action, inputs, outputs }
    }

    fn note_constant(&mut self, value: Value, tensor: Tensor) {
        self.types.insert(value, TensorType::of(&tensor));
        self.constants.insert(value, tensor);
    }

    fn infer(&mut self, kernel: &Instance, inputs: &[Value], outputs: &[Value]) {
        let (def, count) = (kernel.def, inputs.len());
        if def.check_arity(count).is_err() {
            return;
        }
        let mains = (0..count).filter(|&index| def.is_main(index, count));
        let main =
            kernel.declared.or(mains.filter_map(|index| self.types.get(&inputs[index])).map(TensorType::dtype).next());
        for (index, &input) in inputs.iter().enumerate() {
            if let Some(dtype) = def.required_dtype(index, count, main) {
                self.types.entry(input).or_insert(TensorType::unranked(dtype));
            }
        }
        let fact = |input| self.constants.get(input).map(Fact::of).or(self.types.get(input).map(Fact::of_type));
        let facts: Option<Vec<Fact<'_>>> = inputs.iter().map(fact).collect();
        let inferred = facts.and_then(|mut facts| kernel.result_types(&mut facts).ok()).map(|types| types.to_vec());
        // Without its operands' ranks a shape rule may say nothing, but a differentiable op keeps its dtype.
        let dtype = kernel.attrs.optional("DstT").ok().flatten().or(main).filter(|_| gradient::has_rule(def.name()));
        let types = inferred.or(dtype.map(|dtype| vec![TensorType::unranked(dtype); outputs.len()]));
        self.types.extend(outputs.iter().copied().zip(types.into_iter().flatten()));
    }

    /// A source that has no bearing on the targets gets zeros.
    fn differentiate(
        &mut self,
        steps: &[Step<Value>],
        targets: &[Value],
        sources: &[Value],
    ) -> Result<Vec<Value>, Obstacle> {
        let like =
            |writer: &mut Self, op, value| writer.apply(op, &[value], &Attrs::default()).map(|results| results[0]);
        let seeds = targets.iter().map(|&target| Ok((target, like(self, "OnesLike", target)?)));
        let seeds = seeds.collect::<KernelResult<_>>()?;
        let gradients = gradient::backpropagate(self, steps, seeds, sources)?.into_iter().zip(sources);
        gradients.map(|(gradient, &source)| Ok(gradient.map_or_else(|| like(self, "ZerosLike", source), Ok)?)).collect()
    }
}

impl Builder for Writer<'_> {
    type Value = Value;
    type Key = Value;

    fn key(value: &Value) -> Value {
        *value
    }

    fn type_of(&self, value: &Value) -> Option<TensorType> {
        self.types.get(value).cloned()
    }

    fn constant(&mut self, tensor: Tensor) -> KernelResult<Value> {
        let value = self.ir.constant(&tensor).ok_or_else(|| KernelError::new("a program cannot hold the constant"))?;
        self.note_constant(value, tensor);
        Ok(value)
    }

    fn apply(&mut self, op: &str, inputs: &[Value], attrs: &Attrs) -> KernelResult<Vec<Value>> {
        let kernel = self.kernels.require(op)?.instantiate(attrs)?;
        let outputs = self.ir.execute((op, attrs), None, inputs, kernel.def.result_count(attrs)?, 1);
        self.infer(&kernel, inputs, &outputs);
        Ok(outputs)
    }
}
