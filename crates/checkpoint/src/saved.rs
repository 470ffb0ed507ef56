//! What a saving op is given, gathered by variable and checked before any file is touched.

use std::collections::BTreeMap;

use chainrt_core::kernel::{KernelResult, bail, ensure};
use chainrt_core::tensor::{Bracketed, DType, Tensor, element_count};

use crate::proto::{Extent, Slice};
use crate::slices::{self, Window};

/// A variable that is saved whole, or in slices.
pub(crate) struct Variable<'a> {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub parts: Vec<(Slice, &'a Tensor)>,
}

impl Variable<'_> {
    /// Whether the variable is one tensor, and was not given as a slice.
    pub fn is_whole(&self) -> bool {
        matches!(&self.parts[..], [(slice, _)] if slice.extents.iter().all(|extent| extent.length.is_none()))
    }
}

/// The variables of a checkpoint that is to be written, by name.
#[derive(Default)]
pub(crate) struct Saved<'a>(pub BTreeMap<&'a str, Variable<'a>>);

impl<'a> Saved<'a> {
    /// Adds `tensor` as the part of the variable `name` that `slice_spec` says, or as all of it if that is empty.
    pub fn add(&mut self, name: &'a str, slice_spec: &str, tensor: &'a Tensor) -> KernelResult<()> {
        let dtype = tensor.dtype();
        ensure!(!name.is_empty() && !name.starts_with('\0'), "{name:?} cannot be the name of a saved tensor");
        ensure!(dtype.size().is_some() || dtype == DType::String, "{name:?} is a {dtype}, which cannot be saved");
        let spec = match slice_spec {
            "" => Some((tensor.shape().to_vec(), Slice { extents: vec![Extent::default(); tensor.shape().len()] })),
            _ => slices::parse_spec(slice_spec).filter(|(shape, _)| element_count(shape).is_ok()),
        };
        let Some((window, shape, slice)) =
            spec.and_then(|(shape, slice)| Some((Window::of(&slice, &shape)?, shape, slice)))
        else {
            bail!("{slice_spec:?} is not a shape and a slice of it, as is needed to save {name:?}")
        };
        ensure!(
            window.shape() == tensor.shape(),
            "the slice {slice_spec:?} of {name:?} does not have the tensor's shape, which is {}",
            Bracketed(tensor.shape())
        );
        let variable =
            self.0.entry(name).or_insert_with(|| Variable { dtype, shape: shape.clone(), parts: Vec::new() });
        ensure!(
            variable.dtype == dtype && variable.shape == shape,
            "the slices of {name:?} differ in its dtype or shape"
        );
        let overlaps = |(other, _): &(Slice, _)| {
            *other == slice || Window::of(other, &shape).is_some_and(|other| other.intersection(&window).len() > 0)
        };
        ensure!(!variable.parts.iter().any(overlaps), "{name:?}, or a part of it, is given twice");
        variable.parts.push((slice, tensor));
        Ok(())
    }
}
