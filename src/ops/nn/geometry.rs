//! The attributes that say how a window moves over images, and the sizes that follow from them.

use chainrt_kernels::window::{Slide, Window};

use crate::ops::arrays::transposed;
use crate::ops::prelude::*;

/// No stride, dilation or padding comes near this, and below it the arithmetic on windows cannot overflow.
const LARGEST_ATTRIBUTE: usize = i32::MAX as usize;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DataFormat {
    ChannelsLast,
    ChannelsFirst,
}

impl DataFormat {
    pub fn of(attrs: &Attrs) -> KernelResult<Self> {
        let (last, first) = (Self::ChannelsLast, Self::ChannelsFirst);
        attrs.choice("data_format", &[("NHWC", last), ("NCHW", first), ("NDHWC", last), ("NCDHW", first)], true)
    }

    pub fn channel_axis(self, rank: usize) -> usize {
        if self == Self::ChannelsFirst { 1 } else { rank - 1 }
    }

    /// Something that is given for each axis, in the order batch, space, channels.
    pub fn to_channels_last<T, const N: usize>(self, mut axes: [T; N]) -> [T; N] {
        if self == Self::ChannelsFirst {
            axes[1..].rotate_left(1);
        }
        axes
    }

    /// The inverse of [`Self::to_channels_last`].
    pub fn to_own_order<T, const N: usize>(self, mut axes: [T; N]) -> [T; N] {
        if self == Self::ChannelsFirst {
            axes[1..].rotate_right(1);
        }
        axes
    }

    /// Result 0, which `compute` fills from `input`; it sees both with their channels last.
    pub fn compute_channels_last(
        self,
        cx: &Context<'_>,
        input: &Tensor,
        compute: impl FnOnce(&Tensor, &mut Tensor) -> KernelResult<()>,
    ) -> Tensors {
        let mut out = cx.output(0)?;
        if self == Self::ChannelsLast {
            compute(input, &mut out)?;
            return Ok(out.into());
        }
        let (mut order, mut shape): (Shape, Shape) = ((0..input.rank()).collect(), out.shape().into());
        order[1..].rotate_left(1);
        shape[1..].rotate_left(1);
        out = out.reshaped(&shape)?;
        compute(&transposed(cx, input, &order)?, &mut out)?;
        order.sort_unstable();
        order[1..].rotate_right(1);
        Ok(transposed(cx, &out, &order)?.into())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    /// Enough for one output to each stride, with the odd cell at the end.
    Same,
    /// Before and after; `VALID` is none.
    Explicit([usize; 2]),
}

/// How a window moves along one spatial axis.
#[derive(Clone, Copy)]
pub(crate) struct Motion {
    pub stride: usize,
    dilation: usize,
    padding: Padding,
}

impl Motion {
    /// For an op whose `padding` is `SAME` or `VALID`.
    pub fn new(attrs: &Attrs, stride: usize, dilation: usize) -> KernelResult<Self> {
        let padding =
            attrs.choice("padding", &[("SAME", Padding::Same), ("VALID", Padding::Explicit([0, 0]))], false)?;
        Ok(Self { stride, dilation, padding })
    }

    pub fn explicit_padding(self) -> [usize; 2] {
        if let Padding::Explicit(sides) = self.padding { sides } else { [0, 0] }
    }

    /// `None` if the window is far wider than the input. One that is less than a stride too wide gives no output.
    pub fn slide(self, input: usize, taps: usize) -> Option<Slide> {
        let Self { stride, dilation, padding } = self;
        let reach = taps.checked_sub(1)?.checked_mul(dilation).filter(|&reach| reach <= isize::MAX as usize / 2)? + 1;
        let (output, before) = match padding {
            Padding::Same => {
                let output = input.div_ceil(stride);
                (output, (output.saturating_sub(1) * stride + reach).saturating_sub(input) / 2)
            }
            Padding::Explicit([before, after]) => {
                let room = input + before + after + stride;
                (room.checked_sub(reach).or((reach - room.min(reach) < stride).then_some(0))? / stride, before)
            }
        };
        Some(Slide { input, output, taps, stride, dilation, before })
    }

    pub fn output(self, input: Dim, taps: Dim, image: Fact<'_>) -> KernelResult<Dim> {
        let (Some(input), Some(taps)) = (input.get(), taps.get()) else { return Ok(Dim::UNKNOWN) };
        match self.slide(input, taps) {
            Some(slide) => Ok(slide.output.into()),
            None => bail!(
                "a window of {taps} cells with the dilation {} does not fit the size {input} of {image}",
                self.dilation
            ),
        }
    }
}

/// `data_format`, `strides`, `dilations`, `padding` and `explicit_paddings`, for two spatial axes.
pub(super) struct Geometry {
    pub format: DataFormat,
    pub motions: [Motion; 2],
}

/// A list attribute with a positive entry for each of the four axes, in the order batch, space, channels.
pub(super) fn per_axis(attrs: &Attrs, name: &str, default: Option<usize>) -> KernelResult<[usize; 4]> {
    let given: Vec<usize> = match default {
        Some(default) => attrs.get_or(name, vec![default; 4])?,
        None => attrs.get(name)?,
    };
    match given[..].try_into() {
        Ok(sizes) if given.iter().all(|size| (1..=LARGEST_ATTRIBUTE).contains(size)) => {
            Ok(DataFormat::of(attrs)?.to_channels_last(sizes))
        }
        _ => bail!("{name} is {}, but must be 4 positive 32-bit numbers", Bracketed(&given)),
    }
}

impl Geometry {
    pub fn of(attrs: &Attrs) -> KernelResult<Self> {
        let strides = per_axis(attrs, "strides", None)?;
        ensure!([strides[0], strides[3]] == [1, 1], "the strides along the batch and the channels must be 1");
        Self::with_strides(attrs, [strides[1], strides[2]])
    }

    pub fn with_strides(attrs: &Attrs, strides: [usize; 2]) -> KernelResult<Self> {
        let (format, dilations) = (DataFormat::of(attrs)?, per_axis(attrs, "dilations", Some(1))?);
        ensure!([dilations[0], dilations[3]] == [1, 1], "the dilations along the batch and the channels must be 1");
        let explicit: Vec<usize> = attrs.get_or("explicit_paddings", Vec::new())?;
        let named = attrs.choice(
            "padding",
            &[("SAME", Some(Padding::Same)), ("VALID", Some(Padding::Explicit([0, 0]))), ("EXPLICIT", None)],
            false,
        )?;
        let paddings = match (named, explicit.as_chunks::<2>()) {
            (Some(padding), ([], [])) => [padding; 2],
            (Some(_), _) => bail!("explicit_paddings must be empty unless padding is \"EXPLICIT\""),
            (None, (&[a, b, c, d], [])) if explicit.iter().all(|&cells| cells <= LARGEST_ATTRIBUTE) => {
                match format.to_channels_last([a, b, c, d]) {
                    [[0, 0], rows, columns, [0, 0]] => [rows, columns].map(Padding::Explicit),
                    _ => bail!("explicit_paddings {} must not pad the batch or the channels", Bracketed(&explicit)),
                }
            }
            (None, _) => bail!("explicit_paddings is {}, but must be 8 32-bit numbers", Bracketed(&explicit)),
        };
        Ok(Self {
            format,
            motions: [0, 1].map(|axis| Motion {
                stride: strides[axis],
                dilation: dilations[axis + 1],
                padding: paddings[axis],
            }),
        })
    }

    /// The batch, rows, columns and channels of an image operand.
    pub fn image(&self, image: Fact<'_>) -> KernelResult<[Dim; 4]> {
        Ok(self.format.to_channels_last(image.of_rank()?))
    }

    /// The type of the result of sliding a window of `taps` over `image`.
    pub fn result(&self, image: Fact<'_>, taps: [Dim; 2], channels: Dim) -> Types {
        let [batch, rows, columns, _] = self.image(image)?;
        let (rows, columns) =
            (self.motions[0].output(rows, taps[0], image)?, self.motions[1].output(columns, taps[1], image)?);
        Ok(image.shaped(self.format.to_own_order([batch, rows, columns, channels])).into())
    }

    /// The window over an image that has its channels last, and has passed [`Self::result`].
    pub fn window(&self, image: &Tensor, taps: [usize; 2]) -> Window {
        let shape = image.shape();
        let [rows, columns] = [0, 1]
            .map(|axis| self.motions[axis].slide(shape[axis + 1], taps[axis]).expect("the shape rule has checked it"));
        Window { batch: shape[0], rows, columns, channels: shape[3] }
    }
}
