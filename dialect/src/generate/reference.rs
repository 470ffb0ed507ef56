//! The table as a page of the manual.

use indexmap::IndexMap;

use super::{NOTICE, dialects, is_required, joined, ops_of, spelling, types_of, well_known_types, words};
use crate::Type;
use crate::ops::{self, AttrDef, AttrKind, Effects, OpDef, Port, Syntax};

const INTRODUCTION: &str = "\
# Dialects

Every op can be written in MLIR's generic form, `\"name\"(operands) {attributes} : (types) -> (types)`, and most have a
custom form too. Below, `...` marks any number of something, and `{...}` is an optional dictionary of attributes. An
op may carry attributes beyond those listed. Regions are isolated from above.

A *pure* op may be removed when it is unused, and shared with an equal one. A *constant* is pure too. A *kernel* has
only the generic form and may take extra operands after those listed; its signature is checked when the program is
loaded to run, and not by `check` or `opt`.
";

const SPELLINGS_OF_2021: &str = "\
## Spellings of 2021

| read | printed as |
| --- | --- |
| `func @f(...)` | `func.func` |
| `\"func\"() ... {type = ...}` | `func.func`, with `function_type` |
| `tfrt.while` without `parallel_iterations` | `parallel_iterations(1)` |
| `tfrt.case` whose signature leaves out a leading chain | the whole signature |
| `tfrt_fallback_async.batch_function(%chain) @f (%handles)` | itself: it is another op, listed above |
";

/// The dialect reference, in Markdown.
pub fn reference() -> String {
    let mut parts = vec![format!("<!-- {NOTICE} -->\n"), INTRODUCTION.to_owned(), types()];
    for (dialect, summary) in words::DIALECTS.into_iter().filter(|(dialect, _)| ops_of(dialect).next().is_some()) {
        let unknown = if ops::accepts_unknown_ops(dialect) { "read and printed" } else { "errors" };
        parts.push(format!("## {dialect}\n\n{summary} Other ops and types with this prefix are {unknown}.\n"));
        parts.extend(entries(dialect));
    }
    parts.push("## builtin and func\n\nMLIR's own ops, which programs are made of.\n".to_owned());
    parts.extend(["builtin", "func"].into_iter().flat_map(entries));
    parts.push(SPELLINGS_OF_2021.to_owned());
    parts.join("\n")
}

fn types() -> String {
    let rows = dialects().flat_map(types_of).map(|(ty, name)| format!("| `!{name}` | {} |\n", words::dialect_type(ty)));
    let introduction = "Beside MLIR's builtin types there are these. `tfrt_fallback` has no others, and no ops.";
    format!("## Types\n\n{introduction}\n\n| type | meaning |\n| --- | --- |\n{}", joined(rows, ""))
}

/// A section for each op that needs one, then a table of the kernels and of the ops that exist for each scalar type.
fn entries(dialect: &str) -> Vec<String> {
    let fits_a_row = |def: &&OpDef| def.rules.is_empty() && (def.syntax == Syntax::Kernel || scalar_of(def).is_some());
    let (tabled, others): (Vec<&OpDef>, Vec<&OpDef>) = ops_of(dialect).partition(fits_a_row);
    let mut entries: Vec<String> = others.into_iter().map(section).collect();
    if !tabled.is_empty() {
        entries.push(format!("### Kernels and per-type ops of {dialect}\n\n{}", table(&tabled)));
    }
    entries
}

/// The reference of one op, in Markdown.
pub fn section(def: &OpDef) -> String {
    let title = if def.name == ops::BATCH_FUNCTION_2021 { " (2021)" } else { "" };
    let form = match custom_form(def) {
        Some(form) => format!("```mlir\n{}{form}\n```", written_name(def)),
        None => "It has only the generic form.".to_owned(),
    };
    let facts = [
        ("Operands", ports(&def.operands, None)),
        ("Results", ports(&def.results, None)),
        ("Attributes", attributes(def, None)),
        ("Regions", joined(def.regions.iter().map(|name| format!("`{name}`")), ", ")),
        ("Purity", purity(def).to_owned()),
        ("Rules", joined(def.rules.iter().map(|&rule| words::rule(rule).to_owned()), " ")),
    ];
    let facts = facts.iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| format!("- {label}: {text}\n"));
    format!("### {}{title}\n\n{}\n\n{form}\n\n{}", written_name(def), def.summary, joined(facts, ""))
}

/// Ops that differ only in their scalar type share a row, which calls that type `T`.
fn table(defs: &[&OpDef]) -> String {
    let mut families = IndexMap::<_, Vec<&OpDef>>::new();
    for &def in defs {
        let scalar = scalar_of(def);
        let stem = scalar.map_or(&*def.name, |(stem, _)| stem);
        families.entry((stem, cells(def, scalar.map(|(_, ty)| ty)))).or_default().push(def);
    }
    let rows = families.iter().map(|((stem, shared), members)| match members[..] {
        [only] => format!("| `{}` | {} |\n", only.name, cells(only, None)),
        _ => {
            let suffixes = joined(members.iter().map(|def| format!("`{}`", &def.name[stem.len() + 1..])), ", ");
            format!("| `{stem}.T` for {suffixes} | {shared} |\n")
        }
    });
    let header = "| op | after the name | operands | results | attributes | purity | summary |";
    format!("{header}\n{}|\n{}", "| --- ".repeat(7), joined(rows, ""))
}

fn cells(def: &OpDef, folded: Option<Type>) -> String {
    let form = match custom_form(def) {
        Some(form) => format!("`{}`", form.trim_start()),
        None if def.syntax == Syntax::Kernel => "kernel".to_owned(),
        None => "generic".to_owned(),
    };
    let (operands, results) = (ports(&def.operands, folded), ports(&def.results, folded));
    format!("{form} | {operands} | {results} | {} | {} | {}", attributes(def, folded), purity(def), def.summary)
}

/// Splits a name such as `tfrt.add.i32` into its stem and its type.
fn scalar_of(def: &OpDef) -> Option<(&str, Type)> {
    let (stem, suffix) = def.name.rsplit_once('.')?;
    Some((stem, well_known_types().find(|&ty| ops::suffix(ty) == suffix)?))
}

fn written_name(def: &OpDef) -> &str {
    if def.name == ops::BATCH_FUNCTION_2021 { ops::BATCH_FUNCTION } else { &def.name }
}

fn purity(def: &OpDef) -> &'static str {
    match def.effects {
        Effects::Pure => "pure",
        Effects::Constant => "constant",
        Effects::Passive => "has no effect, but is kept",
        Effects::RunsBodies => "has the effects of what it runs",
        Effects::Prints => "prints",
        Effects::ReadsSlots => "reads slots",
        Effects::WritesSlot => "writes a slot",
        Effects::Unknown => "has effects",
        Effects::Terminator => "ends its block",
    }
}

fn type_name(ty: Type, folded: Option<Type>) -> &'static str {
    if Some(ty) == folded { "T" } else { spelling(ty) }
}

fn ports(ports: &[Port], folded: Option<Type>) -> String {
    let port = |port: &Port| {
        let ty = port.ty.map_or("any", |ty| type_name(ty, folded));
        format!("`{}: {ty}{}`", port.name, if port.variadic { "..." } else { "" })
    };
    joined(ports.iter().map(port), ", ")
}

fn attributes(def: &OpDef, folded: Option<Type>) -> String {
    let attribute = |attribute: &AttrDef| {
        let kind = match attribute.kind {
            AttrKind::Number(ty) => type_name(ty, folded),
            AttrKind::String => "string",
            AttrKind::Array => "array",
            AttrKind::Strings => "[string]",
            AttrKind::Integers => "[i64]",
            AttrKind::Dictionaries => "[dictionary]",
            AttrKind::Symbol => "symbol",
            AttrKind::Symbols => "[symbol]",
            AttrKind::Elements => "elements",
            AttrKind::FunctionType => "function type",
            AttrKind::Unit => "unit",
        };
        format!("`{}: {kind}`{}", attribute.name, if is_required(def, attribute) { "" } else { " (optional)" })
    };
    joined(def.attributes.iter().map(attribute), ", ")
}

/// What follows the op's name in its custom form. An attribute's name stands for its value.
fn custom_form(def: &OpDef) -> Option<String> {
    const KERNEL: &str = " \"op_name\"(%args...) {op_attrs} {op_func_attrs}";
    const SIGNATURE: &str = " : (types) -> (types)";
    const RANGE: &str = " %start to %end fixed %block_size";
    let values = |ports: &[Port]| {
        joined(ports.iter().map(|port| format!("%{}{}", port.name, if port.variadic { "..." } else { "" })), ", ")
    };
    let enclosed = |opening: &str, text: String, closing: &str| {
        if text.is_empty() { text } else { [opening, &text, closing].concat() }
    };
    let (all, fixed) = (enclosed(" ", values(&def.operands), ""), values(&def.operands[..def.fixed_operands()]));
    let (leading, bare) = (enclosed("(", fixed.clone(), ")"), enclosed(" ", fixed, ""));
    let rest = values(&def.operands[def.fixed_operands()..]);
    let symbols = def.attributes.iter().filter(|attribute| attribute.kind == AttrKind::Symbol);
    let callees = joined(symbols.map(|attribute| format!(" @{}", attribute.name)), "");
    Some(match def.syntax {
        Syntax::Generic | Syntax::Kernel => return None,
        Syntax::Module => " @sym_name attributes {...} { body }".to_owned(),
        Syntax::Function => {
            " sym_visibility @sym_name(%argument: type, ...) -> (types) attributes {...} { body }".into()
        }
        Syntax::Plain => format!("{all} {{...}}"),
        Syntax::Literal => {
            format!("{all} {} {{...}}", joined(def.attributes.iter().map(|attribute| attribute.name.to_owned()), ", "))
        }
        Syntax::Typed => format!("{all} {{...}} : types"),
        Syntax::Signature => format!("{all} {{...}}{SIGNATURE}"),
        Syntax::CreateOp => {
            format!("{leading} key(op_key) device(\"device\"){} num_args(num_args)", KERNEL.replace("%args...", ""))
        }
        Syntax::Execute => format!("{leading} key(op_key) cost(_tfrt_cost) device(\"device\"){KERNEL} : result count"),
        Syntax::CoreExecute => format!("{leading}{KERNEL} : result count"),
        Syntax::BatchFunction => {
            let device = if def.declares(b"device") { " device(\"device\")" } else { "" };
            format!("{leading}{device}{callees} ({rest}) {{op_attrs}} : result count")
        }
        Syntax::Call | Syntax::Once | Syntax::Cond => format!("{bare}{callees}({rest}) {{...}}{SIGNATURE}"),
        Syntax::Case => format!("{bare} [@branches...]({rest}) {{...}}{SIGNATURE}"),
        Syntax::While => format!("{bare}{callees}({rest}) {{...}} parallel_iterations(parallel_iterations){SIGNATURE}"),
        Syntax::CoreCond | Syntax::CoreWhile => {
            let (condition, passed) = def.operands.split_at(def.fixed_operands() - 1);
            format!("{}{callees}({}) {{...}}{SIGNATURE}", enclosed(" ", values(condition), ""), values(passed))
        }
        Syntax::If => format!("{all} attributes {{...}}{SIGNATURE} {{ then_region }} else {{ else_region }}"),
        Syntax::Repeat => format!("{all} attributes {{...}} : types {{ body }}"),
        Syntax::DoAsync => format!("{all} attributes {{...}}{SIGNATURE} {{ body }}"),
        Syntax::Benchmark => {
            " \"name\"(%arg : type, ...) duration_secs = N, max_count = N, num_warmup_runs = N { body }".to_owned()
        }
        Syntax::ParallelFor => format!("{RANGE}, {rest} : types {{ body }}"),
        Syntax::ParallelCall => format!("{RANGE}{callees}({rest}) : types"),
    })
}
