//! The TensorFlow ops, a module for each family. A family lists its kernels in `KERNELS`.

mod analytic;
mod arrays;
mod elementwise;
mod examples;
mod image;
mod linalg;
mod lists;
mod matmul;
mod nn;
mod numbers;
mod outside;
mod product;
mod quantization;
mod random;
mod reductions;
mod sparse;
mod spectral;
mod stateful;
mod strings;
mod tables;

pub(crate) use arrays::sliced_ranges;
pub(crate) use elementwise::leak;
pub(crate) use lists::TensorList;
pub(crate) use matmul::{Axes, Equation, Label, Labels};
pub(crate) use nn::{DataFormat, Geometry, apply_padding, convolve_packed, pack_groups};
pub(crate) use numbers::Number;
pub(crate) use product::multiply_unpacked;
pub(crate) use stateful::{ANONYMOUS_RESOURCE, Variable, is_tensor_array};
pub(crate) use tables::{Entries, Table};

use crate::kernel::{Entry, Kernels};

/// What the file of a family needs.
mod prelude {
    pub(crate) use chainrt_kernels::cuda::Cuda;

    pub(crate) use super::analytic::Analytic;
    pub(crate) use super::numbers::*;
    pub(crate) use crate::kernel::{
        Args, Attrs, Context, CudaKernel, Dim, Dims, Effect, Entry, Fact, Input, Kernel, KernelDef, KernelError,
        KernelResult, List, Locality, Output, TensorType, WaitingKernel, bail, cuda_entry, ensure, entry,
        portable_entry, waiting_entry,
    };
    pub(crate) use crate::reactor::{Abandonment, Wait};
    pub(crate) use crate::tensor::{Bracketed, ByteString, DType, DTypes, Element, Shape, Tensor, with_slot};

    /// The floats that GPUs compute with, and those with the integers that they do.
    pub(crate) const CUDA_FLOATS: DTypes = DTypes::of(&[DType::F32]).or(DTypes::HALVES);
    pub(crate) const CUDA_NUMBERS: DTypes = CUDA_FLOATS.or(DTypes::INDICES);

    pub(crate) type Types = KernelResult<List<TensorType>>;
    pub(crate) type Tensors = KernelResult<List<Tensor>>;
}

impl Default for Kernels {
    fn default() -> Self {
        Self::of(all())
    }
}

impl Kernels {
    /// The default table, made once.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: std::sync::LazyLock<Kernels> = std::sync::LazyLock::new(Kernels::default);
        &BUILT_IN
    }
}

fn all() -> impl Iterator<Item = Entry> {
    let numeric = [arrays::FAMILIES, elementwise::FAMILIES, nn::FAMILIES, reductions::FAMILIES, &[matmul::KERNELS]];
    let others = [
        image::FAMILIES,
        lists::FAMILIES,
        quantization::FAMILIES,
        sparse::FAMILIES,
        spectral::FAMILIES,
        stateful::FAMILIES,
        strings::FAMILIES,
        tables::FAMILIES,
        examples::FAMILIES,
        outside::FAMILIES,
        random::FAMILIES,
        &[linalg::KERNELS],
    ];
    let entries = |families: &'static [&'static [Entry]]| families.iter().copied().flatten().copied();
    let numeric = numeric.into_iter().flat_map(entries).map(Entry::plannable);
    numeric.chain(others.into_iter().flat_map(entries)).map(Entry::built_in)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_op_is_defined_twice() {
        let mut seen = std::collections::HashSet::new();
        for entry in super::all() {
            assert!(seen.insert(entry.def.name()), "{}", entry.def.name());
        }
    }

    #[test]
    fn every_op_declares_its_attributes() {
        for entry in super::all() {
            assert!(entry.def.declared_attributes().is_some(), "{}", entry.def.name());
        }
    }
}

#[cfg(test)]
mod conformance;
