//! Softmax.

use chainrt_kernels::reduce;

use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Softmax>()];

struct Softmax;

impl Kernel for Softmax {
    const DEF: KernelDef = KernelDef::pure("tf.Softmax", "Turns the last axis into probabilities.")
        .inputs(&[Input::main("logits")])
        .computes(DTypes::FLOATS);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank_at_least(1)?;
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(0))?;
        let len = out.shape()[out.rank() - 1];
        match out.as_mut_slice() {
            Some(rows) => reduce::softmax(cx.cpu, rows, len),
            None => cx.for_rows(out.values_mut::<f64>(), len, 16 * len, |_, rows| {
                for row in rows.chunks_mut(len) {
                    let greatest = row.iter().copied().fold(f64::LOWEST, f64::greater_of);
                    row.iter_mut().for_each(|x| *x = (*x - greatest).exponential());
                    let sum: f64 = row.iter().sum();
                    row.iter_mut().for_each(|x| *x /= sum);
                }
            }),
        }
        Ok(out.into())
    }
}
