//! Writing images. The pixels are those of TensorFlow's files, but the bytes need not be.

use chainrt_ops::prelude::*;
use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling};
use png::{BitDepth, ColorType};

use crate::strings::string;

pub(super) const KERNELS: &[Entry] = &[entry::<EncodeJpeg>(), entry::<EncodePng>()];

fn failed(error: impl std::fmt::Display) -> KernelError {
    KernelError::new(format!("the image cannot be encoded: {error}"))
}

/// The leading axes of images that have pixels, and one of the numbers of `channels`.
fn leading_axes<'a>(images: Fact<'a>, channels: &[usize]) -> KernelResult<&'a [Dim]> {
    let dims = images.of_rank_at_least(3)?;
    let (batch, own) = dims.split_at(dims.len() - 3);
    ensure!((own[0] * own[1]).get() != Some(0), "{images} must have at least one row and one column");
    ensure!(channels.iter().any(|&count| own[2].may_be(count)), "the channels of {images} must be one of {channels:?}");
    Ok(batch)
}

struct EncodePng(png::Compression);

impl Kernel for EncodePng {
    const DEF: KernelDef = KernelDef::pure("tf.EncodePng", "Each image as a PNG file.")
        .inputs(&[Input::main("image")])
        .dtypes(DTypes::of(&[DType::U8, DType::U16]));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self(match attrs.get_or("compression", -1_i64)? {
            0 => png::Compression::NoCompression,
            1..=3 => png::Compression::Fast,
            -1 | 4..=7 => png::Compression::Balanced,
            8 | 9 => png::Compression::High,
            other => bail!("compression is {other}, but must be from -1 to 9"),
        }))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(DType::String, leading_axes(args[0], &[1, 2, 3, 4])?.iter().copied()).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, images) = (cx.output(0)?, &args[0]);
        let [rows, columns, channels] = [3, 2, 1].map(|back| images.shape()[images.rank() - back]);
        let (height, width) = (u32::try_from(rows).map_err(failed)?, u32::try_from(columns).map_err(failed)?);
        let size = images.bytes().len() / out.len();
        for (slot, pixels) in out.values_mut::<ByteString>().iter_mut().zip(images.bytes().chunks_exact(size)) {
            let (mut file, mut pixels) = (Vec::new(), pixels.to_vec());
            let mut encoder = png::Encoder::new(&mut file, width, height);
            encoder.set_color(
                [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][channels - 1],
            );
            encoder.set_compression(self.0);
            if images.dtype() == DType::U16 {
                encoder.set_depth(BitDepth::Sixteen);
                pixels
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .for_each(|sample| *sample = u16::from_ne_bytes(*sample).to_be_bytes());
            }
            let mut writer = encoder.write_header().map_err(failed)?;
            writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(failed)?;
            *slot = string(&file)?;
        }
        Ok(out.into())
    }
}

struct EncodeJpeg {
    /// The numbers of channels that the attribute `format` allows.
    channels: &'static [usize],
    quality: u8,
    is_progressive: bool,
    is_optimized: bool,
    halves_chroma: bool,
    density_unit: u8,
    density: [u16; 2],
    metadata: ByteString,
}

impl Kernel for EncodeJpeg {
    const DEF: KernelDef = KernelDef::pure("tf.EncodeJpeg", "An image as a JPEG file.")
        .inputs(&[Input::of("image", DTypes::of(&[DType::U8]))]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let quality: usize = attrs.get_or("quality", 95)?;
        ensure!(quality <= 100, "quality is {quality}, but must be from 0 to 100");
        let density = |name| u16::try_from(attrs.get_or(name, 300_usize)?).map_err(failed);
        Ok(Self {
            channels: attrs.choice("format", &[("", &[1, 3][..]), ("grayscale", &[1]), ("rgb", &[3])], true)?,
            quality: quality.max(1) as u8,
            is_progressive: attrs.get_or("progressive", false)?,
            is_optimized: attrs.get_or("optimize_size", false)?,
            halves_chroma: attrs.get_or("chroma_downsampling", true)?,
            density_unit: attrs.choice("density_unit", &[("in", 1), ("cm", 2)], true)?,
            density: [density("x_density")?, density("y_density")?],
            metadata: attrs.get_or("xmp_metadata", ByteString::default())?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<3>()?;
        leading_axes(args[0], self.channels)?;
        Ok(TensorType::new(DType::String, []).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let [rows, columns, channels] = [0, 1, 2].map(|axis| args[0].shape()[axis]);
        let format = if channels == 1 { PixelFormat::Grayscale } else { PixelFormat::Rgb };
        let mut encoder = Encoder::new(args[0].values(), columns, rows, format)
            .quality(self.quality)
            .force_baseline(true)
            .subsampling(if self.halves_chroma && channels > 1 { Subsampling::S420 } else { Subsampling::S444 })
            .progressive(self.is_progressive)
            .optimize_huffman(self.is_optimized)
            .density(self.density_unit, self.density[0], self.density[1]);
        if !self.metadata.is_empty() {
            encoder = encoder.xmp_data(&self.metadata);
        }
        Ok(cx.scalar(string(&encoder.encode().map_err(failed)?)?)?.into())
    }
}
