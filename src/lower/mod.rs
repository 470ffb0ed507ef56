//! IR to [`Code`]: all the work that can be done once, when a program is loaded.

mod listing;
mod regions;
mod registers;
mod streams;

use chainrt_dialect::{Block, Module, Name, Op, Region, Value, ops};
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

pub(crate) use listing::Listing;

use crate::analysis::dependencies::{self, Dependencies};
use crate::diagnostic::Diagnostic;
use crate::instructions::{self, Selected, Selection, Tables};
use crate::limits::MAX_ERRORS;
use crate::program::LoadOptions;
use crate::runtime::code::{Code, Function, FunctionId};

/// Streams that cost less than this are not worth handing to another thread. The unit is an element of an operand.
const DEFAULT_COST_THRESHOLD: u64 = 1000;

/// The state of lowering one module, which instruction selection reads and adds to.
pub(crate) struct Lowering<'a> {
    pub module: &'a Module,
    pub tables: Tables<'a>,
    optimizes: bool,
    functions: HashMap<Name, FunctionId>,
    /// The functions and regions found so far, by id: a name, the body and the cost threshold.
    bodies: Vec<(String, Block, u64)>,
    current: usize,
    errors: Vec<Diagnostic>,
}

/// Lowers the functions of the outermost module. They get the first ids, in the order of the text.
pub(crate) fn lower(module: &Module, options: &LoadOptions) -> Result<Code, Vec<Diagnostic>> {
    let (tables, optimizes) = (Tables::new(module, &options.kernels), !options.as_written);
    let mut lowering = Lowering {
        module,
        tables,
        optimizes,
        functions: HashMap::default(),
        bodies: Vec::new(),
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
        layout: tables.layout,
        names_devices: tables.names_devices,
        missing_kernels: tables.missing_kernels(),
    })
}

/// The `func.func`s that [`lower`] gives the first ids.
pub(crate) fn defined_functions(module: &Module) -> impl Iterator<Item = Op> {
    module.children(module.root).filter(|&op| module.is(op, ops::FUNC) && module.body(op).is_some())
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
                let threshold =
                    stated.filter(|&threshold| threshold > 0).map_or(DEFAULT_COST_THRESHOLD, i64::unsigned_abs);
                self.functions.insert(name, FunctionId(self.bodies.len()));
                self.bodies.push((module.text(name).into_owned(), body, threshold));
            }
            _ => return Err("multi-block regions cannot be emitted to BEF files, or run".to_owned()),
        }
        Ok(())
    }

    /// The function that a symbol attribute names.
    pub fn callee(&self, symbol: chainrt_dialect::Attr) -> Result<FunctionId, String> {
        let name = self.module.as_symbol(symbol).ok_or("expected the name of a function")?;
        self.functions.get(&name).copied().ok_or_else(|| format!("function @{} not defined", self.module.text(name)))
    }

    /// A region of one block becomes a function.
    pub fn region(&mut self, region: Region) -> FunctionId {
        let (parent, _, threshold) = &self.bodies[self.current];
        let name = format!("{}.region{}", parent.split(".region").next().unwrap_or(parent), self.bodies.len());
        self.bodies.push((name, self.module[region][0], *threshold));
        FunctionId(self.bodies.len() - 1)
    }

    fn function(&mut self) -> Option<Function> {
        let (module, (name, body, threshold)) = (self.module, self.bodies[self.current].clone());
        let (&terminator, ops) = module[body].ops.split_last()?;
        if !module.is(terminator, ops::RETURN) {
            self.refuse(terminator, "all functions need to have a tfrt.return".to_owned());
        }
        let (mut constants, mut units) = (Constants::default(), Vec::new());
        for &op in ops {
            match instructions::select(self, op) {
                Ok(Selection::Constant(value)) => drop(constants.insert(module[op].results.at(0), value)),
                Ok(Selection::Step(selected)) => {
                    let (operands, results) = (module[op].operands.clone(), module[op].results.iter().collect());
                    units.push(Unit { ops: smallvec![op], operands, results, selected });
                }
                Err(message) => self.refuse(op, message),
            }
        }
        if !self.errors.is_empty() {
            return None;
        }
        let returned = &module[terminator].operands;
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
        let plan = streams::cut(&Unit::dependencies(&units), &units.iter().map(weight).collect::<Vec<_>>(), threshold);
        Some(registers::Body { arguments: &module[body].arguments, returned, constants }.assemble(name, plan, units))
    }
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
