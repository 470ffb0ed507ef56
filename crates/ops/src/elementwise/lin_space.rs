//! Evenly spaced floats between two ends.

use super::CHEAP;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<LinSpace>()];

struct LinSpace;

impl Kernel for LinSpace {
    const DEF: KernelDef = KernelDef::pure("tf.LinSpace", "`num` evenly spaced values, from `start` to `stop`.")
        .inputs(&[Input::main("start"), Input::main("stop"), Input::index("num")])
        .computes(DTypes::FLOATS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args.iter().try_for_each(|arg| arg.of_rank::<0>().map(drop))?;
        let num = args[2].size()?;
        ensure!(num != 0.into(), "num is 0, but must be positive");
        Ok(args[0].shaped([num]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        with_type!(FLOATS, out.dtype(), T => {
            let (start, stop, values) = (args[0].values::<T>()[0], args[1].values::<T>()[0], out.values_mut::<T>());
            let last = values.len() - 1;
            let step = (stop - start) / last as T;
            cx.for_rows(values, 1, CHEAP, |first, part| {
                (first..).zip(part).for_each(|(index, value)| *value = start + step * index as T);
            });
            // The ends are exact, and a single value is the start.
            values[last] = stop;
            values[0] = start;
            Ok(out.into())
        })
    }
}
