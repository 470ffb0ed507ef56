//! Adding the gradient of a straight-line function to its module.

use std::fmt::Display;
use std::sync::Arc;

use chainrt_core::error::Diagnostic;
use chainrt_core::ir::builder::Builder as IrBuilder;
use chainrt_core::ir::signature::{Parameter, Role, Signature};
use chainrt_core::kernel::{Attrs, Fact, Instance, KernelError, KernelResult, TensorType};
use chainrt_core::tensor::attribute::tensor_of;
use chainrt_dialect::names::kernel_name;
use chainrt_dialect::ops;
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Attr, Module, Op, Position, Type, Value};
use foldhash::HashMap;

use super::rewrite;
use crate::gradient::{self, Action, Builder, Obstacle, Step};
use crate::program::Kernels;
use crate::program::fetch::function_named;
use crate::{DTypes, Tensor};

/// Writes the ops of a gradient, and keeps what it can infer of the type of each value.
struct Writer<'a> {
    ir: IrBuilder,
    kernels: &'a Kernels,
    types: HashMap<Value, TensorType>,
    constants: HashMap<Value, Tensor>,
}

/// The copy of a function's body that its gradient starts with.
struct ForwardPass {
    arguments: Vec<Value>,
    ops: Vec<Op>,
    /// The values that the function returns. The copy has no terminator.
    returned: Vec<Value>,
}

/// A tensor argument of the function.
struct Input<'a> {
    value: Value,
    parameter: &'a Parameter,
}

/// Why a function cannot be differentiated, and where.
struct Refusal {
    position: Position,
    reason: String,
}

impl Refusal {
    fn at(module: &Module, op: Op, reason: impl Display) -> Self {
        Self { position: module[op].location.position, reason: reason.to_string() }
    }
}

/// The module, with a function `NAME_gradient` beside `function`.
pub(crate) fn add_gradient(module: Module, function: Op, kernels: &Kernels) -> Result<Module, Vec<Diagnostic>> {
    let signature = Signature::of(&module, function, kernels);
    let file = module.source_name.clone();
    write_gradient(module, function, &signature, kernels).map_err(|Refusal { position, reason }| {
        vec![Diagnostic::error(&file, position, format!("cannot differentiate @{}: {reason}", signature.name()))]
    })
}

fn write_gradient(module: Module, function: Op, signature: &Signature, kernels: &Kernels) -> Result<Module, Refusal> {
    let name = format!("{}_gradient", signature.name());
    if function_named(&module, &name).is_ok() {
        return Err(Refusal::at(&module, function, format!("there is a function @{name} already")));
    }
    if let Some(op) = module.children(function).find(|&op| !module[op].regions.is_empty()) {
        return Err(Refusal::at(&module, op, "this op has a region, so the function is not straight-line"));
    }

    let mut writer =
        Writer { ir: IrBuilder::extending(module), kernels, types: HashMap::default(), constants: HashMap::default() };
    let forward = writer.copy_body(function);
    let inputs = writer.declare_inputs(&forward.arguments, signature);
    let steps: Vec<Step<Value>> = forward.ops.iter().map(|&op| writer.step_of(op)).collect();

    // The gradient is that of the float results, with respect to the required float inputs.
    let sources: Vec<Input<'_>> =
        inputs.into_iter().filter(|input| !input.parameter.is_optional() && writer.may_be_float(input.value)).collect();
    let targets: Vec<Value> = forward.returned.iter().copied().filter(|&value| writer.may_be_float(value)).collect();
    if sources.is_empty() || targets.is_empty() {
        let reason = "it needs an argument and a result that are tensors of floats";
        return Err(Refusal::at(&writer.ir.module, function, reason));
    }
    writer.ir.at(&name);
    let source_values: Vec<Value> = sources.iter().map(|source| source.value).collect();
    let gradients = writer.differentiate(&steps, &targets, &source_values).map_err(|Obstacle(step, error)| {
        Refusal::at(&writer.ir.module, step.map_or(function, |step| forward.ops[step]), error)
    })?;

    // The new function returns the chains of the old one, and then the gradients under the names of their inputs.
    let mut ir = writer.ir;
    let mut results = forward.returned;
    results.retain(|&value| ir.module[value].ty == Type::CHAIN);
    let mut result_attrs = vec![Attr::EMPTY_DICTIONARY; results.len()];
    for (source, gradient) in sources.iter().zip(gradients) {
        results.push(gradient);
        result_attrs.push(ir.describe(source.parameter.name(), source.parameter.ty(), false));
    }
    let attrs = [("arg_attrs", argument_attrs(&mut ir, signature)), ("res_attrs", ir.module.array_attr(result_attrs))];
    let added = ir.end(&name, &results, &attrs);
    Ok(ir.finish([added]))
}

/// The `arg_attrs` that name each input outright, since SSA names do not survive printing.
fn argument_attrs(ir: &mut IrBuilder, signature: &Signature) -> Attr {
    let mut inputs = signature.inputs().iter();
    let mut dictionaries = Vec::new();
    for role in &signature.argument_roles {
        if *role == Role::Tensor
            && let Some(input) = inputs.next()
        {
            dictionaries.push(ir.describe(input.name(), input.ty(), input.is_optional()));
        } else {
            dictionaries.push(Attr::EMPTY_DICTIONARY);
        }
    }
    ir.module.array_attr(dictionaries)
}

impl Writer<'_> {
    /// Starts the gradient's body with copies of the function's ops.
    fn copy_body(&mut self, function: Op) -> ForwardPass {
        let module = &mut self.ir.module;
        let original = module[module.body(function).expect("the function is defined")].clone();
        let block = module.create_block();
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
            let mut new = rewrite::shallow_copy(module, op);
            new.operands = operands.collect();
            let copy = module.create_op(new);
            module[block].ops.push(copy);
            copies.extend(module[op].results.iter().zip(module[copy].results.iter()));
        }
        self.ir.block = block;
        ForwardPass { arguments: module[block].arguments.clone(), ops: module[block].ops.clone(), returned }
    }

    /// Pairs the tensors among `arguments` with the signature's inputs, and notes the types that those state.
    fn declare_inputs<'s>(&mut self, arguments: &[Value], signature: &'s Signature) -> Vec<Input<'s>> {
        let tensors = arguments.iter().zip(&signature.argument_roles).filter(|&(_, role)| *role == Role::Tensor);
        let mut inputs = Vec::new();
        for ((&value, _), parameter) in tensors.zip(signature.inputs()) {
            if let Some(ty) = parameter.ty() {
                self.types.insert(value, ty.clone());
            }
            inputs.push(Input { value, parameter });
        }
        inputs
    }

    fn may_be_float(&self, value: Value) -> bool {
        self.ir.module[value].ty == Type::TENSOR
            && self.types.get(&value).is_none_or(|ty| DTypes::FLOATS.contains(ty.dtype()))
    }

    /// Describes an op of the forward pass for backpropagation, and infers the types of its results.
    fn step_of(&mut self, op: Op) -> Step<Value> {
        let module = &self.ir.module;
        let is_data = |&value: &Value| matches!(module[value].ty, Type::TENSOR | Type::TENSOR_HANDLE);
        let inputs: Vec<Value> = module[op].operands.iter().copied().filter(is_data).collect();
        let outputs: Vec<Value> = module[op].results.iter().filter(is_data).collect();
        if module.is(op, "tfrt_fallback_async.const_dense_tensor")
            && let Some(value) = module.attr(op, "value")
            && let Ok(tensor) = tensor_of(module, value)
        {
            self.note_constant(outputs[0], tensor);
        }
        let action = match self.kernel_of(op, inputs.len()) {
            Some(kernel) if may_have_results(&kernel, outputs.len()) => {
                self.infer_types(&kernel, &inputs, &outputs);
                Action::Kernel(Arc::new(kernel))
            }
            _ => Action::Opaque(kernel_name(&self.ir.module, op).into_owned().into()),
        };
        Step { action, inputs, outputs }
    }

    /// The kernel whose rule differentiates `op`. A copy or an alias of one tensor counts as an identity.
    fn kernel_of(&self, op: Op, input_count: usize) -> Option<Instance> {
        let module = &self.ir.module;
        if let Some(execute) = ExecuteOp::of(module, op)
            && !execute.is_corert()
        {
            let attrs = Attrs::from_ir(module, [execute.spec().attrs]);
            return self.kernels.find(&execute.name())?.instantiate(&attrs).ok();
        }
        let is_copy =
            ["chainrt.device_put", "chainrt.device_get", "tfrt.alias.value"].iter().any(|name| module.is(op, name));
        if is_copy && input_count == 1 {
            self.kernels.find("Identity")?.instantiate(&Attrs::default()).ok()
        } else {
            None
        }
    }

    fn note_constant(&mut self, value: Value, tensor: Tensor) {
        self.types.insert(value, TensorType::of(&tensor));
        self.constants.insert(value, tensor);
    }

    /// Notes the dtypes that `kernel` requires of its inputs, and what follows for the types of its outputs.
    fn infer_types(&mut self, kernel: &Instance, inputs: &[Value], outputs: &[Value]) {
        let def = kernel.def;
        let count = inputs.len();
        if def.check_arity(count).is_err() {
            return;
        }
        let mut main_inputs = (0..count).filter(|&index| def.is_main(index, count)).map(|index| inputs[index]);
        let main_dtype = kernel.declared.or(main_inputs.find_map(|input| Some(self.types.get(&input)?.dtype())));
        for (index, &input) in inputs.iter().enumerate() {
            if let Some(dtype) = def.required_dtype(index, count, main_dtype) {
                self.types.entry(input).or_insert(TensorType::unranked(dtype));
            }
        }
        if let Some(types) = self.apply_shape_rule(kernel, inputs) {
            self.types.extend(outputs.iter().copied().zip(types));
            return;
        }
        // Without its operands' ranks a shape rule may say nothing. But a differentiable op keeps its dtype, unless it
        // converts to the one in `DstT`.
        if gradient::has_rule(def.name())
            && let Some(dtype) = kernel.attrs.optional("DstT").ok().flatten().or(main_dtype)
        {
            self.types.extend(outputs.iter().map(|&output| (output, TensorType::unranked(dtype))));
        }
    }

    fn apply_shape_rule(&self, kernel: &Instance, inputs: &[Value]) -> Option<Vec<TensorType>> {
        let fact = |input| self.constants.get(input).map(Fact::of).or(self.types.get(input).map(Fact::of_type));
        let mut facts: Vec<Fact<'_>> = inputs.iter().map(fact).collect::<Option<_>>()?;
        Some(kernel.result_types(&mut facts).ok()?.to_vec())
    }

    /// Writes the gradient of the sum of `targets` for each of `sources`. One that has no bearing on them gets zeros.
    fn differentiate(
        &mut self,
        steps: &[Step<Value>],
        targets: &[Value],
        sources: &[Value],
    ) -> Result<Vec<Value>, Obstacle> {
        let mut seeds = Vec::new();
        for &target in targets {
            seeds.push((target, self.apply_unary("OnesLike", target)?));
        }
        let found = gradient::backpropagate(self, steps, seeds, sources)?;
        let mut gradients = Vec::new();
        for (gradient, &source) in found.into_iter().zip(sources) {
            gradients.push(match gradient {
                Some(gradient) => gradient,
                None => self.apply_unary("ZerosLike", source)?,
            });
        }
        Ok(gradients)
    }

    fn apply_unary(&mut self, op: &str, input: Value) -> KernelResult<Value> {
        Ok(self.apply(op, &[input], &Attrs::default())?[0])
    }
}

/// Whether `kernel` can have `count` results. A derivative rule relies on that number, which nothing has checked yet.
fn may_have_results(kernel: &Instance, count: usize) -> bool {
    // A kernel that forwards its operands needs no attribute to count its results.
    kernel.def.forwards_operands || kernel.def.result_count(&kernel.attrs).is_ok_and(|stated| stated == count)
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
        self.infer_types(&kernel, inputs, &outputs);
        Ok(outputs)
    }
}
