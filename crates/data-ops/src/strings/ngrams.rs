//! Joining each run of neighbouring tokens.

use chainrt_ops::prelude::*;

use super::rows::{Splits, values_type};
use super::{Buffer, WRITE, check_room_for_strings, generate, join, total_bytes};

pub(super) const KERNELS: &[Entry] = &[entry::<StringNGrams>()];

struct StringNGrams {
    widths: Vec<usize>,
    separator: ByteString,
    left_pad: ByteString,
    right_pad: ByteString,
    /// How many pads go on each side, or `None` for as many as leave one token in a gram.
    pad_width: Option<usize>,
    preserves_short_rows: bool,
}

/// Slides over a row that has `pads` pads on each side.
#[derive(Clone, Copy)]
struct Window {
    width: usize,
    pads: usize,
    /// The number of places that it can be in.
    count: usize,
}

impl StringNGrams {
    /// The windows that slide over a row of `len` tokens.
    fn windows(&self, len: usize) -> impl Iterator<Item = Window> {
        let sliding = self.widths.iter().map(move |&width| {
            let pads = self.pad_width.unwrap_or(width).min(width - 1);
            Window { width, pads, count: (len + 2 * pads + 1).saturating_sub(width) }
        });
        let is_short = self.preserves_short_rows && len > 0 && sliding.clone().all(|window| window.count == 0);
        let pads = self.pad_width.unwrap_or(0);
        sliding.chain(is_short.then_some(Window { width: len + 2 * pads, pads, count: 1 }))
    }

    /// An upper bound on the work and the memory that the grams of a row take.
    fn size(&self, tokens: &[ByteString]) -> usize {
        let filler = 1 + self.separator.len() + self.left_pad.len().max(self.right_pad.len());
        let size = |window: Window| {
            let fillers = window.count.saturating_mul(window.width).saturating_mul(filler);
            total_bytes(tokens).saturating_mul(window.width.min(window.count)).saturating_add(fillers)
        };
        self.windows(tokens.len()).map(size).fold(0, usize::saturating_add)
    }

    /// The gram at `place` among those of a row.
    fn gram(&self, tokens: &[ByteString], mut place: usize, buffer: &mut Buffer) -> KernelResult<ByteString> {
        for Window { width, pads, count } in self.windows(tokens.len()) {
            if place < count {
                let piece = |at: usize| match at.checked_sub(pads) {
                    Some(token) => tokens.get(token).unwrap_or(&self.right_pad),
                    None => &self.left_pad,
                };
                return join(buffer, (place..place + width).map(piece), &self.separator);
            }
            place -= count;
        }
        unreachable!("the row's length is the sum of the counts")
    }
}

impl Kernel for StringNGrams {
    const DEF: KernelDef = KernelDef::pure("tf.StringNGrams", "The n-grams of each row of a ragged matrix of tokens.")
        .inputs(&[Input::of("data", DTypes::STRING), Input::main("data_splits")])
        .dtypes(DTypes::INDICES)
        .dtype_attribute("Tsplits")
        .outputs(&[Output::one("ngrams"), Output::one("ngrams_splits")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        const MAX_WIDTH: usize = i32::MAX as usize;
        let (widths, pad_width): (Vec<usize>, i64) = (attrs.get("ngram_widths")?, attrs.get("pad_width")?);
        let preserves_short_rows: bool = attrs.get("preserve_short_sequences")?;
        ensure!(
            widths.iter().all(|width| (1..=MAX_WIDTH).contains(width)),
            "ngram_widths {} must all be from 1 to {MAX_WIDTH}",
            Bracketed(&widths)
        );
        ensure!(pad_width <= MAX_WIDTH as i64, "pad_width is {pad_width}, but must be at most {MAX_WIDTH}");
        ensure!(
            pad_width >= 0 || !preserves_short_rows || !widths.is_empty(),
            "pad_width is {pad_width}, but must not be negative to preserve short sequences without ngram_widths"
        );
        Ok(Self {
            widths,
            separator: attrs.get("separator")?,
            left_pad: attrs.get("left_pad")?,
            right_pad: attrs.get("right_pad")?,
            pad_width: pad_width.try_into().ok(),
            preserves_short_rows,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<1>()?;
        Ok([values_type(DType::String), args[1].shaped(args[1].of_rank::<1>()?)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let tokens = args[0].values::<ByteString>();
        // An empty row has grams of pads alone, but in TensorFlow only if some other row has a token.
        if tokens.is_empty() && args.fact(1).ints()?.iter().all(|&split| split == 0) {
            return Ok(args.iter().cloned().collect());
        }
        let rows = Splits::read(cx, args.fact(1), tokens.len())?;
        let splits = Splits::from_lengths(cx, rows.count(), &mut |row| {
            Ok(self.windows(rows.row(row).len()).map(|window| window.count).sum())
        })?;
        let bytes = rows.rows().map(|row| self.size(&tokens[row])).fold(0, usize::saturating_add);
        check_room_for_strings(splits.total(), bytes)?;
        let grams = generate(cx, &[splits.total()], WRITE, &|index, buffer| {
            let (row, place) = splits.locate(index);
            self.gram(&tokens[rows.row(row)], place, buffer)
        })?;
        Ok([grams, splits.to_tensor(cx, args[1].dtype())?].into())
    }
}
