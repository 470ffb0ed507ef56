//! Other forms of the op table: ODS and IRDL for MLIR's tools, and the reference for people.

pub mod irdl;
mod ods;
mod reference;
mod words;

use std::borrow::Cow;

pub use reference::{reference, section};

use crate::ops::{self, AttrDef, OpDef, Port, Rule, Syntax};
use crate::{Type, types};

/// The generated files that this crate ships: each one's path from the crate's folder, and its text.
pub fn shipped_files() -> Vec<(String, String)> {
    let mut files = vec![("irdl/dialects.mlir".to_owned(), irdl::text()), ("ods/base.td".to_owned(), ods::base())];
    let with_ops = dialects().filter(|dialect| ops_of(dialect).any(is_declared));
    files.extend(with_ops.map(|dialect| (format!("ods/{dialect}_ops.td"), ods::ops(dialect))));
    files
}

const NOTICE: &str = "Generated from the op table. To regenerate: CHAINRT_REGENERATE=1 cargo test";

/// The dialects that MLIR does not have itself.
fn dialects() -> impl Iterator<Item = &'static str> {
    words::DIALECTS.iter().map(|&(name, _)| name)
}

fn ops_of(dialect: &str) -> impl Iterator<Item = &'static OpDef> {
    ops::all().iter().filter(move |def| ops::dialect_of(&def.name) == dialect)
}

/// Whether MLIR is told of the op. A kernel is an unknown op to it, and a name can have only one definition.
fn is_declared(def: &OpDef) -> bool {
    def.syntax != Syntax::Kernel && def.name != ops::BATCH_FUNCTION_2021
}

/// An op's or a type's name after its dialect's.
fn mnemonic(name: &str) -> &str {
    name.split_once('.').map_or(name, |(_, rest)| rest)
}

fn spelling(ty: Type) -> &'static str {
    ty.well_known_spelling().expect("the table uses well-known types")
}

/// The name of a dialect's type, without the `!`. A builtin type has none.
fn dialect_type_name(ty: Type) -> Option<&'static str> {
    spelling(ty).strip_prefix('!')
}

fn well_known_types() -> impl Iterator<Item = Type> {
    (0..).zip(types::well_known()).map(|(id, _)| Type(id))
}

/// Each type that the dialects define: its spelling, and what it means.
pub fn described_types() -> impl Iterator<Item = (&'static str, &'static str)> {
    dialects().flat_map(types_of).map(|(ty, _)| (spelling(ty), words::dialect_type(ty)))
}

/// A dialect's types, each with its name.
fn types_of(dialect: &str) -> impl Iterator<Item = (Type, &'static str)> {
    let named = well_known_types().filter_map(|ty| Some((ty, dialect_type_name(ty)?)));
    named.filter(move |(_, name)| ops::dialect_of(name) == dialect)
}

/// The table calls the cost optional only so that its rule can report it missing, in upstream's words.
fn is_required(def: &OpDef, attribute: &AttrDef) -> bool {
    attribute.required || (attribute.name == "_tfrt_cost" && def.rules.contains(&Rule::PositiveCost))
}

/// MLIR has one namespace for an op's operands, attributes and results.
fn result_name(def: &OpDef, result: &Port) -> Cow<'static, str> {
    let is_taken = def.declares(result.name.as_bytes()) || def.operands.iter().any(|port| port.name == result.name);
    if is_taken { format!("out_{}", result.name).into() } else { result.name.into() }
}

fn joined(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dialect_but_mlirs_own_is_generated() {
        for name in ops::all().iter().map(|def| &*def.name).chain(well_known_types().filter_map(dialect_type_name)) {
            let dialect = ops::dialect_of(name);
            assert!(dialects().chain(["builtin", "func"]).any(|known| known == dialect), "{name}");
        }
    }
}
