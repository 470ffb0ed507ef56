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
mod product;
mod quantization;
mod random;
mod reductions;
mod sparse;
mod spectral;
mod stateful;
mod strings;
mod tables;

pub(crate) use numbers::Number;
pub(crate) use stateful::{ANONYMOUS_RESOURCE, Variable};

use crate::kernel::Entry;

/// What the file of a family needs.
mod prelude {
    pub(crate) use super::analytic::Analytic;
    pub(crate) use super::numbers::*;
    pub(crate) use crate::kernel::{
        Args, Attrs, Context, Dim, Dims, Effect, Entry, Fact, Input, Kernel, KernelDef, KernelError, KernelResult,
        List, Locality, Output, TensorType, bail, ensure, entry, portable_entry,
    };
    pub(crate) use crate::tensor::{Bracketed, ByteString, DType, DTypes, Element, Shape, Tensor, with_slot};

    pub(crate) type Types = KernelResult<List<TensorType>>;
    pub(crate) type Tensors = KernelResult<List<Tensor>>;
}

pub(crate) fn all() -> impl Iterator<Item = Entry> {
    let families = [
        arrays::FAMILIES,
        elementwise::FAMILIES,
        image::FAMILIES,
        lists::FAMILIES,
        nn::FAMILIES,
        quantization::FAMILIES,
        reductions::FAMILIES,
        sparse::FAMILIES,
        spectral::FAMILIES,
        stateful::FAMILIES,
        strings::FAMILIES,
        tables::FAMILIES,
        examples::FAMILIES,
        &[linalg::KERNELS, matmul::KERNELS, random::KERNELS],
    ];
    families.into_iter().flatten().copied().flatten().copied()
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
}

#[cfg(test)]
mod conformance;
