//! IR to [`Code`]: all the work that can be done once, when a program is loaded.

pub(crate) mod instructions;
mod invariants;
mod listing;
mod missing;
mod regions;
mod registers;
mod streams;

use std::rc::Rc;

use chainrt_core::error::Diagnostic;
use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::{Block, Module, Name, Op, Region, Value, ops};
use foldhash::{HashMap, HashSet};
use smallvec::{SmallVec, smallvec};

use self::invariants::Invariants;
use crate::analysis::dependencies::{self, Dependencies};
use crate::program::Kernels;
use crate::runtime::code::{Code, Function, FunctionId};
use instructions::{Probes, Selected, Selection, Tables};

pub(crate) use listing::Listing;
pub(crate) use missing::MissingKernels;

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

/// The state of lowering one module, which instruction selection reads and adds to.
pub(crate) struct Lowering<'a> {
    pub module: &'a Module,
    pub tables: Tables<'a>,
    optimizes: bool,
    probes: Probes,
    functions: HashMap<Name, FunctionId>,
    /// The functions and regions found so far, by id.
    bodies: Vec<Body>,
    regions: HashMap<Region, FunctionId>,
    /// For the body of a loop: its first iteration, and the later ones.
    iterations: HashMap<FunctionId, [FunctionId; 2]>,
    /// The values that constants and shapes decide. A later iteration is given some by the first.
    pub from_shapes: HashSet<Value>,
    current: usize,
    errors: Vec<Diagnostic>,
}

#[derive(Clone)]
struct Body {
    name: String,
    block: Block,
    cost_threshold: u64,
    /// For an iteration of a loop, with whether an earlier iteration has computed them.
    invariants: Option<(Rc<Invariants>, bool)>,
}

/// Lowers the functions of the outermost module. They get the first ids, in the order of the text.
pub(crate) fn lower(module: &Module, options: &LoadOptions, probes: Probes) -> Result<Code, Vec<Diagnostic>> {
    let (tables, optimizes) = (Tables::new(module, &options.kernels), !options.as_written && !probes.needs_each_op());
    let mut lowering = Lowering {
        module,
        tables,
        optimizes,
        probes,
        functions: HashMap::default(),
        bodies: Vec::new(),
        regions: HashMap::default(),
        iterations: HashMap::default(),
        from_shapes: HashSet::default(),
        current: 0,
        errors: Vec::new(),
    };
    for op in module.children(module.root) {
        if let Err(message) = lowering.declare(op) {
            lowering.refuse(op, message);
        }
    }
    let mut functions = Vec::new();
    while lowering.current < lowering.bodies.len() && lowering.errors.len() < MAX_ERRORS {
        functions.extend(lowering.function());
        lowering.current += 1;
    }
    if !lowering.errors.is_empty() {
        lowering.errors.truncate(MAX_ERRORS);
        return Err(lowering.errors);
    }
    let tables = lowering.tables;
    Ok(Code {
        functions,
        missing_kernels: MissingKernels::new(module, tables.missing_kernels),
        names_devices: tables.names_devices,
        layout: tables.layout,
        state: tables.state,
    })
}

impl Lowering<'_> {
    fn refuse(&mut self, op: Op, message: String) {
        self.errors.push(Diagnostic::error(&self.module.source_name, self.module[op].location.position, message));
    }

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
            [body] => {
                let stated =
                    [op, module.root].iter().find_map(|&op| module.as_integer(module.attr(op, "tfrt.cost_threshold")?));
                let cost_threshold =
                    stated.filter(|&threshold| threshold > 0).map_or(DEFAULT_COST_THRESHOLD, i64::unsigned_abs);
                let id = self.add(Body {
                    name: module.text(name).into_owned(),
                    block: body,
                    cost_threshold,
                    invariants: None,
                });
                self.functions.insert(name, id);
            }
            _ => return Err("multi-block regions cannot be emitted to BEF files, or run".to_owned()),
        }
        Ok(())
    }

    /// Whether the current function is the one that creates the kernels of all the others.
    pub fn is_in_kernel_init(&self) -> bool {
        self.bodies[self.current].name == chainrt_dialect::conventions::KERNEL_INIT
    }

    /// The function that a symbol attribute names.
    pub fn callee(&self, symbol: chainrt_dialect::Attr) -> Result<FunctionId, String> {
        let name = self.module.as_symbol(symbol).ok_or("expected the name of a function")?;
        self.functions.get(&name).copied().ok_or_else(|| format!("function @{} not defined", self.module.text(name)))
    }

    /// A region of one block becomes a function.
    pub fn region(&mut self, region: Region) -> FunctionId {
        if let Some(&known) = self.regions.get(&region) {
            return known;
        }
        let Body { name: parent, cost_threshold, .. } = &self.bodies[self.current];
        let name = format!("{}.region{}", parent.split(".region").next().unwrap_or(parent), self.bodies.len());
        let id =
            self.add(Body { name, block: self.module[region][0], cost_threshold: *cost_threshold, invariants: None });
        self.regions.insert(region, id);
        id
    }

    /// The functions for the first iteration of a `tfrt.while`, and for the later ones. Between them they may carry more
    /// values than `body` does, just before the condition.
    pub fn iterations(&mut self, body: FunctionId) -> [FunctionId; 2] {
        if let Some(&known) = self.iterations.get(&body) {
            return known;
        }
        let (original, tables) = (self.bodies[body.0].clone(), &mut self.tables);
        let found = self.optimizes.then(|| Invariants::of(self.module, original.block, |op| tables.is_pure_kernel(op)));
        let iterations = found.flatten().map(Rc::new).map_or([body; 2], |found| {
            [("first", false), ("later", true)].map(|(suffix, are_given)| {
                let (name, invariants) = (format!("{}.{suffix}", original.name), Some((Rc::clone(&found), are_given)));
                self.add(Body { name, invariants, ..original })
            })
        });
        self.iterations.insert(body, iterations);
        iterations
    }

    fn add(&mut self, body: Body) -> FunctionId {
        self.bodies.push(body);
        FunctionId(self.bodies.len() - 1)
    }

    fn function(&mut self) -> Option<Function> {
        let (module, Body { name, block: body, cost_threshold: threshold, invariants }) =
            (self.module, self.bodies[self.current].clone());
        // Its errors have been reported with the body as it is written.
        if invariants.is_some() && !self.errors.is_empty() {
            return None;
        }
        let given = invariants.as_ref().filter(|found| found.1).map(|found| &found.0);
        let (&terminator, ops) = module[body].ops.split_last()?;
        if !module.is(terminator, ops::RETURN) {
            self.refuse(terminator, "all functions need to have a tfrt.return".to_owned());
        }
        let (mut constants, mut units) = (Constants::default(), Vec::new());
        for &op in ops.iter().filter(|op| given.is_none_or(|given| !given.ops.contains(op))) {
            match instructions::select(self, op) {
                Ok(Selection::Constant(value)) => drop(constants.insert(module[op].results.at(0), value)),
                Ok(Selection::Step(selected)) => {
                    let source = invariants.as_ref().and_then(|found| found.0.item_products.get(&op).copied());
                    if let Some(unit) =
                        source.filter(|_| selected.is_plannable).and_then(|it| instructions::look_ahead(self, op, it))
                    {
                        units.push(unit);
                        continue;
                    }
                    let (operands, results) = (module[op].operands.clone(), module[op].results.iter().collect());
                    units.push(Unit {
                        ops: smallvec![op],
                        operands,
                        results,
                        selected: self.probes.attach(module, op, selected),
                    });
                }
                Err(message) => self.refuse(op, message),
            }
        }
        if !self.errors.is_empty() {
            return None;
        }
        let (arguments, returned) = (&mut module[body].arguments.clone(), &mut module[terminator].operands.clone());
        arguments.extend(given.iter().flat_map(|given| &given.values));
        if let Some((invariants, _)) = &invariants {
            returned.insert_from_slice(returned.len() - 1, &invariants.values);
        }
        if self.optimizes {
            units = regions::form(self, units, &constants, returned);
        }
        let cost = |&op: &Op| {
            module
                .attr(op, "_tfrt_cost")
                .and_then(|cost| module.as_integer(cost))
                .map_or(1, |cost| cost.max(1).unsigned_abs())
        };
        let weight = |unit: &Unit| streams::Weight {
            // Plain arithmetic is either too small to hand to another thread, or large enough to share itself out.
            cost: unit.ops.iter().filter(|_| unit.selected.shortcut.is_none()).map(cost).fold(0, u64::saturating_add),
            may_wait: unit.selected.may_wait,
        };
        let plan = match self.probes.shuffles {
            true => streams::one_each(units.len()),
            false => {
                streams::cut(&Unit::dependencies(&units), &units.iter().map(weight).collect::<Vec<_>>(), threshold)
            }
        };
        Some(registers::Body { arguments, returned, constants }.assemble(name, plan, units))
    }
}

fn has_kernel(module: &Module, op: Op, name: &str) -> bool {
    let stated = module.attr(op, "op_name").and_then(|stated| module.as_bytes(stated));
    stated.is_some_and(|stated| stated.strip_prefix(b"tf.").unwrap_or(stated) == name.as_bytes())
}

/// The values of a function that are known at load time.
pub(crate) type Constants = indexmap::IndexMap<Value, crate::runtime::Value, foldhash::fast::RandomState>;

/// What becomes one step: an op, or a region of them.
pub(crate) struct Unit {
    pub ops: SmallVec<[Op; 1]>,
    pub operands: SmallVec<[Value; 4]>,
    pub results: SmallVec<[Value; 2]>,
    pub selected: Selected,
}

impl Unit {
    fn dependencies(units: &[Self]) -> Dependencies {
        dependencies::of(units.iter().map(|unit| (&unit.operands[..], unit.results.iter().copied())))
    }
}
