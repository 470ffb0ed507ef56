//! Ops that reach outside the program, and wait for it.

mod callbacks;
mod rpc_client;
mod rpc_server;

use chainrt_core::Code;
use chainrt_ops::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] = &[callbacks::KERNELS, rpc_client::KERNELS, rpc_server::KERNELS];

const fn reaching(name: &'static str, summary: &'static str) -> KernelDef {
    KernelDef::stateful(name, summary).effect(Effect::Reaches)
}

fn unranked(dtypes: &[DType]) -> Types {
    Ok(dtypes.iter().copied().map(TensorType::unranked).collect())
}

fn check_scalars(args: &[Fact<'_>]) -> KernelResult<()> {
    args.iter().try_for_each(Fact::check_scalar)
}

fn text(operand: Fact<'_>) -> KernelResult<String> {
    let bytes = &operand.value()?.values::<ByteString>()[0];
    str::from_utf8(bytes).map(str::to_owned).map_err(|_| KernelError::new(format!("{operand} is not UTF-8: {bytes:?}")))
}

/// A model is untrusted input.
fn check_network(cx: &Context<'_>) -> KernelResult<()> {
    const REFUSAL: &str = "the program may not use the network; allow that with --allow-network, or with the option \
                           allow_network in Rust or Python";
    if cx.resources.access.allows_network {
        Ok(())
    } else {
        Err(KernelError::new(REFUSAL).with_code(Code::PermissionDenied))
    }
}
