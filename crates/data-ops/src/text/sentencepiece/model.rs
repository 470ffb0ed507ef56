//! A SentencePiece model: its pieces, and how it treats text.

use chainrt_ops::prelude::*;
use foldhash::HashMap;
use prost::Message;

use super::normalizer::Normalizer;

#[derive(Clone, PartialEq, Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<PieceProto>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<NormalizerSpec>,
    #[prost(message, optional, tag = "5")]
    denormalizer: Option<NormalizerSpec>,
}

#[derive(Clone, PartialEq, Message)]
struct PieceProto {
    #[prost(bytes = "vec", tag = "1")]
    text: Vec<u8>,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3")]
    kind: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
struct TrainerSpec {
    #[prost(int32, optional, tag = "3")]
    algorithm: Option<i32>,
    #[prost(bool, tag = "24")]
    whitespace_is_suffix: bool,
    #[prost(bool, tag = "35")]
    falls_back_to_bytes: bool,
    #[prost(bytes = "vec", optional, tag = "44")]
    unknown_surface: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "46")]
    start_piece: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "47")]
    end_piece: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct NormalizerSpec {
    #[prost(bytes = "vec", tag = "2")]
    pub character_map: Vec<u8>,
    #[prost(bool, optional, tag = "3")]
    pub adds_dummy_space: Option<bool>,
    #[prost(bool, optional, tag = "4")]
    pub removes_extra_spaces: Option<bool>,
    #[prost(bool, optional, tag = "5")]
    pub escapes_spaces: Option<bool>,
}

/// SentencePiece's own limit. It bounds the work of a match at each place in a text.
const MAX_PIECE_BYTES: usize = 8000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Normal,
    Unknown,
    Control,
    UserDefined,
    Unused,
    Byte(u8),
}

pub(super) struct Piece {
    pub text: ByteString,
    pub score: f32,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Unigram,
    Bpe,
}

/// Some pieces, by their bytes.
#[derive(Default)]
pub(super) struct Prefixes {
    /// The child of a node for a byte, and the piece that ends there. The root is node 0.
    edges: HashMap<(u32, u8), (u32, Option<i32>)>,
}

impl Prefixes {
    fn insert(&mut self, text: &[u8], id: i32) {
        let mut node = 0;
        for (len, &byte) in (1..).zip(text) {
            let new = self.edges.len() as u32 + 1;
            let edge = self.edges.entry((node, byte)).or_insert((new, None));
            edge.1 = edge.1.or((len == text.len()).then_some(id));
            node = edge.0;
        }
    }

    /// The length and the id of each piece that starts a text, the shortest first.
    pub fn of(&self, text: &[u8]) -> impl Iterator<Item = (usize, i32)> {
        let ends = text.iter().scan(0, |node, &byte| {
            let &(child, id) = self.edges.get(&(*node, byte))?;
            *node = child;
            Some(id)
        });
        (1..).zip(ends).filter_map(|(len, id)| Some((len, id?)))
    }
}

pub(super) struct Model {
    pub pieces: Vec<Piece>,
    ids: HashMap<ByteString, i32>,
    /// The normal and the user-defined pieces.
    pub usable: Prefixes,
    pub user_defined: Prefixes,
    pub unknown: i32,
    /// The piece of each byte, if text without a piece is spelled with those.
    pub bytes: Option<[i32; 256]>,
    /// The lowest and the highest score of a normal piece.
    pub scores: [f32; 2],
    pub algorithm: Algorithm,
    pub normalizer: Normalizer,
    pub denormalizer: Option<Normalizer>,
    pub unknown_surface: Vec<u8>,
    /// The texts of the pieces that begin and end a sentence.
    pub sentence_marks: [Vec<u8>; 2],
}

fn kind_of(piece: &PieceProto) -> Option<Kind> {
    Some(match piece.kind.unwrap_or(1) {
        1 => Kind::Normal,
        2 => Kind::Unknown,
        3 => Kind::Control,
        4 => Kind::UserDefined,
        5 => Kind::Unused,
        6 => Kind::Byte(
            u8::from_str_radix(str::from_utf8(&piece.text).ok()?.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()?,
        ),
        _ => return None,
    })
}

impl Model {
    pub fn read(bytes: &[u8]) -> KernelResult<Self> {
        let proto = ModelProto::decode(bytes).map_err(|error| KernelError::new(error.to_string()))?;
        let trainer = proto.trainer.unwrap_or_default();
        let denormalizer = proto.denormalizer.filter(|spec| !spec.character_map.is_empty());
        let mut model = Self {
            pieces: Vec::new(),
            ids: HashMap::default(),
            usable: Prefixes::default(),
            user_defined: Prefixes::default(),
            unknown: -1,
            bytes: trainer.falls_back_to_bytes.then_some([-1; 256]),
            scores: [f32::MAX, f32::MIN_POSITIVE],
            algorithm: match trainer.algorithm.unwrap_or(1) {
                1 => Algorithm::Unigram,
                2 => Algorithm::Bpe,
                _ => bail!("its algorithm is neither unigram nor BPE"),
            },
            normalizer: Normalizer::new(proto.normalizer.unwrap_or_default(), trainer.whitespace_is_suffix)?,
            denormalizer: denormalizer.map(|spec| Normalizer::new(spec, false)).transpose()?,
            unknown_surface: trainer.unknown_surface.unwrap_or_else(|| " \u{2047} ".into()),
            sentence_marks: [(trainer.start_piece, "<s>"), (trainer.end_piece, "</s>")]
                .map(|(own, usual)| own.filter(|own| !own.is_empty()).unwrap_or_else(|| usual.into())),
        };
        (0..).zip(proto.pieces).try_for_each(|(id, piece)| model.add(id, piece))?;
        ensure!(model.unknown >= 0, "it has no unknown piece");
        ensure!(model.bytes.iter().flatten().all(|&id| id >= 0), "it falls back to bytes, but lacks a piece for one");
        Ok(model)
    }

    fn add(&mut self, id: i32, piece: PieceProto) -> KernelResult<()> {
        let Some(kind) = kind_of(&piece).filter(|_| (1..=MAX_PIECE_BYTES).contains(&piece.text.len())) else {
            bail!("its piece {id} is malformed")
        };
        let text = ByteString::from(piece.text);
        ensure!(self.ids.insert(text.clone(), id).is_none(), "it has the piece {} twice", text.excerpt());
        match kind {
            Kind::Normal => self.scores = [self.scores[0].min(piece.score), self.scores[1].max(piece.score)],
            Kind::UserDefined => self.user_defined.insert(&text, id),
            Kind::Unknown => ensure!(std::mem::replace(&mut self.unknown, id) < 0, "it has two unknown pieces"),
            Kind::Byte(byte) => self.bytes.iter_mut().for_each(|ids| ids[usize::from(byte)] = id),
            Kind::Control | Kind::Unused => {}
        }
        if matches!((self.algorithm, kind), (Algorithm::Unigram, Kind::Normal | Kind::UserDefined)) {
            self.usable.insert(&text, id);
        }
        self.pieces.push(Piece { text, score: piece.score, kind });
        Ok(())
    }

    pub fn find(&self, text: &[u8]) -> Option<i32> {
        self.ids.get(text).copied()
    }

    pub fn id_of(&self, text: &[u8]) -> i32 {
        self.find(text).unwrap_or(self.unknown)
    }

    pub fn piece(&self, id: i32) -> KernelResult<&Piece> {
        let piece = usize::try_from(id).ok().and_then(|id| self.pieces.get(id));
        piece.ok_or_else(|| KernelError::new(format!("the id {id} is not in [0, {})", self.pieces.len())))
    }
}
