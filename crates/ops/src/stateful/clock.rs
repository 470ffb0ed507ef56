//! Reading the time.

use std::time::UNIX_EPOCH;

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Timestamp>()];

struct Timestamp;

impl Kernel for Timestamp {
    const DEF: KernelDef = KernelDef::stateful("tf.Timestamp", "The seconds since 1970 began.").inputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(DType::F64, []).into())
    }

    fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> Tensors {
        let seconds =
            UNIX_EPOCH.elapsed().map_or_else(|early| -early.duration().as_secs_f64(), |time| time.as_secs_f64());
        Ok(cx.scalar(seconds)?.into())
    }
}
