//! Proving that each row of an entry's results depends on just the same row of its inputs.
//!
//! The claim is this: if a call on several requests' rows succeeds, each request's rows of its results are what a call
//! on that request alone gives, but for the order of sums. The first size of every input is the symbol `batch`. Each
//! value is classed by how it relates to the rows, from the axes that each op [maps](chainrt_core::kernel::AxisQuery).
//! Whatever has no rule is [`Rows::Mixed`], which stands in the way only if it reaches a result, a check or a condition.

mod control;
mod kernels;

use std::cell::Cell;
use std::rc::Rc;

use chainrt_core::kernel::{Dim, Int};
use chainrt_dialect::views::ExecuteOp;
use chainrt_dialect::{Module, Op, Type, Value};
use chainrt_kernels::scalar::Binary;
use foldhash::HashMap;

use super::control::Functions;
use super::flow::{EntryFacts, Known, Summary};
use super::shapes::Sizes;

/// A proof gives up after it has looked at this many ops, and this many more for each op of the module.
const EXTRA_WORK: usize = 1 << 20;
const WORK_PER_OP: usize = 16;

/// The op that stands in the way of a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Obstacle {
    pub op: Op,
    /// What the op does, as the rest of a sentence that begins with its name.
    pub reason: &'static str,
}

type Proved<T> = Result<T, Obstacle>;

/// Where the rows lie in a tensor: its size along `axis` is `outer * batch * inner`, with the rows in the middle.
/// No other size depends on the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct RowAxis {
    axis: usize,
    outer: Dim,
}

/// How a value relates to the rows of the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rows {
    /// The value is the same whatever rows the batch has, and however many.
    Shared,
    /// The value is a few integers, which are computed from the number of rows.
    Sizes,
    /// Each row has its own slices of the tensor.
    Along(RowAxis),
    /// The value is a scalar that is true if something holds of every row. Values of one number are the same value.
    TrueOfAll(usize),
    /// The value is a list that has no items yet. Its length is the number of rows, or else is shared.
    Blank {
        has_item_for_each_row: bool,
    },
    /// The value is a list of a shared length that has no items yet. Their stated shape has the rows along this axis.
    BlankWithRowsAlong(usize),
    /// The value is a list of a shared length, in each of whose items the rows lie so.
    Items(RowAxis),
    /// The value is a list, each of whose items belongs to the row of its index.
    ItemForEachRow,
    /// In a loop over the rows, the value is the index of the current one, plus this.
    Index(u8),
    /// In a loop over the rows, the value says whether another row follows.
    HasNext,
    /// In a loop over the rows, the value depends on the current one alone.
    OfCurrentRow,
    Mixed(Obstacle),
}

impl Rows {
    /// The class of the inputs, and of results that can be shared out again.
    fn along_first_axis() -> Self {
        Self::Along(RowAxis { axis: 0, outer: 1.into() })
    }

    fn obstacle(self) -> Option<Obstacle> {
        if let Self::Mixed(obstacle) = self { Some(obstacle) } else { None }
    }

    /// What holds of a value that is either this or `other`, by a choice of `op` that is the same for all rows.
    fn join(self, other: Self, op: Op) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Mixed(_), _) => self,
            (_, Self::Mixed(_)) => other,
            (Self::Blank { has_item_for_each_row }, filled) | (filled, Self::Blank { has_item_for_each_row }) => {
                match filled {
                    Self::ItemForEachRow if has_item_for_each_row => filled,
                    Self::Items(_) | Self::Shared if !has_item_for_each_row => filled,
                    _ => mixed(op, "may give lists of different kinds"),
                }
            }
            (Self::BlankWithRowsAlong(axis), Self::Items(rows))
            | (Self::Items(rows), Self::BlankWithRowsAlong(axis))
                if axis == rows.axis =>
            {
                Self::Items(rows)
            }
            (Self::Shared, Self::OfCurrentRow) | (Self::OfCurrentRow, Self::Shared) => Self::OfCurrentRow,
            _ => mixed(op, "may give values whose rows lie differently"),
        }
    }
}

fn mixed(op: Op, reason: &'static str) -> Rows {
    Rows::Mixed(Obstacle { op, reason })
}

/// Proves it of `function`, whose inputs were followed as [sharing their rows](super::flow::OpenSizes::ShareRows).
pub(crate) fn prove_independent(module: &Module, function: Op, facts: &EntryFacts) -> Proved<()> {
    let has_rows =
        |dims: Option<&[Dim]>| facts.batch.is_some() && dims.and_then(<[Dim]>::first) == facts.batch.as_ref();
    let (Some(batch), true) =
        (facts.batch, facts.inputs.iter().all(|ty| has_rows(ty.as_ref().and_then(|ty| ty.dims()))))
    else {
        return Err(Obstacle { op: function, reason: "has an input whose type does not leave the first size open" });
    };
    let mut prover = Prover {
        module,
        functions: Functions::of(module, module.root),
        sizes: &facts.sizes,
        batch,
        work_left: EXTRA_WORK + WORK_PER_OP * module.walk(module.root).count(),
        flag_count: Cell::new(0),
    };
    let block = &module[facts.summary.block];
    let is_tensor = |value: Value| module[value].ty == Type::TENSOR;
    let arguments: Vec<Rows> =
        block.arguments.iter().map(|&it| if is_tensor(it) { Rows::along_first_axis() } else { Rows::Shared }).collect();
    let results = prover.follow(&facts.summary, &arguments)?;
    let terminator = block.ops[block.ops.len() - 1];
    for (&value, rows) in
        module[terminator].operands.iter().zip(results).filter(|(value, _)| module[**value].ty != Type::CHAIN)
    {
        let dims = facts.summary.values.get(&value).and_then(|known| known.ty.as_ref()?.dims());
        if rows != Rows::along_first_axis() || !has_rows(dims) {
            let op = module.defining_op(value).unwrap_or(terminator);
            return Err(rows
                .obstacle()
                .unwrap_or(Obstacle { op, reason: "gives a result that has not one row for each row of the inputs" }));
        }
    }
    Ok(())
}

struct Prover<'a> {
    module: &'a Module,
    functions: Functions,
    sizes: &'a Sizes,
    batch: Dim,
    work_left: usize,
    flag_count: Cell<usize>,
}

/// One walk through a block.
struct Frame<'a> {
    summary: &'a Summary,
    rows: HashMap<Value, Rows>,
}

impl Frame<'_> {
    fn known(&self, value: Value) -> Rc<Known> {
        self.summary.values.get(&value).cloned().unwrap_or_default()
    }

    fn rows_of(&self, values: &[Value]) -> Vec<Rows> {
        values.iter().map(|value| self.rows[value]).collect()
    }
}

impl Prover<'_> {
    /// Gives the classes of a block's results, for those of its arguments.
    fn follow(&mut self, summary: &Summary, arguments: &[Rows]) -> Proved<Vec<Rows>> {
        let module = self.module;
        let block = &module[summary.block];
        let (&terminator, ops) = block.ops.split_last().expect("a block that runs ends in a return");
        self.work_left = self.work_left.saturating_sub(block.ops.len());
        // The summary of a recursive call has no values.
        if self.work_left == 0 || block.arguments.iter().any(|argument| !summary.values.contains_key(argument)) {
            return Err(Obstacle {
                op: terminator,
                reason: "is in a function that is too deep or too large to follow",
            });
        }
        let mut frame =
            Frame { summary, rows: block.arguments.iter().copied().zip(arguments.iter().copied()).collect() };
        for &op in ops {
            let results = if let Some(execute) = ExecuteOp::of(module, op) {
                let outputs = self.follow_kernel(&frame, execute)?;
                execute.has_chain().then_some(Rows::Shared).into_iter().chain(outputs).collect()
            } else if let Some(control) = self.functions.control(module, op) {
                self.follow_control(&frame, op, &control)?
            } else {
                vec![self.follow_dialect_op(&frame, op); module[op].results.len()]
            };
            for (result, rows) in module[op].results.iter().zip(results) {
                frame.rows.insert(result, if module[result].ty == Type::CHAIN { Rows::Shared } else { rows });
            }
        }
        Ok(frame.rows_of(&module[terminator].operands))
    }

    /// The class of every result of an op that runs no kernel and no block.
    fn follow_dialect_op(&self, frame: &Frame<'_>, op: Op) -> Rows {
        let module = self.module;
        let operands = frame.rows_of(&module[op].operands);
        let name = module[op].def.map_or("", |def| def.name.trim_start_matches("tfrt_fallback_async."));
        match (name, &operands[..]) {
            ("copy_if_small" | "chainrt.device_put" | "chainrt.device_get", &[copied]) => copied,
            ("tfrt.alias.value", &[_, aliased]) => aliased,
            ("predicate", &[tested]) if !matches!(tested, Rows::Along(_)) => tested,
            _ if module[op].def.is_none() => mixed(op, "is not known"),
            _ => self.of_whole_operands(op, &operands),
        }
    }

    /// The class of the results of an op of which nothing is known but that they depend on its operands alone.
    fn of_whole_operands(&self, op: Op, operands: &[Rows]) -> Rows {
        let is_shared = |rows: &Rows| matches!(rows, Rows::Shared | Rows::Blank { has_item_for_each_row: false });
        if operands.iter().all(is_shared) {
            Rows::Shared
        } else if operands.iter().all(|rows| is_shared(rows) || *rows == Rows::OfCurrentRow) {
            Rows::OfCurrentRow
        } else if let Some(earlier) = operands.iter().find_map(|rows| rows.obstacle()) {
            Rows::Mixed(earlier)
        } else if operands
            .iter()
            .any(|rows| matches!(rows, Rows::Sizes | Rows::BlankWithRowsAlong(_) | Rows::Index(_) | Rows::HasNext))
        {
            mixed(op, "depends on how many rows the batch has")
        } else {
            mixed(op, "may combine different rows")
        }
    }

    /// An op makes another value each time that it runs, so each of its flags has a number of its own.
    fn new_flag(&self) -> Rows {
        Rows::TrueOfAll(self.flag_count.replace(self.flag_count.get() + 1))
    }

    /// The integer that is 1 if the batch has any rows, as every batch does.
    fn has_any_rows(&self) -> Int {
        self.sizes.apply(Binary::Less, Int::Known(0), self.batch.into())
    }
}
