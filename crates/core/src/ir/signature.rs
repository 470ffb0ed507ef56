//! What a caller needs to know about a function: the names and types of its arguments and results.

use std::fmt;

use chainrt_dialect::conventions::{INDEX_PATH, INITIALIZER_MARK, OPTIONAL_MARK, STATED_TYPE};
use chainrt_dialect::views::{ExecuteOp, FuncOp};
use chainrt_dialect::{Attr, Module, Op, Type, Value};
use chainrt_syntax::spell_type;
use foldhash::HashMap;

use crate::kernel::{Attrs, KernelTable, TensorType};
use crate::tensor::attribute::{dtype_of, tensor_type};
use crate::tensor::{DType, Tensor};

/// The arguments that a caller gives a function, and the results that it gets.
///
/// Chains and allocators are not among them: the runtime supplies those, and waits for a chain that is returned.
#[derive(Clone, Debug)]
pub struct Signature {
    name: String,
    inputs: Vec<Parameter>,
    outputs: Vec<Parameter>,
    /// The role of each of the function's own arguments, and of each of its results.
    #[doc(hidden)]
    pub argument_roles: Vec<Role>,
    #[doc(hidden)]
    pub result_roles: Vec<Role>,
    #[doc(hidden)]
    pub is_initializer: bool,
}

/// One input or output of a [`Signature`].
#[derive(Clone, Debug)]
pub struct Parameter {
    name: String,
    ty: Option<TensorType>,
    is_optional: bool,
    /// Whether the value may lie on a device other than the host, as only a `tf_tensor` may.
    #[doc(hidden)]
    pub may_be_on_device: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Chain,
    Allocator,
    Tensor,
    /// A value of this type, which no tensor can stand for.
    Other(String),
}

impl Signature {
    /// The function's name, without the `@`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each is named by its `tf_saved_model.index_path`, or else by its SSA name.
    pub fn inputs(&self) -> &[Parameter] {
        &self.inputs
    }

    /// Each is named by its `tf_saved_model.index_path`, or else `arr_0`, `arr_1`, ... by position.
    pub fn outputs(&self) -> &[Parameter] {
        &self.outputs
    }

    /// Whether the function has no arguments at all, not even a chain.
    pub fn takes_no_arguments(&self) -> bool {
        self.argument_roles.is_empty()
    }

    /// `function` is a verified `func.func` with a body.
    #[doc(hidden)]
    pub fn of(module: &Module, function: Op, kernels: &KernelTable) -> Self {
        let function = FuncOp::of(module, function).expect("only a function has a signature");
        let roles = |types: &[Type]| types.iter().map(|&ty| role(module, ty)).collect();
        Self {
            name: function.name().into_owned(),
            inputs: inputs(module, function, kernels),
            outputs: outputs(module, function),
            argument_roles: roles(function.argument_types()),
            result_roles: roles(function.result_types()),
            is_initializer: module.attr(function.op(), INITIALIZER_MARK).is_some(),
        }
    }
}

fn inputs(module: &Module, function: FuncOp<'_>, kernels: &KernelTable) -> Vec<Parameter> {
    let arguments = module.body(function.op()).map_or(&[][..], |body| &module[body].arguments);
    let demanded = demanded_dtypes(module, function.op(), arguments, kernels);
    let mut inputs = Vec::new();
    for (index, &ty) in function.argument_types().iter().enumerate() {
        if role(module, ty) != Role::Tensor {
            continue;
        }
        let argument = arguments[index];
        let stated_name = function.argument_attr(index, INDEX_PATH).and_then(|path| index_path(module, path));
        let ssa_name = module[argument].name.map(|name| module.text(name).into_owned());
        inputs.push(Parameter {
            name: stated_name.or(ssa_name).unwrap_or_else(|| format!("arr_{}", inputs.len())),
            ty: scalar_type(module, ty)
                .or_else(|| stated_argument_type(module, function, index))
                .or(demanded[&argument].map(TensorType::unranked)),
            is_optional: ty == Type::TENSOR && function.argument_attr(index, OPTIONAL_MARK).is_some(),
            may_be_on_device: ty == Type::TENSOR,
        });
    }
    inputs
}

fn outputs(module: &Module, function: FuncOp<'_>) -> Vec<Parameter> {
    let mut outputs = Vec::new();
    for (index, &ty) in function.result_types().iter().enumerate() {
        if role(module, ty) != Role::Tensor {
            continue;
        }
        let stated_name = function.result_attr(index, INDEX_PATH).and_then(|path| index_path(module, path));
        outputs.push(Parameter {
            name: stated_name.unwrap_or_else(|| format!("arr_{}", outputs.len())),
            ty: scalar_type(module, ty).or_else(|| stated_type(module, function.result_attr(index, STATED_TYPE)?)),
            is_optional: false,
            may_be_on_device: ty == Type::TENSOR,
        });
    }
    outputs
}

impl Parameter {
    /// The name that `--input` and `.npz` files know it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As much of its type as the program shows. A `tf_tensor` states none, but its `chainrt.type` attribute
    /// or an op that reads it may.
    pub fn ty(&self) -> Option<&TensorType> {
        self.ty.as_ref()
    }

    /// Whether the parameter is an input with a default, as a model's `PlaceholderWithDefault` is.
    pub fn is_optional(&self) -> bool {
        self.is_optional
    }

    /// For an optional input, what a call passes in its place to get the default. Optional inputs at the end of the
    /// list can simply be left out.
    pub fn omitted(&self) -> Option<Tensor> {
        self.is_optional.then(|| Tensor::zeros(DType::Variant, &[0]).expect("an empty tensor needs no memory"))
    }

    /// Whether `input` asks for the default, as [`Self::omitted`] does.
    #[doc(hidden)]
    pub fn is_omitted(&self, input: &Tensor) -> bool {
        self.is_optional && input.dtype() == DType::Variant
    }
}

impl fmt::Display for Signature {
    /// Writes `main(x: f32[?,4], flag, scale: f32[] = default)`, with the types that are known.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", self.name.escape_debug())?;
        for (index, input) in self.inputs.iter().enumerate() {
            write!(f, "{}{}", if index > 0 { ", " } else { "" }, input.name.escape_debug())?;
            input.ty.iter().try_for_each(|ty| write!(f, ": {ty}"))?;
            if input.is_optional {
                f.write_str(" = default")?;
            }
        }
        f.write_str(")")
    }
}

/// The type that the `chainrt.type` attribute of a function's argument states.
pub fn stated_argument_type(module: &Module, function: FuncOp<'_>, index: usize) -> Option<TensorType> {
    stated_type(module, function.argument_attr(index, STATED_TYPE)?)
}

fn stated_type(module: &Module, attr: Attr) -> Option<TensorType> {
    tensor_type(module, module.as_type(attr)?)
}

fn role(module: &Module, ty: Type) -> Role {
    match ty {
        Type::CHAIN => Role::Chain,
        Type::ALLOCATOR => Role::Allocator,
        Type::TENSOR | Type::TENSOR_HANDLE => Role::Tensor,
        _ if scalar_type(module, ty).is_some() => Role::Tensor,
        _ => Role::Other(spell_type(module, ty)),
    }
}

/// Whether the runtime relies on what a value of this type is.
pub fn has_fixed_meaning(module: &Module, ty: Type) -> bool {
    !matches!(role(module, ty), Role::Other(_))
}

/// MLIR's scalars are passed as tensors of rank 0.
fn scalar_type(module: &Module, ty: Type) -> Option<TensorType> {
    let dtype = if ty == Type::STRING {
        Some(DType::String)
    } else {
        dtype_of(module, ty).filter(|dtype| dtype.size().is_some())
    };
    dtype.map(|dtype| TensorType::new(dtype, []))
}

/// The parts of a nested path are joined with dots.
fn index_path(module: &Module, path: Attr) -> Option<String> {
    let parts = module.as_array(path)?;
    let part = |&part: &Attr| {
        module
            .as_name(part)
            .map(|name| module.text(name).into_owned())
            .or_else(|| Some(module.as_integer(part)?.to_string()))
    };
    Some(parts.iter().map(part).collect::<Option<Vec<_>>>()?.join(".")).filter(|path| !path.is_empty())
}

/// For each argument, the dtype that the first op to say anything requires of it.
fn demanded_dtypes(
    module: &Module,
    function: Op,
    arguments: &[Value],
    kernels: &KernelTable,
) -> HashMap<Value, Option<DType>> {
    let mut demanded: HashMap<Value, Option<DType>> = arguments.iter().map(|&argument| (argument, None)).collect();
    for execute in module.children(function).filter_map(|op| ExecuteOp::of(module, op)) {
        let tensors = execute.inputs();
        if execute.is_corert() || !tensors.iter().any(|tensor| demanded.get(tensor) == Some(&None)) {
            continue;
        }
        let Some(entry) = kernels.find(&execute.name()) else { continue };
        let attrs = Attrs::from_ir(module, [execute.spec().attrs]);
        for (index, tensor) in tensors.iter().enumerate() {
            if let Some(slot @ None) = demanded.get_mut(tensor) {
                *slot = entry.def.required_dtype(index, tensors.len(), entry.declared_dtype(&attrs));
            }
        }
    }
    demanded
}
