//! IR to [`Code`]: all the work that can be done once, when a program is loaded.
//!
//! Each function goes through these stages. [`select`] gives every op an instruction. [`regions`] joins runs of pure
//! ops for the optimiser. [`streams`] cuts what results into runs for one thread, and [`registers`] places the values.

mod function;
mod invariants;
mod listing;
mod missing;
mod regions;
mod registers;
mod select;
mod streams;

use std::rc::Rc;

use chainrt_core::error::Diagnostic;
use chainrt_dialect::conventions::KERNEL_INIT;
use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::{Attr, Block, Module, Name, Op, Region, Value, ops};
use foldhash::{HashMap, HashSet};
use function::{Constants, Unit};
use invariants::Invariants;
pub(crate) use listing::Listing;
pub(crate) use missing::MissingKernels;
pub(crate) use select::Probes;
use select::Tables;

use crate::program::Kernels;
use crate::runtime::code::{Code, Function, FunctionId};
use crate::runtime::instructions::loops::Bodies;

/// How a module becomes a [`Program`](crate::Program).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The kernels that its ops may name.
    pub kernels: Kernels,
    /// Dispatches every op as it is written, with no folding or fusion: the command's `-O0`.
    pub as_written: bool,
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
    probes: Probes,
    /// The functions and regions found so far, by id.
    bodies: Vec<Body>,
    ids_of_functions: HashMap<Name, FunctionId>,
    ids_of_regions: HashMap<Region, FunctionId>,
    /// For the body of a `tfrt.while`, the functions that run in its place.
    loop_bodies: HashMap<FunctionId, Bodies>,
    /// The values that constants and shapes decide. A later iteration is given some by the first.
    from_shapes: HashSet<Value>,
    /// The bodies that are being lowered. A caller waits here while its callee is lowered, to learn if that is direct.
    in_progress: Vec<FunctionId>,
    stream_count: usize,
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
    block: Block,
    cost_threshold: u64,
    /// For a copy of a loop's body, what the first iteration hoists.
    hoisted: Option<Hoisted>,
}

#[derive(Clone)]
struct Hoisted {
    invariants: Rc<Invariants>,
    /// Whether this is the body of the later iterations, which is given the invariant values.
    are_given: bool,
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
pub(crate) fn lower(module: &Module, options: &LoadOptions, probes: Probes) -> Result<Lowered, Vec<Diagnostic>> {
    let mut lowering = Lowering {
        module,
        tables: Tables::new(module, &options.kernels),
        optimizes: !options.as_written && !probes.needs_each_op(),
        probes,
        bodies: Vec::new(),
        ids_of_functions: HashMap::default(),
        ids_of_regions: HashMap::default(),
        loop_bodies: HashMap::default(),
        from_shapes: HashSet::default(),
        in_progress: Vec::new(),
        stream_count: 0,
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
    let Lowering { tables, bodies, stream_count, mut errors, .. } = lowering;
    if !errors.is_empty() {
        errors.truncate(MAX_ERRORS);
        return Err(errors);
    }
    let functions = bodies.into_iter().filter_map(|body| body.function).collect();
    let Tables { layout, names_devices, state, missing_kernels, .. } = tables;
    let code = Code { functions, layout, names_devices, stream_count, state };
    Ok(Lowered { code, missing_kernels: MissingKernels::new(module, missing_kernels) })
}

impl Lowering<'_> {
    fn refuse(&mut self, op: Op, message: String) {
        self.errors.push(Diagnostic::error(&self.module.source_name, self.module[op].location.position, message));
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
                let id =
                    self.add(BodySource { name: module.text(name).into_owned(), block, cost_threshold, hoisted: None });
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
            block: self.module[region][0],
            cost_threshold: *cost_threshold,
            hoisted: None,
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

    /// The functions that run in the place of the body of a `tfrt.while`. Between them they may carry more values than
    /// `body` does, just before the condition.
    fn loop_bodies(&mut self, body: FunctionId) -> Bodies {
        if let Some(&known) = self.loop_bodies.get(&body) {
            return known;
        }
        let original = self.bodies[body.0].source.clone();
        let mut bodies = Bodies { first: body, later: body };
        if self.optimizes
            && let Some(invariants) = Invariants::of(self.module, original.block, |op| self.tables.pure_kernel(op))
        {
            let invariants = Rc::new(invariants);
            let mut copy = |suffix, are_given| {
                let name = format!("{}.{suffix}", original.name);
                let hoisted = Some(Hoisted { invariants: Rc::clone(&invariants), are_given });
                self.add(BodySource { name, hoisted, ..original })
            };
            bodies = Bodies { first: copy("first", false), later: copy("later", true) };
        }
        self.loop_bodies.insert(body, bodies);
        bodies
    }
}
