//! The loops of functions of one or two elements.
//!
//! Only the innermost loop is compiled for each op and dtype. Everything around it is compiled once for each pair of
//! an operand's and a result's type, which keeps the build short and the binary small.

use chainrt_kernels::elementwise::{self, BlockLoop, Input as Source, Plain};
use chainrt_kernels::strided::{Block, Layout};
use chainrt_kernels::{Cpu, Level};

use crate::prelude::*;

/// A function of elements, compiled for one dtype. It serves as an op's kernel and as its routine.
pub(crate) trait Function: Sync {
    /// Result 0, written over an operand where possible.
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors;

    /// The operands have the `shapes`, which broadcast to `result`.
    fn routine(&'static self, shapes: [&[usize]; 2], result: &[usize]) -> Routine;
}

/// A function from elements of the type `T` to those of `O`.
pub(crate) struct Compiled<T, O> {
    /// The two operands that the loop is given. A function of one element is given its operand twice.
    pub operands: [usize; 2],
    /// The number of simple operations for one element.
    pub cost: usize,
    /// Whether the loop is right for these elements of the second operand.
    pub admits: Option<fn(&[T]) -> bool>,
    pub body: fn(Level, &Block<2>, [Source<'_, T>; 2], &mut [O]),
}

/// Makes the `&'static dyn Function` of a closure of one or two elements of a type. `if` names a test of the last
/// operand's elements, without which only the op's kernel may judge them.
macro_rules! compiled {
    ($ty:ty, $cost:expr, $(if $admits:expr,)? |$x:ident| $body:expr) => {
        compiled!(@loop $ty, [0, 0], $cost, [$($admits)?], |$x, _unused| $body)
    };
    ($ty:ty, $cost:expr, $(if $admits:expr,)? |$x:ident, $y:ident| $body:expr) => {
        compiled!(@loop $ty, [0, 1], $cost, [$($admits)?], |$x, $y| $body)
    };
    (@loop $ty:ty, $operands:expr, $cost:expr, [$($admits:expr)?], |$x:ident, $y:ident| $body:expr) => {{
        let function: &'static dyn $crate::elementwise::Function = const {
            &$crate::elementwise::Compiled::<$ty, _> {
                operands: $operands,
                cost: $cost,
                admits: compiled!(@test $($admits)?),
                body: |level, block, inputs, out| {
                    chainrt_kernels::elementwise::run_block(level, block, inputs, out, #[inline(always)] |$x: $ty, $y: $ty| $body)
                },
            }
        };
        function
    }};
    (@test) => { None };
    (@test $admits:expr) => { Some($admits) };
}
pub(crate) use compiled;

impl<T: Element + Plain, O: Element + Plain> Function for Compiled<T, O> {
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        apply(cx, args, self.operands, self.cost, &self.body)
    }

    fn routine(&'static self, shapes: [&[usize]; 2], result: &[usize]) -> Routine {
        let Self { operands: [left, right], admits, body, .. } = *self;
        let blocks: Box<[_]> = Layout::broadcast(result, [shapes[left], shapes[right]]).blocks().collect();
        if let ([(block, _)], None) = (&blocks[..], admits) {
            let block = *block;
            return Routine::new(move |cpu: Cpu<'_>, operands, out| {
                let sources = [Source::Slice(operands[left].values::<T>()), Source::Slice(operands[right].values())];
                body(cpu.level(), &block, sources, out.values_mut());
            });
        }
        Routine::partial(move |cpu: Cpu<'_>, operands, out| {
            let [x, y] = [operands[left].values::<T>(), operands[right].values::<T>()];
            if admits.is_some_and(|admits| !admits(y)) {
                return false;
            }
            let mut rest = out.values_mut::<O>();
            for (block, len) in &blocks {
                let part;
                (part, rest) = rest.split_at_mut(*len);
                body(cpu.level(), block, [Source::Slice(x), Source::Slice(y)], part);
            }
            true
        })
    }
}

/// The routine of `function` for an op whose operands broadcast.
pub(crate) fn routine_of(function: &'static dyn Function, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
    Some(function.routine([args.first()?.shape()?, args.last()?.shape()?], result))
}

/// Result 0 as `f` of each element of operand 0, written over it where possible.
#[inline]
pub fn map<T: Element + Plain, O: Element + Plain>(
    cx: &Context<'_>,
    args: Args<'_>,
    cost: usize,
    f: impl Fn(T) -> O + Copy + Sync,
) -> Tensors {
    apply(cx, args, [0, 0], cost, &move |level, block, inputs, out| {
        elementwise::run_block(
            level,
            block,
            inputs,
            out,
            #[inline(always)]
            move |x, _| f(x),
        )
    })
}

/// Result 0 as `f` of operands 0 and 1, which broadcast; written over one of them where possible.
#[inline]
pub fn zip<T: Element + Plain, O: Element + Plain>(
    cx: &Context<'_>,
    args: Args<'_>,
    cost: usize,
    f: impl Fn(T, T) -> O + Copy + Sync,
) -> Tensors {
    apply(cx, args, [0, 1], cost, &move |level, block, inputs, out| {
        elementwise::run_block(level, block, inputs, out, f)
    })
}

#[inline(never)]
fn apply<T: Element + Plain, O: Element + Plain>(
    cx: &Context<'_>,
    mut args: Args<'_>,
    operands: [usize; 2],
    cost: usize,
    body: &BlockLoop<'_, T, O>,
) -> Tensors {
    let layout = Layout::broadcast(cx.output_shape(0)?, operands.map(|index| args[index].shape()));
    let (mut out, overwritten) = cx.output_over(&mut args, &operands)?;
    let source = |index| if overwritten == Some(index) { Source::Output } else { Source::Slice(args[index].values()) };
    elementwise::apply(cx.cpu, &layout, operands.map(source), out.values_mut(), cost, body);
    Ok(out.into())
}
