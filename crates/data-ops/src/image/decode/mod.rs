//! Decoding image files. Each op goes by a file's first bytes, not by its own name.

mod bmp;
mod gif;
mod jpeg;
mod png;

use std::fmt::Display;

use chainrt_ops::arrays::{block, index_dtype, shape_tensor};
use chainrt_ops::prelude::*;

use super::I32;

pub(super) const KERNELS: &[Entry] = &[
    entry::<DecodeAndCropJpeg>(),
    entry::<ExtractJpegShape>(),
    entry::<DecodeJpeg>(),
    entry::<DecodePng>(),
    entry::<DecodeGif>(),
    entry::<DecodeImage>(),
];

/// TensorFlow's limit for JPEG. A small file can claim any size, and the codecs' own buffers grow with it.
const MAX_SAMPLES: usize = 1 << 29;

/// Refuses a file by the size in its header.
fn check_size(shape: &[usize]) -> KernelResult<()> {
    let samples = Dim::product(Dim::from_sizes(shape)).known()?;
    ensure!(
        (1..=MAX_SAMPLES).contains(&samples),
        "the image has the shape {}, but must have from 1 to {MAX_SAMPLES} values",
        Bracketed(shape)
    );
    Ok(())
}

fn invalid(format: &str, reason: impl Display) -> KernelError {
    KernelError::new(format!("cannot decode the {format} file: {reason}"))
}

/// Whether the result has an axis for the frames of an animation.
#[derive(Clone, Copy, PartialEq)]
enum Frames {
    /// The result has no such axis, and an animation is an error.
    Single,
    /// The result has no such axis, and an animation gives its first frame.
    First,
    /// The result has the axis if the file is a GIF.
    OfGif,
    Always,
}

/// What the decoding ops share.
struct Decoder {
    /// The number of channels to give, or `None` for as many as the file has.
    channels: Option<usize>,
    dtype: DType,
    frames: Frames,
    reads_bmp: bool,
    jpeg: jpeg::Options,
}

impl Decoder {
    const PLAIN: Self = Self {
        channels: None,
        dtype: DType::U8,
        frames: Frames::Single,
        reads_bmp: false,
        jpeg: jpeg::Options::DEFAULT,
    };

    /// Reads `channels`, and `dtype`, which must be one of `dtypes`.
    fn read(attrs: &Attrs, dtypes: &[DType]) -> KernelResult<Self> {
        let channels = match attrs.get_or("channels", 0_i64)? {
            0 => None,
            channels @ (1 | 3 | 4) => Some(channels as usize),
            other => bail!("channels is {other}, but must be 0, 1, 3 or 4"),
        };
        let dtype = attrs.get_or("dtype", DType::U8)?;
        ensure!(dtypes.contains(&dtype), "dtype is {dtype}, but must be one of: {}", DTypes::of(dtypes));
        Ok(Self { channels, dtype, ..Self::PLAIN })
    }

    fn result_type(&self, contents: Fact<'_>) -> Types {
        contents.of_rank::<0>()?;
        let any = Dim::UNKNOWN;
        let channels = self.channels.map_or(Dim::UNKNOWN, Dim::from);
        let result = match self.frames {
            Frames::Single | Frames::First => TensorType::new(self.dtype, [any, any, channels]),
            Frames::OfGif => TensorType::unranked(self.dtype),
            Frames::Always => TensorType::new(self.dtype, [any, any, any, channels]),
        };
        Ok(result.into())
    }

    fn decode(&self, cx: &Context<'_>, file: &[u8]) -> KernelResult<Tensor> {
        let mut image = match file {
            [0xFF, 0xD8, 0xFF, ..] => jpeg::decode(cx, file, self.channels, &self.jpeg)?,
            [0x89, b'P', b'N', b'G', ..] => png::decode(cx, file, self.channels, self.dtype != DType::U8)?,
            [b'G', b'I', b'F', b'8', ..] => gif::decode(cx, file, self.channels, self.frames == Frames::First)?,
            [b'B', b'M', ..] if self.reads_bmp => bmp::decode(cx, file, self.channels)?,
            [b'B', b'M', ..] => bail!("the contents are a BMP file, which only DecodeImage reads"),
            _ => bail!(
                "the contents begin with \"{}\", and so are not a JPEG, PNG, GIF or BMP file",
                file[..file.len().min(12)].escape_ascii()
            ),
        };
        match (self.frames, image.shape()) {
            (Frames::Always, &[rows, columns, channels]) => image = image.reshaped(&[1, rows, columns, channels])?,
            (Frames::Single | Frames::First, &[count, rows, columns, channels]) => {
                ensure!(count == 1, "the GIF file has {count} frames, which only DecodeGif and DecodeImage read");
                image = image.reshaped(&[rows, columns, channels])?;
            }
            _ => {}
        }
        rescaled(cx, image, self.dtype)
    }
}

/// Samples of 8 or 16 bits in the range of `dtype`, which for floats is from 0 to 1.
fn rescaled(cx: &Context<'_>, image: Tensor, dtype: DType) -> KernelResult<Tensor> {
    if image.dtype() == dtype {
        return Ok(image);
    }
    let mut out = cx.cast(&image, dtype)?;
    if dtype == DType::U16 {
        out.values_mut::<u16>().iter_mut().for_each(|sample| *sample <<= 8);
    } else {
        let scale = f32::recip(if image.dtype() == DType::U8 { u8::MAX.into() } else { u16::MAX.into() });
        out.values_mut::<f32>().iter_mut().for_each(|sample| *sample *= scale);
    }
    Ok(out)
}

macro_rules! decoders {
    ($($name:ident: $summary:literal, |$attrs:pat_param| $decoder:expr;)*) => {$(
        struct $name(Decoder);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::main("contents")])
                .dtypes(DTypes::STRING);

            fn create($attrs: &Attrs) -> KernelResult<Self> {
                Ok(Self($decoder))
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                self.0.result_type(args[0])
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                Ok(self.0.decode(cx, &args[0].values::<ByteString>()[0])?.into())
            }
        }
    )*};
}

decoders! {
    DecodeJpeg: "Decodes a JPEG file, or a PNG or a still GIF.",
        |attrs| Decoder { jpeg: jpeg::Options::read(attrs)?, ..Decoder::read(attrs, &[DType::U8])? };
    DecodePng: "Decodes a PNG file, or a JPEG or a still GIF.",
        |attrs| Decoder::read(attrs, &[DType::U8, DType::U16])?;
    DecodeGif: "Decodes the frames of a GIF file, or a JPEG or a PNG as one frame.",
        |_| Decoder { channels: Some(3), frames: Frames::Always, ..Decoder::PLAIN };
    DecodeImage: "Decodes a JPEG, PNG, GIF or BMP file.", |attrs| Decoder {
        frames: if attrs.get_or("expand_animations", true)? { Frames::OfGif } else { Frames::First },
        reads_bmp: true,
        ..Decoder::read(attrs, &[DType::U8, DType::U16, DType::F32])?
    };
}

const CONTENTS: Input = Input::of("contents", DTypes::STRING);

struct DecodeAndCropJpeg(Decoder);

impl Kernel for DecodeAndCropJpeg {
    const DEF: KernelDef = KernelDef::pure("tf.DecodeAndCropJpeg", "Decodes a JPEG file, and cuts out a window.")
        .inputs(&[CONTENTS, Input::of("crop_window", I32)]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        DecodeJpeg::create(attrs).map(|whole| Self(whole.0))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        ensure!(args[1].of_rank::<1>()?[0].may_be(4), "{} must hold a top, a left, a height and a width", args[1]);
        self.0.result_type(args[0])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let image = jpeg::decode(cx, &args[0].values::<ByteString>()[0], self.0.channels, &self.0.jpeg)?;
        let window = args.fact(1).sizes()?;
        let shape = image.shape();
        let (corner, size) = Dim::to_sizes(&window)?.split_at(2);
        ensure!(
            (0..2).all(|axis| size[axis] > 0 && corner[axis] + size[axis] <= shape[axis]),
            "the window {} must have pixels, and lie inside the image {}",
            Bracketed(&window),
            Bracketed(shape)
        );
        Ok(block(cx, &image, &[corner[0], corner[1], 0], &[size[0], size[1], shape[2]])?.into())
    }
}

struct ExtractJpegShape(DType);

impl Kernel for ExtractJpegShape {
    const DEF: KernelDef =
        KernelDef::pure("tf.ExtractJpegShape", "The shape of a JPEG file, from its header.").inputs(&[CONTENTS]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "output_type").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<0>()?;
        Ok(TensorType::new(self.0, [3.into()]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(shape_tensor(cx, self.0, &[3], &jpeg::shape(&args[0].values::<ByteString>()[0])?)?.into())
    }
}
