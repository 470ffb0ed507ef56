//! Products in any arithmetic, with the right operand read where it lies.

use super::{Output, Rows};
use crate::Cpu;
use crate::cpu::SharedPointer;
use crate::elementwise::Plain;

/// `rhs` is row-major with `columns` columns, its rows `rhs_stride` apart. `add_product(sum, a, b)` is `sum + a * b`.
///
/// For one row of floats this is also the fastest way, since packing would cost more than the product.
pub fn multiply_generic<T: Plain + Default>(
    cpu: Cpu<'_>,
    lhs: &Rows<'_, T>,
    rhs: &[T],
    [columns, rhs_stride]: [usize; 2],
    out: Output<'_, T>,
    add_product: impl Fn(T, T, T) -> T + Sync,
) {
    /// The number of columns at a time whose sums stay in the first-level cache.
    const STRIP: usize = 512;
    let (rows, strips) = (lhs.count(), columns.div_ceil(STRIP));
    if rows == 0 || columns == 0 {
        return;
    }
    out.assert_holds(rows, columns);
    let (units, start) = (rows * strips, SharedPointer(out.data.as_mut_ptr()));
    let tasks = cpu.tasks_for((rows * columns).saturating_mul(lhs.depth()) / 4).min(units);
    cpu.for_each(tasks, |task| {
        for unit in task * units / tasks..(task + 1) * units / tasks {
            let (first, row) = (unit / rows * STRIP, unit % rows);
            // SAFETY: each unit has its own part of one row, which `assert_holds` found inside the output.
            let sums = unsafe {
                std::slice::from_raw_parts_mut(start.get().add(row * out.stride + first), STRIP.min(columns - first))
            };
            sums.fill(T::default());
            let row_start = lhs.starts(row).next().unwrap_or(0);
            cpu.vectorized(
                #[inline(always)]
                || {
                    let others = |index: usize| &rhs[index * rhs_stride + first..];
                    let mut index = 0;
                    for segment in &lhs.segments {
                        // Four steps at a time, so that a sum is loaded and stored once for four products.
                        let (fours, rest) = lhs.data[row_start + segment.offset..][..segment.len].as_chunks::<4>();
                        for a in fours {
                            let (b, c, d, e) = (others(index), others(index + 1), others(index + 2), others(index + 3));
                            for ((((sum, &b), &c), &d), &e) in sums.iter_mut().zip(b).zip(c).zip(d).zip(e) {
                                let half = add_product(add_product(*sum, a[0], b), a[1], c);
                                *sum = add_product(add_product(half, a[2], d), a[3], e);
                            }
                            index += 4;
                        }
                        for &a in rest {
                            for (sum, &b) in sums.iter_mut().zip(others(index)) {
                                *sum = add_product(*sum, a, b);
                            }
                            index += 1;
                        }
                    }
                },
            );
        }
    });
}
