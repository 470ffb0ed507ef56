//! The check that a model of polymorphic shapes makes of its inputs' sizes.

use chainrt_core::Device;
use chainrt_core::device::transfer::Intent;

use super::check_scalars;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[portable_entry::<ShapeAssertion>()];

struct ShapeAssertion {
    message: String,
}

impl Kernel for ShapeAssertion {
    const DEF: KernelDef = KernelDef::stateful(
        "chainrt.ShapeAssertion",
        "Fails unless the condition holds, with `message`, in which `{0}` is the first of the sizes.",
    )
    .inputs(&[Input::of("condition", DTypes::BOOL), Input::of("sizes", DTypes::INTEGERS).list()])
    .attributes(&["message"])
    .locality(Locality::FirstOperand)
    .outputs(&[])
    .effect(Effect::Checks);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { message: attrs.get("message")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(args).map(|()| List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let read = |tensor| cx.send(tensor, Device::HOST, Intent::Unguarded);
        if read(&args[0])?.values::<bool>()[0] {
            return Ok(List::default());
        }
        let mut message = self.message.clone();
        for (index, size) in args.iter().skip(1).enumerate() {
            message = message.replace(&format!("{{{index}}}"), &read(size)?.summary(1).to_string());
        }
        Err(KernelError::new(message))
    }
}
