//! `chainrt.device_put` and `chainrt.device_get`.

use chainrt_core::device::transfer::Intent;

use super::{Choice, Subject, step};
use crate::Device;
use crate::lower::Lowering;
use crate::runtime::instructions::devices::{accept, transfer};

pub(super) fn select(lowering: &mut Lowering<'_>, subject: Subject<'_>) -> Choice {
    match subject.name {
        "chainrt.device_put" => {
            let request = lowering.tables.request(subject);
            step(move |cx| {
                let device = accept(cx.run, cx.op, cx.run.state.host.placement.resolve(&request))?;
                let copy = transfer(cx.run, cx.op, cx.operands.get(0).tensor(), device, Intent::Put)?;
                cx.give(copy)
            })
        }
        "chainrt.device_get" => step(|cx| {
            let copy = transfer(cx.run, cx.op, cx.operands.get(0).tensor(), Device::HOST, Intent::Get)?;
            cx.give(copy)
        }),
        _ => Ok(None),
    }
}
