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
    /// So many columns at a time that the sums stay in the first-level cache.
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
            let factors =
                lhs.segments.iter().flat_map(|segment| &lhs.data[row_start + segment.offset..][..segment.len]);
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (index, &a) in factors.enumerate() {
                        let others = &rhs[index * rhs_stride + first..][..sums.len()];
                        for (sum, &b) in sums.iter_mut().zip(others) {
                            *sum = add_product(*sum, a, b);
                        }
                    }
                },
            );
        }
    });
}
