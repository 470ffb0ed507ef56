//! How the results of one kernel relate to the rows, given how its operands do.

use std::rc::Rc;

use chainrt_core::kernel::{AxisQuery, Cut, Dim, Effect, Fact, Instance, Int, ListOp, Primitive, Reducer, TensorType};
use chainrt_dialect::Op;
use chainrt_dialect::views::ExecuteOp;
use chainrt_kernels::scalar::Binary;

use super::{Frame, Obstacle, Proved, Prover, RowAxis, Rows, mixed};
use crate::DType;
use crate::analysis::flow::Known;
use crate::analysis::shapes::Operand;

/// An `executeop`, with all that is known of it.
struct Subject<'a> {
    op: Op,
    kernel: &'a Instance,
    primitive: Option<Primitive>,
    rows: &'a [Rows],
    known: &'a [Rc<Known>],
    /// There are none unless the dtype of every operand is known.
    facts: &'a [Fact<'a>],
}

impl Subject<'_> {
    fn dims(&self, operand: usize) -> Option<&[Dim]> {
        dims_of(&self.known[operand])
    }
}

fn dims_of(known: &Known) -> Option<&[Dim]> {
    known.ty.as_ref()?.dims()
}

impl Prover<'_> {
    pub(super) fn follow_kernel(&self, frame: &Frame<'_>, execute: ExecuteOp<'_>) -> Proved<Vec<Rows>> {
        let op = execute.op();
        let refuse = |reason| Err(Obstacle { op, reason });
        let Some(kernel) = frame.summary.kernels.get(&op) else { return refuse("has no kernel") };
        let rows = frame.rows_of(execute.inputs());
        if kernel.def.waits
            || !matches!(kernel.def.effect, Effect::None | Effect::Names | Effect::Reads | Effect::Checks)
        {
            return refuse("has effects");
        }
        if kernel.def.check_arity(rows.len()).is_err() {
            return refuse("has the wrong number of operands");
        }
        // A check that passes for the batch must pass for each request. What it would print does not matter.
        if kernel.def.effect == Effect::Checks {
            match rows[0] {
                Rows::Shared | Rows::TrueOfAll(_) | Rows::OfCurrentRow | Rows::Along(_) => {}
                Rows::Mixed(obstacle) => return Err(obstacle),
                _ => return refuse("checks how many rows the batch has"),
            }
        }
        let known: Vec<Rc<Known>> = execute.inputs().iter().map(|&input| frame.known(input)).collect();
        let operands: Option<Vec<Operand<'_>>> = known
            .iter()
            .map(|known| Some(known.as_operand(known.ty.clone()?).for_rule_of(kernel, self.sizes)))
            .collect();
        let mut facts: Vec<Fact<'_>> = operands.iter().flatten().map(Operand::fact).collect();
        // A kernel may be asked about its operands only once they have passed its rule.
        if kernel.result_types(&mut facts).is_err() {
            facts.clear();
        }
        let primitive = if facts.is_empty() { kernel.fixed_primitive(rows.len()) } else { kernel.primitive(&facts) };
        let subject = Subject { op, kernel, primitive, rows: &rows, known: &known, facts: &facts };
        let classify = |(index, result)| self.classify(&subject, index, &frame.known(result));
        Ok(execute.outputs().iter().enumerate().map(classify).collect())
    }

    fn classify(&self, subject: &Subject<'_>, index: usize, result: &Known) -> Rows {
        if let Some(rows) = self.by_primitive(subject, index, result) {
            return rows;
        }
        let whole = self.of_whole_operands(subject.op, subject.rows);
        let is_slicewise = |rows: &Rows| matches!(rows, Rows::Shared | Rows::Sizes | Rows::Along(_));
        if whole == Rows::Shared || !subject.rows.iter().all(is_slicewise) {
            return whole;
        }
        if subject.rows.iter().any(|rows| matches!(rows, Rows::Along(_))) {
            return self.along_mapped_axis(subject, index, result).unwrap_or_else(|reason| mixed(subject.op, reason));
        }
        let is_arithmetic = result.ints.is_some() || result.constant.is_some();
        self.repeated(subject, result).or_else(|| is_arithmetic.then(|| self.of_sizes(result))).unwrap_or(whole)
    }

    /// The class of integers that are computed from shapes.
    fn of_sizes(&self, known: &Known) -> Rows {
        let is_shared = |&int: &Int| int == self.has_any_rows() || !self.sizes.mentions(int, self.batch);
        let are_shared = known.constant.is_some() || known.ints.as_ref().is_some_and(|ints| ints.iter().all(is_shared));
        if are_shared { Rows::Shared } else { Rows::Sizes }
    }

    /// The rules that need more than a mapping of axes.
    fn by_primitive(&self, subject: &Subject<'_>, index: usize, result: &Known) -> Option<Rows> {
        use Rows::*;
        let is = |operand: usize, int: Int| subject.known[operand].as_int() == Some(int);
        let is_scalar = dims_of(result).is_some_and(<[Dim]>::is_empty);
        Some(match (subject.primitive.as_ref()?, subject.rows) {
            (Primitive::Identity, rows) => rows[index],
            (Primitive::Measure(_), rows) => match rows[index] {
                Along(_) => self.of_sizes(result),
                Sizes if subject.dims(index).is_some_and(|dims| Dim::to_sizes(dims).is_ok()) => Shared,
                other => self.of_whole_operands(subject.op, &[other]),
            },
            (Primitive::View, &[Along(rows), ref steering @ ..]) => {
                self.through_view(subject, rows, steering, result)?
            }
            (Primitive::View, &[flag @ (TrueOfAll(_) | HasNext)]) if is_scalar => flag,
            (Primitive::Reduce { reducer: Reducer::Min, .. }, [Along(_) | TrueOfAll(_), Shared])
                if is_scalar && result.ty.as_ref()?.dtype() == DType::Bool =>
            {
                self.new_flag()
            }
            (Primitive::Binary(Binary::And), [TrueOfAll(_), TrueOfAll(_) | Shared] | [Shared, TrueOfAll(_)])
                if is_scalar =>
            {
                self.new_flag()
            }
            (Primitive::Binary(Binary::And), [HasNext, HasNext]) => HasNext,
            (Primitive::Binary(Binary::Add), [Index(0), Shared]) if is_scalar && is(1, Int::Known(1)) => Index(1),
            (Primitive::Binary(Binary::Less), [Index(1), Sizes]) if is_scalar && is(1, self.batch.into()) => HasNext,
            (Primitive::Gather { axis, batch_rank: 0 }, &[Along(rows), Index(0), ref steering @ ..])
                if steering.iter().all(|&it| it == Shared) && self.is_one_slice_each(subject.dims(0)?, rows, *axis) =>
            {
                OfCurrentRow
            }
            // The cells of a block lie outside the batch.
            (Primitive::SpaceToBatch(blocking), &[Along(RowAxis { axis: 0, outer }), Shared, Shared]) => {
                Along(RowAxis {
                    axis: 0,
                    outer: self.sizes.times(outer, Dim::product(Dim::from_sizes(&blocking.sizes))),
                })
            }
            (Primitive::BatchToSpace(blocking), &[Along(RowAxis { axis: 0, outer }), Shared, Shared]) => {
                Along(RowAxis {
                    axis: 0,
                    outer: self.sizes.exact_quotient(outer, Dim::product(Dim::from_sizes(&blocking.sizes)))?,
                })
            }
            (&Primitive::List(op), _) => self.through_list(subject, op)?,
            _ => return None,
        })
    }

    /// Whether each row is one slice along `axis`.
    fn is_one_slice_each(&self, dims: &[Dim], rows: RowAxis, axis: usize) -> bool {
        rows.axis == axis && dims[axis] == self.batch
    }

    fn through_list(&self, subject: &Subject<'_>, op: ListOp) -> Option<Rows> {
        use Rows::*;
        let stated_axis = |operand: usize| self.only_axis_with_batch(subject.known[operand].ints.as_ref()?);
        // An item that was never set is zeros of the shape that an operand states.
        let agrees =
            |operand: usize, rows: RowAxis| subject.rows[operand] == Shared || stated_axis(operand) == Some(rows.axis);
        Some(match (op, subject.rows) {
            (ListOp::FromTensor, &[Along(rows), Shared | Sizes]) => match rows.axis.checked_sub(1) {
                Some(axis) => Items(RowAxis { axis, ..rows }),
                None => self.is_one_slice_each(subject.dims(0)?, rows, 0).then_some(ItemForEachRow)?,
            },
            (ListOp::Reserve, [Shared, Shared]) => Blank { has_item_for_each_row: false },
            (ListOp::Reserve, [Sizes, Shared]) => BlankWithRowsAlong(stated_axis(0)?),
            (ListOp::Reserve, [Shared, Sizes]) if subject.known[1].as_int() == Some(self.batch.into()) => {
                Blank { has_item_for_each_row: true }
            }
            (ListOp::Item, &[Items(rows), Shared, Shared | Sizes]) if agrees(2, rows) => Along(rows),
            (ListOp::Item, [ItemForEachRow, Index(0), Shared]) => OfCurrentRow,
            (ListOp::SetItem, &[list, Shared, Along(rows)]) if list.join(Items(rows), subject.op) == Items(rows) => {
                Items(rows)
            }
            (
                ListOp::SetItem,
                [ItemForEachRow | Blank { has_item_for_each_row: true }, Index(0), OfCurrentRow | Shared],
            ) => ItemForEachRow,
            (ListOp::Stack, &[Items(rows), Shared | Sizes]) if agrees(1, rows) => {
                Along(RowAxis { axis: rows.axis + 1, ..rows })
            }
            (ListOp::Stack, [ItemForEachRow, Shared]) => Rows::along_first_axis(),
            _ => return None,
        })
    }

    /// The only axis whose size depends on the batch, if that size is a multiple of `batch`.
    fn axis_with_batch(&self, dims: &[Dim]) -> Option<usize> {
        let axis = self.only_axis_with_batch(dims)?;
        let per_row = self.sizes.exact_quotient(dims[axis], self.batch)?;
        (!self.sizes.mentions(per_row.into(), self.batch)).then_some(axis)
    }

    /// A view keeps the order of the elements, so as many of them come before each row as did.
    fn through_view(&self, subject: &Subject<'_>, rows: RowAxis, steering: &[Rows], result: &Known) -> Option<Rows> {
        if !steering.iter().all(|it| matches!(it, Rows::Shared | Rows::Sizes)) {
            return None;
        }
        let sizes = self.sizes;
        let viewed = || {
            let [from, to] = [subject.dims(0)?, dims_of(result)?];
            let axis = self.axis_with_batch(to)?;
            let before = sizes.times(sizes.product(&from[..rows.axis]), rows.outer);
            let outer = sizes.exact_quotient(before, sizes.product(&to[..axis]))?;
            sizes.exact_quotient(to[axis], sizes.times(outer, self.batch))?;
            Some(Rows::Along(RowAxis { axis, outer }))
        };
        Some(viewed().unwrap_or(mixed(subject.op, "gives a shape in which the rows are not proved to stay apart")))
    }

    /// Whether an operand that depends on the number of rows only says how long the result is along `axis`.
    fn only_states_size(&self, subject: &Subject<'_>, operand: usize, dims: &[Dim], axis: usize) -> bool {
        let Some(ints) = subject.known[operand].ints.as_ref().filter(|ints| ints.len() == dims.len()) else {
            return false;
        };
        let has_a_size_for_each_axis = match &subject.primitive {
            Some(Primitive::Broadcast { .. } | Primitive::Tile) => true,
            // A slice's bounds may be for other axes than the result's. They must have left those as they would be.
            Some(Primitive::Slice(cuts)) => {
                let is_given = |(&size, &int): (&Dim, &Int)| {
                    size.get().is_some() || int == size.into() || subject.dims(0).is_some_and(|it| it.contains(&size))
                };
                !cuts.contains(&Cut::Other)
                    && self.axis_with_batch(dims) == Some(axis)
                    && dims.iter().zip(ints).all(is_given)
            }
            _ => subject.kernel.def.is_result_shape(operand, subject.rows.len()),
        };
        has_a_size_for_each_axis && self.only_axis_with_batch(ints) == Some(axis) && ints[axis] == dims[axis].into()
    }

    /// The axis of a shape whose size depends on the batch, if there is just one.
    fn only_axis_with_batch(&self, shape: &[impl Copy + Into<Int>]) -> Option<usize> {
        let mut with_batch = (0..shape.len()).filter(|&axis| self.sizes.mentions(shape[axis].into(), self.batch));
        with_batch.next().filter(|_| with_batch.next().is_none())
    }

    /// A shared value that is repeated for every row gives each its own copy.
    fn repeated(&self, subject: &Subject<'_>, result: &Known) -> Option<Rows> {
        let source = match subject.primitive.as_ref()? {
            Primitive::Broadcast { operand } => *operand,
            Primitive::Tile => 0,
            _ => return None,
        };
        let dims = dims_of(result)?;
        let axis = self.axis_with_batch(dims)?;
        let own_size = subject.dims(source)?.iter().rev().nth(dims.len() - 1 - axis);
        let is_repeated = subject.rows[source] == Rows::Shared && own_size.is_none_or(|size| size.get() == Some(1));
        (is_repeated && self.only_states_size(subject, 1 - source, dims, axis))
            .then_some(Rows::Along(RowAxis { axis, outer: 1.into() }))
    }

    /// The rule for an op that works on each slice along the rows' axis alone. The error says why it does not.
    fn along_mapped_axis(&self, subject: &Subject<'_>, index: usize, result: &Known) -> Result<Rows, &'static str> {
        const MIXES: &str = "may combine different rows";
        const UNKNOWN: &str = "has an operand or a result whose shape is not known";
        let dims =
            result.ty.as_ref().and_then(TensorType::dims).filter(|_| !subject.facts.is_empty()).ok_or(UNKNOWN)?;
        let target_of = |operand: usize, axis: usize| {
            subject.kernel.mapped_axis(subject.facts, AxisQuery { operand, axis, result: index }, dims.len())
        };
        let mut found: Option<RowAxis> = None;
        for (operand, rows) in subject.rows.iter().enumerate() {
            let Rows::Along(RowAxis { axis, outer }) = *rows else { continue };
            let size = subject.dims(operand).ok_or(UNKNOWN)?[axis];
            let target = RowAxis { axis: target_of(operand, axis).ok_or(MIXES)?, outer };
            if *found.get_or_insert(target) != target || dims[target.axis] != size || size == Dim::UNKNOWN {
                return Err(MIXES);
            }
        }
        let found = found.ok_or(MIXES)?;
        for (operand, rows) in subject.rows.iter().enumerate() {
            let is_harmless = match rows {
                Rows::Sizes => self.only_states_size(subject, operand, dims, found.axis),
                Rows::Shared => {
                    let mut axes = subject.dims(operand).ok_or(UNKNOWN)?.iter().enumerate();
                    axes.all(|(axis, size)| size.get() == Some(1) || target_of(operand, axis) != Some(found.axis))
                }
                _ => true,
            };
            if !is_harmless {
                return Err("treats a row differently by its place in the batch, or by how many rows that has");
            }
        }
        Ok(Rows::Along(found))
    }
}
