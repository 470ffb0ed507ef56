//! Running sums and products.

use crate::arrays::around;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Cumprod>(), cuda_entry::<Cumsum>()];

struct Scan {
    /// Whether each result leaves out the element at its own place.
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    fn run<T: Number>(
        &self,
        cx: &Context<'_>,
        args: &Args<'_>,
        identity: T,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Tensors {
        let (axis, shape) = (args.fact(0).axis(args.fact(1).int()?)?, args[0].shape());
        let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
        let (input, slab, mut out) = (args[0].values::<T>(), len * inner, cx.output(0)?);
        let start = |step: usize| inner * if self.reverse { len - 1 - step } else { step };
        cx.for_rows(out.values_mut::<T>(), slab, 2 * slab, |first, part| {
            for (out, input) in part.chunks_mut(slab).zip(input[first * slab..].chunks(slab)) {
                if inner == 1 {
                    let mut total = identity;
                    for at in (0..len).map(start) {
                        let next = combine(total, input[at]);
                        out[at] = if self.exclusive { total } else { next };
                        total = next;
                    }
                    continue;
                }
                match &mut out[start(0)..][..inner] {
                    row if self.exclusive => row.fill(identity),
                    row => row.copy_from_slice(&input[start(0)..][..inner]),
                }
                for step in 1..len {
                    let (low, high) = out.split_at_mut(start(step).max(start(step - 1)));
                    let (low, high) = (low.rchunks_mut(inner).next().unwrap_or_default(), &mut high[..inner]);
                    let (totals, row) = if self.reverse { (high, low) } else { (low, high) };
                    let terms = &input[start(step - usize::from(self.exclusive))..];
                    for ((out, &total), &term) in row.iter_mut().zip(&*totals).zip(terms) {
                        *out = combine(total, term);
                    }
                }
            }
        });
        Ok(out.into())
    }
}

macro_rules! scans {
    ($($name:ident $summary:literal, $identity:ident, $combine:ident;)*) => {$(
        struct $name(Scan);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::main("x"), Input::index("axis")])
                .computes(DTypes::NUMBERS);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                Ok(Self(Scan { exclusive: attrs.get_or("exclusive", false)?, reverse: attrs.get_or("reverse", false)? }))
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                args[1].check_scalar()?;
                if args[0].dims().is_ok() && args[1].value().is_ok() {
                    args[0].axis(args[1].int()?)?;
                }
                Ok(args[0].to_type().into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                with_type!(NUMBERS, args[0].dtype(), T => self.0.run(cx, &args, T::$identity, T::$combine))
            }

            fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
                query.of(0)?.across(args[0].axis(args[1].int().ok()?).ok()?)
            }
        }
    )*};
}

scans! {
    Cumsum "The running sum along an axis.", ZERO, plus;
    Cumprod "The running product along an axis.", ONE, times;
}

impl CudaKernel for Cumsum {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let (shape, out) = (around(args[0].shape(), args.fact(0).axis(args.fact(1).int()?)?), cx.output(0)?);
        gpu.scan(shape, [self.0.exclusive, self.0.reverse], args[0].array(), out.array())?;
        Ok(out.into())
    }
}
