//! The few activations of a row that are far larger than the rest, as a transformer's are.
//!
//! A scale that reached them would round most of the row to zero. So the scale covers only the rest, and each outlier
//! is an integer of more than a byte: its byte is clamped, and a tile adds the excess, times its weights, to the sums.

use super::Affine;
use super::affine::Range;

/// A row has at most this many outliers, and at most one for this many channels, which bounds their cost.
const MAX_OUTLIERS: usize = 8;
const CHANNELS_PER_OUTLIER: usize = 64;
/// The threshold of a row's outliers is its largest magnitude over the last of these that leaves few enough.
const RATIOS: [f32; 4] = [4.0, 8.0, 16.0, 32.0];

#[derive(Clone, Copy, Default)]
pub(super) struct Outlier {
    pub channel: u16,
    /// What the integer has beyond the value of its byte.
    pub excess: i16,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Outliers {
    len: u8,
    items: [Outlier; MAX_OUTLIERS],
}

#[inline(always)]
fn count_above(row: &[f32], threshold: f32) -> usize {
    row.iter().map(|value| u32::from(value.abs() > threshold)).sum::<u32>() as usize
}

impl Outliers {
    /// Whether a row of this length can have any.
    pub fn are_possible(channels: usize) -> bool {
        (CHANNELS_PER_OUTLIER..=usize::from(u16::MAX)).contains(&channels)
    }

    pub fn as_slice(&self) -> &[Outlier] {
        &self.items[..self.len.into()]
    }

    /// Notes the outliers of a row that has none noted, and gives the map of its bytes. Counts and comparisons decide,
    /// so every processor finds the same.
    #[inline(always)]
    pub fn find(&mut self, row: &[f32], range: Range) -> Affine {
        let (most, largest) = (MAX_OUTLIERS.min(row.len() / CHANNELS_PER_OUTLIER), range.magnitude());
        let mut found = None;
        for threshold in RATIOS.map(|ratio| largest / ratio) {
            if !threshold.is_normal() || count_above(row, threshold) > most {
                break;
            }
            found = Some(threshold);
        }
        let Some(threshold) = found else { return range.affine() };
        let affine = range.within(threshold).affine();
        for (start, part) in (0..).step_by(32).zip(row.chunks(32)) {
            if count_above(part, threshold) == 0 {
                continue;
            }
            for (channel, &value) in (start..).zip(part).filter(|(_, value)| value.abs() > threshold) {
                let of_byte = i16::from(affine.quantize(value)) - i16::from(affine.zero_point);
                let excess = (value * affine.scale.recip()).round_ties_even() as i16 - of_byte;
                self.items[usize::from(self.len)] = Outlier { channel: channel as u16, excess };
                self.len += 1;
            }
        }
        affine
    }
}
