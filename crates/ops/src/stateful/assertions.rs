//! Checks that a program makes of its own data.

use chainrt_core::Device;
use chainrt_core::device::transfer::Intent;

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[portable_entry::<Assert>()];

struct Assert {
    /// How many elements of each tensor the message shows; all, if negative.
    summarize: i64,
}

impl Kernel for Assert {
    const DEF: KernelDef = KernelDef::stateful("tf.Assert", "Fails, showing `data`, unless the condition holds.")
        .inputs(&[Input::of("condition", DTypes::BOOL), Input::of("data", DTypes::ANY).list()])
        .locality(Locality::FirstOperand)
        .outputs(&[])
        .effect(Effect::Checks);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { summarize: attrs.get_or("summarize", 3)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<0>()?;
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let read = |tensor| cx.send(tensor, Device::HOST, Intent::Unguarded);
        if read(&args[0])?.values::<bool>()[0] {
            return Ok(List::default());
        }
        let limit = usize::try_from(self.summarize).unwrap_or(usize::MAX);
        let data = args.iter().skip(1).map(|tensor| Ok(format!(" [{}]", read(tensor)?.summary(limit))));
        bail!("assertion failed:{}", data.collect::<KernelResult<String>>()?)
    }
}
