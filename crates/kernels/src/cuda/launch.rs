//! Queueing a kernel, and what all their parameters are made of.

use cudarc::driver::result;

use super::error::DriverResult;
use super::modules::{Code, Name};
use super::{Allocation, Error, Gpu, Module, Span};

/// The threads of every block.
pub(super) const BLOCK: usize = 256;
pub(super) const WARP: usize = 32;

/// Device memory that is given back when it is dropped.
pub type Temporary = Box<dyn AsRef<Allocation>>;

/// Temporary memory for what passes between the launches of one operation.
pub trait Workspace {
    fn temporary(&self, gpu: &'static Gpu, bytes: usize) -> Result<Temporary, Error>;
}

/// A GPU and a workspace: all that is needed to queue kernels.
///
/// Its methods panic if the arrays do not fit the sizes given, or are of a type that they do not take. Unless one
/// says so, it does not wait for the GPU, and its output must not overlap its inputs.
#[derive(Clone, Copy)]
pub struct Cuda<'a> {
    pub(super) gpu: &'static Gpu,
    workspace: &'a dyn Workspace,
    /// Whether products of `f32` may round their operands to TF32, and the GPU has tensor cores for that.
    pub(super) uses_tf32: bool,
}

impl<'a> Cuda<'a> {
    pub fn new(gpu: &'static Gpu, workspace: &'a dyn Workspace, allows_tf32: bool) -> Self {
        Self { gpu, workspace, uses_tf32: allows_tf32 && gpu.compute_capability() >= (8, 0) }
    }

    /// Calls `work` with so many bytes from the workspace.
    pub(super) fn with_temporary<T>(
        self,
        bytes: usize,
        work: impl FnOnce(Span<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        work((*self.workspace.temporary(self.gpu, bytes)?).as_ref().span().part(..bytes))
    }

    #[track_caller]
    pub(super) fn address(self, span: Span<'_>) -> u64 {
        self.gpu.own(span)
    }

    /// The number of threads that keeps every multiprocessor busy.
    pub(super) fn full_load(self) -> usize {
        self.gpu.properties.multiprocessors * 4 * BLOCK
    }

    /// Queues enough blocks to have so many threads.
    ///
    /// # Safety
    /// `P` is the twin of the kernel's parameter, and with these values the kernel stays inside live allocations.
    pub(super) unsafe fn launch<P>(
        self,
        module: Module,
        name: Name,
        threads: usize,
        parameters: P,
    ) -> Result<(), Error> {
        // SAFETY: the caller's.
        unsafe { self.launch_from(self.gpu.modules.written(module), name, threads, &parameters) }
    }

    /// As [`Self::launch`], for a kernel of any module.
    ///
    /// # Safety
    /// As there.
    pub(super) unsafe fn launch_from<P: ?Sized>(
        self,
        code: Code<'_>,
        name: [&str; 2],
        threads: usize,
        parameters: &P,
    ) -> Result<(), Error> {
        let blocks = narrow(threads.div_ceil(BLOCK), "the number of blocks")?;
        if blocks == 0 {
            return Ok(());
        }
        let function = self.gpu.function(code, name)?;
        let mut arguments = [std::ptr::from_ref(parameters).cast_mut().cast()];
        self.gpu.submit(|stream| {
            // SAFETY: the driver only copies the parameter, before it returns, and the caller answers for the rest.
            unsafe { result::launch_kernel(function, (blocks, 1, 1), (BLOCK as u32, 1, 1), 0, stream, &mut arguments) }
                .of("cuLaunchKernel")
        })
    }
}

/// A number that kernels count to, or divide.
pub(super) fn narrow(number: usize, what: &'static str) -> Result<u32, Error> {
    i32::try_from(number).map(|number| number as u32).map_err(|_| Error::TooLarge { what })
}

/// The widest unit, of at most 16 bytes, that divides all of these sizes and addresses.
pub(super) fn widest_unit(bytes: impl IntoIterator<Item = usize>) -> usize {
    1 << bytes.into_iter().fold(16, |all, bytes| all | bytes).trailing_zeros()
}

/// How the names of the kernels end that move such a unit.
pub(super) fn unit_suffix(bytes: usize) -> &'static str {
    ["1", "2", "4", "8", "16"][bytes.ilog2() as usize]
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Divisor {
    value: u32,
    multiplier: u32,
    shift: u32,
}

impl Divisor {
    /// The fields, for a parameter that is put together at run time.
    pub fn words(self) -> [u32; 3] {
        [self.value, self.multiplier, self.shift]
    }

    /// Nothing is launched over an empty axis, so 0 needs no multiplier.
    pub fn new(value: usize) -> Result<Self, Error> {
        let value = narrow(value, "the size of an axis")?;
        let power = u64::from(value).next_power_of_two();
        let multiplier = ((power - u64::from(value)) << 32).checked_div(value.into()).unwrap_or(0) + 1;
        Ok(Self { value, multiplier: multiplier as u32, shift: power.ilog2() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_divisor_is_exact_below_two_to_the_31() {
        let (mut rng, most) = (fastrand::Rng::with_seed(1), i32::MAX as u32);
        let random: Vec<u32> = (0..2000).map(|round| rng.u32(1..=most >> (round % 31))).collect();
        for value in (1..300).chain([(1 << 30) - 1, 1 << 30, (1 << 30) + 1, most]).chain(random) {
            let Divisor { multiplier, shift, .. } = Divisor::new(value as usize).unwrap();
            let last_multiple = most / value * value;
            for number in [0, 1, value - 1, value, last_multiple - 1, last_multiple, most, rng.u32(..=most)] {
                let high = ((u64::from(number) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + number) >> shift, number / value, "{number} / {value}");
            }
        }
        assert!(Divisor::new(1 << 31).is_err());
    }
}
