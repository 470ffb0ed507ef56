//! The verifier. It reports the first fault of each op, and checks:
//!
//! - that each op is of a known dialect, and has the operands, results, attributes and regions of its definition
//!   (`signature`);
//! - the further rules that the definition names (`attributes`, `callees`, `regions`);
//! - that terminators end blocks, and that each value is defined before its uses and within reach of them
//!   (`structure`).

mod attributes;
mod callees;
mod regions;
mod signature;
mod structure;

use foldhash::HashMap;

use crate::limits::MAX_ERRORS;
use crate::ops::{self, Rule, Syntax};
use crate::{Module, Name, Op, Position, Type};

/// A broken rule, at the op that breaks it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Violation {
    pub position: Position,
    pub message: String,
    pub note: Option<(Position, String)>,
}

/// What the verifier needs besides the module.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub allow_unregistered_dialects: bool,
    /// Whether to check the ops that are only [`Syntax::Kernel`]s too, as a program that is to run needs.
    pub check_kernels: bool,
    /// Spells a type for a message.
    pub spell: &'a dyn Fn(Type) -> String,
}

/// The violations in the module, in the order of the text. Past [`MAX_ERRORS`] some are left out.
pub fn verify(module: &Module, options: Options<'_>) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut symbol_tables: Vec<HashMap<Name, Op>> = vec![HashMap::default()];
    let mut stack = vec![(module.root, None, 0)];
    while let Some((op, parent, mut table)) = stack.pop() {
        let subject = Subject { module, options, op, parent, symbols: &symbol_tables[table] };
        violations.extend(subject.check().err());
        // Later ops could only be reported after these, and looking for near names takes time.
        if violations.len() > MAX_ERRORS {
            break;
        }
        if module.is(op, ops::MODULE) {
            let symbols = module.children(op).rev().filter_map(|child| Some((module.symbol_name(child)?, child)));
            symbol_tables.push(symbols.collect());
            table = symbol_tables.len() - 1;
        }
        stack.extend(module.children(op).rev().map(|child| (child, Some(op), table)));
    }
    structure::check(module, &mut violations);
    violations.sort_by_key(|violation| violation.position);
    violations.dedup_by(|a, b| a.position == b.position && a.position != Position::default());
    violations
}

type Checked<T = ()> = Result<T, Violation>;

/// A violation at `op`, in MLIR's form: `'NAME' op MESSAGE`.
fn violation(module: &Module, op: Op, message: impl std::fmt::Display) -> Violation {
    let message = format!("'{}' op {message}", module.text(module[op].name));
    Violation { position: module[op].location.position, message, note: None }
}

impl Violation {
    fn with_note(self, position: Position, note: &str) -> Self {
        Self { note: Some((position, note.to_owned())), ..self }
    }
}

/// The op being checked, with its surroundings.
struct Subject<'a> {
    module: &'a Module,
    options: Options<'a>,
    op: Op,
    parent: Option<Op>,
    symbols: &'a HashMap<Name, Op>,
}

impl Subject<'_> {
    fn check(&self) -> Checked {
        let Some(def) = self.module[self.op].def else { return self.check_unregistered() };
        if def.syntax == Syntax::Kernel && !self.options.check_kernels {
            return Ok(());
        }
        self.check_signature(def)?;
        def.rules.iter().try_for_each(|&rule| self.check_rule(rule))
    }

    fn check_unregistered(&self) -> Checked {
        let name = self.module.text(self.module[self.op].name);
        let dialect = ops::dialect_of(&name);
        let message = if ops::accepts_unknown_ops(dialect) {
            return Ok(());
        } else if ops::is_known_dialect(dialect) && !matches!(dialect, "builtin" | "func") {
            format!(
                "unregistered operation '{name}' found in dialect ('{dialect}') that does not allow unknown operations"
            )
        } else if self.options.allow_unregistered_dialects {
            return Ok(());
        } else {
            format!("operation '{name}' is of an unregistered dialect{}", ops::unregistered_dialect_hint(dialect))
        };
        Err(self.bare_violation(message))
    }

    fn check_rule(&self, rule: Rule) -> Checked {
        match rule {
            Rule::OpAttrs => self.check_op_attrs(),
            Rule::OpFuncAttrs => self.check_op_func_attrs(),
            Rule::PositiveCost => self.check_cost(),
            Rule::OneResultEach => self.check_one_result_each(),
            Rule::OneResultPerIndex => self.check_one_result_per_index(),
            Rule::FillsShape => self.check_fills_shape(),
            Rule::Allocator => self.check_allocator(),
            Rule::Module => self.check_module(),
            Rule::Function => self.check_function(),
            Rule::Return => self.check_return(),
            Rule::Call => self.check_call(),
            Rule::Cond => self.check_cond(),
            Rule::Case => self.check_case(),
            Rule::While => self.check_while(&[]),
            Rule::HoistedWhile => self.check_hoisted_while(),
            Rule::BatchFunction => self.check_batch_function(),
            Rule::CoreCond => self.check_core_cond(),
            Rule::CoreWhile => self.check_core_while(),
            Rule::If => self.check_if(),
            Rule::Repeat => self.check_repeat(),
            Rule::ParallelFor => self.check_parallel_for(),
            Rule::ParallelCall => self.check_parallel_call(),
            Rule::DoAsync => self.check_do_async(),
            Rule::Benchmark => self.check_benchmark(),
        }
    }

    fn violation(&self, message: impl std::fmt::Display) -> Violation {
        violation(self.module, self.op, message)
    }

    /// A violation whose message lacks the op's name, as a few of upstream's do.
    fn bare_violation(&self, message: String) -> Violation {
        Violation { position: self.module[self.op].location.position, message, note: None }
    }

    fn require(&self, condition: bool, message: impl std::fmt::Display) -> Checked {
        if condition { Ok(()) } else { Err(self.violation(message)) }
    }

    fn spell(&self, ty: Type) -> String {
        (self.options.spell)(ty)
    }

    /// The operand types from position `start` on.
    fn operand_types_from(&self, start: usize) -> Vec<Type> {
        self.module.operand_types(self.op).skip(start).collect()
    }

    fn result_types(&self) -> Vec<Type> {
        self.module.result_types(self.op).collect()
    }
}
