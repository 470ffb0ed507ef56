//! The table of kernels that a program is loaded against.

use std::collections::BTreeMap;

use chainrt_dialect::conventions::CUSTOM_CALL_PREFIX;
use chainrt_dialect::conventions::{UNSUPPORTED, UNSUPPORTED_REASON};
use chainrt_dialect::suggest;

use super::{Attrs, Entry, Kernel, KernelDef, KernelError, KernelResult, declarations, entry};

/// Ops with reference-typed operands or results, which TensorFlow's own runtime for this dialect refuses too.
const REFERENCE_OPS: [&str; 6] = ["Variable", "VariableV2", "TemporaryVariable", "Assign", "AssignAdd", "AssignSub"];

const CUSTOM_OP_ADVICE: &str = "; if it is a custom op, its library cannot be loaded here: export the model \
                                without it, or register a kernel through the Rust library";

/// Kernels by name.
#[derive(Clone, Debug, Default)]
pub struct KernelTable(BTreeMap<&'static str, Entry>);

/// As in TensorFlow's runtime, the `tf.` of a name may be left out.
pub(super) fn bare(name: &str) -> &str {
    name.strip_prefix("tf.").unwrap_or(name)
}

impl KernelTable {
    pub fn of(entries: impl Iterator<Item = Entry>) -> Self {
        Self(entries.map(|entry| (bare(entry.def.name()), entry)).collect())
    }

    /// Adds a kernel, in the place of any other of its name.
    pub fn register<K: Kernel>(&mut self) -> &mut Self {
        self.0.insert(bare(K::DEF.name()), entry::<K>());
        self
    }

    /// Makes every call also check its shape rule on partly known operands, which is slow, and panics on a fault.
    pub fn check_shape_rules(&mut self) {
        self.0.values_mut().for_each(|entry| entry.checks_rule = true);
    }

    /// The definitions, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = &'static KernelDef> {
        self.0.values().map(|entry| entry.def)
    }

    /// The definition of an op, named with or without `tf.`
    pub fn get(&self, name: &str) -> Option<&'static KernelDef> {
        self.find(name).map(|entry| entry.def)
    }

    pub fn find(&self, name: &str) -> Option<Entry> {
        self.0.get(bare(name)).copied()
    }

    /// The kernel of an op in a program. A stand-in for what could not be imported has none, and states why.
    pub fn for_op(&self, name: &str, attrs: &Attrs) -> KernelResult<Entry> {
        if name == UNSUPPORTED {
            return Err(KernelError::new(attrs.get::<String>(UNSUPPORTED_REASON)?));
        }
        self.require(name)
    }

    /// The error says what to do about it.
    pub fn require(&self, name: &str) -> KernelResult<Entry> {
        self.find(name).ok_or_else(|| {
            let bare = bare(name);
            KernelError::new(if REFERENCE_OPS.contains(&bare) {
                format!("TFRT kernel fallback error: Unsupported ref args in {bare}; use resource variables")
            } else if let Some(target) = name.strip_prefix(CUSTOM_CALL_PREFIX) {
                format!("there is no kernel for '{name}': the model calls '{target}', which is code outside StableHLO")
            } else if ["stablehlo.", "chlo.", "vhlo.", "sdy."].iter().any(|dialect| name.starts_with(dialect)) {
                format!("there is no kernel for '{name}': chainrt does not implement this op of StableHLO")
            } else if declarations::attributes(bare).is_some() {
                format!("there is no kernel for '{name}': chainrt does not implement this op of TensorFlow")
            } else {
                let hint = suggest::hint(name, self.iter().map(|def| def.name()));
                let advice = if hint.is_empty() && name.starts_with("tf.") { CUSTOM_OP_ADVICE } else { &hint };
                format!("there is no kernel for '{name}'{advice}")
            })
        })
    }
}
