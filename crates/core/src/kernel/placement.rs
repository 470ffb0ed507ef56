//! Choosing the device that an op runs on, and bringing its operands there.

use std::borrow::Cow;

use super::{Environment, Instance, KernelDef, KernelResult, Locality, bail, ensure};
use crate::Device;
use crate::device::transfer::Intent;
use crate::error::Result;
use crate::tensor::{DType, DTypes, Tensor};

/// What a program's `device` attribute says, which may be no device at all.
#[derive(Clone)]
pub struct Request {
    name: Box<str>,
    device: Option<Device>,
}

impl PartialEq for Request {
    fn eq(&self, other: &Self) -> bool {
        self.device == other.device && (self.device.is_some() || self.name == other.name)
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.name)
    }
}

impl Request {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), device: Device::parse(name) }
    }

    pub fn device(&self) -> Option<Device> {
        self.device
    }

    pub fn is_host(&self) -> bool {
        self.device == Some(Device::HOST)
    }
}

/// A session's options for placement.
#[derive(Clone, Copy)]
pub struct Policy {
    /// Takes the ops that are placed on the host.
    pub default: Device,
    /// `None` takes every CPU and every GPU to exist.
    pub cpu_count: Option<usize>,
    pub is_strict: bool,
    pub is_logged: bool,
}

/// Where an op runs.
pub struct Placement {
    pub device: Device,
    /// Why that is the host, when another device was asked for.
    pub shortfall: Option<String>,
}

impl Placement {
    fn on(device: Device) -> Self {
        Self { device, shortfall: None }
    }

    fn on_host_because(shortfall: String) -> Self {
        Self { device: Device::HOST, shortfall: Some(shortfall) }
    }
}

impl Policy {
    /// Places ops as if every device existed, for a program that may be meant for another machine.
    pub fn assuming_all_devices(default: Device) -> Self {
        Self { default, cpu_count: None, is_strict: false, is_logged: false }
    }

    pub fn check_exists(&self, device: Device) -> Result<()> {
        let Some(cpu_count) = self.cpu_count else { return Ok(()) };
        match device.cpu_ordinal() {
            Some(ordinal) if ordinal >= cpu_count => {
                Err(device.absence(&format_args!("it needs --cpu-devices {}", ordinal + 1)))
            }
            _ => device.open_gpu().map(drop).map_err(|error| device.absence(&error)),
        }
    }

    /// The device that is asked for, if it exists.
    pub fn resolve(&self, request: &Request) -> Placement {
        let device = request.device.map_or_else(|| request.name.parse(), Ok);
        match device.and_then(|device| self.check_exists(device).map(|()| device)) {
            Ok(device) => Placement::on(device),
            Err(absence) => Placement::on_host_because(absence.to_string()),
        }
    }

    pub fn place(&self, kernel: &Instance, request: &Request, operands: &[Cow<'_, Tensor>]) -> KernelResult<Placement> {
        let def = kernel.def;
        let anchor = match def.locality {
            Locality::ShapesOnly => Some(Device::HOST),
            Locality::FirstOperand => operands.first().map(|operand| operand.device()),
            Locality::Anywhere | Locality::AsContainer => None,
            Locality::WithResources => device_of_handles(operands)?,
        };
        let wanted = match anchor {
            Some(device) => Placement::on(device),
            None if !request.is_host() => self.resolve(request),
            None if is_shape_arithmetic(def, operands) => Placement::on(Device::HOST),
            None => Placement::on(self.default),
        };
        if !wanted.device.is_gpu() || kernel.runs_on_cuda(operands) {
            return Ok(wanted);
        }
        let dtype = kernel.main_dtype(operands);
        let has_text = operands.iter().any(|operand| operand.dtype() == DType::String);
        if has_text || dtype.is_some_and(|dtype| dtype.size().is_none()) {
            return Ok(Placement::on(Device::HOST));
        }
        let variant = dtype.filter(|_| !def.cuda_dtypes().is_empty());
        let variant = variant.map(|dtype| match def.cuda_dtypes().contains(dtype) {
            true => " for these operands".to_owned(),
            false => format!(" for {dtype}"),
        });
        Ok(Placement::on_host_because(format!(
            "{} has no kernel{} on {}",
            def.name(),
            variant.unwrap_or_default(),
            wanted.device
        )))
    }
}

fn is_shape_arithmetic(def: &KernelDef, operands: &[Cow<'_, Tensor>]) -> bool {
    def.is_pure() && def.locality != Locality::AsContainer && operands.iter().all(|operand| is_shape_like(operand))
}

/// Arithmetic on such values decides the shapes of later ops, so the host needs its results.
fn is_shape_like(tensor: &Tensor) -> bool {
    tensor.is_from_constants()
        && tensor.device() == Device::HOST
        && DTypes::INDICES.or(DTypes::BOOL).contains(tensor.dtype())
}

fn is_handle(tensor: &Tensor) -> bool {
    matches!(tensor.dtype(), DType::Resource | DType::Variant)
}

fn device_of_handles(operands: &[Cow<'_, Tensor>]) -> KernelResult<Option<Device>> {
    let mut handles = operands.iter().filter(|operand| is_handle(operand));
    let Some(first) = handles.next().map(|handle| handle.device()) else { return Ok(None) };
    match handles.find(|handle| handle.dtype() == DType::Resource && handle.device() != first) {
        Some(other) => bail!("its resources are on {first} and on {}, but must be on one device", other.device()),
        None => Ok(Some(first)),
    }
}

/// Where an op that runs on `device` needs operand `index` of `count`, which is on `found`.
pub fn destination(def: &KernelDef, [index, count]: [usize; 2], found: Device, device: Device) -> Device {
    // Only a kernel for the GPU tells indices that steer it from indices that are data.
    let may_be_data = def.cuda_dtypes().is_empty() && found == device;
    match def.locality {
        Locality::ShapesOnly | Locality::FirstOperand => found,
        _ if def.steers(index, count) && !may_be_data => Device::HOST,
        _ => device,
    }
}

/// Whether only shapes and constants decide an op's results, so that the guard ignores them.
pub fn gives_constants(def: &KernelDef, operands: &[Cow<'_, Tensor>]) -> bool {
    def.locality == Locality::ShapesOnly || def.is_pure() && operands.iter().all(|operand| operand.is_from_constants())
}

/// Copies each operand that the op cannot use where it is.
pub fn bring_operands(
    kernel: &Instance,
    environment: Environment<'_>,
    operands: &mut [Cow<'_, Tensor>],
) -> KernelResult<()> {
    let (def, count, device) = (kernel.def, operands.len(), environment.device);
    def.check_arity(count)?;
    for (index, operand) in operands.iter_mut().enumerate() {
        let to = destination(def, [index, count], operand.device(), device);
        if operand.device() != to {
            let allocator = environment.devices.allocator(to);
            *operand = Cow::Owned(environment.transfers.copy(operand, to, Intent::Implicit, &allocator)?);
        }
    }
    Ok(())
}

/// So that no pointer into one device's memory is ever taken for another's.
pub(crate) fn check_results(device: Device, results: &[Tensor]) -> KernelResult<()> {
    for (index, result) in results.iter().enumerate().filter(|(_, result)| result.dtype().size().is_some()) {
        let found = result.device();
        ensure!(found == device, "result {index} is on {found}, but the op runs on {device}");
    }
    Ok(())
}
