//! The ops of SentencePiece, as its release 0.1.96 behaves. A model never changes, so they are all pure.

mod model;
mod normalizer;
mod processor;
mod segment;

use std::sync::Arc;

use chainrt_core::tensor::Object;
use chainrt_ops::prelude::*;

use super::tokens::Tokens;
use super::{I32, rows_of, splits_dtype, splits_for, vector};
use crate::sparse::splits::row_count;
use crate::strings::{INPUT, READ, SEARCH, generate, map};
use model::Model;
use processor::Framing;

pub(super) const KERNELS: &[Entry] = &[
    entry::<Detokenize>(),
    entry::<IdToString>(),
    entry::<Load>(),
    entry::<StringToId>(),
    entry::<Tokenize<false>>(),
    entry::<Tokenize<true>>(),
    entry::<VocabSize>(),
];

const HANDLE: Input = Input::of("sp_handle", RESOURCE);
const ADD_BOS: Input = Input::of("add_bos", DTypes::BOOL);
const ADD_EOS: Input = Input::of("add_eos", DTypes::BOOL);
const REVERSE: Input = Input::of("reverse", DTypes::BOOL);
const IDS_OR_PIECES: DTypes = I32.or(DTypes::STRING);

fn model_of<'a>(args: &'a Args<'_>) -> KernelResult<&'a Model> {
    resource(&args[0], "a SentencePiece model")
}

/// The last three operands say how a sentence is framed.
fn check_framing(args: &[Fact<'_>]) -> KernelResult<()> {
    args[args.len() - 3..].iter().try_for_each(Fact::check_scalar)
}

fn framing_of(args: &Args<'_>) -> Framing {
    let [adds_start, adds_end, reverses] = [3, 2, 1].map(|back| args[args.len() - back].values()[0]);
    Framing { adds_start, adds_end, reverses }
}

struct Load(Arc<Model>);

impl Kernel for Load {
    const DEF: KernelDef =
        KernelDef::pure("tf.SentencepieceOp", "The handle of the SentencePiece model in the attribute `model`.")
            .attributes(&["model", "container", "shared_name", "use_node_name_sharing"]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let model = Model::read(&attrs.get::<ByteString>("model")?);
        Ok(Self(Arc::new(
            model.map_err(|error| KernelError::new(format!("the SentencePiece model cannot be used: {error}")))?,
        )))
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        scalar_type(DType::Resource)
    }

    fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> Tensors {
        scalar_result(cx, Object::new(Arc::clone(&self.0)))
    }
}

struct Tokenize<const WITH_OFFSETS: bool> {
    dtype: DType,
    splits_dtype: DType,
}

const TOKENIZE_INPUTS: &[Input] =
    &[HANDLE, INPUT, Input::of("nbest_size", I32), Input::of("alpha", DTypes::FLOATS), ADD_BOS, ADD_EOS, REVERSE];
const TOKENS: &[Output] = &[
    Output::one("output_values"),
    Output::one("output_splits"),
    Output::one("output_offset_starts"),
    Output::one("output_offset_limits"),
];

impl<const WITH_OFFSETS: bool> Kernel for Tokenize<WITH_OFFSETS> {
    const DEF: KernelDef = if WITH_OFFSETS {
        KernelDef::pure(
            "tf.SentencepieceTokenizeWithOffsetsOp",
            "The likeliest pieces of each string, and where they lie.",
        )
        .outputs(TOKENS)
    } else {
        KernelDef::pure("tf.SentencepieceTokenizeOp", "The likeliest pieces of each string.")
            .outputs(TOKENS.split_at(2).0)
    }
    .inputs(TOKENIZE_INPUTS)
    .attributes(&["out_type", "Tsplits", "return_nbest"]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype = attrs.get_or("out_type", DType::I32)?;
        ensure!(IDS_OR_PIECES.contains(dtype), "out_type is {dtype}, but must be one of: {IDS_OR_PIECES}");
        ensure!(!attrs.get_or("return_nbest", false)?, "return_nbest is not supported");
        Ok(Self { dtype, splits_dtype: splits_dtype(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_framing(args)?;
        let offsets = std::iter::repeat_n(vector(DType::I64), if WITH_OFFSETS { 2 } else { 0 });
        Ok([vector(self.dtype), splits_for(args[1], self.splits_dtype)].into_iter().chain(offsets).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (model, framing) = (model_of(&args)?, framing_of(&args));
        let is_deterministic = args[2].values::<i32>().iter().all(|size| matches!(size, 0 | 1));
        ensure!(is_deterministic, "sampling pieces is not supported, so nbest_size must be 0 or 1");
        let mut tokens = Tokens::of(cx, &args[1], |text, tokens| model.encode(text, framing, tokens))?;
        let values = if self.dtype == DType::String { tokens.texts(cx) } else { tokens.ids(cx, self.dtype) };
        let offsets = WITH_OFFSETS.then(|| [tokens.starts(cx, DType::I64), tokens.ends(cx, DType::I64)]);
        [values, tokens.splits(cx, self.splits_dtype)].into_iter().chain(offsets.into_iter().flatten()).collect()
    }
}

struct Detokenize;

impl Kernel for Detokenize {
    const DEF: KernelDef = KernelDef::pure("tf.SentencepieceDetokenizeOp", "The text of each row of ids or of pieces.")
        .inputs(&[
            HANDLE,
            Input::main("input_values"),
            Input::of("input_splits", DTypes::INDICES),
            ADD_BOS,
            ADD_EOS,
            REVERSE,
        ])
        .attributes(&["T", "Tsplits"])
        .dtypes(IDS_OR_PIECES);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_framing(args)?;
        Ok(TensorType::new(DType::String, [row_count(args[2])?]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (model, framing) = (model_of(&args)?, framing_of(&args));
        let pieces = if args[1].dtype() == DType::String { args[1].clone() } else { pieces_of(cx, model, &args[1])? };
        let rows = rows_of(cx, &args[2], pieces.len())?;
        let texts = generate(cx, &[rows.len()], SEARCH, &|row, buffer| {
            let row = pieces.values::<ByteString>()[rows[row].clone()].iter();
            if framing.reverses { model.decode(row.rev(), buffer) } else { model.decode(row, buffer) }
        });
        Ok(texts?.into())
    }
}

fn pieces_of(cx: &Context<'_>, model: &Model, ids: &Tensor) -> KernelResult<Tensor> {
    generate(cx, ids.shape(), READ, &|index, _| Ok(model.piece(ids.values()[index])?.text.clone()))
}

/// Defines the ops that only look into the vocabulary.
macro_rules! look_ups {
    ($($name:ident $op:literal $summary:literal, $inputs:expr, |$facts:ident| $ty:expr, |$cx:ident, $model:ident, $args:ident| $cpu:expr;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure($op, $summary).inputs($inputs).attributes(&[]);

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, $facts: &[Fact<'_>]) -> Types {
                Ok($ty.into())
            }

            fn cpu(&self, $cx: &Context<'_>, $args: Args<'_>) -> Tensors {
                let $model = model_of(&$args)?;
                $cpu
            }
        }
    )*};
}

look_ups! {
    VocabSize "tf.SentencepieceVocabSizeOp" "The number of pieces.", &[HANDLE],
        |_args| TensorType::new(DType::I32, []),
        |cx, model, args| scalar_result(cx, model.pieces.len() as i32);
    IdToString "tf.SentencepieceIdToStringOp" "The piece of each id.", &[HANDLE, Input::of("input", I32)],
        |args| args[1].to_type().with_dtype(DType::String),
        |cx, model, args| Ok(pieces_of(cx, model, &args[1])?.into());
    StringToId "tf.SentencepieceStringToIdOp" "The id of each piece, or the unknown one.", &[HANDLE, INPUT],
        |args| args[1].to_type().with_dtype(DType::I32),
        |cx, model, args| map(cx, &args[1], READ, |piece, _| Ok(model.id_of(piece)));
}
