//! Rectangular parts of a tensor: how they are written, and where their elements lie.

use std::ops::Range;
use std::path::Path;

use chainrt_core::error::{Error, Result};
use chainrt_core::tensor::Bracketed;

use super::proto::{Extent, Slice};

/// A range for each axis of a tensor whose elements can be counted.
#[derive(Clone, PartialEq)]
pub(crate) struct Window(Vec<Range<usize>>);

impl Window {
    pub fn whole(shape: &[usize]) -> Self {
        Self(shape.iter().map(|&size| 0..size).collect())
    }

    /// The part of the variable `name` that a restoring op asks for. `file` says that the variable has this `shape`.
    pub fn wanted(name: &str, shape: &[usize], slice_spec: &str, file: &Path) -> Result<Self> {
        if slice_spec.is_empty() {
            return Ok(Self::whole(shape));
        }
        match parse_spec(slice_spec).and_then(|(expected, slice)| Some((Self::of(&slice, &expected)?, expected))) {
            Some((window, expected)) if expected == shape => Ok(window),
            Some((_, expected)) => {
                let (found, expected) = (Bracketed(shape), Bracketed(&expected));
                Err(Error::format(
                    file,
                    format!("the variable {name:?} has the shape {found}, but the model expects {expected}"),
                ))
            }
            None => Err(Error::Invalid(format!(
                "{slice_spec:?} is not a shape and a slice of it, as is needed to restore {name:?}"
            ))),
        }
    }

    /// The cells that `slice` covers, or `None` if it does not lie inside `shape`.
    pub fn of(slice: &Slice, shape: &[usize]) -> Option<Self> {
        let range = |(extent, &size): (&Extent, &usize)| {
            let start = usize::try_from(extent.start).ok()?;
            let length = extent.length.map_or(Some(size), |length| length.try_into().ok())?;
            Some(start..start.checked_add(length).filter(|&end| end <= size)?)
        };
        let ranges = slice.extents.iter().zip(shape).map(range).collect::<Option<_>>()?;
        (slice.extents.len() == shape.len()).then_some(Self(ranges))
    }

    pub fn shape(&self) -> Vec<usize> {
        self.0.iter().map(Range::len).collect()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect())
    }

    /// The last axis along which this is less than `outer`. From there on, its elements are adjacent in `outer`.
    fn last_cut(&self, outer: &Self) -> usize {
        self.0.iter().zip(&outer.0).rposition(|(inner, outer)| inner != outer).unwrap_or(0)
    }

    /// The place among the elements of `outer` of this window's element number `element`.
    fn position(&self, mut element: usize, outer: &Self) -> usize {
        let mut position = 0;
        let mut stride = 1;
        for (inner, outer) in self.0.iter().zip(&outer.0).rev() {
            position += (inner.start + element % inner.len() - outer.start) * stride;
            element /= inner.len();
            stride *= outer.len();
        }
        position
    }

    /// The runs of this window's elements that are adjacent in both `source` and `target`, as their places in each.
    /// It is not empty, and lies inside both.
    pub fn runs(&self, source: &Self, target: &Self) -> impl ExactSizeIterator<Item = [Range<usize>; 2]> {
        let cut = self.last_cut(source).max(self.last_cut(target));
        let run: usize = self.0[cut..].iter().map(Range::len).product();
        (0..self.len()).step_by(run).map(move |element| {
            [source, target].map(|outer| self.position(element, outer)).map(|start| start..start + run)
        })
    }
}

/// Reads `4 6 0,2:-`: the whole tensor's shape, then for each axis a start and a length, or `-` for all of it.
pub(crate) fn parse_spec(spec: &str) -> Option<(Vec<usize>, Slice)> {
    let (sizes, extents) = spec.rsplit_once(' ')?;
    let extent = |text: &str| match text.split_once(',') {
        Some((start, length)) => Some(Extent { start: start.parse().ok()?, length: Some(length.parse().ok()?) }),
        None => (text == "-").then(Extent::default),
    };
    let shape = sizes.split(' ').map(|size| size.parse().ok()).collect::<Option<_>>()?;
    Some((shape, Slice { extents: extents.split(':').map(extent).collect::<Option<_>>()? }))
}

/// The key of one slice of a partitioned tensor, in an encoding that sorts as the numbers do.
pub(crate) fn key(name: &str, slice: &Slice) -> Vec<u8> {
    let mut key = vec![0];
    for byte in name.bytes() {
        key.push(byte);
        key.extend((byte == 0).then_some(0xFF));
    }
    key.extend([0, 1]);
    let rank = slice.extents.len() as u64;
    let digits = &rank.to_be_bytes()[rank.leading_zeros() as usize / 8..];
    key.push(digits.len() as u8);
    key.extend(digits);
    for number in slice.extents.iter().flat_map(|extent| [extent.start, extent.length.unwrap_or(-1)]) {
        // A number of n bytes has its n highest bits flipped, which leaves 7n for the value and its sign.
        let bytes = (65 - number.max(!number).leading_zeros() as usize).div_ceil(7);
        let flipped = i128::from(number) ^ (((1 << bytes) - 1) << (7 * bytes));
        key.extend(&flipped.to_be_bytes()[16 - bytes..]);
    }
    key
}
