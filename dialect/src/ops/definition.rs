//! What the table says about one op.

use crate::Type;

/// One operand or result, or a run of them.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    pub name: &'static str,
    /// `None` takes any type.
    pub ty: Option<Type>,
    pub variadic: bool,
}

pub(super) const fn one(name: &'static str, ty: Type) -> Port {
    Port { name, ty: Some(ty), variadic: false }
}

pub(super) const fn many(name: &'static str, ty: Type) -> Port {
    Port { name, ty: Some(ty), variadic: true }
}

pub(super) const fn any(name: &'static str) -> Port {
    Port { name, ty: None, variadic: false }
}

pub(super) const fn many_of_any(name: &'static str) -> Port {
    Port { name, ty: None, variadic: true }
}

pub(super) const IN_CHAIN: Port = one("in_chain", Type::CHAIN);
pub(super) const OUT_CHAIN: Port = one("out_chain", Type::CHAIN);

/// What a declared attribute must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttrKind {
    /// An integer or a float of this type.
    Number(Type),
    String,
    Array,
    Strings,
    Integers,
    Dictionaries,
    Symbol,
    Symbols,
    Elements,
    FunctionType,
    Unit,
}

#[derive(Clone, Copy, Debug)]
pub struct AttrDef {
    pub name: &'static str,
    pub kind: AttrKind,
    pub required: bool,
}

/// What an op does besides giving its results. An op that runs a kernel also has the effect of that kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effects {
    /// The op may be removed when unused, and shared with an equal op.
    Pure,
    /// The op is pure and has no operands, and canonicalization moves it to the top of its function.
    Constant,
    /// The op touches no state, but stays where it is written, as a copy between devices does.
    Passive,
    /// The op has the effects of the functions or regions that it runs, and no others.
    RunsBodies,
    /// The op writes to the session's output.
    Prints,
    /// The op reads the session's resource slots.
    ReadsSlots,
    /// The op fills one of the session's resource slots.
    WritesSlot,
    /// The op ends a block.
    Terminator,
    /// The op may touch anything. A definition that says nothing else has this.
    Unknown,
}

/// An op's custom form. Each has a rule of the same name in the grammar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// The op has only the generic form.
    Generic,
    /// A kernel that upstream gives no op: only the generic form, no properties, and extra trailing operands are
    /// allowed. Its signature is checked when a program is loaded, not by the verifier.
    Kernel,
    Module,
    Function,
    /// `%a, %b {...}`, with the types that the ports imply.
    Plain,
    /// `%a VALUE, VALUE {...}`: the declared attributes in order, numbers without their types.
    Literal,
    /// `%a, %b {...} : t, u`
    Typed,
    /// `%a, %b {...} : (t, u) -> (v)`
    Signature,
    CreateOp,
    Execute,
    BatchFunction,
    CoreExecute,
    Call,
    Once,
    Cond,
    Case,
    While,
    CoreCond,
    CoreWhile,
    If,
    Repeat,
    ParallelFor,
    ParallelCall,
    DoAsync,
    Benchmark,
}

/// A check beyond the ports and the kinds of the attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    OpAttrs,
    OpFuncAttrs,
    PositiveCost,
    /// As many results as operands.
    OneResultEach,
    /// One tensor result for each of `indices`.
    OneResultPerIndex,
    /// `shape` has no negative size, and `value` has one entry or one for each element.
    FillsShape,
    Allocator,
    Module,
    Function,
    Return,
    Call,
    Cond,
    Case,
    While,
    BatchFunction,
    CoreCond,
    CoreWhile,
    If,
    Repeat,
    ParallelFor,
    ParallelCall,
    DoAsync,
    Benchmark,
    HoistedWhile,
}

/// The definition of an op.
#[derive(Clone, Debug)]
pub struct OpDef {
    pub name: String,
    pub summary: &'static str,
    pub syntax: Syntax,
    pub operands: Vec<Port>,
    pub results: Vec<Port>,
    pub attributes: Vec<AttrDef>,
    /// The names of its regions, all of which are isolated from above.
    pub regions: &'static [&'static str],
    pub effects: Effects,
    pub rules: Vec<Rule>,
}

impl OpDef {
    pub fn declares(&self, attribute: &[u8]) -> bool {
        self.attributes.iter().any(|def| def.name.as_bytes() == attribute)
    }

    pub fn is_pure(&self) -> bool {
        matches!(self.effects, Effects::Pure | Effects::Constant)
    }

    /// How many operands come before the variadic ones.
    pub fn fixed_operands(&self) -> usize {
        self.operands.iter().filter(|port| !port.variadic).count()
    }

    /// How many results come before the variadic ones.
    pub fn fixed_results(&self) -> usize {
        self.results.iter().filter(|port| !port.variadic).count()
    }

    /// Whether the op's regions have an argument for operand `index`: all but the condition, iteration count or block size.
    pub fn is_region_argument(&self, index: usize) -> bool {
        index + 1 != self.fixed_operands()
    }
}

/// Starts a definition: with unknown effects, and no operands, results or attributes.
pub(super) fn op(name: impl Into<String>, syntax: Syntax, summary: &'static str) -> OpDef {
    OpDef {
        name: name.into(),
        summary,
        syntax,
        operands: Vec::new(),
        results: Vec::new(),
        attributes: Vec::new(),
        regions: &[],
        effects: Effects::Unknown,
        rules: Vec::new(),
    }
}

impl OpDef {
    pub(super) fn takes(mut self, ports: impl IntoIterator<Item = Port>) -> Self {
        self.operands.extend(ports);
        self
    }

    pub(super) fn gives(mut self, ports: impl IntoIterator<Item = Port>) -> Self {
        self.results.extend(ports);
        self
    }

    pub(super) fn attr(mut self, name: &'static str, kind: AttrKind) -> Self {
        self.attributes.push(AttrDef { name, kind, required: true });
        self
    }

    pub(super) fn optional_attr(mut self, name: &'static str, kind: AttrKind) -> Self {
        self.attributes.push(AttrDef { name, kind, required: false });
        self
    }

    pub(super) fn regions(mut self, names: &'static [&'static str]) -> Self {
        self.regions = names;
        self
    }

    pub(super) fn effects(mut self, effects: Effects) -> Self {
        self.effects = effects;
        self
    }

    pub(super) fn pure(self) -> Self {
        self.effects(Effects::Pure)
    }

    pub(super) fn runs_bodies(self) -> Self {
        self.effects(Effects::RunsBodies)
    }

    pub(super) fn prints(self) -> Self {
        self.effects(Effects::Prints)
    }

    pub(super) fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }
}

/// The suffix that stands for a scalar type in op names such as `tfrt.add.i32`.
pub(crate) fn suffix(ty: Type) -> &'static str {
    match ty {
        Type::COMPLEX64 => "complex64",
        Type::COMPLEX128 => "complex128",
        _ => ty.well_known_spelling().expect("the table uses well-known types"),
    }
}
