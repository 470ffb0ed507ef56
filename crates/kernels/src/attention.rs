//! Two products with a formula between them, as in attention, without the scores ever leaving the cache.
//!
//! Prefetching the next head gains a few percent between distant cores, and loses as much between near ones.

use std::ops::Range;

use smallvec::SmallVec;

use crate::cpu::{SharedPointer, share};
use crate::elementwise::Input;
use crate::formula::Formula;
use crate::gemm::{self, Epilogue, Matrix, Packed, Rows};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::{Cpu, Level};

/// The floats of a block of scores, which is several of a formula's longest rows.
const BLOCK: usize = 24 << 10;
/// The queries of such a block.
const MAX_ROWS: usize = 144;

/// `out = weigh(queries * keys) * values`, for each of a batch of heads. All four are read or written through strides.
#[derive(Clone, Debug)]
pub struct Attention {
    /// From the outermost in: each size, with its strides in the queries, the keys, the values and the result.
    pub batch: SmallVec<[(usize, [usize; 4]); 3]>,
    pub query_count: usize,
    pub key_count: usize,
    /// The length of a query or a key, and the length of a value.
    pub depths: [usize; 2],
    /// Between the rows of the queries and of the result, whose elements are adjacent.
    pub row_strides: [usize; 2],
    /// Along the depth, and from one key to the next.
    pub key_strides: [usize; 2],
    /// From one value to the next, and along the depth.
    pub value_strides: [usize; 2],
    /// The formula that turns each row of scores into weights.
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
        formula_inputs: &[Input<'_, u8>],
        out: &mut [f32],
    ) {
        let Self { query_count, key_count, depths: [depth, width], .. } = *self;
        assert!(self.weigh.row_len() == Some(key_count) && self.fills(out.len()));
        let heads = self.head_count();
        let wanted = cpu.tasks_for((heads * query_count * key_count).saturating_mul(8 + (depth + width) / 16));
        // Each part of a head packs its keys and values again, so heads are cut only to keep the threads busy.
        let parts = wanted.min(2 * cpu.threads()).div_ceil(heads).min(query_count);
        let (operands, out) = ([queries, keys, values], SharedPointer(out.as_mut_ptr()));
        let job = Job { attention: self, level: cpu.level(), operands, formula_inputs, out };
        let task = |index: usize| {
            let (head, own) = (index / parts, share(query_count, parts, index % parts));
            // SAFETY: `fills` has shown that the rows of all heads lie apart, and inside the result.
            with_simd!(job.level, S => unsafe { job.run::<S>(head, own) });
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

struct Job<'a> {
    attention: &'a Attention,
    level: Level,
    operands: [&'a [f32]; 3],
    formula_inputs: &'a [Input<'a, u8>],
    out: SharedPointer<f32>,
}

impl Job<'_> {
    /// # Safety
    /// `S` is the level's, and nothing else touches the results of these queries of this head.
    unsafe fn run<S: Simd>(&self, head: usize, own: Range<usize>) {
        let Self { attention, level, operands: [queries, keys, values], .. } = *self;
        let Attention { key_count, depths: [depth, width], row_strides: [query_stride, out_stride], .. } = *attention;
        let ([query, key, value, result], shapes) = (attention.starts(head), [[depth, key_count], [key_count, width]]);
        let [keys_len, values_len] = shapes.map(|shape| gemm::packed_len(level, shape));
        let block_rows = own.len().min(BLOCK / key_count).min(MAX_ROWS);
        with_scratch(keys_len + values_len + block_rows * key_count, |scratch| {
            let (packed_keys, rest) = scratch.split_at_mut(keys_len);
            let (packed_values, scores) = rest.split_at_mut(values_len);
            let pack = |data, shape, strides, out: &mut [f32]| {
                gemm::pack(Cpu::serial(level), Matrix { data, shape, strides }, out)
            };
            pack(&keys[key..], shapes[0], attention.key_strides, packed_keys);
            pack(&values[value..], shapes[1], attention.value_strides, packed_values);
            let (keys, values) =
                (Packed::new(level, packed_keys, shapes[0]), Packed::new(level, packed_values, shapes[1]));
            let blocks = own.len().div_ceil(block_rows);
            for block in 0..blocks {
                let rows = share(own.len(), blocks, block);
                let (first, count) = (own.start + rows.start, rows.len());
                let scores = &mut scores[..count * key_count];
                let queries = Rows::matrix(&queries[query + first * query_stride..], count, depth, query_stride);
                // SAFETY: the processor has `S`, the scores have a row for each query, and no other task writes these rows.
                unsafe {
                    multiply::<S>(&queries, keys, scores.as_mut_ptr(), key_count);
                    attention.weigh.evaluate_part(
                        level,
                        self.formula_inputs,
                        head * attention.query_count + first,
                        bytemuck::cast_slice_mut(scores),
                    );
                    let out = self.out.get().add(result + first * out_stride);
                    multiply::<S>(&Rows::matrix(scores, count, key_count, key_count), values, out, out_stride);
                }
            }
        });
    }
}

/// # Safety
/// The processor has `S`, and `out` has a row for each of `lhs`, which has at most [`MAX_ROWS`].
unsafe fn multiply<S: Simd>(lhs: &Rows<'_, f32>, rhs: Packed<'_>, out: *mut f32, out_stride: usize) {
    let (mut rows, panel_width) = ([[0; 2]; MAX_ROWS], S::LANES * S::TILE_VECTORS);
    let rows = &mut rows[..lhs.count()];
    rows.iter_mut().zip(lhs.starts(0)).enumerate().for_each(|(index, (row, start))| *row = [start, index * out_stride]);
    for (panel, left) in (0..rhs.shape()[1]).step_by(panel_width).enumerate() {
        // SAFETY: the caller has checked that the processor has `S`, and that `out` has these rows; the panel is one of `rhs`.
        unsafe { gemm::multiply_panel::<S>(lhs, rows, (rhs, panel), Epilogue::default(), (out.add(left), 16)) };
    }
}
