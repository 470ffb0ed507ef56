//! Typed views of the ops that every stage reads: the `executeop`s, `createop` and functions.
//!
//! A view is an op's id with the module that holds it. It knows the names of the op's attributes and the order of its
//! operands, so that no other code has to. Views are meant for verified modules.

use std::borrow::Cow;
use std::ops::Deref;

use crate::names::bare_name;
use crate::ops::{self, OpDef, Syntax};
use crate::{Attr, Block, Module, Name, NamedAttr, Op, Type, Value, ValueRange};

/// The attribute that names an op's kernel, such as `tf.AddV2`.
pub const OP_NAME: &str = "op_name";
/// The attribute that lists a kernel's attributes as `[name, value]` pairs.
pub const OP_ATTRS: &str = "op_attrs";
/// The attribute that lists the functions of a kernel as `[attribute, function]` pairs.
pub const OP_FUNC_ATTRS: &str = "op_func_attrs";
/// The attribute by which an `executeop` finds the kernel that a `createop` has built.
pub const OP_KEY: &str = "op_key";

/// The entries of an op's `op_attrs`, which a `batch_function` has too.
pub fn op_attrs(module: &Module, op: Op) -> impl Iterator<Item = NamedAttr> {
    pairs(module, op, OP_ATTRS)
}

/// The entries of an op's `op_func_attrs`.
pub fn op_func_attrs(module: &Module, op: Op) -> impl Iterator<Item = NamedAttr> {
    pairs(module, op, OP_FUNC_ATTRS)
}

/// The value of the first entry called `name` in an op's `op_attrs`.
pub fn op_attr(module: &Module, op: Op, name: &str) -> Option<Attr> {
    let (_, value) = op_attrs(module, op).find(|&(key, _)| &module[key] == name.as_bytes())?;
    Some(value)
}

fn pairs<'a>(module: &'a Module, op: Op, list: &str) -> impl Iterator<Item = NamedAttr> + use<'a> {
    module.array_items(op, list).iter().filter_map(|&pair| module.as_pair(pair))
}

/// A kernel's name and attributes. Two ops with equal specs ask for the same kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelSpec {
    pub name: Name,
    /// The op's `op_attrs`.
    pub attrs: Attr,
    /// The op's `op_func_attrs`.
    pub func_attrs: Attr,
}

impl KernelSpec {
    /// Both lists of attributes, which a kernel reads as one.
    pub fn attr_lists(self) -> [Attr; 2] {
        [self.attrs, self.func_attrs]
    }
}

/// An op that names a kernel, as a `createop` and every `executeop` do.
#[derive(Clone, Copy)]
pub struct KernelOp<'a> {
    module: &'a Module,
    op: Op,
    name: Name,
}

impl<'a> KernelOp<'a> {
    pub fn of(module: &'a Module, op: Op) -> Option<Self> {
        let name = module.as_name(module.attr(op, OP_NAME)?)?;
        Some(Self { module, op, name })
    }

    pub fn op(&self) -> Op {
        self.op
    }

    /// The kernel's name as the op writes it, with or without `tf.`
    pub fn name(&self) -> Cow<'a, str> {
        self.module.text(self.name)
    }

    /// Whether both ops name one kernel, even if only one of them writes the `tf.`
    pub fn has_same_name(&self, other: &KernelOp<'_>) -> bool {
        bare_name(&self.name()) == bare_name(&other.name())
    }

    /// The op's key. An op of `corert` has none.
    pub fn key(&self) -> Option<i64> {
        self.module.integer(self.op, OP_KEY)
    }

    /// The name of the device that the op asks for. An op of `corert` asks for none.
    pub fn device(&self) -> Option<Name> {
        self.module.as_name(self.module.attr(self.op, "device")?)
    }

    pub fn spec(&self) -> KernelSpec {
        let list = |name| self.module.attr(self.op, name).unwrap_or(Attr::EMPTY_ARRAY);
        KernelSpec { name: self.name, attrs: list(OP_ATTRS), func_attrs: list(OP_FUNC_ATTRS) }
    }

    /// The kernel's attributes from both lists, in the order of the text.
    pub fn attributes(&self) -> impl Iterator<Item = NamedAttr> + use<'a> {
        op_attrs(self.module, self.op).chain(op_func_attrs(self.module, self.op))
    }
}

/// A `tfrt_fallback_async.createop`.
#[derive(Clone, Copy)]
pub struct CreateOp<'a>(KernelOp<'a>);

impl<'a> CreateOp<'a> {
    pub fn of(module: &'a Module, op: Op) -> Option<Self> {
        if module[op].def?.syntax == Syntax::CreateOp { KernelOp::of(module, op).map(Self) } else { None }
    }

    /// How many tensors the kernel will be given. The verifier lets a negative number pass.
    pub fn num_args(&self) -> i64 {
        self.module.integer(self.op, "num_args").unwrap_or(0)
    }
}

impl<'a> Deref for CreateOp<'a> {
    type Target = KernelOp<'a>;

    fn deref(&self) -> &KernelOp<'a> {
        &self.0
    }
}

/// One of the four `executeop`s of `tfrt_fallback_async`, or one of the two of `corert`.
#[derive(Clone, Copy)]
pub struct ExecuteOp<'a> {
    kernel: KernelOp<'a>,
    def: &'static OpDef,
}

impl<'a> ExecuteOp<'a> {
    pub fn of(module: &'a Module, op: Op) -> Option<Self> {
        let def = module[op].def.filter(|def| matches!(def.syntax, Syntax::Execute | Syntax::CoreExecute))?;
        Some(Self { kernel: KernelOp::of(module, op)?, def })
    }

    /// Whether the op is of `corert`, whose op handler may have kernels of its own.
    pub fn is_corert(&self) -> bool {
        self.def.syntax == Syntax::CoreExecute
    }

    /// Whether the op is a `.seq` form, which takes a chain and gives one as its first result.
    pub fn has_chain(&self) -> bool {
        self.def.fixed_results() > 0
    }

    /// The allocator of an `.allocator` form.
    pub fn allocator(&self) -> Option<Value> {
        let position = self.def.operands.iter().position(|port| port.ty == Some(Type::ALLOCATOR))?;
        Some(self.module[self.op].operands[position])
    }

    /// The position of the kernel's first input among the operands, after any op handler, chain and allocator.
    pub fn first_input(&self) -> usize {
        self.def.fixed_operands()
    }

    /// The operands that the kernel is given.
    pub fn inputs(&self) -> &'a [Value] {
        &self.kernel.module[self.op].operands[self.first_input()..]
    }

    /// The results that the kernel gives, without the chain.
    pub fn outputs(&self) -> ValueRange {
        let results = self.module[self.op].results;
        let first = self.def.fixed_results();
        results.part(first, results.len() - first)
    }
}

impl<'a> Deref for ExecuteOp<'a> {
    type Target = KernelOp<'a>;

    fn deref(&self) -> &KernelOp<'a> {
        &self.kernel
    }
}

/// A `func.func`.
#[derive(Clone, Copy)]
pub struct FuncOp<'a> {
    module: &'a Module,
    op: Op,
}

impl<'a> FuncOp<'a> {
    pub fn of(module: &'a Module, op: Op) -> Option<Self> {
        module.is(op, ops::FUNC).then_some(Self { module, op })
    }

    pub fn op(&self) -> Op {
        self.op
    }

    /// The function's name, without the `@`.
    pub fn name(&self) -> Cow<'a, str> {
        self.module.symbol_name(self.op).map(|name| self.module.text(name)).unwrap_or_default()
    }

    pub fn is_public(&self) -> bool {
        visibility(self.module, self.op) == b"public"
    }

    pub fn argument_types(&self) -> &'a [Type] {
        self.module.signature(self.op).unwrap_or_default().0
    }

    pub fn result_types(&self) -> &'a [Type] {
        self.module.signature(self.op).unwrap_or_default().1
    }

    /// The attribute `name` of the argument at `index`.
    pub fn argument_attr(&self, index: usize, name: &str) -> Option<Attr> {
        self.module.lookup(*self.module.array_items(self.op, "arg_attrs").get(index)?, name)
    }

    /// The attribute `name` of the result at `index`.
    pub fn result_attr(&self, index: usize, name: &str) -> Option<Attr> {
        self.module.lookup(*self.module.array_items(self.op, "res_attrs").get(index)?, name)
    }

    /// The function's body, if it is one block that ends in a `tfrt.return`. No other body can run.
    pub fn runnable_body(&self) -> Option<Block> {
        let module = self.module;
        let [body] = module[*module[self.op].regions.first()?][..] else { return None };
        let &terminator = module[body].ops.last()?;
        module.is(terminator, ops::RETURN).then_some(body)
    }
}

/// Whether a function or a nested module is declared `private`. A symbol that is `nested` is not.
pub fn is_private(module: &Module, symbol: Op) -> bool {
    visibility(module, symbol) == b"private"
}

fn visibility(module: &Module, symbol: Op) -> &[u8] {
    module.attr(symbol, "sym_visibility").and_then(|attr| module.as_bytes(attr)).unwrap_or(b"public")
}
