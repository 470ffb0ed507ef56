//! Representing floats by the integers that divide up a range.
//!
//! The order of each computation is TensorFlow's: another would round some values to the neighbouring integer.

mod conversions;
mod fake;
mod round_trip;

use super::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] = &[conversions::KERNELS, fake::KERNELS, round_trip::KERNELS];

const F32: DTypes = DTypes::of(&[DType::F32]);

/// Roughly the simple operations in converting one element.
const ELEMENT_COST: usize = 8;

/// Applies `convert` to each element and the parameters of its channel. The channels take turns, `run` elements each.
fn map_channels<A: Copy + Sync, B: Send, P: Sync>(
    cx: &Context<'_>,
    input: &[A],
    out: &mut [B],
    channels: &[P],
    run: usize,
    convert: impl Fn(&P, A) -> B + Sync,
) {
    let run = if channels.len() == 1 { input.len() } else { run };
    cx.for_rows(out, 1, ELEMENT_COST, |mut start, mut rest| {
        let mut len = run - start % run;
        for channel in channels.iter().cycle().skip(start / run % channels.len()) {
            let part;
            (part, rest) = rest.split_at_mut(len.min(rest.len()));
            part.iter_mut().zip(&input[start..]).for_each(|(slot, &value)| *slot = convert(channel, value));
            if rest.is_empty() {
                break;
            }
            (start, len) = (start + len, run);
        }
    });
}

/// Unlike `f32::clamp`, it accepts any bounds.
#[inline]
fn clamped(value: f32, low: f32, high: f32) -> f32 {
    value.lesser_of(high).greater_of(low)
}

/// The `(min, max)` of each channel, from operands 1 and 2.
fn ranges<'a>(args: &'a Args<'_>) -> impl Iterator<Item = (f32, f32)> + 'a {
    args[1].values::<f32>().iter().copied().zip(args[2].values::<f32>().iter().copied())
}
