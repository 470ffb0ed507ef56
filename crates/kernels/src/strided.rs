//! Walking arrays through strides: the one loop behind broadcasting, transposing, slicing and tiling.

use smallvec::SmallVec;

use crate::Cpu;

#[derive(Clone, Copy)]
struct Axis<const N: usize> {
    size: usize,
    strides: [isize; N],
}

/// How `N` inputs are read to fill one contiguous output. Axes that can be walked as one are merged.
pub struct Layout<const N: usize> {
    /// The innermost axis comes first. There are at least two.
    axes: SmallVec<[Axis<N>; 4]>,
    starts: [usize; N],
}

/// A part of the output that is `rows` rows of `len` elements, with where it is read from.
#[derive(Clone, Copy)]
pub struct Block<const N: usize> {
    pub starts: [usize; N],
    pub row_strides: [isize; N],
    pub steps: [isize; N],
    pub len: usize,
}

impl<const N: usize> Block<N> {
    /// Where row `row` starts in input `input`.
    #[inline(always)]
    pub fn row_start(&self, input: usize, row: usize) -> usize {
        self.starts[input].wrapping_add_signed(self.row_strides[input] * row as isize)
    }

    #[inline(always)]
    pub fn index(&self, input: usize, row: usize, column: usize) -> usize {
        self.row_start(input, row).wrapping_add_signed(self.steps[input] * column as isize)
    }
}

impl<const N: usize> Layout<N> {
    /// `axes` gives the output's axes from the innermost out, each with its stride in each input.
    pub fn new(starts: [usize; N], axes: impl IntoIterator<Item = (usize, [isize; N])>) -> Self {
        let mut merged = SmallVec::<[Axis<N>; 4]>::new();
        for (size, strides) in axes.into_iter().filter(|axis| axis.0 != 1) {
            match merged.last_mut() {
                Some(inner) if (0..N).all(|input| inner.strides[input] * inner.size as isize == strides[input]) => {
                    inner.size *= size
                }
                _ => merged.push(Axis { size, strides }),
            }
        }
        while merged.len() < 2 {
            merged.push(Axis { size: 1, strides: [0; N] });
        }
        Self { axes: merged, starts }
    }

    /// Contiguous inputs, each of a shape that broadcasts to `output`.
    pub fn broadcast(output: &[usize], inputs: [&[usize]; N]) -> Self {
        let mut next = [1; N];
        let axes = output.iter().rev().enumerate().map(|(from_end, &size)| {
            let strides = std::array::from_fn(|input| match inputs[input].iter().rev().nth(from_end) {
                None | Some(1) => 0,
                Some(&own) => {
                    let stride = next[input];
                    next[input] *= own as isize;
                    stride
                }
            });
            (size, strides)
        });
        Self::new([0; N], axes)
    }

    /// The merged axes from the innermost out, each with its size and its strides.
    pub(crate) fn axes(&self) -> impl Iterator<Item = (usize, [isize; N])> {
        self.axes.iter().map(|axis| (axis.size, axis.strides))
    }

    pub(crate) fn starts(&self) -> [usize; N] {
        self.starts
    }

    /// The blocks that make up the output, in order, each with its number of elements.
    pub fn blocks(&self) -> impl Iterator<Item = (Block<N>, usize)> {
        let [inner, outer] = [self.axes[0], self.axes[1]];
        let block_len = inner.size * outer.size;
        let count: usize = self.axes[2..].iter().map(|axis| axis.size).product();
        (0..count).map(move |index| {
            let (starts, ..) = self.locate(index * block_len);
            (Block { starts, row_strides: outer.strides, steps: inner.strides, len: inner.size }, block_len)
        })
    }

    /// Calls `visit` on blocks that together make up `out`. `cost` is the number of simple operations per element.
    pub fn for_blocks<T: Send>(
        &self,
        cpu: Cpu<'_>,
        out: &mut [T],
        cost: usize,
        visit: &(dyn Fn(Block<N>, &mut [T]) + Sync),
    ) {
        assert_eq!(out.len(), self.axes.iter().map(|axis| axis.size).product::<usize>());
        let (inner, outer) = (self.axes[0], self.axes[1]);
        // Long rows are shared out in pieces, and short ones whole.
        let unit = if inner.size > 4096 { 64 } else { inner.size };
        cpu.for_rows(out, unit, unit * cost, |first, mut rest| {
            let mut position = first * unit;
            while !rest.is_empty() {
                let (starts, column, row) = self.locate(position);
                let len = rest.len().min(inner.size - column);
                let rows =
                    if len == inner.size && len < rest.len() { (rest.len() / len).min(outer.size - row) } else { 1 };
                let part;
                (part, rest) = rest.split_at_mut(rows * len);
                visit(Block { starts, row_strides: outer.strides, steps: inner.strides, len }, part);
                position += rows * len;
            }
        });
    }

    /// Where an output position is read from, and its indices on the two innermost axes.
    pub(crate) fn locate(&self, mut position: usize) -> ([usize; N], usize, usize) {
        let (mut starts, mut indices) = (self.starts, [0; 2]);
        for (depth, axis) in self.axes.iter().enumerate() {
            if position == 0 {
                break;
            }
            let index = position % axis.size;
            position /= axis.size;
            for (start, stride) in starts.iter_mut().zip(axis.strides) {
                *start = start.wrapping_add_signed(stride * index as isize);
            }
            if depth < 2 {
                indices[depth] = index;
            }
        }
        (starts, indices[0], indices[1])
    }
}

/// Fills `out` from `source` as the layout says.
pub fn copy<T: Clone + Send + Sync>(cpu: Cpu<'_>, source: &[T], layout: &Layout<1>, out: &mut [T]) {
    /// A gather takes this many columns of every row at a time, so that a transposition uses each line that it reads.
    const STRIP: usize = 16;
    layout.for_blocks(cpu, out, 1, &|block, out| match block.steps[0] {
        0 => out
            .chunks_mut(block.len)
            .enumerate()
            .for_each(|(row, out)| out.fill(source[block.row_start(0, row)].clone())),
        1 => out.chunks_mut(block.len).enumerate().for_each(|(row, out)| {
            out.clone_from_slice(&source[block.row_start(0, row)..][..block.len]);
        }),
        _ => {
            for (band, rows) in out.chunks_mut(block.len * 4 * STRIP).enumerate() {
                for first in (0..block.len).step_by(STRIP) {
                    for (row, out) in (band * 4 * STRIP..).zip(rows.chunks_mut(block.len)) {
                        for (column, out) in (first..).zip(&mut out[first..block.len.min(first + STRIP)]) {
                            out.clone_from(&source[block.index(0, row, column)]);
                        }
                    }
                }
            }
        }
    });
}

/// Copies `source`, of the shape `sizes`, into the middle of `out`, and fills what `padding` adds on each side.
pub fn pad<T: Clone + Send + Sync>(
    cpu: Cpu<'_>,
    source: &[T],
    sizes: &[usize],
    padding: &[[usize; 2]],
    filler: &T,
    out: &mut [T],
) {
    let Some(last) = padding.iter().rposition(|&sides| sides != [0, 0]) else { return out.clone_from_slice(source) };
    let padded = |axis: usize| padding[axis][0] + sizes[axis] + padding[axis][1];
    let inner: usize = sizes[last + 1..].iter().product();
    let (before, kept, row_len) = (padding[last][0] * inner, sizes[last] * inner, padded(last) * inner);
    let source_row = |mut row: usize| {
        let (mut index, mut stride) = (0, 1);
        for axis in (0..last).rev() {
            index += stride * (row % padded(axis)).checked_sub(padding[axis][0]).filter(|&at| at < sizes[axis])?;
            (row, stride) = (row / padded(axis), stride * sizes[axis]);
        }
        Some(index)
    };
    cpu.for_rows(out, row_len, row_len, |first, rows| {
        for (row, out) in (first..).zip(rows.chunks_mut(row_len)) {
            match source_row(row) {
                Some(index) => {
                    out[..before].fill(filler.clone());
                    out[before..][..kept].clone_from_slice(&source[index * kept..][..kept]);
                    out[before + kept..].fill(filler.clone());
                }
                None => out.fill(filler.clone()),
            }
        }
    });
}
