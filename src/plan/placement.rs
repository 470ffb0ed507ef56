//! Where the ops of a region run, in a session that has more devices than the host.
//!
//! Each op is placed by the session's own policy, on stand-ins for its operands. The transfer guard is asked about
//! the copies that the ops would make, whichever a plan makes, so it gives the same verdicts.

use std::borrow::Cow;

use chainrt_core::device::guard::Direction;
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
    /// The ways in which values that the guard watches go from one op to another. A plan may have no such value, and so
    /// runs only if the guard has nothing to say about these.
    pub inner_directions: Vec<Direction>,
    /// For each output, a tensor without elements that is where the output is.
    pub outputs: Vec<Tensor>,
}

/// An input that an op needs on another device.
pub(crate) struct Crossing {
    pub site: usize,
    pub input: usize,
    pub to: Device,
}

/// Where everything is in a region that uses a GPU.
#[derive(PartialEq)]
pub(super) struct Assignment {
    pub gpu: Device,
    pub sites: Vec<Device>,
    pub inputs: Vec<Device>,
    pub outputs: Vec<Device>,
}

impl Placed {
    /// `None` if no op runs on a GPU.
    pub(super) fn assignment(&self, inputs: &[&Tensor]) -> Option<Assignment> {
        self.device.is_gpu().then(|| Assignment {
            gpu: self.device,
            sites: self.sites.iter().map(|site| site.device).collect(),
            inputs: inputs.iter().map(|input| input.device()).collect(),
            outputs: self.outputs.iter().map(Tensor::device).collect(),
        })
    }
}

/// Places the ops for these inputs. It gives `None` if they must run one by one.
pub(super) fn place(region: &Region, inputs: &[&Tensor], dtypes: &ResultDTypes, policy: &Policy) -> Option<Placed> {
    let mut results = Vec::<SmallVec<[Option<Tensor>; 1]>>::with_capacity(region.sites.len());
    let mut placed = Placed {
        device: Device::HOST,
        sites: Vec::new(),
        crossings: Vec::new(),
        inner_directions: Vec::new(),
        outputs: Vec::new(),
    };
    let mut has_handle_off_host = false;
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
        let is_second_device = ![Device::HOST, device].contains(&placed.device) && device != Device::HOST;
        if is_second_device || (placement.shortfall.is_some() && policy.is_strict) {
            return None;
        }
        for (position, (operand, source)) in operands.iter().zip(&site.operands).enumerate() {
            let to = placement::destination(def, [position, operands.len()], operand.device(), device);
            match *source {
                _ if is_handle(operand.dtype()) => {
                    has_handle_off_host |= [device, operand.device()] != [Device::HOST; 2]
                }
                _ if to == operand.device() || operand.dtype().size().is_none() => {}
                Source::Input(input) => placed.crossings.push(Crossing { site: index, input, to }),
                _ if operand.is_from_constants() => {}
                _ => {
                    let direction = Direction::between(operand.device(), to);
                    if !placed.inner_directions.contains(&direction) {
                        placed.inner_directions.push(direction);
                    }
                }
            }
        }
        let is_from_constants = placement::gives_constants(def, &operands);
        results.push(dtypes[index].iter().map(|&dtype| stand_in(dtype?, device, is_from_constants)).collect());
        if device != Device::HOST {
            placed.device = device;
        }
        placed.sites.push(placement);
    }
    // The CPU back end runs every op as the host's, and so makes no copy and reaches no other device's resources.
    if !placed.device.is_gpu() && (has_handle_off_host || !placed.inner_directions.is_empty()) {
        return None;
    }
    placed.outputs = region.outputs.iter().map(|source| find(&results, source)).collect::<Option<_>>()?;
    Some(placed)
}

fn is_handle(dtype: DType) -> bool {
    matches!(dtype, DType::Resource | DType::Variant)
}

/// A tensor without elements, which has all that placement asks about.
pub(super) fn stand_in(dtype: DType, device: Device, is_from_constants: bool) -> Option<Tensor> {
    // Strings exist only on the host.
    let device = if dtype == DType::String { Device::HOST } else { device };
    Some(Tensor::without_elements(dtype, &[])?.with_residence(device, is_from_constants))
}
