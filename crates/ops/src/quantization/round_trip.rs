//! Quantizing symmetrically and dequantizing at once.

use super::{F32, map_channels};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<RoundTrip<false>>(), entry::<RoundTrip<true>>()];

const INPUTS: &[Input] = &[Input::main("input"), Input::main("input_min"), Input::main("input_max")];

/// The two versions of the op differ only in their gradients.
struct RoundTrip<const IS_V4: bool> {
    /// The least and the greatest integer.
    levels: [f32; 2],
    is_range_given: bool,
    rounds_up: bool,
    axis: Option<usize>,
}

struct Channel {
    range: [f32; 2],
    scale: f32,
    step: f32,
}

impl Channel {
    /// The side that needs the smaller scale keeps its bound, and the other grows to match.
    fn new(levels: [f32; 2], mut range: [f32; 2]) -> Self {
        let scales =
            [0, 1].map(|side| if levels[side] * range[side] > 0.0 { levels[side] / range[side] } else { f32::MAX });
        let kept = if scales[0] < scales[1] { 0 } else { 1 };
        let step = range[kept] / levels[kept];
        range[1 - kept] = levels[1 - kept] * step;
        Self { range, scale: scales[kept], step }
    }
}

impl<const IS_V4: bool> Kernel for RoundTrip<IS_V4> {
    const DEF: KernelDef = KernelDef::pure(
        if IS_V4 { "tf.QuantizeAndDequantizeV4" } else { "tf.QuantizeAndDequantizeV2" },
        "Rounds as quantizing symmetrically about zero would.",
    )
    .inputs(INPUTS)
    .dtypes(F32);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (is_signed, bits): (bool, usize) = (attrs.get_or("signed_input", true)?, attrs.get_or("num_bits", 8)?);
        ensure!((1..=61).contains(&bits), "num_bits is {bits}, but must be from 1 to 61");
        let half = 1_i64 << (bits - 1);
        let levels = if is_signed {
            [i64::from(attrs.get_or("narrow_range", false)?) - half, half - 1]
        } else {
            [0, 2 * half - 1]
        };
        let axis: i64 = attrs.get_or("axis", -1)?;
        ensure!(axis >= -1, "axis is {axis}, but must be at least -1");
        Ok(Self {
            levels: levels.map(|level| level as f32),
            is_range_given: attrs.get_or("range_given", false)?,
            rounds_up: attrs.choice("round_mode", &[("HALF_TO_EVEN", false), ("HALF_UP", true)], true)?,
            axis: axis.try_into().ok(),
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let channels = self.axis.map(|axis| args[0].of_rank_at_least(axis + 1).map(|dims| dims[axis])).transpose()?;
        for bound in args[1..].iter().filter(|_| self.is_range_given) {
            ensure!(
                Dim::merge_all(bound.dims()?, channels.as_slice()).is_some(),
                "{bound} must have a value for each channel"
            );
        }
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, input, shape) = (cx.output(0)?, args[0].values::<f32>(), args[0].shape());
        let (count, run) = self.axis.map_or((1, input.len()), |axis| (shape[axis], shape[axis + 1..].iter().product()));
        let mut channels = Vec::new();
        for at in 0..count {
            let own = input.chunks(run).skip(at).step_by(count).flatten();
            let range = match self.is_range_given {
                true => [1, 2].map(|bound| args[bound].values::<f32>()[at]),
                false => own.fold([f32::INFINITY, f32::NEG_INFINITY], |[low, high], &x| [low.min(x), high.max(x)]),
            };
            ensure!(!self.is_range_given || range[0] <= range[1], "the range {range:?} is not in order");
            channels.push(Channel::new(self.levels, range));
        }
        map_channels(cx, input, out.values_mut(), &channels, run, |Channel { range, scale, step }, x| {
            let x = scale * if self.is_range_given && !x.is_nan() { x.min(range[1]).max(range[0]) } else { x };
            step * if self.rounds_up { (x + 0.5).floor() } else { x.round_ties_even() }
        });
        Ok(out.into())
    }
}
