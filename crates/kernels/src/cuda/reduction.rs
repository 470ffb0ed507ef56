//! Kernels along the middle axis of `[outer, length, inner]`: reductions, running sums and softmax.
//!
//! How the work is shared depends on the sizes and the GPU alone, so results repeat from run to run.

use super::launch::{BLOCK, Divisor, WARP, narrow};
use super::{Array, Cuda, Element, Error, Module};

/// The columns in a pack.
const COLUMNS: usize = 4;
/// A thread should have this many loads to make before more threads share its work.
const MIN_LOADS: usize = 4;
/// The elements of a row that a thread of softmax keeps in registers.
const HELD: usize = 16;

/// Bools have only `Max` and `Min`, and only floats have `Mean`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Fold {
    Sum,
    Prod,
    Max,
    Min,
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Extreme {
    Max,
    Min,
}

#[repr(C)]
struct Reduction {
    input: u64,
    out: u64,
    positions: u64,
    parts: Divisor,
    inner: Divisor,
    length: u32,
    part_length: u32,
    count: u32,
    team: u32,
    op: u32,
    result: Element,
    denominator: f32,
}

#[repr(C)]
struct Scan {
    input: u64,
    out: u64,
    carries: u64,
    parts: Divisor,
    inner: Divisor,
    length: u32,
    part_length: u32,
    count: u32,
    exclusive: u32,
    reverse: u32,
}

#[repr(C)]
struct Softmax {
    input: u64,
    out: u64,
    rows: u32,
    length: u32,
    team: u32,
    packed: u32,
    logarithm: u32,
}

/// One launch of a reduction, from `[outer, length, inner]` to `[outer, parts, inner]`.
#[derive(Clone, Copy)]
struct Pass {
    module: Module,
    op: u32,
    shape: [usize; 3],
    part_length: usize,
    denominator: f32,
    positions: u64,
}

impl Pass {
    fn new(module: Module, op: u32, shape: [usize; 3]) -> Self {
        Self { module, op, shape, part_length: shape[1].max(1), denominator: 1.0, positions: 0 }
    }

    fn results(self) -> [usize; 3] {
        [self.shape[0], self.shape[1].div_ceil(self.part_length).max(1), self.shape[2]]
    }

    fn count(self) -> usize {
        self.results().iter().product()
    }

    /// The pass that reduces this one's parts.
    fn second(self) -> Self {
        Self::new(self.module, self.op, self.results())
    }

    /// The results that a thread has a share in, and the threads that share each.
    fn sharing(self, input: Array<'_>, full_load: usize) -> (usize, usize) {
        let inner = self.shape[2];
        if inner == 1 {
            return (1, self.part_length.div_ceil(2 * input.element.lanes()).next_power_of_two().min(BLOCK));
        }
        let columns = if inner.is_multiple_of(COLUMNS) && input.is_aligned(COLUMNS) { COLUMNS } else { 1 };
        let team = (full_load * columns).div_ceil(self.count()).min(self.part_length.div_ceil(MIN_LOADS));
        // A warp should read along a row, as far as the row goes.
        (columns, team.next_power_of_two().min(BLOCK / (inner / columns).next_power_of_two().min(WARP)))
    }

    /// With the axis cut into parts, if that is the only way to keep the GPU busy.
    fn cut(self, input: Array<'_>, full_load: usize) -> Self {
        let (columns, team) = self.sharing(input, full_load);
        let per_load = if self.shape[2] == 1 { input.element.lanes() } else { 1 };
        let most = self.shape[1] / (team * per_load * 2 * MIN_LOADS);
        let parts = (full_load / (self.count() / columns * team)).min(most).max(1);
        Self { part_length: self.part_length.div_ceil(parts), ..self }
    }
}

impl Cuda<'_> {
    /// `out` has the input's type, or any type of float if the input does.
    pub fn reduce(self, fold: Fold, shape: [usize; 3], input: Array<'_>, out: Array<'_>) -> Result<(), Error> {
        assert_eq!(input.element.wide(), out.element.wide());
        assert!(fold != Fold::Mean || input.element.is_float());
        assert!(input.element != Element::Bool || matches!(fold, Fold::Max | Fold::Min));
        out.check(out.element, &[shape[0], shape[2]]);
        if out.len() == 0 {
            return Ok(());
        }
        let (op, denominator) = if fold == Fold::Mean { (Fold::Sum, shape[1] as f32) } else { (fold, 1.0) };
        let first = Pass::new(Module::Reduce, op as u32, shape).cut(input, self.full_load());
        if first.count() == out.len() {
            return self.pass(Pass { denominator, ..first }, input, out);
        }
        self.with_parts(first, input, |totals| self.pass(Pass { denominator, ..first.second() }, totals, out))
    }

    /// Finds the position of the first extreme, as `i32` or `i64`.
    pub fn find(self, extreme: Extreme, shape: [usize; 3], input: Array<'_>, out: Array<'_>) -> Result<(), Error> {
        assert!(matches!(out.element, Element::I32 | Element::I64) && input.element != Element::Bool);
        out.check(out.element, &[shape[0], shape[2]]);
        if out.len() == 0 {
            return Ok(());
        }
        let first = Pass::new(Module::Extremes, extreme as u32, shape).cut(input, self.full_load());
        if first.count() == out.len() {
            return self.pass(first, input, out);
        }
        self.with_temporary(first.count() * size_of::<u32>(), |positions| {
            let positions = self.address(positions);
            let second = Pass { positions, ..first.second() };
            self.with_parts(Pass { positions, ..first }, input, |values| self.pass(second, values, out))
        })
    }

    /// Makes a pass into temporary memory, and calls `work` with its results, which have not been narrowed.
    fn with_parts(
        self,
        pass: Pass,
        input: Array<'_>,
        work: impl FnOnce(Array<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let wide = input.element.wide();
        self.with_temporary(pass.count() * wide.size(), |span| {
            self.pass(pass, input, Array::new(wide, span))?;
            work(Array::new(wide, span))
        })
    }

    fn pass(self, pass: Pass, input: Array<'_>, out: Array<'_>) -> Result<(), Error> {
        let ([_, length, inner], [_, parts, _]) = (pass.shape, pass.results());
        input.check(input.element, &pass.shape);
        out.check(out.element, &pass.results());
        let (columns, team) = pass.sharing(input, self.full_load());
        let kernel = match (inner, columns) {
            (1, _) => "rows",
            (_, 1) => "columns",
            _ => "packed_columns",
        };
        let reduction = Reduction {
            input: self.address(input.span),
            out: self.address(out.span),
            positions: pass.positions,
            parts: Divisor::new(parts)?,
            inner: Divisor::new(inner)?,
            length: narrow(length, "the number of elements in one result")?,
            part_length: pass.part_length as u32,
            count: narrow(out.len(), "the size of the result")?,
            team: team as u32,
            op: pass.op,
            result: out.element,
            denominator: pass.denominator,
        };
        // SAFETY: both arrays have their shapes, and the callers give `out` a type that the module writes, and room
        // for a position beside each part.
        unsafe { self.launch(pass.module, [kernel, input.element.suffix()], out.len() / columns * team, reduction) }
    }

    /// Running sums, which leave out the element at their own place if `exclusive`. `out` may be the input.
    pub fn scan(
        self,
        shape @ [outer, length, inner]: [usize; 3],
        [exclusive, reverse]: [bool; 2],
        input: Array<'_>,
        out: Array<'_>,
    ) -> Result<(), Error> {
        /// A part is worth two more launches only if a thread then saves so many steps.
        const MIN_RUN_LEN: usize = 64;
        input.check(out.element, &shape);
        out.check(out.element, &shape);
        if out.len() == 0 {
            return Ok(());
        }
        let (kernel, team) = if inner == 1 && length >= WARP / 4 { ("rows", WARP) } else { ("columns", 1) };
        let parts = (self.full_load() / (outer * inner * team)).min(length / (team * MIN_RUN_LEN)).max(1);
        let sums = Pass { part_length: length.div_ceil(parts), ..Pass::new(Module::Reduce, Fold::Sum as u32, shape) };
        let finish = |carries| {
            let scan = Scan {
                input: self.address(input.span),
                out: self.address(out.span),
                carries,
                parts: Divisor::new(sums.results()[1])?,
                inner: Divisor::new(inner)?,
                length: narrow(length, "the size of an axis")?,
                part_length: sums.part_length as u32,
                count: narrow(sums.count(), "the number of sums")?,
                exclusive: exclusive.into(),
                reverse: reverse.into(),
            };
            // SAFETY: both arrays have the shape, and there are no carries or one for each part.
            unsafe { self.launch(Module::Scan, [kernel, out.element.suffix()], sums.count() * team, scan) }
        };
        if parts == 1 {
            return finish(0);
        }
        self.with_parts(sums, input, |carries| {
            self.scan(sums.results(), [true, reverse], carries, carries)?;
            finish(self.address(carries.span))
        })
    }

    /// Softmax, or its logarithm, of each row of `length`. `out` may be the input.
    pub fn softmax(self, length: usize, logarithm: bool, input: Array<'_>, out: Array<'_>) -> Result<(), Error> {
        let (rows, lanes) = (out.len().checked_div(length).unwrap_or(0), out.element.lanes());
        [input, out].iter().for_each(|array| array.check(out.element, &[rows, length]));
        let team = length.div_ceil(HELD).next_power_of_two().min(BLOCK);
        let softmax = Softmax {
            input: self.address(input.span),
            out: self.address(out.span),
            rows: narrow(rows, "the number of rows")?,
            length: narrow(length, "the size of an axis")?,
            team: team as u32,
            packed: (length.is_multiple_of(lanes) && input.is_aligned(lanes) && out.is_aligned(lanes)).into(),
            logarithm: logarithm.into(),
        };
        let name = [if length <= team * HELD { "short" } else { "long" }, out.element.suffix()];
        // SAFETY: both arrays have so many rows.
        unsafe { self.launch(Module::Softmax, name, rows * team, softmax) }
    }
}
