//! Cutting strings into the rows of a sparse matrix.

use chainrt_ops::prelude::*;
use memchr::memmem::Finder;

use super::rows::{Splits, sparse_types};
use super::{INPUT, check_room_for_strings, is_space, only, reusing, trim_start};

pub(super) const KERNELS: &[Entry] = &[entry::<StringSplit>(), entry::<StringSplitV2>()];

/// How many pieces are made between two looks at whether the run is cancelled.
const PIECES_BETWEEN_CHECKS: usize = 1 << 12;

/// A sink is given each piece of a string in turn.
type Sink<'a> = dyn FnMut(&[u8]) -> KernelResult<()> + 'a;
type Splitter<'a> = dyn Fn(&[u8], &mut Sink<'_>) -> KernelResult<()> + 'a;

fn split_types(args: &[Fact<'_>]) -> Types {
    args[0].of_rank::<1>()?;
    args[1].of_rank::<0>()?;
    Ok(sparse_types(DType::String))
}

/// `split` runs twice on each string: to count the pieces, and to keep them.
fn split_each(cx: &Context<'_>, input: &Tensor, split: &Splitter<'_>) -> Tensors {
    let strings = input.values::<ByteString>();
    let mut bytes = 0_usize;
    let splits = Splits::from_lengths(cx, strings.len(), &mut |row| {
        let mut count = 0;
        split(&strings[row], &mut |piece| {
            count += 1;
            bytes = bytes.saturating_add(piece.len());
            Ok(())
        })?;
        Ok(count)
    })?;
    // Each piece also has two indices.
    check_room_for_strings(splits.total(), bytes.saturating_add(splits.total().saturating_mul(size_of::<[i64; 2]>())))?;
    let mut values = cx.allocate(DType::String, &[splits.total()])?;
    let pieces = values.values_mut::<ByteString>();
    let mut next = 0;
    for text in strings {
        split(text, &mut |piece| {
            if next % PIECES_BETWEEN_CHECKS == 0 {
                cx.cpu.check_interrupt();
            }
            pieces[next] = reusing(text, piece)?;
            next += 1;
            Ok(())
        })?;
    }
    splits.to_sparse(cx, values)
}

struct StringSplit {
    skip_empty: bool,
}

impl Kernel for StringSplit {
    const DEF: KernelDef =
        KernelDef::pure("tf.StringSplit", "Splits at any byte of `delimiter`, or into bytes if it is empty.")
            .inputs(&[INPUT, Input::of("delimiter", DTypes::STRING)])
            .outputs(&[Output::one("indices"), Output::one("values"), Output::one("shape")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { skip_empty: attrs.get_or("skip_empty", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        split_types(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let delimiters = only(&args[1]);
        let mut is_delimiter = [false; 256];
        delimiters.iter().for_each(|&byte| is_delimiter[usize::from(byte)] = true);
        split_each(cx, &args[0], &|text, sink| {
            if delimiters.is_empty() {
                text.chunks(1).try_for_each(sink)
            } else if text.is_empty() {
                Ok(())
            } else {
                let pieces = text.split(|&byte| is_delimiter[usize::from(byte)]);
                pieces.filter(|piece| !(self.skip_empty && piece.is_empty())).try_for_each(sink)
            }
        })
    }
}

struct StringSplitV2 {
    max_splits: usize,
}

impl StringSplitV2 {
    fn at_spaces(&self, text: &[u8], sink: &mut Sink<'_>) -> KernelResult<()> {
        let mut rest = text;
        for _ in 0..self.max_splits {
            rest = trim_start(rest);
            if rest.is_empty() {
                return Ok(());
            }
            let (word, after) = rest.split_at(rest.iter().position(is_space).unwrap_or(rest.len()));
            sink(word)?;
            rest = trim_start(after);
        }
        // Unlike Python, TensorFlow keeps what is left even if that is nothing.
        sink(rest)
    }

    fn at_separator(&self, text: &[u8], separator: &Finder<'_>, sink: &mut Sink<'_>) -> KernelResult<()> {
        let mut start = 0;
        for end in separator.find_iter(text).take(self.max_splits) {
            sink(&text[start..end])?;
            start = end + separator.needle().len();
        }
        sink(&text[start..])
    }
}

impl Kernel for StringSplitV2 {
    const DEF: KernelDef = KernelDef::pure("tf.StringSplitV2", "Splits at `sep`, or at white space if it is empty.")
        .inputs(&[INPUT, Input::of("sep", DTypes::STRING)])
        .outputs(&[Output::one("indices"), Output::one("values"), Output::one("shape")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { max_splits: attrs.get_or("maxsplit", -1_i64)?.try_into().unwrap_or(usize::MAX) })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        split_types(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let separator = Finder::new(&**only(&args[1]));
        if separator.needle().is_empty() {
            return split_each(cx, &args[0], &|text, sink| self.at_spaces(text, sink));
        }
        split_each(cx, &args[0], &|text, sink| self.at_separator(text, &separator, sink))
    }
}
