//! Cutting normalised text into pieces: by the likeliest path, or by merging pairs.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::Range;

use foldhash::HashMap;

use super::model::{Algorithm, Kind, Model};

/// A part of the normalised text, and its piece.
pub(super) type Segment = (Range<usize>, i32);

/// The length of a character as its first byte states it, which is all that SentencePiece asks here.
fn character_length(text: &[u8]) -> usize {
    (text[0].leading_ones() as usize).clamp(1, 4).min(text.len())
}

impl Model {
    pub(super) fn segment(&self, text: &[u8]) -> Vec<Segment> {
        match self.algorithm {
            Algorithm::Unigram => self.likeliest(text),
            Algorithm::Bpe => self.merged(text),
        }
    }

    /// Viterbi's search. The precision of each sum is SentencePiece's, since it decides ties.
    fn likeliest(&self, text: &[u8]) -> Vec<Segment> {
        const UNKNOWN_PENALTY: f32 = 10.0;
        #[derive(Clone, Copy)]
        struct Path {
            score: f32,
            /// Where its last piece starts.
            start: usize,
            id: i32,
        }
        let mut best: Vec<Option<Path>> = vec![None; text.len() + 1];
        let mut start = 0;
        while start < text.len() {
            let so_far = best[start].map_or(0.0, |path| path.score);
            let first_len = character_length(&text[start..]);
            let mut offer = |len: usize, score: f64, id: i32| {
                if best[start + len].is_none_or(|path| score > path.score.into()) {
                    best[start + len] = Some(Path { score: score as f32, start, id });
                }
            };
            let mut has_first = false;
            for (len, id) in self.usable.of(&text[start..]) {
                let score = match &self.pieces[id as usize] {
                    piece if piece.kind == Kind::UserDefined => f64::from(len as f32 * self.scores[1]) - 0.1,
                    piece => piece.score.into(),
                };
                offer(len, score + f64::from(so_far), id);
                has_first |= len == first_len;
            }
            if !has_first {
                offer(first_len, (self.scores[0] - UNKNOWN_PENALTY + so_far).into(), self.unknown);
            }
            start += first_len;
        }
        let mut segments = Vec::new();
        let mut end = text.len();
        while let Some(path) = best[end] {
            segments.push((path.start..end, path.id));
            end = path.start;
        }
        segments.reverse();
        segments
    }

    fn merged(&self, text: &[u8]) -> Vec<Segment> {
        let mut merger =
            Merger { model: self, text, symbols: Vec::new(), queue: BinaryHeap::new(), cuts: HashMap::default() };
        let mut start = 0;
        while start < text.len() {
            let protected = self.user_defined.of(&text[start..]).last().map(|found| found.0);
            let end = start + protected.unwrap_or_else(|| character_length(&text[start..]));
            let index = merger.symbols.len();
            merger.symbols.push(Symbol {
                span: start..end,
                previous: index.checked_sub(1),
                next: index + 1,
                is_fixed: protected.is_some(),
            });
            start = end;
        }
        (0..merger.symbols.len()).for_each(|left| merger.offer(left));
        while let Some(pair) = merger.queue.pop() {
            merger.merge(&pair);
        }
        let mut segments = Vec::new();
        let mut pending: Vec<Range<usize>> =
            merger.symbols.iter().rev().map(|it| it.span.clone()).filter(|it| !it.is_empty()).collect();
        while let Some(span) = pending.pop() {
            let id = self.id_of(&text[span.clone()]);
            match merger.cuts.get(&id) {
                Some(&len) => pending.extend([span.start + len..span.end, span.start..span.start + len]),
                None => segments.push((span, id)),
            }
        }
        segments
    }
}

/// A part of the text. It is empty once it has joined the one before it.
struct Symbol {
    span: Range<usize>,
    previous: Option<usize>,
    next: usize,
    is_fixed: bool,
}

/// Two neighbours that make a piece. The best has the highest score, and then comes first.
struct Pair {
    score: f32,
    left: usize,
    end: usize,
}

impl Ord for Pair {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.score + 0.0).total_cmp(&(other.score + 0.0)).then(Reverse(self.left).cmp(&Reverse(other.left)))
    }
}

impl PartialOrd for Pair {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Pair {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Pair {}

struct Merger<'a> {
    model: &'a Model,
    text: &'a [u8],
    symbols: Vec<Symbol>,
    queue: BinaryHeap<Pair>,
    /// An unused piece is split again at the end. This has the length of the left part that each was last made of.
    cuts: HashMap<i32, usize>,
}

impl Merger<'_> {
    fn offer(&mut self, left: usize) {
        let first = &self.symbols[left];
        let Some(second) = self.symbols.get(first.next).filter(|second| !first.is_fixed && !second.is_fixed) else {
            return;
        };
        let Some(id) = self.model.find(&self.text[first.span.start..second.span.end]) else { return };
        let piece = &self.model.pieces[id as usize];
        match piece.kind {
            Kind::Normal | Kind::UserDefined => {}
            Kind::Unused => drop(self.cuts.insert(id, first.span.len())),
            _ => return,
        }
        self.queue.push(Pair { score: piece.score, left, end: second.span.end });
    }

    /// Joins a pair, unless one of the two has changed since it was offered.
    fn merge(&mut self, pair: &Pair) {
        let right = self.symbols[pair.left].next;
        if self.symbols[pair.left].span.is_empty() || self.symbols.get(right).is_none_or(|it| it.span.end != pair.end) {
            return;
        }
        let next = self.symbols[right].next;
        self.symbols[right].span = 0..0;
        self.symbols[pair.left].span.end = pair.end;
        self.symbols[pair.left].next = next;
        if let Some(after) = self.symbols.get_mut(next) {
            after.previous = Some(pair.left);
        }
        self.symbols[pair.left].previous.into_iter().chain([pair.left]).for_each(|left| self.offer(left));
    }
}
