//! Both verifiers judge a valid use of each op that the IRDL defines, and seeded mutations of it.

use std::collections::BTreeMap;

use chainrt::{Module, Source};
use chainrt_dialect::generate::irdl;
use chainrt_dialect::ops::{self, AttrKind, OpDef, Port, Rule};
use fastrand::Rng;

use crate::lenient;

/// What IRDL cannot express. Only for these may MLIR accept what chainrt refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    /// The kind of an optional attribute.
    OptionalAttribute,
    /// The type of a number, the items of an array, or that a symbol is flat.
    InsideAttribute,
    /// A [`Rule`]: these relate an op's parts to each other, or to a function.
    Rule,
}

const TYPES: [&str; 6] = ["i1", "i32", "f64", "!tfrt.chain", "!tfrt_fallback.tf_tensor", "!corert.tensorhandle"];
/// What a variadic port of any type is given.
const MIXED: [&str; 2] = ["i32", "f32"];

/// A use of an op.
#[derive(Clone)]
struct Use {
    def: &'static OpDef,
    operands: Vec<&'static str>,
    results: Vec<&'static str>,
    attributes: BTreeMap<&'static str, String>,
}

impl Use {
    fn valid(def: &'static OpDef) -> Self {
        let types = |ports: &[Port]| {
            let of_port = |port: &Port| match port.ty {
                Some(ty) => vec![ty.well_known_spelling().unwrap()],
                None => MIXED[..if port.variadic { 2 } else { 1 }].to_vec(),
            };
            ports.iter().flat_map(of_port).collect()
        };
        let attributes = def.attributes.iter().map(|def| (def.name, valid_value(def.name, def.kind))).collect();
        Self { def, operands: types(&def.operands), results: types(&def.results), attributes }
    }

    /// Changes one thing, and says so if IRDL cannot see that change.
    fn mutate(&mut self, random: &mut Rng) -> Option<Gap> {
        let Some(attribute) = random.choice(&self.def.attributes).filter(|_| random.bool()) else {
            mutate_types(if random.bool() { &mut self.operands } else { &mut self.results }, random);
            return None;
        };
        let (value, gap) = match (random.u8(..3), subtly_wrong_value(attribute.kind)) {
            (0, _) => return self.attributes.remove(attribute.name).and(None),
            (1, Some(value)) => (value, Some(Gap::InsideAttribute)),
            _ => ("{a}", (!attribute.required).then_some(Gap::OptionalAttribute)),
        };
        self.attributes.insert(attribute.name, value.to_owned());
        gap
    }

    fn program(&self) -> Source {
        let names = (0..self.operands.len()).map(|index| format!("%a{index}"));
        let arguments = list(names.clone().zip(&self.operands).map(|(name, ty)| format!("{name}: {ty}")));
        let attributes = list(self.attributes.iter().map(|(name, value)| format!("{name} = {value}")));
        let (name, names, regions) = (&self.def.name, list(names), regions(self.def));
        let (operands, results) = (self.operands.join(", "), self.results.join(", "));
        let op = format!("\"{name}\"({names}) {regions} {{{attributes}}} : ({operands}) -> ({results})");
        Source::new("use.mlir", format!("{}func.func @user({arguments}) {{\n{op}\ntfrt.return\n}}", callees(self.def)))
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn mutate_types(types: &mut Vec<&'static str>, random: &mut Rng) {
    let (index, ty) = (random.usize(..=types.len()), TYPES[random.usize(..TYPES.len())]);
    match random.u8(..3) {
        0 if index < types.len() => drop(types.remove(index)),
        1 if index < types.len() => types[index] = ty,
        _ => types.insert(index, ty),
    }
}

fn valid_value(name: &str, kind: AttrKind) -> String {
    match kind {
        AttrKind::Number(ty) => {
            let ty = ty.well_known_spelling().unwrap();
            format!("{} : {ty}", if ty.contains('f') { "1.0" } else { "1" })
        }
        AttrKind::String => "\"pool\"".into(),
        AttrKind::Array | AttrKind::Dictionaries => "[]".into(),
        AttrKind::Strings => "[\"a\"]".into(),
        AttrKind::Integers => "[1]".into(),
        AttrKind::Symbol => format!("@{name}"),
        AttrKind::Symbols => format!("[@{name}]"),
        AttrKind::Elements => "dense<1> : tensor<i32>".into(),
        AttrKind::FunctionType => "() -> ()".into(),
        AttrKind::Unit => "unit".into(),
    }
}

/// An attribute of the right class that is not of the kind.
fn subtly_wrong_value(kind: AttrKind) -> Option<&'static str> {
    match kind {
        AttrKind::Number(ty) if ty.well_known_spelling()?.contains('f') => Some("1.0 : f80"),
        AttrKind::Number(_) => Some("1 : i7"),
        AttrKind::Strings | AttrKind::Integers | AttrKind::Dictionaries | AttrKind::Symbols => Some("[unit]"),
        AttrKind::Symbol => Some("@a::@b"),
        _ => None,
    }
}

/// Declares the functions that the valid use names.
fn callees(def: &OpDef) -> String {
    let mixed = MIXED.join(", ");
    let declare = |name: &str| {
        let signature = match def.rules.last() {
            Some(Rule::While) => format!("({mixed}) -> ({mixed}, i1)"),
            Some(Rule::HoistedWhile) if name == "preheader_fn" => format!("({mixed}) -> (i32)"),
            Some(Rule::HoistedWhile) => format!("({mixed}, i32) -> ({mixed}, i1)"),
            Some(Rule::ParallelCall) => format!("(i32, i32, {mixed})"),
            Some(Rule::CoreWhile) if name == "a_cond_fn" => {
                format!("(!tfrt.chain, {mixed}) -> (!tfrt.chain, !corert.tensorhandle)")
            }
            Some(Rule::CoreCond | Rule::CoreWhile) => format!("(!tfrt.chain, {mixed}) -> (!tfrt.chain, {mixed})"),
            _ => format!("({mixed}) -> ({mixed})"),
        };
        format!("func.func private @{name}{signature}\n")
    };
    let symbols = def.attributes.iter().filter(|def| matches!(def.kind, AttrKind::Symbol | AttrKind::Symbols));
    symbols.map(|symbol| declare(symbol.name)).collect()
}

fn regions(def: &OpDef) -> String {
    let region = if def.rules.contains(&Rule::ParallelFor) {
        "{ ^entry(%start: i32, %end: i32, %x: i32, %y: f32): tfrt.return }"
    } else if def.name == chainrt_dialect::ops::REGION {
        "{ ^entry(%x: !tfrt_fallback.tf_tensor): tfrt.return %x : !tfrt_fallback.tf_tensor }"
    } else if def.name == "tfrt_test.benchmark" {
        "{ ^entry(%x: i32, %y: f32): tfrt.return %x : i32 }"
    } else {
        "{ ^entry(%x: i32, %y: f32): tfrt.return %x, %y : i32, f32 }"
    };
    if def.regions.is_empty() { String::new() } else { format!("({})", vec![region; def.regions.len()].join(", ")) }
}

/// Whether chainrt refused the ports or the attributes themselves, and not by a rule.
fn is_about_the_signature(message: &str) -> bool {
    [", but found ", ", but got ", "requires attribute", "failed to satisfy", "cost attribute not found"]
        .iter()
        .any(|phrase| message.contains(phrase))
}

fn defined_ops() -> impl Iterator<Item = &'static OpDef> {
    ops::all().iter().filter(|def| irdl::defines_op(def))
}

#[test]
fn both_accept_a_valid_use_of_each_op() {
    for source in defined_ops().map(|def| Use::valid(def).program()) {
        let both = source.verify_with_mlir(&lenient()).and(Module::parse(source.clone(), &lenient()));
        both.unwrap_or_else(|error| panic!("{error}\n{}", source.text()));
    }
}

#[test]
fn they_agree_on_mutations_but_for_the_gaps() {
    let mut random = Rng::with_seed(22);
    let (mut accepted, mut refused, mut gaps) = (0, 0, BTreeMap::<Gap, usize>::new());
    // Few ops have an optional attribute, so those get more turns.
    let turns = |def: &OpDef| if def.attributes.iter().all(|attribute| attribute.required) { 8 } else { 32 };
    for def in defined_ops().flat_map(|def| std::iter::repeat_n(def, turns(def))) {
        let mut mutant = Use::valid(def);
        let gap = mutant.mutate(&mut random);
        let source = mutant.program();
        match (Module::parse(source.clone(), &lenient()), source.verify_with_mlir(&lenient())) {
            (Ok(_), Ok(())) => accepted += 1,
            (Err(ours), Err(theirs)) => {
                let (ours, theirs) = (&ours.diagnostics().unwrap()[0], &theirs.diagnostics().unwrap()[0]);
                assert!(theirs.message().starts_with("MLIR's verifier: "), "{theirs}");
                assert_eq!((ours.line(), ours.column()), (theirs.line(), theirs.column()), "{ours}\n{theirs}");
                refused += 1;
            }
            (Err(ours), Ok(())) => {
                let is_by_rule = !def.rules.is_empty() && !is_about_the_signature(&ours.to_string());
                let gap = gap.or(is_by_rule.then_some(Gap::Rule));
                *gaps.entry(gap.unwrap_or_else(|| panic!("only chainrt refuses: {ours}"))).or_default() += 1;
            }
            (Ok(_), Err(theirs)) => panic!("only MLIR refuses: {theirs}"),
        }
    }
    println!("both accept {accepted}, both refuse {refused}, only chainrt refuses {gaps:?}");
    assert!(accepted > 0 && refused > accepted && gaps.len() == 3);
}
