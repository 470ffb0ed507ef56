//! The attributes that StableHLO spells in its own way: enumerations, and the structures of dimension numbers.

use chainrt_dialect::{Attr, AttrData, Blob, Module, Type};
use pest::Parser as _;

use crate::grammar::{Grammar, Pair, Rule};

/// One field of a structure such as `#stablehlo.gather<...>`. A single number is a list of one.
pub type Field = (String, Vec<i64>);

/// The fields of a structure of dimension numbers. A convolution's layouts are given by the names of their raw form.
pub fn fields_of(module: &Module, attr: Attr) -> Option<Vec<Field>> {
    let AttrData::Dialect { text, .. } = &module[attr] else { return None };
    let mut fields = Vec::new();
    for token in Grammar::parse(Rule::hlo_structure, text).ok()?.next()?.into_inner() {
        match token.as_rule() {
            Rule::hlo_setting => {
                let mut parts = token.into_inner();
                fields.push((parts.next()?.as_str().to_owned(), integers(parts.next()?)?));
            }
            Rule::convolution_layouts => {
                let image = [("b", "batch"), ("f", "feature")];
                let kernel = [("i", "input_feature"), ("o", "output_feature")];
                let sides = [("input", image), ("kernel", kernel), ("output", image)];
                for (layout, (side, letters)) in token.into_inner().zip(sides) {
                    let labels: Vec<&str> = layout.into_inner().map(|label| label.as_str()).collect();
                    let axis_of = |label: &str| labels.iter().position(|&it| it == label).map(|axis| axis as i64);
                    for (letter, name) in letters {
                        fields.push((format!("{side}_{name}_dimension"), vec![axis_of(letter)?]));
                    }
                    let spatial = (0..labels.len() - 2).map(|number| axis_of(&number.to_string()));
                    fields.push((format!("{side}_spatial_dimensions"), spatial.collect::<Option<_>>()?));
                }
            }
            _ => {}
        }
    }
    Some(fields)
}

/// The `GT` of `#stablehlo<comparison_direction GT>`.
pub fn case_of(module: &Module, attr: Attr) -> Option<&str> {
    let AttrData::Dialect { text, .. } = &module[attr] else { return None };
    text.strip_suffix('>')?.split_whitespace().nth(1)
}

/// A number, or the numbers of a list, in which `true` and `false` are 1 and 0.
pub(crate) fn integers(token: Pair<'_>) -> Option<Vec<i64>> {
    let integer = |token: Pair<'_>| match token.as_str() {
        "true" => Some(1),
        "false" => Some(0),
        number => number.parse().ok(),
    };
    match token.as_rule() {
        Rule::hlo_list | Rule::hlo_range => token.into_inner().map(integer).collect(),
        _ => Some(vec![integer(token)?]),
    }
}

pub(crate) fn enumeration(module: &mut Module, kind: &str, case: &str) -> Attr {
    opaque(module, format!("stablehlo<{kind} {case}>"))
}

/// `text` is what follows the `#`.
pub(crate) fn opaque(module: &mut Module, text: impl Into<Box<str>>) -> Attr {
    module.intern_attr(AttrData::Dialect { text: text.into(), ty: None })
}

/// `fields` are written as `name = value`.
pub(crate) fn structure(module: &mut Module, mnemonic: &str, fields: &[String]) -> Attr {
    // Without the word, a convolution's numbers would be read as its layouts.
    let raw = if mnemonic == "conv" { "raw " } else { "" };
    opaque(module, format!("stablehlo.{mnemonic}<{raw}{}>", fields.join(", ")))
}

pub(crate) fn i64_bytes(values: &[i64]) -> Blob {
    Blob::new(values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())
}

/// `array<i64: ...>`
pub(crate) fn i64_array(module: &mut Module, values: &[i64]) -> Attr {
    module.intern_attr(AttrData::DenseArray { element: Type::I64, data: i64_bytes(values) })
}
