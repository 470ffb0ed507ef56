//! Loops over images in which each channel has numbers of its own.

use super::geometry::DataFormat;
use crate::prelude::*;

/// How the channels lie in a tensor: they take turns, each with a run of adjacent elements.
#[derive(Clone, Copy)]
pub(super) struct Channels {
    pub count: usize,
    run: usize,
}

impl Channels {
    pub fn of(images: &Tensor, format: DataFormat) -> Self {
        let axis = format.channel_axis(images.rank());
        Self { count: images.shape()[axis], run: images.shape()[axis + 1..].iter().product() }
    }

    /// Replaces each `x` by `(x - centre) * factor + offset`.
    pub fn normalize<T: Number>(self, cx: &Context<'_>, x: &mut [T], [centres, factors, offsets]: [&[T]; 3]) {
        let apply = |x: &mut T, centre: T, factor: T, offset: T| *x = x.minus(centre).times(factor).plus(offset);
        self.for_rows(
            cx,
            x,
            #[inline(always)]
            |_, row, channel| match channel {
                Some(at) => row.iter_mut().for_each(|x| apply(x, centres[at], factors[at], offsets[at])),
                None => {
                    for (((x, &centre), &factor), &offset) in row.iter_mut().zip(centres).zip(factors).zip(offsets) {
                        apply(x, centre, factor, offset);
                    }
                }
            },
        );
    }

    /// Adds `term * factor` to each sum.
    pub fn add_scaled(self, cx: &Context<'_>, sums: &mut [f32], terms: &[f32], factors: &[f32]) {
        self.for_rows(
            cx,
            sums,
            #[inline(always)]
            |start, row, channel| {
                let pairs = row.iter_mut().zip(&terms[start..]);
                match channel {
                    Some(at) => pairs.for_each(|(sum, term)| *sum += term * factors[at]),
                    None => pairs.zip(factors).for_each(|((sum, term), factor)| *sum += term * factor),
                }
            },
        );
    }

    /// Calls `visit` with where each row starts, the row, and its channel; `None` if it has one element of each.
    fn for_rows<T: Send>(self, cx: &Context<'_>, x: &mut [T], visit: impl Fn(usize, &mut [T], Option<usize>) + Sync) {
        let (row_len, cpu) = (if self.run == 1 { self.count } else { self.run }, cx.cpu);
        cx.for_rows(x, row_len, row_len, |first, rows| {
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (index, row) in (first..).zip(rows.chunks_mut(row_len)) {
                        visit(index * row_len, row, (self.run != 1).then(|| index % self.count));
                    }
                },
            );
        });
    }

    /// For each channel, `scale` times the sum of `term(x - centre, y)`, which is taken in `f64`.
    pub fn sums(
        self,
        cx: &Context<'_>,
        [x, y]: [&[f32]; 2],
        centres: &[f32],
        scale: f64,
        term: impl Fn(f64, f64) -> f64 + Sync,
    ) -> KernelResult<Tensor> {
        /// The bands depend on the sizes alone, so that the result does not depend on the threads.
        const MAX_BANDS: usize = 32;
        let (Self { count, run }, cpu) = (self, cx.cpu);
        let turn = (count * run).max(1);
        let band_len = (x.len() / turn).div_ceil(MAX_BANDS).max(1) * turn;
        let mut partial = cx.allocate(DType::F64, &[x.len().div_ceil(band_len), count])?;
        let term = |x: f32, centre: f32, y: f32| term(f64::from(x) - f64::from(centre), y.into());
        cx.for_rows(partial.values_mut::<f64>(), count, band_len, |first, bands| {
            for (totals, (x, y)) in bands.chunks_mut(count).zip(x.chunks(band_len).zip(y.chunks(band_len)).skip(first))
            {
                totals.fill(0.0);
                cpu.vectorized(
                    #[inline(always)]
                    || {
                        for (x, y) in x.chunks(turn).zip(y.chunks(turn)) {
                            let channels = totals.iter_mut().zip(centres);
                            if run == 1 {
                                for ((total, &centre), (&x, &y)) in channels.zip(x.iter().zip(y)) {
                                    *total += term(x, centre, y);
                                }
                                continue;
                            }
                            for ((total, &centre), (x, y)) in channels.zip(x.chunks(run).zip(y.chunks(run))) {
                                *total += x.iter().zip(y).map(|(&x, &y)| term(x, centre, y)).sum::<f64>();
                            }
                        }
                    },
                );
            }
        });
        let bands = || partial.values::<f64>().chunks(count);
        self.vector(cx, |channel| (scale * bands().fold(0.0, |total, band| total + band[channel])) as f32)
    }

    /// A number for each channel.
    pub fn vector<T: Element>(self, cx: &Context<'_>, number: impl Fn(usize) -> T) -> KernelResult<Tensor> {
        let mut vector = cx.allocate(T::DTYPE, &[self.count])?;
        vector.values_mut().iter_mut().enumerate().for_each(|(channel, slot)| *slot = number(channel));
        Ok(vector)
    }
}
