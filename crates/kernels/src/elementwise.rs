//! Applying a function to each element, with broadcasting, in place or not.
//!
//! Each function is compiled into a single loop, which serves every combination of scalar, vector and in-place
//! operands: it loads a chunk of each operand before it stores one. Only operands of four bytes get a copy of the
//! loop for each instruction set, since models spend their time on those.

use std::any::TypeId;

use crate::Cpu;
use crate::strided::{Block, Layout};

const CHUNK: usize = 16;

/// Where an operand's elements are.
#[derive(Clone, Copy)]
pub enum Input<'a, T> {
    Slice(&'a [T]),
    /// In the output, which is overwritten. The two must have one type.
    Output,
}

impl<T: 'static> Input<'_, T> {
    /// A pointer to the `len` elements from `start`; for [`Input::Output`], to `out`.
    #[inline(always)]
    fn pointer<O: 'static>(self, start: usize, len: usize, out: *mut O) -> *const T {
        match self {
            Self::Slice(slice) => slice[start..][..len].as_ptr(),
            Self::Output => {
                assert!(TypeId::of::<T>() == TypeId::of::<O>());
                out.cast_const().cast()
            }
        }
    }
}

pub trait Plain: Copy + Send + Sync + 'static {}
impl<T: Copy + Send + Sync + 'static> Plain for T {}

#[inline(always)]
fn tuned<T>(cpu: Cpu<'_>, work: impl FnOnce()) {
    if size_of::<T>() == 4 { cpu.vectorized(work) } else { work() }
}

/// `out[i] = f(input[i])`. `cost` is the number of simple operations in `f`.
#[inline]
pub fn map<A: Plain, O: Plain>(
    cpu: Cpu<'_>,
    input: Input<'_, A>,
    out: &mut [O],
    cost: usize,
    f: impl Fn(A) -> O + Copy + Sync,
) {
    cpu.for_rows(out, 4 * CHUNK, 4 * CHUNK * cost, |first, part| {
        let (len, out) = (part.len(), part.as_mut_ptr());
        let input = input.pointer(first * 4 * CHUNK, len, out);
        // SAFETY: both pointers are valid for `len` elements, and either equal or apart.
        tuned::<A>(
            cpu,
            #[inline(always)]
            || unsafe {
                run(
                    [input; 2],
                    [true; 2],
                    out,
                    len,
                    #[inline(always)]
                    move |a, _| f(a),
                )
            },
        );
    });
}

/// `out[i] = f(a[..], b[..])`, with the operands broadcast as `layout` says.
#[inline]
pub fn zip<A: Plain, O: Plain>(
    cpu: Cpu<'_>,
    layout: &Layout<2>,
    inputs: [Input<'_, A>; 2],
    out: &mut [O],
    cost: usize,
    f: impl Fn(A, A) -> O + Copy + Sync,
) {
    layout.for_blocks(cpu, out, cost, &|block: Block<2>, part| {
        let advances = advances(block.steps);
        tuned::<A>(
            cpu,
            #[inline(always)]
            || {
                for (row, out) in part.chunks_mut(block.len).enumerate() {
                    let (len, out) = (out.len(), out.as_mut_ptr());
                    let pointer = |side: usize| {
                        inputs[side].pointer(block.row_start(side, row), if advances[side] { len } else { 1 }, out)
                    };
                    // SAFETY: each pointer is valid for what it advances over, and equal to `out` or apart from it.
                    unsafe { run([pointer(0), pointer(1)], advances, out, len, f) };
                }
            },
        );
    });
}

/// Apart from [`zip`], which is compiled hundreds of times.
#[inline]
fn advances(steps: [isize; 2]) -> [bool; 2] {
    assert!(matches!(steps, [0 | 1, 0 | 1]));
    [steps[0] == 1, steps[1] == 1]
}

/// `f` is a copy, so that what it has captured stays in registers across the stores.
///
/// # Safety
/// `out` is valid for `len` elements, at least one. So is each input that advances; any other is valid for one.
#[inline(always)]
unsafe fn run<A: Copy, O: Copy>(
    inputs: [*const A; 2],
    advances: [bool; 2],
    out: *mut O,
    len: usize,
    f: impl Fn(A, A) -> O,
) {
    // SAFETY: by this function's contract, all accesses are in bounds.
    unsafe {
        let repeated = [[*inputs[0]; CHUNK], [*inputs[1]; CHUNK]];
        let source = |side: usize| if advances[side] { (inputs[side], 1) } else { (repeated[side].as_ptr(), 0) };
        let ((a, a_step), (b, b_step)) = (source(0), source(1));
        let whole = len - len % CHUNK;
        for at in (0..whole).step_by(CHUNK) {
            // Or with AVX-512 LLVM vectorises across the chunks, by gathers and scatters, which is ten times slower.
            std::hint::black_box(());
            let chunks =
                (a.add(at * a_step).cast::<[A; CHUNK]>().read(), b.add(at * b_step).cast::<[A; CHUNK]>().read());
            for lane in 0..CHUNK {
                out.add(at + lane).write(f(chunks.0[lane], chunks.1[lane]));
            }
        }
        for at in whole..len {
            out.add(at).write(f(*a.add(at * a_step), *b.add(at * b_step)));
        }
    }
}
