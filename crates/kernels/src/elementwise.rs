//! Applying a function to each element, with broadcasting, in place or not.
//!
//! Each function is compiled into a single loop, which serves every combination of scalar, vector and in-place
//! operands: it loads a chunk of each operand before it stores one. Only operands of four bytes get a copy of the
//! loop for each instruction set, since models spend their time on those.

use std::any::TypeId;

use crate::strided::{Block, Layout};
use crate::{Cpu, Level};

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

/// One function, compiled into a loop over a block of the output. [`run_block`] is the body of every such loop.
pub type BlockLoop<'a, A, O> = dyn Fn(Level, &Block<2>, [Input<'_, A>; 2], &mut [O]) + Sync + 'a;

/// The layout in which both inputs are read straight through, as that of a function of one element is.
pub fn in_order(len: usize) -> Layout<2> {
    Layout::new([0; 2], [(len, [1; 2])])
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
    zip(
        cpu,
        &in_order(out.len()),
        [input; 2],
        out,
        cost,
        #[inline(always)]
        move |a, _| f(a),
    );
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
    apply(cpu, layout, inputs, out, cost, &move |level, block, inputs, out| run_block(level, block, inputs, out, f));
}

/// Runs `body` on each block of `out`. It is not generic over the function, so it is compiled once for many.
pub fn apply<A: Plain, O: Plain>(
    cpu: Cpu<'_>,
    layout: &Layout<2>,
    inputs: [Input<'_, A>; 2],
    out: &mut [O],
    cost: usize,
    body: &BlockLoop<'_, A, O>,
) {
    layout.for_blocks(cpu, out, cost, &|block, part| body(cpu.level(), &block, inputs, part));
}

/// Fills `out`, which is the rows of `block`, with `f` of the inputs.
#[inline(always)]
pub fn run_block<A: Plain, O: Plain>(
    level: Level,
    block: &Block<2>,
    inputs: [Input<'_, A>; 2],
    out: &mut [O],
    f: impl Fn(A, A) -> O + Copy,
) {
    let advances = advances(block.steps);
    tuned::<A>(
        level,
        #[inline(always)]
        || {
            let mut rest = out;
            let mut row = 0;
            while !rest.is_empty() {
                let out;
                (out, rest) = rest.split_at_mut(block.len.min(rest.len()));
                assert!(!out.is_empty());
                let len = out.len();
                let out = out.as_mut_ptr();
                let pointer = |side: usize| {
                    inputs[side].pointer(block.row_start(side, row), if advances[side] { len } else { 1 }, out)
                };
                // SAFETY: each pointer is valid for what it advances over, and equal to `out` or apart from it.
                unsafe { run([pointer(0), pointer(1)], advances, out, len, f) };
                row += 1;
            }
        },
    );
}

#[inline(always)]
fn tuned<T>(level: Level, work: impl FnOnce()) {
    if size_of::<T>() == 4 { Cpu::serial(level).vectorized(work) } else { work() }
}

/// Whether each input moves on with the output, or repeats one element.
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
        let whole = len - len % CHUNK;
        if whole > 0 {
            let repeated = [[*inputs[0]; CHUNK], [*inputs[1]; CHUNK]];
            let source = |side: usize| if advances[side] { (inputs[side], 1) } else { (repeated[side].as_ptr(), 0) };
            let (a, a_step) = source(0);
            let (b, b_step) = source(1);
            for at in (0..whole).step_by(CHUNK) {
                // Or with AVX-512 LLVM vectorises across the chunks, by gathers and scatters, which is ten times slower.
                std::hint::black_box(());
                let a = a.add(at * a_step).cast::<[A; CHUNK]>().read();
                let b = b.add(at * b_step).cast::<[A; CHUNK]>().read();
                for lane in 0..CHUNK {
                    out.add(at + lane).write(f(a[lane], b[lane]));
                }
            }
        }
        for at in whole..len {
            // The tail is too short to repay a vector loop of its own, which would double the code.
            std::hint::black_box(());
            let [a, b] = [0, 1].map(|side| *inputs[side].add(at * usize::from(advances[side])));
            out.add(at).write(f(a, b));
        }
    }
}
