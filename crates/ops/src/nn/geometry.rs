//! The attributes that say how a window moves over images, and the sizes that follow from them.

use chainrt_core::kernel::{Margins, Motion};
use chainrt_kernels::window::{Slide, Window};
use smallvec::SmallVec;

use crate::arrays::transposed;
use crate::prelude::*;

/// No stride, dilation or padding comes near this, and below it the arithmetic on windows cannot overflow.
const MAX_ATTRIBUTE: usize = i32::MAX as usize;

#[derive(Clone, Copy, PartialEq)]
pub enum DataFormat {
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
    pub fn to_channels_last<T, Axes: AsMut<[T]>>(self, mut axes: Axes) -> Axes {
        if self == Self::ChannelsFirst {
            axes.as_mut()[1..].rotate_left(1);
        }
        axes
    }

    /// The inverse of [`Self::to_channels_last`].
    pub fn to_own_order<T, Axes: AsMut<[T]>>(self, mut axes: Axes) -> Axes {
        if self == Self::ChannelsFirst {
            axes.as_mut()[1..].rotate_right(1);
        }
        axes
    }

    /// `images` with their channels last; a copy only if they were not.
    pub fn channels_last(self, cx: &Context<'_>, images: &Tensor) -> KernelResult<Tensor> {
        if self == Self::ChannelsLast {
            return Ok(images.clone());
        }
        transposed(cx, images, &self.to_channels_last(Shape::from_iter(0..images.rank())))
    }

    /// Result 0, which `compute` fills from `input`; it sees both with their channels last.
    pub fn compute_channels_last(
        self,
        cx: &Context<'_>,
        input: &Tensor,
        compute: impl FnOnce(&Tensor, &mut Tensor) -> KernelResult<()>,
    ) -> Tensors {
        let mut out = cx.output(0)?.reshaped(&self.to_channels_last(Shape::from_slice(cx.output_shape(0)?)))?;
        compute(&self.channels_last(cx, input)?, &mut out)?;
        if self == Self::ChannelsFirst {
            out = transposed(cx, &out, &self.to_own_order(Shape::from_iter(0..out.rank())))?;
        }
        Ok(out.into())
    }
}

/// The sizes of a batch of images or volumes.
pub struct Image {
    pub batch: Dim,
    pub space: Dims,
    pub channels: Dim,
}

/// `data_format`, `strides`, `dilations`, `padding` and `explicit_paddings`.
#[derive(Clone)]
pub struct Geometry {
    pub format: DataFormat,
    /// One for each spatial axis.
    pub(super) motions: SmallVec<[Motion; 3]>,
}

impl Geometry {
    /// Reads the geometry of an op on images with `spatial_axes` axes between the batch and the channels.
    pub fn of(attrs: &Attrs, spatial_axes: usize) -> KernelResult<Self> {
        let geometry = Self::without_strides(attrs, spatial_axes)?;
        let strides = geometry.in_space("strides", &attrs.get::<Vec<i64>>("strides")?)?;
        Ok(geometry.with_strides(&strides))
    }

    pub fn without_strides(attrs: &Attrs, spatial_axes: usize) -> KernelResult<Self> {
        let format = DataFormat::of(attrs)?;
        let motion = |padding| Motion { stride: 1, dilation: 1, padding };
        let mut geometry =
            Self { format, motions: paddings(attrs, format, spatial_axes)?.into_iter().map(motion).collect() };
        if let Some(given) = attrs.optional::<Vec<i64>>("dilations")? {
            let dilations = geometry.in_space("dilations", &given)?;
            geometry.motions.iter_mut().zip(dilations).for_each(|(motion, dilation)| motion.dilation = dilation);
        }
        Ok(geometry)
    }

    pub fn with_strides(mut self, strides: &[usize]) -> Self {
        self.motions.iter_mut().zip(strides).for_each(|(motion, &stride)| motion.stride = stride);
        self
    }

    /// Checks a list with a positive entry for each axis, and puts it in the order batch, space, channels.
    pub fn per_axis(&self, name: &str, given: &[i64]) -> KernelResult<Shape> {
        let rank = self.rank();
        ensure!(
            given.len() == rank && given.iter().all(|size| (1..=MAX_ATTRIBUTE as i64).contains(size)),
            "{name} is {}, but must be {rank} positive 32-bit numbers",
            Bracketed(given)
        );
        Ok(self.format.to_channels_last(given.iter().map(|&size| size as usize).collect()))
    }

    /// The spatial entries of such a list, whose others must be 1.
    pub fn in_space(&self, name: &str, given: &[i64]) -> KernelResult<Shape> {
        match &self.per_axis(name, given)?[..] {
            [1, space @ .., 1] => Ok(space.into()),
            _ => bail!("{name} is {}, but must be 1 along the batch and the channels", Bracketed(given)),
        }
    }

    pub fn rank(&self) -> usize {
        self.motions.len() + 2
    }

    /// For each spatial axis, the cells before and after it that `explicit_paddings` asks for.
    pub fn explicit_paddings(&self) -> impl Iterator<Item = [usize; 2]> {
        self.motions.iter().map(|motion| if let Margins::Explicit(sides) = motion.padding { sides } else { [0, 0] })
    }

    pub fn image(&self, operand: Fact<'_>) -> KernelResult<Image> {
        let dims = operand.dims().map_or_else(|_| Dims::from_elem(Dim::UNKNOWN, self.rank()), Dims::from_slice);
        ensure!(dims.len() == self.rank(), "{operand} must have rank {}", self.rank());
        Ok(self.image_of_shape(dims))
    }

    /// `dims` has the right rank.
    pub fn image_of_shape(&self, dims: Dims) -> Image {
        let (dims, last) = (self.format.to_channels_last(dims), self.rank() - 1);
        Image { batch: dims[0], space: dims[1..last].into(), channels: dims[last] }
    }

    /// The inverse of [`Self::image_of_shape`].
    pub fn shape_of(&self, image: Image) -> Dims {
        self.format.to_own_order([image.batch].into_iter().chain(image.space).chain([image.channels]).collect())
    }

    /// The shape of the result of sliding a window of `taps` over `image`.
    pub fn result(&self, image: &Image, taps: &[Dim], channels: Dim) -> KernelResult<Dims> {
        let axes = self.motions.iter().zip(&image.space).zip(taps);
        let space = axes.map(|((motion, &input), &taps)| motion.output(input, taps)).collect::<KernelResult<_>>()?;
        Ok(self.shape_of(Image { batch: image.batch, space, channels }))
    }

    /// How the window moves over a shape that has its channels last, and has passed [`Self::result`].
    pub fn slide(&self, axis: usize, shape: &[usize], taps: &[usize]) -> Slide {
        self.motions[axis].slide(shape[axis + 1], taps[axis]).expect("the shape rule has checked it")
    }

    /// The window over the last two spatial axes of such a shape. The planes of a volume count as a batch.
    pub fn window(&self, shape: &[usize], taps: &[usize]) -> Window {
        let first = self.motions.len() - 2;
        let [rows, columns] = [first, first + 1].map(|axis| self.slide(axis, shape, taps));
        Window { batch: shape[..=first].iter().product(), rows, columns, channels: shape[first + 3] }
    }
}

/// One for each spatial axis.
fn paddings(attrs: &Attrs, format: DataFormat, spatial_axes: usize) -> KernelResult<Vec<Margins>> {
    let explicit: Vec<usize> = attrs.get_or("explicit_paddings", Vec::new())?;
    let names = [("SAME", Some(Margins::Same)), ("VALID", Some(Margins::Explicit([0, 0]))), ("EXPLICIT", None)];
    if let Some(padding) = attrs.choice("padding", &names, false)? {
        ensure!(explicit.is_empty(), "explicit_paddings must be empty unless padding is \"EXPLICIT\"");
        return Ok(vec![padding; spatial_axes]);
    }
    let count = 2 * (spatial_axes + 2);
    ensure!(
        explicit.len() == count && explicit.iter().all(|&cells| cells <= MAX_ATTRIBUTE),
        "explicit_paddings is {}, but must be {count} 32-bit numbers",
        Bracketed(&explicit)
    );
    match &format.to_channels_last(explicit.as_chunks::<2>().0.to_vec())[..] {
        [[0, 0], space @ .., [0, 0]] => Ok(space.iter().copied().map(Margins::Explicit).collect()),
        _ => bail!("explicit_paddings {} must not pad the batch or the channels", Bracketed(&explicit)),
    }
}

/// An operand that holds the shape of a batch of images, or of a filter, as far as it is known.
pub(super) fn four_sizes(operand: Fact<'_>) -> KernelResult<Dims> {
    let [len] = operand.of_rank()?;
    ensure!(len.may_be(4), "{operand} must have 4 entries");
    operand.sizes_as_far_as_known(4)
}

/// Checks an operand of a gradient against the shape of the result that the forward op has.
pub(super) fn check_forward_shape(operand: Fact<'_>, expected: &[Dim]) -> KernelResult<()> {
    ensure!(
        operand.dims().ok().is_none_or(|dims| Dim::merge_all(dims, expected).is_some()),
        "{operand} must have the shape {} of the forward op's result",
        Bracketed(expected)
    );
    Ok(())
}
