//! The table as ODS, from which `mlir-tblgen` makes C++ classes.

use super::{
    NOTICE, dialect_type_name, is_declared, is_required, joined, mnemonic, ops_of, result_name, spelling, types_of,
    words,
};
use crate::Type;
use crate::ops::{self, AttrDef, AttrKind, Effects, OpDef, Port, Syntax};

const SHORT_FLOAT_ATTRIBUTE: &str = r#"// MLIR's library has no constraint for an attribute of type f16 or bf16.
class ShortFloatAttr<Type type> : TypedAttrBase<type, "FloatAttr",
    And<[CPred<"::llvm::isa<::mlir::FloatAttr>($_self)">,
         SubstLeaves<"$_self", "::llvm::cast<::mlir::FloatAttr>($_self).getType()", type.predicate>]>,
    type.summary # " attribute"> {
  let returnType = "::llvm::APFloat";
}
"#;

/// The dialects and their types, which every file of ops includes.
pub(super) fn base() -> String {
    let records = words::DIALECTS.iter().flat_map(|&(name, summary)| {
        std::iter::once(dialect(name, summary)).chain(types_of(name).map(|(ty, name)| type_definition(ty, name)))
    });
    file("base", &["mlir/IR/AttrTypeBase.td", "mlir/IR/OpBase.td"], records.chain([SHORT_FLOAT_ATTRIBUTE.to_owned()]))
}

pub(super) fn ops(dialect: &str) -> String {
    let records = ops_of(dialect).filter(|def| is_declared(def)).map(operation);
    file(&format!("{dialect}_ops"), &["base.td", "mlir/Interfaces/SideEffectInterfaces.td"], records)
}

fn file(stem: &str, includes: &[&str], records: impl Iterator<Item = String>) -> String {
    let guard = format!("CHAINRT_{}_TD", stem.to_uppercase());
    let includes = joined(includes.iter().map(|path| format!("include \"{path}\"\n")), "");
    let records = joined(records, "\n");
    format!("// {NOTICE}\n\n#ifndef {guard}\n#define {guard}\n\n{includes}\n{records}\n#endif // {guard}\n")
}

fn record(name: &str, class: &str, fields: &[(&str, String)]) -> String {
    let fields = joined(fields.iter().map(|(field, value)| format!("  let {field} = {value};\n")), "");
    format!("def {name} : {class} {{\n{fields}}}\n")
}

fn dialect(name: &str, summary: &str) -> String {
    let mut fields = vec![
        ("name", quoted(name)),
        ("cppNamespace", quoted(&format!("::mlir::{name}"))),
        ("summary", quoted(summary)),
    ];
    if ops::accepts_unknown_ops(name) {
        let advice = "Its `initialize` must call `allowUnknownOperations` and `allowUnknownTypes`.";
        fields.push(("description", quoted(advice)));
    }
    if types_of(name).next().is_some() {
        fields.push(("useDefaultTypePrinterParser", "1".to_owned()));
    }
    record(&dialect_record(name), "Dialect", &fields)
}

fn type_definition(ty: Type, name: &str) -> String {
    let class = format!("TypeDef<{}, {}>", dialect_record(name), quoted(&camel_case(mnemonic(name))));
    let fields = [("mnemonic", quoted(mnemonic(name))), ("summary", quoted(spelling(ty)))];
    let description = ("description", quoted(words::dialect_type(ty)));
    record(&record_name(name, "Type"), &class, &[&fields[..], &[description]].concat())
}

fn operation(def: &OpDef) -> String {
    let operands = def.operands.iter().map(|operand| port(operand.name, operand));
    let arguments = operands.chain(def.attributes.iter().map(|declared| attribute(def, declared)));
    let mut fields = vec![
        ("summary", quoted(def.summary)),
        ("arguments", dag("ins", arguments)),
        ("results", dag("outs", def.results.iter().map(|result| port(&result_name(def, result), result)))),
    ];
    if !def.regions.is_empty() {
        fields.push(("regions", dag("region", def.regions.iter().map(|name| format!("SizedRegion<1>:${name}")))));
    }
    if !def.rules.is_empty() {
        let rules = joined(def.rules.iter().map(|&rule| format!("    {}\n", words::rule(rule))), "");
        fields.extend([("description", format!("[{{\n{rules}  }}]")), ("hasVerifier", "1".to_owned())]);
    }
    if def.syntax != Syntax::Generic {
        fields.push(("hasCustomAssemblyFormat", "1".to_owned()));
    }
    if def.effects == Effects::Constant {
        fields.push(("hasFolder", "1".to_owned()));
    }
    let class = format!("Op<{}, {}, [{}]>", dialect_record(&def.name), quoted(mnemonic(&def.name)), traits(def));
    record(&record_name(&def.name, "Op"), &class, &fields)
}

fn traits(def: &OpDef) -> String {
    // Not `Pure`, which also lets MLIR speculate: these ops can fail.
    let effects: &[&str] = match def.effects {
        Effects::Pure => &["NoMemoryEffect"],
        Effects::Constant => &["ConstantLike", "Pure"],
        Effects::Terminator => &["Terminator"],
        _ => &[],
    };
    let isolation: &[&str] = if def.regions.is_empty() { &[] } else { &["IsolatedFromAbove"] };
    [effects, isolation].concat().join(", ")
}

fn dag(operator: &str, items: impl Iterator<Item = String>) -> String {
    format!("({operator}{})", joined(items.map(|item| format!("\n    {item}")), ","))
}

fn port(name: &str, port: &Port) -> String {
    let constraint = port.ty.map_or("AnyType".to_owned(), type_constraint);
    if port.variadic { format!("Variadic<{constraint}>:${name}") } else { format!("{constraint}:${name}") }
}

fn type_constraint(ty: Type) -> String {
    match dialect_type_name(ty) {
        Some(name) => record_name(name, "Type"),
        None => spelling(ty).to_uppercase().replace("COMPLEX", "Complex"),
    }
}

fn attribute(def: &OpDef, attribute: &AttrDef) -> String {
    let constraint = match attribute.kind {
        AttrKind::Number(ty @ (Type::F16 | Type::BF16)) => &format!("ShortFloatAttr<{}>", type_constraint(ty)),
        AttrKind::Number(ty) => &format!("{}Attr", type_constraint(ty)),
        AttrKind::String => "StrAttr",
        AttrKind::Array => "ArrayAttr",
        AttrKind::Strings => "StrArrayAttr",
        AttrKind::Integers => "I64ArrayAttr",
        AttrKind::Dictionaries => "DictArrayAttr",
        AttrKind::Symbol => "FlatSymbolRefAttr",
        AttrKind::Symbols => "FlatSymbolRefArrayAttr",
        AttrKind::Elements => "ElementsAttr",
        AttrKind::FunctionType => "TypeAttrOf<FunctionType>",
        AttrKind::Unit => "UnitAttr",
    };
    // A `UnitAttr` is optional by itself.
    if is_required(def, attribute) || attribute.kind == AttrKind::Unit {
        format!("{constraint}:${}", attribute.name)
    } else {
        format!("OptionalAttr<{constraint}>:${}", attribute.name)
    }
}

/// The record of the dialect that `name` is, or is in.
fn dialect_record(name: &str) -> String {
    format!("{}_Dialect", camel_case(ops::dialect_of(name)))
}

/// `mlir-tblgen` names the C++ class after what follows the underscore.
fn record_name(name: &str, suffix: &str) -> String {
    format!("{}_{}{suffix}", camel_case(ops::dialect_of(name)), camel_case(mnemonic(name)))
}

fn camel_case(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    name.split(['.', '_']).filter(|word| !word.is_empty()).map(capitalised).collect()
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
