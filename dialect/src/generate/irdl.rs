//! The table as IRDL, which MLIR loads at run time.

use super::{
    NOTICE, dialect_type_name, dialects, is_declared, is_required, joined, mnemonic, ops_of, result_name, spelling,
    types_of,
};
use crate::Type;
use crate::ops::{self, AttrKind, Effects, OpDef, Port};

const PREAMBLE: &str = "\
// IRDL refuses a dot in a name, so each is written as an underscore. It has no terminators, no optional attributes
// and no constraints inside an attribute, and it holds all the values of a variadic port to one type.
";

/// Whether the IRDL defines the op.
pub fn defines_op(def: &OpDef) -> bool {
    is_declared(def) && def.effects != Effects::Terminator && defines_dialect(ops::dialect_of(&def.name))
}

pub fn defines_dialect(dialect: &str) -> bool {
    dialects().any(|known| known == dialect)
}

/// Whether the IRDL defines the type that is spelled so after the `!`.
pub fn defines_type(name: &str) -> bool {
    types_of(ops::dialect_of(name)).any(|(_, known)| known == name)
}

/// The names that the ops have in their dialects, with their dots, in the order of the `irdl.operation`s.
pub fn mnemonics() -> impl Iterator<Item = &'static str> {
    dialects().flat_map(ops_of).filter(|def| defines_op(def)).map(|def| mnemonic(&def.name))
}

/// One module with every dialect, since they use each other's types.
pub fn text() -> String {
    format!("// {NOTICE}\n//\n{PREAMBLE}\n{}", joined(dialects().map(dialect), "\n"))
}

fn dialect(name: &str) -> String {
    let types = types_of(name).map(|(_, name)| format!("  irdl.type @{}\n", mnemonic(name)));
    let ops = ops_of(name).filter(|def| defines_op(def)).map(operation);
    format!("irdl.dialect @{name} {{\n{}}}\n", joined(types.chain(ops), "\n"))
}

fn operation(def: &OpDef) -> String {
    let mut body = Body::default();
    let operands = def.operands.iter().map(|port| body.port(port.name, port)).collect();
    let results = def.results.iter().map(|port| body.port(&result_name(def, port), port)).collect();
    let required = def.attributes.iter().filter(|attribute| is_required(def, attribute));
    let attributes = required.map(|attribute| body.attribute(attribute.name, attribute.kind)).collect();
    let regions = def.regions.iter().map(|name| body.region(name)).collect();
    body.declare("irdl.operands(", operands, ")");
    body.declare("irdl.results(", results, ")");
    body.declare("irdl.attributes {", attributes, "}");
    body.declare("irdl.regions(", regions, ")");
    format!("  // {}\n  irdl.operation @{} {{\n{}  }}\n", def.name, mnemonic(&def.name).replace('.', "_"), body.0)
}

/// The lines of an `irdl.operation`. A constraint binds to the first thing that it matches, so none is shared.
#[derive(Default)]
struct Body(String);

impl Body {
    fn constraint(&mut self, name: &str, constraint: &str) {
        self.0 += &format!("    %{name} = {constraint}\n");
    }

    fn declare(&mut self, opening: &str, entries: Vec<String>, closing: &str) {
        if !entries.is_empty() {
            self.0 += &format!("    {opening}{}{closing}\n", entries.join(", "));
        }
    }

    fn port(&mut self, name: &str, port: &Port) -> String {
        self.constraint(name, &port.ty.map_or("irdl.any".to_owned(), type_constraint));
        format!("{name}: {}%{name}", if port.variadic { "variadic " } else { "" })
    }

    fn attribute(&mut self, name: &str, kind: AttrKind) -> String {
        let base = |class: &str| format!("irdl.base \"#builtin.{class}\"");
        match attribute_classes(kind) {
            [only] => self.constraint(name, &base(only)),
            classes => {
                classes.iter().for_each(|class| self.constraint(&format!("{name}.{class}"), &base(class)));
                let choices = joined(classes.iter().map(|class| format!("%{name}.{class}")), ", ");
                self.constraint(name, &format!("irdl.any_of({choices})"));
            }
        }
        format!("\"{name}\" = %{name}")
    }

    fn region(&mut self, name: &str) -> String {
        self.constraint(name, "irdl.region with size 1");
        format!("{name}: %{name}")
    }
}

fn type_constraint(ty: Type) -> String {
    match dialect_type_name(ty) {
        Some(name) => format!("irdl.base @{}::@{}", ops::dialect_of(name), mnemonic(name)),
        None => format!("irdl.is {}", spelling(ty)),
    }
}

/// The builtin attributes that can be of this kind.
fn attribute_classes(kind: AttrKind) -> &'static [&'static str] {
    match kind {
        AttrKind::Number(Type::F16 | Type::BF16 | Type::F32 | Type::F64) => &["float"],
        AttrKind::Number(_) => &["integer"],
        AttrKind::String => &["string"],
        AttrKind::Array | AttrKind::Strings | AttrKind::Integers | AttrKind::Dictionaries | AttrKind::Symbols => {
            &["array"]
        }
        AttrKind::Symbol => &["symbol_ref"],
        AttrKind::Elements => {
            &["dense_int_or_fp_elements", "dense_string_elements", "dense_resource_elements", "sparse_elements"]
        }
        AttrKind::FunctionType => &["type"],
        AttrKind::Unit => &["unit"],
    }
}
