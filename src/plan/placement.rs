//! Where the ops of a region run, in a session that has more devices than the host.
//!
//! Each op is placed by the session's own policy, on stand-ins for its operands. A plan then makes the same copies as
//! the ops would, so the transfer guard gives the same verdicts.

use std::borrow::Cow;

use chainrt_core::kernel::placement::{self, Placement, Policy};
use chainrt_core::tensor::{DType, Tensor};
use smallvec::SmallVec;

use super::build::ResultDTypes;
use super::{Region, Source};
use crate::Device;

/// The placement of a region that a plan can run.
pub(crate) struct Placed {
    /// The device whose memory the plan uses.
    pub device: Device,
    /// The placement of each site.
    pub sites: Vec<Placement>,
    pub crossings: Vec<Crossing>,
    /// For each output, a tensor without elements that is where the output is.
    pub outputs: Vec<Tensor>,
}

/// An input that an op needs on another device.
pub(crate) struct Crossing {
    pub site: usize,
    pub input: usize,
    pub to: Device,
}

/// Places the ops for these inputs. It gives `None` if they must run one by one: when one runs on a GPU, for which
/// there is no back end, or when a value that the guard watches would cross between two of them.
pub(super) fn place(region: &Region, inputs: &[&Tensor], dtypes: &ResultDTypes, policy: &Policy) -> Option<Placed> {
    let mut results = Vec::<SmallVec<[Option<Tensor>; 1]>>::with_capacity(region.sites.len());
    let mut placed = Placed { device: Device::HOST, sites: Vec::new(), crossings: Vec::new(), outputs: Vec::new() };
    let find = |results: &[SmallVec<[Option<Tensor>; 1]>], source: &Source| match *source {
        Source::Input(input) => {
            stand_in(inputs[input].dtype(), inputs[input].device(), inputs[input].is_from_constants())
        }
        Source::Constant(ref constant) => stand_in(constant.dtype(), Device::HOST, true),
        Source::Result { site, index } => results[site].get(index)?.clone(),
    };
    for (index, site) in region.sites.iter().enumerate() {
        let def = site.kernel.def;
        let operands: SmallVec<[Cow<'_, Tensor>; 4]> =
            site.operands.iter().map(|source| find(&results, source).map(Cow::Owned)).collect::<Option<_>>()?;
        let placement = policy.place(&site.kernel, &region.request, &operands).ok()?;
        let device = placement.device;
        if device.is_gpu() || (placement.shortfall.is_some() && policy.is_strict) {
            return None;
        }
        for (position, (operand, source)) in operands.iter().zip(&site.operands).enumerate() {
            let to = placement::destination(def, [position, operands.len()], operand.device(), device);
            match *source {
                // What a handle refers to stays on its device, where only the op's own kernel can reach it.
                _ if is_handle(operand.dtype()) && [device, operand.device()] != [Device::HOST; 2] => return None,
                _ if to == operand.device() || operand.dtype().size().is_none() => {}
                Source::Input(input) => placed.crossings.push(Crossing { site: index, input, to }),
                _ if operand.is_from_constants() => {}
                _ => return None,
            }
        }
        let is_from_constants = placement::gives_constants(def, &operands);
        results.push(dtypes[index].iter().map(|&dtype| stand_in(dtype?, device, is_from_constants)).collect());
        if device != Device::HOST {
            placed.device = device;
        }
        placed.sites.push(placement);
    }
    placed.outputs = region.outputs.iter().map(|source| find(&results, source)).collect::<Option<_>>()?;
    Some(placed)
}

fn is_handle(dtype: DType) -> bool {
    matches!(dtype, DType::Resource | DType::Variant)
}

fn stand_in(dtype: DType, device: Device, is_from_constants: bool) -> Option<Tensor> {
    // Strings exist only on the host.
    let device = if dtype == DType::String { Device::HOST } else { device };
    Some(Tensor::without_elements(dtype, &[])?.with_residence(device, is_from_constants))
}
