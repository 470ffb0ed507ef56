//! Fake quantization: floats are rounded to the values that quantized ones could have, and stay floats.

use chainrt_kernels::quantized::Affine;

use super::{F32, clamped, map_channels, ranges};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<FakeQuantWithMinMaxArgs>(),
    entry::<FakeQuantWithMinMaxVars>(),
    entry::<FakeQuantWithMinMaxVarsPerChannel>(),
];

const INPUTS: Input = Input::of("inputs", F32);
const WITH_RANGE: &[Input] = &[INPUTS, Input::of("min", F32), Input::of("max", F32)];

/// The integers that `num_bits` and `narrow_range` allow.
#[derive(Clone, Copy)]
struct Codes {
    lowest: f32,
    highest: f32,
}

impl Codes {
    fn read(attrs: &Attrs) -> KernelResult<Self> {
        let bits = attrs.get_or("num_bits", 8_i64)?;
        ensure!((2..=16).contains(&bits), "num_bits is {bits}, but must be from 2 to 16");
        Ok(Self { lowest: attrs.get_or("narrow_range", false)?.into(), highest: ((1 << bits) - 1) as f32 })
    }

    fn grid(self, (min, max): (f32, f32)) -> Grid {
        if min == 0.0 && max == 0.0 {
            // Range variables start out like this, and every value then becomes 0.
            return Grid { min, max, step: 1.0, steps_per_unit: 1.0, zero: 0.0 };
        }
        let Self { lowest, highest } = self;
        let (step, steps_per_unit) = ((max - min) / (highest - lowest), (highest - lowest) / (max - min));
        let zero_code = clamped(lowest - min / step, lowest, highest).round();
        let (min, max) = ((lowest - zero_code) * step, (highest - zero_code) * step);
        Grid { min, max, step, steps_per_unit, zero: (-min * steps_per_unit + 0.5).floor() }
    }
}

/// Evenly spaced values over a range, which has been nudged so that zero is one of them.
#[derive(Clone, Copy)]
struct Grid {
    min: f32,
    max: f32,
    step: f32,
    steps_per_unit: f32,
    /// The steps from `min` to zero.
    zero: f32,
}

impl Grid {
    /// `None` if a byte cannot tell the values apart.
    fn primitive(&self) -> Option<Primitive> {
        let fits = ((self.max - self.min) / self.step).round() <= 255.0 && (0.0..=255.0).contains(&self.zero);
        let is_scale = (Affine::MIN_SCALE..=Affine::MAX_SCALE).contains(&self.step);
        (fits && is_scale).then_some(Primitive::Snap(Affine { scale: self.step, zero_point: self.zero as u8 }))
    }

    #[inline]
    fn nearest(&self, value: f32) -> f32 {
        ((clamped(value, self.min, self.max) - self.min) * self.steps_per_unit - self.zero + 0.5).floor() * self.step
    }

    /// The nearest step, by a division. It differs from [`Self::nearest`] near ties, as TensorFlow's ops do from each
    /// other.
    #[inline]
    fn nearest_by_division(&self, value: f32) -> f32 {
        ((clamped(value, self.min, self.max) - self.min) / self.step - self.zero + 0.5).floor() * self.step
    }
}

/// Result 0. There is one grid, or one for each index on the last axis.
fn snapped(cx: &Context<'_>, input: &Tensor, grids: &[Grid], nearest: impl Fn(&Grid, f32) -> f32 + Sync) -> Tensors {
    let mut out = cx.output(0)?;
    map_channels(cx, input.values(), out.values_mut(), grids, 1, nearest);
    Ok(out.into())
}

struct FakeQuantWithMinMaxArgs(Grid);

impl Kernel for FakeQuantWithMinMaxArgs {
    const DEF: KernelDef =
        KernelDef::pure("tf.FakeQuantWithMinMaxArgs", "Rounds as quantizing over a fixed range would.")
            .inputs(&[INPUTS])
            .dtypes(F32)
            .keeps_leading_axes(0, 0);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (min, max) = (attrs.get_or("min", -6_f32)?, attrs.get_or("max", 6_f32)?);
        ensure!(min < max, "min is {min}, but must be less than max, which is {max}");
        Ok(Self(Codes::read(attrs)?.grid((min, max))))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        snapped(cx, &args[0], &[self.0], Grid::nearest)
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        self.0.primitive()
    }
}

struct FakeQuantWithMinMaxVars(Codes);

impl Kernel for FakeQuantWithMinMaxVars {
    const DEF: KernelDef =
        KernelDef::pure("tf.FakeQuantWithMinMaxVars", "Rounds as quantizing over a given range would.")
            .inputs(WITH_RANGE)
            .dtypes(F32)
            .keeps_leading_axes(0, 0);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Codes::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        args[2].of_rank::<0>()?;
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let grid = self.0.grid((args[1].values()[0], args[2].values()[0]));
        snapped(cx, &args[0], &[grid], Grid::nearest_by_division)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let [min, max] = [1, 2].map(|operand| args[operand].value().ok()?.as_slice::<f32>()?.first().copied());
        self.0.grid((min?, max?)).primitive()
    }
}

struct FakeQuantWithMinMaxVarsPerChannel(Codes);

impl Kernel for FakeQuantWithMinMaxVarsPerChannel {
    const DEF: KernelDef = KernelDef::pure(
        "tf.FakeQuantWithMinMaxVarsPerChannel",
        "Rounds as quantizing would, with a range for each index on the last axis.",
    )
    .inputs(WITH_RANGE)
    .dtypes(F32)
    .keeps_leading_axes(0, 1);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Codes::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, dims) = (args[0], args[0].of_rank_at_least(1)?);
        for bound in &args[1..] {
            let [len] = bound.of_rank()?;
            ensure!(len.may_be(dims[dims.len() - 1]), "{bound} must be as long as the last axis of {input}");
        }
        Ok(input.to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let grids: Vec<Grid> = ranges(&args).map(|range| self.0.grid(range)).collect();
        snapped(cx, &args[0], &grids, Grid::nearest)
    }
}
