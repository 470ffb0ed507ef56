//! Tokenising each string of a tensor on the session's threads, and the ragged results of that.

use std::ops::Range;

use chainrt_core::memory::Reservation;
use chainrt_ops::prelude::*;

use super::{integers, splits_of};
use crate::strings::{SEARCH, string, total_bytes};

/// How many strings are tokenised into one list, so that short ones do not each allocate their own.
const CHUNK: usize = 64;

pub(super) struct Token {
    /// The token as a string. It is empty where an op gives only ids.
    pub text: ByteString,
    pub id: i32,
    pub span: Range<usize>,
}

#[derive(Default)]
struct Chunk {
    tokens: Vec<Token>,
    lengths: Vec<usize>,
    error: Option<KernelError>,
}

/// The tokens of each string.
pub(super) struct Tokens {
    chunks: Vec<Chunk>,
    _room: Reservation,
}

impl Token {
    pub fn new(text: &[u8], id: i32, span: Range<usize>) -> KernelResult<Self> {
        Ok(Self { text: string(text)?, id, span })
    }
}

impl Tokens {
    /// `tokenize` adds the tokens of one string to a list that may have others already.
    pub fn of(
        cx: &Context<'_>,
        input: &Tensor,
        tokenize: impl Fn(&ByteString, &mut Vec<Token>) -> KernelResult<()> + Sync,
    ) -> KernelResult<Self> {
        let strings = input.values::<ByteString>();
        let bytes = total_bytes(strings);
        let _room = Reservation::new(bytes.saturating_mul(size_of::<Token>()))?;
        let mut chunks: Vec<Chunk> = strings.chunks(CHUNK).map(|_| Chunk::default()).collect();
        let cost = SEARCH.saturating_mul(bytes / 8) / chunks.len().max(1);
        cx.for_rows(&mut chunks, 1, cost, |first, part| {
            for (chunk, strings) in part.iter_mut().zip(strings[first * CHUNK..].chunks(CHUNK)) {
                let add = |text| {
                    cx.cpu.check_interrupt();
                    let before = chunk.tokens.len();
                    tokenize(text, &mut chunk.tokens).map(|()| chunk.lengths.push(chunk.tokens.len() - before))
                };
                chunk.error = strings.iter().try_for_each(add).err();
            }
        });
        chunks.iter_mut().find_map(|chunk| chunk.error.take()).map_or(Ok(Self { chunks, _room }), Err)
    }

    fn all(&self) -> impl Iterator<Item = &Token> + Clone {
        self.chunks.iter().flat_map(|chunk| &chunk.tokens)
    }

    fn each_length(&self) -> impl Iterator<Item = usize> + Clone {
        self.chunks.iter().flat_map(|chunk| chunk.lengths.iter().copied())
    }

    /// Takes the tokens' strings.
    pub fn texts(&mut self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let mut out = cx.allocate(DType::String, &[self.each_length().sum()])?;
        let tokens = self.chunks.iter_mut().flat_map(|chunk| &mut chunk.tokens);
        out.values_mut::<ByteString>()
            .iter_mut()
            .zip(tokens)
            .for_each(|(slot, token)| std::mem::swap(slot, &mut token.text));
        Ok(out)
    }

    pub fn ids(&self, cx: &Context<'_>, dtype: DType) -> KernelResult<Tensor> {
        integers(cx, dtype, self.all().map(|token| token.id.into()))
    }

    pub fn starts(&self, cx: &Context<'_>, dtype: DType) -> KernelResult<Tensor> {
        integers(cx, dtype, self.all().map(|token| token.span.start as i64))
    }

    pub fn ends(&self, cx: &Context<'_>, dtype: DType) -> KernelResult<Tensor> {
        integers(cx, dtype, self.all().map(|token| token.span.end as i64))
    }

    pub fn lengths(&self, cx: &Context<'_>) -> KernelResult<Tensor> {
        integers(cx, DType::I64, self.each_length().map(|length| length as i64))
    }

    pub fn splits(&self, cx: &Context<'_>, dtype: DType) -> KernelResult<Tensor> {
        splits_of(cx, dtype, self.each_length())
    }
}
