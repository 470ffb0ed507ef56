//! Attributes that an op does not declare. A kernel ignores them, so a misspelt one would silently take its default.

use chainrt_dialect::views::KernelOp;
use chainrt_dialect::{Module, Name, Op, suggest};
use foldhash::HashMap;
use indexmap::IndexMap;

use super::messages::Warning;
use super::{ALLOW, Allowances, Lint};
use crate::program::Kernels;

/// The ops of one name that have one undeclared attribute.
struct Uses {
    first: Op,
    count: usize,
}

/// Gives one warning for each pair of an op's name and an attribute, so that a large model gives few.
pub(super) fn undeclared(module: &Module, kernels: &Kernels, allowances: &Allowances) -> Vec<Warning> {
    let mut declarations = HashMap::<Name, Option<Vec<&str>>>::default();
    let mut found = IndexMap::<(Name, Name), Uses>::new();
    for op in module.walk(module.root).filter(|&op| !allowances.contains(&(op, Lint::UnknownAttribute))) {
        let Some(kernel) = KernelOp::of(module, op) else { continue };
        let op_name = kernel.spec().name;
        let look_up = || kernels.get(&module.text(op_name))?.declared_attributes();
        let Some(declared) = declarations.entry(op_name).or_insert_with(look_up) else { continue };
        for (attribute, _) in kernel.attributes() {
            let text = module.text(attribute);
            if is_undeclared(&text, declared) {
                found.entry((op_name, attribute)).or_insert(Uses { first: op, count: 0 }).count += 1;
            }
        }
    }
    let warn = |((op_name, attribute), uses): ((Name, Name), Uses)| {
        let declared = declarations[&op_name].as_deref().unwrap_or_default();
        warning(&module.text(op_name), &module.text(attribute), declared, &uses)
    };
    found.into_iter().map(warn).collect()
}

/// TensorFlow lets any op have attributes that start with an underscore.
pub(crate) fn is_undeclared(attribute: &str, declared: &[&str]) -> bool {
    !attribute.starts_with('_') && attribute != ALLOW && !declared.contains(&attribute)
}

fn warning(op_name: &str, attribute: &str, declared: &[&str], uses: &Uses) -> Warning {
    let hint = suggest::hint(attribute, declared.iter().copied());
    let message = format!("{op_name} has no attribute '{}', so it is ignored{hint}", attribute.escape_debug());
    let fix = match declared {
        [] => "remove it".to_owned(),
        _ => format!("remove it, or write one of: {}", declared.join(", ")),
    };
    let warning = Warning::new(Lint::UnknownAttribute, uses.first, message, fix);
    if uses.count == 1 {
        return warning;
    }
    warning.note(uses.first, format!("{} ops have it, of which this is the first", uses.count))
}
