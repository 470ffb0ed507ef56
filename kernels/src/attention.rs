//! Two products with a formula between them, as in attention, without the scores ever leaving the cache.

use smallvec::SmallVec;

use crate::Cpu;
use crate::cpu::{SharedPointer, share};
use crate::elementwise::Input;
use crate::formula::Formula;
use crate::gemm::{self, Epilogue, Matrix, Output, Packed, Rows};
use crate::scratch::with_scratch;

/// The floats of a block of scores.
const BLOCK: usize = 24 << 10;

/// `out = weigh(queries * keys) * values`, for each of a batch of heads. All four are read or written through strides.
#[derive(Clone, Debug)]
pub struct Attention {
    /// From the outermost in: each size, with its strides in the queries, the keys, the values and the result.
    pub batch: SmallVec<[(usize, [usize; 4]); 3]>,
    pub query_count: usize,
    pub key_count: usize,
    /// Of a query or a key, and of a value.
    pub depths: [usize; 2],
    /// Between the rows of the queries and of the result, whose elements are adjacent.
    pub row_strides: [usize; 2],
    /// Along the depth, and from one key to the next.
    pub key_strides: [usize; 2],
    /// From one value to the next, and along the depth.
    pub value_strides: [usize; 2],
    /// Its rows are those of the scores.
    pub weigh: Formula,
}

impl Attention {
    pub fn head_count(&self) -> usize {
        self.batch.iter().map(|axis| axis.0).product()
    }

    /// Among `formula_inputs`, the scores are [`Input::Output`].
    pub fn compute(
        &self,
        cpu: Cpu<'_>,
        [queries, keys, values]: [&[f32]; 3],
        formula_inputs: &[Input<'_, f32>],
        out: &mut [f32],
    ) {
        let Self { query_count, key_count, depths: [depth, width], row_strides: [query_stride, out_stride], .. } =
            *self;
        assert!(self.weigh.row_len() == Some(key_count) && self.fills(out.len()));
        let (level, heads, serial) = (cpu.level(), self.head_count(), Cpu::serial(cpu.level()));
        let wanted = cpu.tasks_for((heads * query_count * key_count).saturating_mul(8 + (depth + width) / 16));
        // Each part of a head packs its keys and values again, so heads are cut only to keep the threads busy.
        let parts = wanted.min(2 * cpu.threads()).div_ceil(heads).min(query_count);
        let (shapes, out) = ([[depth, key_count], [key_count, width]], SharedPointer(out.as_mut_ptr()));
        let [keys_len, values_len] = shapes.map(|shape| gemm::packed_len(level, shape));
        let task = |index: usize| {
            let (head, own) = (index / parts, share(query_count, parts, index % parts));
            let ([query, key, value, result], blocks) = (self.starts(head), (own.len() * key_count).div_ceil(BLOCK));
            let block_rows = own.len().div_ceil(blocks);
            with_scratch(keys_len + values_len + block_rows * (key_count + width), |scratch| {
                let (packed_keys, rest) = scratch.split_at_mut(keys_len);
                let (packed_values, rest) = rest.split_at_mut(values_len);
                let (scores, mixed) = rest.split_at_mut(block_rows * key_count);
                gemm::pack(
                    serial,
                    Matrix { data: &keys[key..], shape: shapes[0], strides: self.key_strides },
                    packed_keys,
                );
                gemm::pack(
                    serial,
                    Matrix { data: &values[value..], shape: shapes[1], strides: self.value_strides },
                    packed_values,
                );
                let multiply = |lhs: Rows<'_, f32>, rhs: &[f32], shape: [usize; 2], data: &mut [f32]| {
                    gemm::multiply(
                        serial,
                        &lhs,
                        Packed::new(level, rhs, shape),
                        Epilogue::default(),
                        Output { data, stride: shape[1] },
                    );
                };
                for first in own.clone().step_by(block_rows) {
                    let rows = block_rows.min(own.end - first);
                    let (scores, queries) = (&mut scores[..rows * key_count], &queries[query + first * query_stride..]);
                    multiply(Rows::matrix(queries, rows, depth, query_stride), packed_keys, shapes[0], scores);
                    self.weigh.evaluate_part(level, formula_inputs, head * query_count + first, scores);
                    multiply(Rows::matrix(scores, rows, key_count, key_count), packed_values, shapes[1], mixed);
                    for (row, from) in (first..first + rows).zip(mixed.chunks(width)) {
                        // SAFETY: `fills` has shown that the rows of all heads lie apart, and inside the result.
                        unsafe {
                            std::ptr::copy_nonoverlapping(
                                from.as_ptr(),
                                out.get().add(result + row * out_stride),
                                width,
                            )
                        };
                    }
                }
            });
        };
        if wanted == 1 { (0..heads * parts).for_each(task) } else { cpu.for_each(heads * parts, task) }
    }

    /// Whether the result's strides are those of a dense array of `len` elements, with its axes in some order.
    fn fills(&self, len: usize) -> bool {
        let axes = self.batch.iter().map(|&(size, strides)| (strides[3], size));
        let mut axes: SmallVec<[_; 4]> =
            axes.chain([(self.row_strides[1], self.query_count)]).filter(|axis| axis.1 != 1).collect();
        axes.sort_unstable();
        axes.iter().try_fold(self.depths[1], |inner, &(stride, size)| (stride == inner).then(|| inner * size))
            == Some(len)
    }

    fn starts(&self, mut head: usize) -> [usize; 4] {
        let mut starts = [0; 4];
        for &(size, strides) in self.batch.iter().rev() {
            starts = std::array::from_fn(|side| starts[side] + head % size * strides[side]);
            head /= size;
        }
        starts
    }
}
