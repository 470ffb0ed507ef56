//! Text, and the loops that its ops share.

mod as_string;
mod characters;
mod codecs;
mod crosses;
mod csv;
mod fingerprint;
mod formatting;
mod hashing;
mod joining;
mod ngrams;
mod patterns;
pub(crate) mod re2;
mod rows;
mod splitting;
mod to_number;
mod unicode;

use chainrt_core::memory::{CountedVec, Reservation, STRING_OVERHEAD, check_room};
use chainrt_ops::prelude::*;
use parking_lot::Mutex;

pub(super) const FAMILIES: &[&[Entry]] = &[
    as_string::KERNELS,
    characters::KERNELS,
    codecs::KERNELS,
    crosses::KERNELS,
    csv::KERNELS,
    formatting::KERNELS,
    hashing::KERNELS,
    joining::KERNELS,
    ngrams::KERNELS,
    patterns::KERNELS,
    splitting::KERNELS,
    to_number::KERNELS,
    unicode::KERNELS,
];

pub(crate) const INPUT: Input = Input::of("input", DTypes::STRING);

/// The cost of reading a short string, of making one, and of searching one, for deciding when threads pay.
pub(crate) const READ: usize = 32;
pub(crate) const WRITE: usize = 128;
pub(crate) const SEARCH: usize = 512;

/// A buffer in which a string is built. What can dwarf the operands is added with `try_extend`.
pub(crate) type Buffer = CountedVec<u8>;

/// Gives the element at an index. It is lent an empty buffer to build a string in.
pub(crate) type Maker<'a, T> = dyn Fn(usize, &mut Buffer) -> KernelResult<T> + Sync + 'a;

/// A tensor of the elements that `make` gives, or the error of the first one that fails.
pub(crate) fn generate<T: Element>(
    cx: &Context<'_>,
    shape: &[usize],
    cost: usize,
    make: &Maker<'_, T>,
) -> KernelResult<Tensor> {
    let mut out = cx.allocate(T::DTYPE, shape)?;
    let failures = Mutex::new(Vec::new());
    cx.for_rows(out.values_mut::<T>(), 1, cost, |first, part| {
        let mut buffer = Buffer::default();
        for (index, element) in (first..).zip(part) {
            // A string can be of any length, so `cost` does not bound the time of a task.
            if cost > READ || index % 64 == 63 {
                cx.cpu.check_interrupt();
            }
            buffer.clear();
            match make(index, &mut buffer) {
                Ok(made) => *element = made,
                Err(error) => return failures.lock().push((index, error)),
            }
        }
    });
    failures.into_inner().into_iter().min_by_key(|failure| failure.0).map_or(Ok(out), |failure| Err(failure.1))
}

/// Makes a tensor as [`generate`] does, with an element for each string of `input`.
pub(crate) fn map<T: Element>(
    cx: &Context<'_>,
    input: &Tensor,
    cost: usize,
    f: impl Fn(&ByteString, &mut Buffer) -> KernelResult<T> + Sync,
) -> Tensors {
    let strings = input.values::<ByteString>();
    /// A string that is converted, as to upper case, has working copies of up to so many times its length.
    const MAX_GROWTH: usize = 4;
    let growth = if T::DTYPE == DType::String { MAX_GROWTH } else { 0 };
    let make = |index: usize, buffer: &mut Buffer| {
        let _room = Reservation::new(strings[index].len() * growth)?;
        f(&strings[index], buffer)
    };
    Ok(generate(cx, input.shape(), cost, &make)?.into())
}

/// `bytes` as an element.
pub(crate) fn string(bytes: &[u8]) -> KernelResult<ByteString> {
    Ok(ByteString::try_new(bytes)?)
}

/// `bytes` as an element, which shares `original` if it is the same.
pub(crate) fn reusing(original: &ByteString, bytes: &[u8]) -> KernelResult<ByteString> {
    if **original == *bytes { Ok(original.clone()) } else { string(bytes) }
}

/// Fails unless there is room for `count` strings of `bytes` in all. An op whose results can dwarf its operands asks
/// first, so that it does not fill the memory that other calls need only to fail then.
fn check_room_for_strings(count: usize, bytes: usize) -> KernelResult<()> {
    let overhead = count.saturating_mul(size_of::<ByteString>() + STRING_OVERHEAD);
    Ok(check_room(bytes.saturating_add(overhead))?)
}

pub(crate) fn total_bytes(strings: &[ByteString]) -> usize {
    strings.iter().fold(0, |total, string| total.saturating_add(string.len()))
}

pub(crate) fn join<'a>(
    buffer: &mut Buffer,
    pieces: impl Iterator<Item = &'a ByteString>,
    separator: &[u8],
) -> KernelResult<ByteString> {
    for (index, piece) in pieces.enumerate() {
        if index > 0 {
            buffer.try_extend(separator)?;
        }
        buffer.try_extend(piece)?;
    }
    string(buffer)
}

/// C's `isspace`, which unlike `u8::is_ascii_whitespace` counts the vertical tab.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | b' ')
}

fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_space(byte)).count()..]
}

fn trim(text: &[u8]) -> &[u8] {
    trim_start(&text[..text.len() - text.iter().rev().take_while(|byte| is_space(byte)).count()])
}

/// The element of a scalar operand.
pub(crate) fn only(scalar: &Tensor) -> &ByteString {
    &scalar.values()[0]
}
