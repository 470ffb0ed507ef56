//! Where a program keeps state between calls, so that a session can save and restore it.

use std::collections::BTreeMap;
use std::sync::Arc;

use chainrt_core::kernel::placement::Request;
use chainrt_core::kernel::{Effect, Environment, Instance};
use chainrt_core::tensor::Tensor;
use chainrt_dialect::ops::CREATE_OP;
use chainrt_dialect::views::KernelOp;
use chainrt_dialect::{Module, Op};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::Once;
use super::kernels::KernelSite;
use crate::Device;
use crate::runtime::code::FunctionId;
use crate::runtime::{Slot, State};

#[derive(Default)]
pub(crate) struct StateSites {
    /// The ops that give the handle of a variable or a table.
    declarations: HashMap<Op, KernelSite>,
    /// The slots of `set_resource`, by index.
    pub slots: BTreeMap<i64, Slot<Stored>>,
    /// The slots of `tfrt.once`, by callee.
    pub once: BTreeMap<FunctionId, Slot<Mutex<Once>>>,
}

/// What `set_resource` leaves in a slot.
pub(crate) struct Stored {
    pub tensor: Tensor,
    /// Whether it was set after the session's initializers, so that a new session would lack it.
    pub is_from_call: bool,
}

/// An op that names a variable or a table, and the handle that it gives in one session.
pub(crate) struct Declaration {
    pub kernel: Arc<Instance>,
    pub key: Option<i64>,
    /// The device that the op asks for, which unlike that of the handle does not depend on the session's options.
    pub device: Device,
    pub handle: Tensor,
}

impl StateSites {
    pub fn declare(&mut self, op: Op, site: KernelSite) {
        self.declarations.insert(op, site);
    }

    /// The declarations in the order of the text, with the `createop`s first, since they decide what a key means.
    ///
    /// Each op is run, which has no effect but to make an empty resource. One that fails can have kept no state.
    pub fn declarations(&self, state: &State, environment: Environment<'_>) -> Vec<Declaration> {
        let module = state.ir();
        let mut sites: Vec<_> =
            module.walk(module.root).filter_map(|op| Some((op, self.declarations.get(&op)?))).collect();
        sites.sort_by_key(|&(op, _)| !module.is(op, CREATE_OP));
        sites.into_iter().filter_map(|(op, site)| declaration(module, op, site, state, environment)).collect()
    }
}

fn declaration(
    module: &Module,
    op: Op,
    site: &KernelSite,
    state: &State,
    environment: Environment<'_>,
) -> Option<Declaration> {
    let (kernel, request) = site.instance(state).ok().filter(|(kernel, _)| kernel.def.effect == Effect::Names)?;
    let device = match request {
        Some(request) => state.host.placement.place(kernel, request, &[]).ok()?.device,
        None => Device::HOST,
    };
    let allocator = state.host.memory.allocator(device);
    let results = kernel.run(Environment { device, allocator: &allocator, ..environment }, &mut []).ok()?;
    Some(Declaration {
        kernel: Arc::clone(kernel),
        key: KernelOp::of(module, op)?.key(),
        device: request.and_then(Request::device).unwrap_or_default(),
        handle: results.first()?.clone(),
    })
}
