//! The names that TensorFlow gives an op's results, by which the functions of a model refer to them.

use chainrt_dialect::limits::MAX_RESULTS;

use super::{AttrValue, Attrs, KernelDef, KernelResult, bail, ensure};

/// One result of a kernel, or a list of them.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    name: &'static str,
    counted_by: Option<&'static str>,
}

impl Output {
    /// A single result.
    pub const fn one(name: &'static str) -> Self {
        Self { name, counted_by: None }
    }

    /// As many results as `attribute` says, or as it has items if it is a list.
    pub const fn list(name: &'static str, attribute: &'static str) -> Self {
        Self { name, counted_by: Some(attribute) }
    }

    fn count(&self, attrs: &Attrs) -> KernelResult<usize> {
        let count = match self.counted_by.map(|attribute| (attribute, attrs.value(attribute))) {
            None => 1,
            // The default of a list is to be empty.
            Some((_, None)) => 0,
            Some((_, Some(AttrValue::List(items)))) => items.len(),
            Some((attribute, Some(_))) => attrs.get(attribute)?,
        };
        ensure!(count <= MAX_RESULTS, "{count} results are more than the limit of {MAX_RESULTS}");
        Ok(count)
    }
}

#[doc(hidden)]
impl KernelDef {
    pub fn result_count(&self, attrs: &Attrs) -> KernelResult<usize> {
        self.outputs.map_or(Ok(1), |outputs| outputs.iter().map(|output| output.count(attrs)).sum())
    }

    /// Whether the op has exactly one result. Only a built-in kernel is sure to name its results.
    pub fn has_one_result(&self) -> bool {
        self.outputs.is_none()
    }

    /// The index of the first result that has this name.
    pub fn first_index_of(&self, name: &str, attrs: &Attrs) -> KernelResult<usize> {
        let Some(outputs) = self.outputs else { return Ok(0) };
        let Some(position) = outputs.iter().position(|output| output.name == name) else {
            bail!("the op has no output {name:?}")
        };
        outputs[..position].iter().map(|output| output.count(attrs)).sum()
    }
}
