//! The elementwise ops that follow a product, done while its sums are still in registers or in the cache.
//!
//! No two ops are folded into one, and none is fused with the next, so each rounds exactly as it does alone.

use std::ops::Range;

use crate::formula::Formula;
use crate::simd::Simd;

/// What is done to each sum, in the order of the fields.
#[derive(Clone, Copy, Default)]
pub struct Epilogue<'a> {
    pub column_ops: ColumnOps<'a>,
    /// One term for each element, laid out as the output is.
    pub residual: Option<&'a [f32]>,
    /// The lowest and the highest value. A zero of either sign becomes a lowest value that is zero.
    pub clamp: Option<[f32; 2]>,
    pub activation: Option<&'a Formula>,
}

impl<'a> Epilogue<'a> {
    /// Adds one term for each column.
    pub fn with_bias(bias: &'a [f32]) -> Self {
        Self { column_ops: ColumnOps::new(&[ColumnOp::Add], bias), ..Self::default() }
    }

    /// The epilogue of a product that fills only some of the output's columns.
    pub fn for_columns(self, columns: Range<usize>) -> Self {
        let residual = self.residual.map(|residual| &residual[columns.start..]);
        Self { column_ops: self.column_ops.for_columns(columns), residual, ..self }
    }

    pub(crate) fn assert_fits(&self, columns: usize) {
        assert!(self.column_ops.is_empty() || self.column_ops.columns == columns);
        assert!(self.activation.is_none_or(Formula::is_activation));
    }

    /// The bounds of the clamp, or bounds that change nothing.
    pub(crate) fn bounds(&self) -> [f32; 2] {
        self.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY])
    }
}

/// Arithmetic whose second operand is a vector with one value for each column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnOp {
    Add,
    Multiply,
    Divide,
}

impl ColumnOp {
    /// Applies the op to each row of a tile.
    ///
    /// # Safety
    /// The processor has `S`.
    #[inline(always)]
    pub(crate) unsafe fn apply<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        tile: &mut [[S; VECTORS]; ROWS],
        operands: [S; VECTORS],
    ) {
        macro_rules! everywhere {
            ($method:ident) => {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        // SAFETY: the caller has checked the instruction set.
                        tile[row][vector] = unsafe { tile[row][vector].$method(operands[vector]) };
                    }
                }
            };
        }
        match self {
            Self::Add => everywhere!(plus),
            Self::Multiply => everywhere!(times),
            Self::Divide => everywhere!(divided_by),
        }
    }
}

/// A sequence of [`ColumnOp`]s with their operands, such as a bias or a batch normalization.
#[derive(Clone, Copy, Default)]
pub struct ColumnOps<'a> {
    ops: &'a [ColumnOp],
    /// The operand of op `i` is the `columns` values from `i * stride` on.
    operands: &'a [f32],
    stride: usize,
    columns: usize,
}

impl<'a> ColumnOps<'a> {
    /// `operands` holds the vector of each op in turn.
    pub fn new(ops: &'a [ColumnOp], operands: &'a [f32]) -> Self {
        let columns = operands.len().checked_div(ops.len()).unwrap_or(0);
        assert_eq!(operands.len(), ops.len() * columns);
        Self { ops, operands, stride: columns, columns }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    pub(crate) fn ops(&self) -> &'a [ColumnOp] {
        self.ops
    }

    /// The operand of each op in turn.
    pub(crate) fn operands(self) -> impl Iterator<Item = &'a [f32]> {
        (0..self.ops.len()).map(move |index| &self.operands[index * self.stride..][..self.columns])
    }

    fn for_columns(self, columns: Range<usize>) -> Self {
        if self.is_empty() {
            return self;
        }
        assert!(columns.end <= self.columns);
        Self { operands: &self.operands[columns.start..], columns: columns.len(), ..self }
    }

    /// Applies every op to a tile that covers `count` columns from `first` on.
    ///
    /// # Safety
    /// The processor has `S`, those columns exist, and only the last vector of a row is partial.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the operands in registers")]
    pub(crate) unsafe fn apply<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        tile: &mut [[S; VECTORS]; ROWS],
        first: usize,
        count: usize,
    ) {
        let mut start = self.operands.as_ptr().wrapping_add(first);
        for op in self.ops {
            // SAFETY: the caller has checked the instruction set, and each op has an operand for these columns.
            unsafe {
                let last = S::load_up_to(start.add((VECTORS - 1) * S::LANES), count - (VECTORS - 1) * S::LANES);
                let mut operands = [last; VECTORS];
                for vector in 0..VECTORS - 1 {
                    operands[vector] = S::load(start.add(vector * S::LANES));
                }
                op.apply(tile, operands);
            }
            start = start.wrapping_add(self.stride);
        }
    }
}
