//! The kernel of a formula on elements and rows.

use smallvec::SmallVec;

use super::expressions::{Input, statements, type_name};
use super::{NUMBER, Unit};
use crate::cuda::launch::{BLOCK, Divisor, narrow};
use crate::cuda::{Array, Cuda, Element, Error, Span};
use crate::formula::{Extent, Term};

/// The elements that fall to a thread, and the most that it holds of a row.
const SHARE: usize = 4;
const MAX_SHARE: usize = 16;
/// CUDA's limit on the parameters of a kernel.
const MAX_PARAMETER_BYTES: usize = 4096;
/// The size of `Frame`.
const FRAME_BYTES: usize = 24;

/// A formula's kernel in a [`Unit`], with the sizes of one call.
pub struct FusedKernel {
    unit: Unit,
    number: String,
    reads: Vec<Read>,
    input_count: usize,
    /// The sizes that the reads divide by, in their order.
    sizes: Vec<Divisor>,
    row_len: Option<usize>,
    share: usize,
    result: Element,
    result_extent: Extent,
}

/// One term that reads an input.
struct Read {
    input: usize,
    element: Element,
    extent: Extent,
    /// The size of each run of axes from the innermost out, and whether the input advances along it. An input that has
    /// the result's own elements has none.
    runs: SmallVec<[(usize, bool); 3]>,
}

impl Read {
    fn advances_first(&self) -> bool {
        self.runs.first().is_none_or(|run| run.1)
    }
}

impl Unit {
    /// Adds the kernel of a formula, whose terms are as in [`Formula::typed`](crate::formula::Formula::typed). It gives
    /// `None` if that is beyond what one kernel can do.
    pub fn add_formula(&self, terms: &[(Term, Element)], row_len: Option<usize>) -> Option<FusedKernel> {
        let mut reads = Vec::new();
        let mut sizes = Vec::new();
        let body = statements(terms, |Input { index, walk, extent, element }| {
            let read = Read { input: index, element, extent, runs: walk.runs().collect() };
            let runs = read.runs.len().max(1);
            let broadcast = format!("Broadcast<{runs}, {}>{{p.sizes + {}}}", read.advances_first(), sizes.len());
            sizes.extend(read.runs.iter().take(runs - 1).map(|run| run.0));
            reads.push(read);
            let function = if extent == Extent::Elements { "read" } else { "read_for_row" };
            format!("at.{function}<{}>(p.inputs[{index}], {broadcast})", type_name(element))
        })?;
        // An array of C cannot be empty.
        sizes.push(1);
        let input_count = reads.iter().map(|read| read.input + 1).max()?;
        let share = if row_len.is_some_and(|len| len > SHARE * BLOCK) { MAX_SHARE } else { SHARE };
        let parameter_bytes = FRAME_BYTES + input_count * size_of::<u64>() + sizes.len() * size_of::<Divisor>();
        if row_len.is_some_and(|len| len > share * BLOCK) || parameter_bytes > MAX_PARAMETER_BYTES {
            return None;
        }
        let frame = if row_len.is_some() { "Rows" } else { "Elements" };
        let write = if body.extent == Extent::Elements { "write" } else { "write_for_row" };
        let number = self.define(format!(
            "using Fused{NUMBER} = Fused<{input_count}, {}>;\n\
             KERNEL(fused_{NUMBER}, Fused{NUMBER}) {{\n    \
                 constexpr u32 N = {share};\n    \
                 const {frame}<N> at(p.frame);\n{}    \
                 at.{write}({});\n\
             }}\n",
            sizes.len(),
            body.text,
            body.result,
        ));
        Some(FusedKernel {
            unit: self.clone(),
            number,
            reads,
            input_count,
            sizes: sizes.into_iter().map(Divisor::new).collect::<Result<_, _>>().ok()?,
            row_len,
            share,
            result: terms.last()?.1,
            result_extent: body.extent,
        })
    }
}

impl FusedKernel {
    /// Panics unless the inputs have the sizes with which they are read. Gives whether they can all be read in packs.
    fn check(&self, inputs: &[Span<'_>], count: usize) -> bool {
        assert_eq!(inputs.len(), self.input_count);
        let mut is_packed = true;
        for read in &self.reads {
            let array = Array::new(read.element, inputs[read.input]);
            let positions = if read.extent == Extent::Elements { count } else { count / self.row_len.unwrap_or(1) };
            let mut len = positions;
            if !read.runs.is_empty() {
                assert_eq!(read.runs.iter().map(|run| run.0).product::<usize>(), positions);
                len = read.runs.iter().filter(|run| run.1).map(|run| run.0).product();
            }
            array.check(read.element, &[len]);
            let has_whole_packs = read.runs.first().is_none_or(|run| run.0.is_multiple_of(4));
            is_packed &=
                read.extent == Extent::Rows || (has_whole_packs && (!read.advances_first() || array.is_aligned(4)));
        }
        is_packed
    }
}

impl Cuda<'_> {
    /// Evaluates a formula.
    pub fn evaluate(self, kernel: &FusedKernel, inputs: &[Span<'_>], out: Span<'_>) -> Result<(), Error> {
        let result = Array::new(kernel.result, out);
        let row_len = kernel.row_len.unwrap_or(1);
        let count = if kernel.result_extent == Extent::Elements { result.len() } else { result.len() * row_len };
        assert!(count.is_multiple_of(row_len));
        let is_packed = kernel.check(inputs, count)
            && kernel.row_len.unwrap_or(count).is_multiple_of(4)
            && (kernel.result_extent == Extent::Rows || result.is_aligned(4));
        let team = row_len.div_ceil(kernel.share).next_power_of_two();
        let threads = if kernel.row_len.is_some() { count / row_len * team } else { count.div_ceil(kernel.share) };

        let halves = |span| {
            let address = self.address(span);
            [address as u32, (address >> 32) as u32]
        };
        let mut words = SmallVec::<[u32; 64]>::new();
        words.extend(halves(out));
        words.extend([narrow(count, "the size of a tensor")?, row_len as u32, team as u32, is_packed.into()]);
        words.extend(inputs.iter().copied().flat_map(halves));
        words.extend(kernel.sizes.iter().copied().flat_map(Divisor::words));
        words.resize(words.len().next_multiple_of(2), 0);
        // SAFETY: the words are the kernel's `Fused`, and each array has the size with which it is read or written.
        unsafe { self.launch_from(kernel.unit.code(self.gpu), ["fused", &kernel.number], threads, &words[..]) }
    }
}
