//! Weights of `f32` that a narrower type holds exactly, as those of a model that was saved in one.
//!
//! A product of few rows takes the time that its weights take to arrive. Widened in registers, they have the same
//! values as before.

use half::f16;

use crate::gemm::Matrix;

/// The depths that may share a grid, besides the whole. They are the usual groups of 4-bit models.
const GROUPS: [usize; 3] = [128, 64, 32];
/// The least weight that is not zero may be this many steps of its grid.
const MAX_LEAST_STEPS: u8 = 8;

/// How such weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// A byte each, and a [`Grid`] for each `group` weights of a column.
    Bytes {
        group: usize,
    },
    Bf16,
    F16,
}

impl Storage {
    /// The narrowest storage that holds every weight. It gives up at the first that does not fit.
    pub fn of(weights: Matrix<'_>) -> Option<Self> {
        let [depth, columns] = weights.shape;
        let mut column = Vec::new();
        let mut all =
            |fits: &dyn Fn(&[f32]) -> bool| (0..columns).all(|index| fits(weights.column(index, &mut column)));
        let groups = GROUPS.into_iter().filter(|&group| group < depth && depth.is_multiple_of(group));
        let mut groups = [depth].into_iter().chain(groups);
        if let Some(group) = groups.find(|&group| all(&|column| column.chunks(group).all(|it| Grid::of(it).is_some())))
        {
            return Some(Self::Bytes { group });
        }
        if all(&|column| column.iter().all(|weight| weight.to_bits() & 0xFFFF == 0)) {
            return Some(Self::Bf16);
        }
        all(&|column| column.iter().all(|&weight| f16::from_f32(weight).to_f32() == weight)).then_some(Self::F16)
    }

    /// The bytes of one weight.
    pub fn weight_size(self) -> usize {
        if matches!(self, Self::Bytes { .. }) { 1 } else { 2 }
    }

    /// The bytes of `len` weights of a column, which is a whole group.
    pub(super) fn bytes(self, len: usize) -> usize {
        if matches!(self, Self::Bytes { .. }) { 2 * size_of::<f32>() + len } else { 2 * len }
    }

    /// Writes a column into a panel of `width`. A group starts with each column's `lowest`, and then each `step`.
    pub(super) fn write(self, weights: &[f32], column: usize, width: usize, panel: &mut [u8]) {
        let Self::Bytes { group } = self else {
            let bits = |weight: f32| {
                if self == Self::F16 { f16::from_f32(weight).to_bits() } else { (weight.to_bits() >> 16) as u16 }
            };
            let slots = panel.as_chunks_mut().0[column..].iter_mut().step_by(width);
            return slots.zip(weights).for_each(|(slot, &weight)| *slot = bits(weight).to_ne_bytes());
        };
        for (weights, out) in weights.chunks(group).zip(panel.chunks_mut(width * self.bytes(group))) {
            let grid = Grid::of(weights).expect("the storage is that of these weights");
            let (header, bytes) = out.split_at_mut(2 * width * size_of::<f32>());
            header.as_chunks_mut().0[column] = grid.lowest.to_ne_bytes();
            header.as_chunks_mut().0[width + column] = grid.step.to_ne_bytes();
            for (slot, &weight) in bytes[column..].iter_mut().step_by(width).zip(weights) {
                *slot = (steps(weight, grid.step) - grid.lowest) as u8;
            }
        }
    }
}

/// Each of some values is the `f32` product of `step` and an integer from `lowest` to `highest`, which are at most 255
/// apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub step: f32,
    pub lowest: f32,
    pub highest: f32,
}

/// The nearest multiple of `step`, if that is small. The two sums round without a call of the C library.
#[inline(always)]
fn steps(value: f32, step: f32) -> f32 {
    const ROUNDER: f32 = (3 << 22) as f32;
    value / step + ROUNDER - ROUNDER
}

impl Grid {
    /// Tries the steps of which the least value could be a small multiple, and checks every value against each.
    pub fn of(values: &[f32]) -> Option<Self> {
        // The bits of magnitudes are ordered as they are, and a zero wraps around to the end.
        let least = values.iter().map(|value| value.abs().to_bits().wrapping_sub(1)).min()?.wrapping_add(1);
        let least = if least == 0 { 1.0 } else { f32::from_bits(least) };
        let guesses = (1..=MAX_LEAST_STEPS).map(|count| least / f32::from(count));
        // A product was rounded, so its quotient may miss the step by a unit in the last place.
        let mut guesses = guesses.flat_map(|step| [step, step.next_down(), step.next_up()]).chain([1.0]);
        let is_on_grid =
            |step: f32, part: &[f32]| part.iter().fold(true, |all, &value| all & (steps(value, step) * step == value));
        let step = guesses.find(|&step| step.is_normal() && values.chunks(32).all(|part| is_on_grid(step, part)))?;
        let [low, high] = values.iter().fold([values[0]; 2], |[low, high], &value| [low.min(value), high.max(value)]);
        let [lowest, highest] = [low, high].map(|value| steps(value, step));
        (highest - lowest <= 255.0).then_some(Self { step, lowest, highest })
    }
}
