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
mod re2;
mod rows;
mod splitting;
mod to_number;
mod unicode;

use parking_lot::Mutex;

use super::prelude::*;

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

const INPUT: Input = Input::of("input", DTypes::STRING);

/// The cost of reading a short string, of making one, and of searching one, for deciding when threads pay.
const READ: usize = 32;
const WRITE: usize = 128;
const SEARCH: usize = 512;

/// Gives the element at an index. It is lent an empty buffer to build a string in.
type Maker<'a, T> = dyn Fn(usize, &mut Vec<u8>) -> KernelResult<T> + Sync + 'a;

/// A tensor of the elements that `make` gives, or the error of the first one that fails.
fn generate<T: Element>(cx: &Context<'_>, shape: &[usize], cost: usize, make: &Maker<'_, T>) -> KernelResult<Tensor> {
    let (mut out, failures) = (cx.allocate(T::DTYPE, shape)?, Mutex::new(Vec::new()));
    cx.for_rows(out.values_mut::<T>(), 1, cost, |first, part| {
        let mut buffer = Vec::new();
        for (index, element) in (first..).zip(part) {
            buffer.clear();
            match make(index, &mut buffer) {
                Ok(made) => *element = made,
                Err(error) => return failures.lock().push((index, error)),
            }
        }
    });
    failures.into_inner().into_iter().min_by_key(|failure| failure.0).map_or(Ok(out), |failure| Err(failure.1))
}

/// As [`generate`], with an element for each string of `input`.
fn map<T: Element>(
    cx: &Context<'_>,
    input: &Tensor,
    cost: usize,
    f: impl Fn(&ByteString, &mut Vec<u8>) -> KernelResult<T> + Sync,
) -> Tensors {
    let strings = input.values::<ByteString>();
    Ok(generate(cx, input.shape(), cost, &|index, buffer| f(&strings[index], buffer))?.into())
}

/// `bytes` as an element, which shares `original` if it is the same.
fn reusing(original: &ByteString, bytes: &[u8]) -> ByteString {
    if **original == *bytes { original.clone() } else { bytes.into() }
}

/// The bytes of strings come from the heap, where running out ends the process. So an op whose results can dwarf its
/// operands first asks whether that many could be had.
fn check_room(cx: &Context<'_>, bytes: usize) -> KernelResult<()> {
    if bytes >= 1 << 26 {
        cx.allocate(DType::U8, &[bytes])?;
    }
    Ok(())
}

fn total_bytes(strings: &[ByteString]) -> usize {
    strings.iter().fold(0, |total, string| total.saturating_add(string.len()))
}

fn join<'a>(buffer: &mut Vec<u8>, pieces: impl Iterator<Item = &'a ByteString>, separator: &[u8]) -> ByteString {
    for (index, piece) in pieces.enumerate() {
        if index > 0 {
            buffer.extend_from_slice(separator);
        }
        buffer.extend_from_slice(piece);
    }
    buffer.as_slice().into()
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
fn only(scalar: &Tensor) -> &ByteString {
    &scalar.values()[0]
}
