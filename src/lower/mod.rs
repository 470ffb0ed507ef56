//! IR to [`Code`]: all the work that can be done once, when a program is loaded.
//!
//! Each function goes through these stages. [`select`] gives every op an instruction. [`streams`] cuts those into runs for one thread, and [`registers`] places the values.

mod function;
mod listing;
mod missing;
mod registers;
mod select;
mod streams;

use std::sync::Arc;

use chainrt_core::error::Diagnostic;
use chainrt_core::ir::signature::stated_argument_type;
use chainrt_core::kernel::TensorType;
use chainrt_dialect::conventions::KERNEL_INIT;
use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::views::FuncOp;
use chainrt_dialect::{Attr, Block, Module, Name, Op, Region, Value, ops};
use foldhash::HashMap;
pub(crate) use listing::Listing;
pub(crate) use missing::MissingKernels;
pub(crate) use select::Probes;
use select::Tables;

use crate::program::Kernels;
use crate::runtime::code::{Code, Function, FunctionId};
use crate::{Rewrite, passes, plan};

/// How a module becomes a [`Program`](crate::Program).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The kernels that its ops may name.
    pub kernels: Kernels,
    /// Dispatches every op as it is written, with no folding or fusion: the command's `-O0`.
    pub as_written: bool,
    /// The rewrites that the optimiser leaves out.
    pub disabled_rewrites: Vec<Rewrite>,
}

/// Streams that cost less than this are not worth handing to another thread. The unit is an element of an operand.
const DEFAULT_COST_THRESHOLD: u64 = 1000;

/// The most direct calls that may lie one inside another, since each takes room on the thread's stack.
const MAX_DIRECT_DEPTH: usize = 8;

/// A lowered module.
pub(crate) struct Lowered {
    pub code: Code,
    pub missing_kernels: MissingKernels,
}

/// The state of lowering one module, which instruction selection reads and adds to.
struct Lowering<'a> {
    module: &'a Module,
    tables: Tables<'a>,
    optimizes: bool,
    disabled_rewrites: Arc<[Rewrite]>,
    probes: Probes,
    /// The functions and regions found so far, by id.
    bodies: Vec<Body>,
    ids_of_functions: HashMap<Name, FunctionId>,
    ids_of_regions: HashMap<Region, FunctionId>,
    /// The bodies that are being lowered. A caller waits here while its callee is lowered, to learn if that is direct.
    in_progress: Vec<FunctionId>,
    stream_count: usize,
    regions: Vec<Arc<plan::Region>>,
    errors: Vec<Diagnostic>,
}

/// A block that becomes a function.
struct Body {
    source: BodySource,
    has_begun: bool,
    /// `None` until it has been lowered, and if it has errors.
    function: Option<Function>,
    /// What a call of it amounts to, if it is direct.
    as_callee: Option<DirectCalls>,
}

#[derive(Clone)]
struct BodySource {
    name: String,
    /// The `func.func`, unless the block is in a region of some other op.
    function: Option<Op>,
    block: Block,
    cost_threshold: u64,
}

/// The direct calls that a step makes, if any.
#[derive(Clone, Copy, Default)]
struct DirectCalls {
    /// The cost of the most expensive callee.
    cost: u64,
    /// How many direct calls may be in progress at once, each inside the last.
    depth: usize,
}

/// Lowers the functions of the outermost module. They get the first ids, in the order of the text.
pub(crate) fn lower(written: &Module, options: &LoadOptions, probes: Probes) -> Result<Lowered, Vec<Diagnostic>> {
    let optimizes = !options.as_written && !probes.needs_each_op();
    let mut optimized = optimizes.then(|| written.clone());
    optimized.iter_mut().for_each(|module| passes::optimize(module, options));
    let module = optimized.as_ref().unwrap_or(written);
    let mut lowering = Lowering {
        module,
        tables: Tables::new(module, &options.kernels),
        optimizes,
        disabled_rewrites: options.disabled_rewrites[..].into(),
        probes,
        bodies: Vec::new(),
        ids_of_functions: HashMap::default(),
        ids_of_regions: HashMap::default(),
        in_progress: Vec::new(),
        stream_count: 0,
        regions: Vec::new(),
        errors: Vec::new(),
    };
    for op in module.children(module.root) {
        if let Err(message) = lowering.declare(op) {
            lowering.refuse(op, message);
        }
    }
    // Lowering a body may add others.
    let mut next = 0;
    while next < lowering.bodies.len() && lowering.errors.len() < MAX_ERRORS {
        lowering.lower_once(FunctionId(next));
        next += 1;
    }
    let Lowering { tables, bodies, stream_count, regions, mut errors, .. } = lowering;
    if !errors.is_empty() {
        errors.truncate(MAX_ERRORS);
        return Err(errors);
    }
    let functions = bodies.into_iter().filter_map(|body| body.function).collect();
    let Tables { layout, names_devices, state, missing_kernels, .. } = tables;
    let code = Code { functions, layout, names_devices, stream_count, state, regions, optimized };
    Ok(Lowered { code, missing_kernels: MissingKernels::new(written, missing_kernels) })
}

impl Lowering<'_> {
    fn refuse(&mut self, op: Op, message: String) {
        let error = Diagnostic::error(&self.module.source_name, self.module[op].location.position, message);
        // The optimiser's passes copy some ops.
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    /// Gives an op of the outermost module an id, if it is a function with a body.
    fn declare(&mut self, op: Op) -> Result<(), String> {
        let module = self.module;
        let Some(name) = module.symbol_name(op).filter(|_| module.is(op, ops::FUNC)) else {
            let is_stray = module[op].def.is_some() && !module.is(op, ops::MODULE);
            return if is_stray {
                Err(format!("'{}' must be inside a function to run", module.text(module[op].name)))
            } else {
                Ok(())
            };
        };
        match module[module[op].regions[0]][..] {
            [] if module.attr(op, "tfrt.native").is_some() => {}
            [] => return Err("external functions are not allowed".to_owned()),
            [block] => {
                let stated = [op, module.root].iter().find_map(|&op| module.integer(op, "tfrt.cost_threshold"));
                let cost_threshold =
                    stated.filter(|&threshold| threshold > 0).map_or(DEFAULT_COST_THRESHOLD, i64::unsigned_abs);
                let id = self.add(BodySource {
                    name: module.text(name).into_owned(),
                    function: Some(op),
                    block,
                    cost_threshold,
                });
                self.ids_of_functions.insert(name, id);
            }
            _ => return Err("multi-block regions cannot be emitted to BEF files, or run".to_owned()),
        }
        Ok(())
    }

    fn add(&mut self, source: BodySource) -> FunctionId {
        self.bodies.push(Body { source, has_begun: false, function: None, as_callee: None });
        FunctionId(self.bodies.len() - 1)
    }

    /// Lowers a body, unless that has been done or is being done.
    fn lower_once(&mut self, id: FunctionId) {
        if std::mem::replace(&mut self.bodies[id.0].has_begun, true) {
            return;
        }
        self.in_progress.push(id);
        if let Some((function, as_callee)) = self.lower_body(self.bodies[id.0].source.clone()) {
            self.bodies[id.0].function = Some(function);
            self.bodies[id.0].as_callee = as_callee;
        }
        self.in_progress.pop();
    }

    fn current(&self) -> &BodySource {
        &self.bodies[self.in_progress.last().expect("ops are selected within a body").0].source
    }

    /// The type that the current function states for a value, if that is one of its arguments.
    fn stated_type(&self, value: Value) -> Option<TensorType> {
        let BodySource { function, block, .. } = *self.current();
        let index = self.module[block].arguments.iter().position(|&argument| argument == value)?;
        stated_argument_type(self.module, FuncOp::of(self.module, function?)?, index)
    }

    /// Whether the current function is the one that creates the kernels of all the others.
    fn is_in_kernel_init(&self) -> bool {
        self.current().name == KERNEL_INIT
    }

    /// The function that a symbol attribute names.
    fn callee(&self, symbol: Attr) -> Result<FunctionId, String> {
        let name = self.module.as_symbol(symbol).ok_or("expected the name of a function")?;
        let id = self.ids_of_functions.get(&name).copied();
        id.ok_or_else(|| format!("function @{} not defined", self.module.text(name)))
    }

    /// The function that a region of one block becomes.
    fn region(&mut self, region: Region) -> FunctionId {
        if let Some(&known) = self.ids_of_regions.get(&region) {
            return known;
        }
        let BodySource { name: parent, cost_threshold, .. } = self.current();
        let name = format!("{}.region{}", parent.split(".region").next().unwrap_or(parent), self.bodies.len());
        let id = self.add(BodySource {
            name,
            function: None,
            block: self.module[region][0],
            cost_threshold: *cost_threshold,
        });
        self.ids_of_regions.insert(region, id);
        id
    }

    /// What calling any one of `callees` directly amounts to, or `None` if one of them needs a frame.
    ///
    /// A callee that is still being lowered is recursive, and so is not direct.
    fn direct_calls(&mut self, callees: &[FunctionId]) -> Option<DirectCalls> {
        let mut worst = DirectCalls::default();
        for &callee in callees {
            if self.in_progress.len() <= MAX_DIRECT_DEPTH {
                self.lower_once(callee);
            }
            let own = self.bodies[callee.0].as_callee.filter(|own| own.depth <= MAX_DIRECT_DEPTH)?;
            worst = DirectCalls { cost: worst.cost.max(own.cost), depth: worst.depth.max(own.depth) };
        }
        Some(worst)
    }
}
