//! The update steps of optimizers. Each locks its variables, whatever `use_locking` says.

use chainrt_kernels::cuda::Optimizer;
use smallvec::SmallVec;

use super::variables::Variable;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<ResourceApplyAdam>(),
    cuda_entry::<ResourceApplyGradientDescent>(),
    cuda_entry::<ResourceApplyKerasMomentum>(),
];

type Several<T> = SmallVec<[T; 8]>;
type Step<'a> = dyn Fn(&mut [&mut Tensor], &[Tensor]) -> KernelResult<()> + 'a;

/// The operands are `variables` handles, then scalars, among which the gradient is operand `gradient`.
#[derive(Clone, Copy)]
struct Signature {
    variables: usize,
    gradient: usize,
}

impl Signature {
    fn check(self, args: &[Fact<'_>]) -> Types {
        let mut scalars = (self.variables..args.len()).filter(|&index| index != self.gradient);
        scalars.try_for_each(|index| args[index].check_scalar())?;
        Ok(List::default())
    }

    /// Calls `step` with the values of the variables and the other operands. A CPU gets halves as `f32`.
    fn apply(self, cx: &Context<'_>, args: &Args<'_>, step: &Step<'_>) -> Tensors {
        let gradient = args.fact(self.gradient);
        let (stored, shape) = (gradient.dtype(), args[self.gradient].shape());
        let computed = if DTypes::HALVES.contains(stored) && !cx.device().is_gpu() { DType::F32 } else { stored };
        let variables: Several<_> = args.iter().take(self.variables).map(Variable::of).collect::<KernelResult<_>>()?;
        let operands = args.iter().skip(self.variables).map(|operand| cx.cast(operand, computed));
        let operands: Several<_> = operands.collect::<KernelResult<_>>()?;
        Variable::update_together(cx, &variables, stored, |values| {
            for value in values.iter() {
                ensure!(
                    value.shape() == shape,
                    "{gradient} must have the variable's shape {}",
                    Bracketed(value.shape())
                );
            }
            if computed == stored {
                return step(values, &operands);
            }
            let mut wide: Several<_> =
                values.iter().map(|value| cx.cast(value, computed)).collect::<KernelResult<_>>()?;
            step(&mut wide.iter_mut().collect::<Several<_>>(), &operands)?;
            values.iter_mut().zip(&wide).try_for_each(|(value, wide)| cx.cast(wide, stored).map(|new| **value = new))
        })
    }

    fn apply_on_gpu(
        self,
        cx: &Context<'_>,
        gpu: Cuda<'_>,
        args: &Args<'_>,
        optimizer: Optimizer,
        nesterov: bool,
    ) -> Tensors {
        self.apply(cx, args, &|values, operands| {
            let variables: Several<_> = values.iter().map(|value| value.array()).collect();
            let mut scalars: Several<_> = operands.iter().map(Tensor::array).collect();
            let gradient = scalars.remove(self.gradient - self.variables);
            Ok(gpu.optimize(optimizer, nesterov, &variables, &scalars, gradient)?)
        })
    }
}

/// Replaces each element of `target` by `f` of it and of the elements of `sources` at its place.
fn revise<T: Number, const N: usize>(
    cx: &Context<'_>,
    target: &mut Tensor,
    sources: [&Tensor; N],
    f: impl Fn(T, [T; N]) -> T + Sync,
) {
    const ROW: usize = 64;
    const CHUNK: usize = 8;
    let sources = sources.map(Tensor::values::<T>);
    cx.for_rows(target.values_mut::<T>(), ROW, ROW * (N + 1), |first, part| {
        cx.cpu.vectorized(
            #[inline(always)]
            || {
                // Chunks of a fixed length, so that nothing in the loop can fail and it vectorises.
                let (chunks, rest) = part.as_chunks_mut::<CHUNK>();
                let mut at = first * ROW;
                for chunk in chunks {
                    let mut others = [*chunk; N];
                    others
                        .iter_mut()
                        .zip(sources)
                        .for_each(|(other, source)| other.copy_from_slice(&source[at..][..CHUNK]));
                    // Nothing is stored until the chunk is done, since a store might change what `f` has captured.
                    let mut revised = *chunk;
                    for (lane, element) in revised.iter_mut().enumerate() {
                        let mut operands = [*element; N];
                        operands.iter_mut().zip(&others).for_each(|(operand, other)| *operand = other[lane]);
                        *element = f(*element, operands);
                    }
                    (*chunk, at) = (revised, at + CHUNK);
                }
                for (index, element) in (at..).zip(rest) {
                    *element = f(*element, sources.map(|source| source[index]));
                }
            },
        );
    });
}

/// Defines an optimizer from what a GPU calls it, the names of its variables and of the scalars before and after its
/// gradient, and a step.
macro_rules! optimizers {
    ($($name:ident $summary:literal, $optimizer:ident,
        [$($variable:ident),+], [$($before:ident),*] $gradient:ident [$($after:ident),*],
        |$cx:ident $(, $flag:ident)?| $step:block)*) => {$(
        struct $name {
            $($flag: bool,)?
        }

        impl $name {
            const SIGNATURE: Signature = Signature {
                variables: [$(stringify!($variable)),+].len(),
                gradient: [$(stringify!($variable),)+ $(stringify!($before)),*].len(),
            };
        }

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::stateful(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[
                    $(Input::of(stringify!($variable), RESOURCE),)+
                    $(Input::main(stringify!($before)),)*
                    Input::main(stringify!($gradient)),
                    $(Input::main(stringify!($after)),)*
                ])
                .outputs(&[])
                .dtypes(dtype_set!(INEXACT));

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                attrs.optional::<bool>("use_locking")?;
                Ok(Self { $($flag: attrs.get_or(stringify!($flag), false)?,)? })
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                Self::SIGNATURE.check(args)
            }

            fn cpu(&self, $cx: &Context<'_>, args: Args<'_>) -> Tensors {
                $(let $flag = self.$flag;)?
                Self::SIGNATURE.apply($cx, &args, &|values, operands| {
                    let ([$($variable),+], [$($before,)* $gradient, $($after),*]) = (values, operands) else {
                        unreachable!("the definition fixes the number of operands")
                    };
                    with_type!(INEXACT, $gradient.dtype(), T => {
                        $(let $before = $before.values::<T>()[0];)*
                        $(let $after = $after.values::<T>()[0];)*
                        $step;
                        Ok(())
                    })
                })
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = CUDA_FLOATS;

            fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
                Self::SIGNATURE.apply_on_gpu(cx, gpu, &args, Optimizer::$optimizer, false $(|| self.$flag)?)
            }
        }
    )*};
}

optimizers! {
    ResourceApplyGradientDescent "Subtracts `alpha * delta` from a variable.", GradientDescent,
    [var], [alpha] delta [], |cx| {
        revise(cx, var, [delta], #[inline(always)] move |var: T, [delta]| var - alpha * delta);
    }

    ResourceApplyKerasMomentum "A step of gradient descent with momentum.", Momentum,
    [var, accum], [lr] grad [momentum], |cx, use_nesterov| {
        let advanced = move |accum: T, grad: T| accum * momentum - grad * lr;
        revise(cx, accum, [grad], #[inline(always)] move |accum, [grad]| advanced(accum, grad));
        revise(cx, var, [accum, grad], #[inline(always)] move |var: T, [accum, grad]| {
            var + if use_nesterov { advanced(accum, grad) } else { accum }
        });
    }

    ResourceApplyAdam "A step of Adam.", Adam,
    [var, m, v], [beta1_power, beta2_power, lr, beta1, beta2, epsilon] grad [], |cx, use_nesterov| {
        let rate = lr * (T::ONE - beta2_power).sqrt() / (T::ONE - beta1_power);
        let advanced = move |m: T, grad: T| m + (grad - m) * (T::ONE - beta1);
        revise(cx, m, [grad], #[inline(always)] move |m, [grad]| advanced(m, grad));
        revise(cx, v, [grad], #[inline(always)] move |v: T, [grad]| v + (grad * grad - v) * (T::ONE - beta2));
        let stepped = move |var: T, m: T, v: T| var - rate * m / (v.sqrt() + epsilon);
        // A branch inside the loop would keep it from vectorising.
        if use_nesterov {
            revise(cx, var, [m, v, grad], #[inline(always)] move |var, [m, v, grad]| stepped(var, advanced(m, grad), v));
        } else {
            revise(cx, var, [m, v], #[inline(always)] move |var, [m, v]| stepped(var, m, v));
        }
    }
}
