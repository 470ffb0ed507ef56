//! Generating the CUDA source of a plan's fused kernels, from the descriptions that the CPU interprets.
//!
//! Sizes are parameters and not part of the source, so a new shape seldom needs a new module.

mod epilogue;
mod expressions;
mod fused;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

pub use epilogue::{EpilogueKernels, EpilogueTerms, LayerKind};
pub use fused::FusedKernel;

use super::Gpu;
use super::modules::{Code, Slot};
use super::stream::lock;

const HEADER: &str = "#include \"convolution.cuh\"\n#include \"depthwise.cuh\"\n#include \"fused.cuh\"\n";
/// A definition has this where its number belongs.
const NUMBER: &str = "$";

/// Kernels that are compiled together, when the first of them is launched. None may be added after that.
#[derive(Clone, Default)]
pub struct Unit(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The number of each distinct definition.
    definitions: Mutex<HashMap<String, usize>>,
    sealed: OnceLock<Sealed>,
}

struct Sealed {
    text: String,
    ordinal: usize,
    slot: &'static Slot,
}

impl Unit {
    /// Adds some kernels unless they are there already, and gives the number in which their names end.
    fn define(&self, definition: String) -> String {
        assert!(self.0.sealed.get().is_none(), "the unit has been compiled");
        let mut definitions = lock(&self.0.definitions);
        let next = definitions.len();
        definitions.entry(definition).or_insert(next).to_string()
    }

    /// The source as it now stands.
    pub fn source(&self) -> String {
        let definitions = lock(&self.0.definitions);
        let mut numbered: Vec<_> = definitions.iter().collect();
        numbered.sort_by_key(|&(_, number)| number);
        let texts = numbered.into_iter().map(|(text, number)| text.replace(NUMBER, &number.to_string()));
        texts.fold(HEADER.to_owned(), |source, text| source + "\n" + &text)
    }

    /// A unit serves one GPU.
    fn code(&self, gpu: &Gpu) -> Code<'_> {
        let sealed = self.0.sealed.get_or_init(|| {
            let text = self.source();
            Sealed { slot: gpu.modules.slot_for(&text), ordinal: gpu.ordinal(), text }
        });
        assert_eq!(sealed.ordinal, gpu.ordinal(), "the unit is another GPU's");
        Code::generated(&sealed.text, sealed.slot)
    }
}
