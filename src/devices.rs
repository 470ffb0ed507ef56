//! The names of devices.

use chainrt_dialect::Module;
use indexmap::IndexMap;

use crate::diagnostic::{Diagnostic, Severity};
use crate::limits::MAX_ERRORS;

/// `N`, if `name` is one of TensorFlow's four spellings of `CPU:N`.
pub(crate) fn cpu_ordinal(name: &str) -> Option<usize> {
    let prefixes =
        ["/job:localhost/replica:0/task:0/device:CPU:", "/job:localhost/replica:0/task:0/cpu:", "/device:CPU:", "CPU:"];
    prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)?.parse().ok())
}

/// A warning for each device that a kernel is placed on, and that is not plainly the host.
pub(crate) fn warnings(module: &Module) -> Vec<Diagnostic> {
    let mut first_uses = IndexMap::new();
    for op in module.walk(module.root).filter(|&op| module.attr(op, "op_key").is_some()) {
        if let Some(device) = module.attr(op, "device").and_then(|device| module.as_name(device)) {
            first_uses.entry(device).or_insert(module[op].location.position);
        }
    }
    let means_the_host =
        |name: &str| cpu_ordinal(name) == Some(0) || ["", "cpu", "cpu:0", "/cpu:0"].contains(&&*name.to_lowercase());
    let absent = first_uses
        .into_iter()
        .map(|(device, position)| (module.text(device), position))
        .filter(|(name, _)| !means_the_host(name));
    let warning = |(name, position)| {
        Diagnostic::new(
            Severity::Warning,
            &module.source_name,
            position,
            format!("there is no device {name:?}; its ops run on the host CPU"),
        )
    };
    absent.map(warning).take(MAX_ERRORS).collect()
}
