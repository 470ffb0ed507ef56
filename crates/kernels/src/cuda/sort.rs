//! A stable sort of each row, which may keep only the first few elements.

use std::iter::successors;

use super::launch::{BLOCK, Divisor, narrow, unit_suffix};
use super::{Array, Cuda, Element, Error, Module, Span};

/// The elements that one block sorts.
const TILE: usize = 2048;
/// The runs that one launch merges into one.
const FAN_IN: usize = 4;

/// Either way the zeros are equal, and NaN is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Runs {
    keys: u64,
    count: Divisor,
    kept: Divisor,
    span: u32,
}

#[repr(C)]
struct Sort {
    input: u64,
    values: u64,
    positions: u64,
    from: Runs,
    to: Runs,
    element: Element,
    position_element: Element,
    rows: u32,
    length: u32,
    descending: u32,
}

/// What a launch leaves of a row: so many sorted runs, each with the first `kept` of `span` neighbouring elements.
#[derive(Clone, Copy)]
struct Level {
    runs: usize,
    kept: usize,
    span: usize,
}

impl Level {
    /// The levels of a sort, of which the last has a single run.
    fn all(length: usize, kept: usize) -> impl Iterator<Item = Self> + Clone {
        let level = move |span: usize| Self { runs: length.div_ceil(span), kept: kept.min(span), span };
        let next = move |last: &Self| (last.runs > 1).then(|| level(length.min(last.span * FAN_IN)));
        successors(Some(level(length.next_power_of_two().min(TILE))), next)
    }

    fn keys(self) -> usize {
        self.runs * self.kept
    }
}

impl Cuda<'_> {
    /// Sorts the rows of `input`, which is `[rows, length]`, and writes the first `kept` elements of each, and their
    /// positions in the row as `i32` or `i64`. Equal elements keep their order.
    pub fn sort(
        self,
        order: Order,
        [rows, length, kept]: [usize; 3],
        input: Array<'_>,
        [values, positions]: [Array<'_>; 2],
    ) -> Result<(), Error> {
        let is_index = |element| matches!(element, Element::I32 | Element::I64);
        assert!(kept <= length && is_index(positions.element) && (input.element.is_float() || is_index(input.element)));
        input.check(values.element, &[rows, length]);
        [values, positions].iter().for_each(|array| array.check(array.element, &[rows, kept]));
        if values.len() == 0 {
            return Ok(());
        }
        narrow(input.len(), "the size of the operand")?;
        let key_bytes = if input.element == Element::I64 { 16 } else { 8 };
        let levels = Level::all(length, kept);
        let most_keys = levels.clone().filter(|level| level.runs > 1).map(Level::keys).max().unwrap_or(0);
        let buffer_bytes = narrow(rows * most_keys, "the size of the operand")? as usize * key_bytes;
        self.with_temporary(2 * buffer_bytes, |buffers| {
            let buffers = [buffers.part(..buffer_bytes), buffers.part(buffer_bytes..)];
            let mut earlier: Option<(Level, Runs)> = None;
            for (level, keys) in levels.zip(buffers.into_iter().cycle()) {
                let to = self.runs(level, keys)?;
                let (kernel, threads, from) = match earlier {
                    Some((earlier, from)) => ("merge", rows * earlier.keys(), from),
                    None => ("tiles", (rows * level.runs).div_ceil(TILE / level.span) * BLOCK, Runs::default()),
                };
                let sort = Sort {
                    input: self.address(input.span),
                    values: self.address(values.span),
                    positions: self.address(positions.span),
                    from,
                    to,
                    element: input.element,
                    position_element: positions.element,
                    rows: rows as u32,
                    length: length as u32,
                    descending: (order == Order::Descending).into(),
                };
                // SAFETY: the arrays have their shapes, and each buffer has room for every level but the last.
                unsafe { self.launch(Module::Sort, [kernel, unit_suffix(key_bytes)], threads, sort) }?;
                earlier = Some((level, to));
            }
            Ok(())
        })
    }

    fn runs(self, level: Level, keys: Span<'_>) -> Result<Runs, Error> {
        let (count, kept) = (Divisor::new(level.runs)?, Divisor::new(level.kept)?);
        Ok(Runs { keys: self.address(keys), count, kept, span: level.span as u32 })
    }
}
