//! The custom forms of StableHLO, CHLO and Shardy. They become the unregistered ops that their generic forms would.

use chainrt_dialect::{Attr, AttrData, Blob, Location, NewOp, Region, Type, TypeData};

use super::operations::{Argument, Tokens};
use super::types::Types;
use super::{Parsed, Parser, child};
use crate::grammar::{Pair, Rule};
use crate::stablehlo::{enumeration, i64_array, i64_bytes, integers, opaque, structure};

const RETURN: &str = "stablehlo.return";

/// The parts of a form that are no attribute by themselves.
#[derive(Default)]
struct Written<'s> {
    operands: Tokens<'s>,
    /// The types before an arrow, or all of them if there is none.
    types: Option<Types>,
    results: Option<Types>,
    /// The fields of a `dot_general`'s dimension numbers.
    dot_fields: Vec<String>,
    /// The op that a `reduce` applies in place of a region.
    applied: Option<&'s str>,
    words: Tokens<'s>,
}

impl<'s> Parser<'s> {
    /// `None` if the name is not that of such an op.
    pub(super) fn stablehlo_op(&mut self, name: &'s str, location: Location) -> Parsed<Option<NewOp>> {
        let Some(("stablehlo" | "chlo" | "sdy", kind)) = name.split_once('.') else { return Ok(None) };
        let mut new = NewOp::new(self.module.intern_name(name), location);
        match kind {
            "constant" => self.constant_op(name, &mut new)?,
            "reduce" => self.reduce_op(name, &mut new)?,
            "while" => self.hlo_while_op(name, &mut new)?,
            "convolution" => self.regular_op(name, kind, Rule::convolution_form, &mut new)?,
            "mesh" | "sharding_constraint" => self.regular_op(name, kind, Rule::sharding_form, &mut new)?,
            _ => self.regular_op(name, kind, Rule::hlo_form, &mut new)?,
        }
        Ok(Some(new))
    }

    fn regular_op(&mut self, name: &'s str, kind: &str, rule: Rule, new: &mut NewOp) -> Parsed<()> {
        let Written { operands, types, results, dot_fields, words, .. } = self.hlo_parts(kind, rule, new)?;
        if kind == "dot_general" {
            let numbers = structure(self.module, "dot", &dot_fields);
            self.set(new, "dot_dimension_numbers", numbers);
        }
        let mut enumerations = [("comparison_direction", "comparison_direction"), ("compare_type", "comparison_type")]
            .into_iter()
            .filter(|_| kind == "compare");
        for word in words {
            let (attribute, kind) = enumerations.next().ok_or_else(|| self.error(word, "expected an SSA value"))?;
            let case = enumeration(self.module, kind, word);
            self.set(new, attribute, case);
        }
        let types = types.unwrap_or_default();
        let inputs;
        (inputs, new.result_types) = match results {
            Some(results) => (types, results),
            None => self.shared_types(kind, &types, operands.len()).ok_or_else(|| {
                self.error(name, format!("'{name}' needs one type for its operands and its result, or a signature"))
            })?,
        };
        self.resolve_operands(new, &operands, &inputs, name)
    }

    /// The types of the operands and of the results, in a form that has no arrow.
    fn shared_types(&mut self, kind: &str, types: &[Type], count: usize) -> Option<(Types, Types)> {
        let (inputs, result) = match (kind, types) {
            ("return" | "mesh", _) => return Some((types.into(), Types::new())),
            ("optimization_barrier", _) => return Some((types.into(), types.into())),
            ("select", &[predicate, ty]) => (Types::from_slice(&[predicate, ty, ty]), ty),
            ("tuple", &[ty]) if let TypeData::Tuple(parts) = &self.module[ty] => (Types::from_slice(parts), ty),
            ("complex", &[ty]) => {
                let TypeData::Tensor { shape, element, encoding } = self.module[ty].clone() else { return None };
                let TypeData::Complex(element) = self.module[element] else { return None };
                (Types::from_elem(self.module.intern_type(TypeData::Tensor { shape, element, encoding }), count), ty)
            }
            (_, &[ty]) => (Types::from_elem(ty, count), ty),
            _ => return None,
        };
        Some((inputs, Types::from_elem(result, 1)))
    }

    fn hlo_parts(&mut self, kind: &str, rule: Rule, new: &mut NewOp) -> Parsed<Written<'s>> {
        let mut written = Written::default();
        for token in self.read(rule)? {
            let text = token.as_str();
            let attribute = match token.as_rule() {
                Rule::symbol_name => {
                    let value = self.identifier(&text[1..])?;
                    let name = if kind == "mesh" { "sym_name" } else { "call_target_name" };
                    Some((name, self.module.intern_attr(AttrData::String { value, ty: None })))
                }
                Rule::string => Some(("name", self.string_attribute(text, None)?)),
                Rule::convolution_layouts => {
                    Some(("dimension_numbers", opaque(self.module, format!("stablehlo.conv<{text}>"))))
                }
                Rule::hlo_opaque => {
                    let name = if kind == "mesh" { "mesh" } else { "sharding" };
                    Some((name, opaque(self.module, format!("sdy.{name}{text}"))))
                }
                _ => None,
            };
            match (token.as_rule(), attribute) {
                (_, Some((name, value))) => self.set(new, name, value),
                (Rule::value, _) => written.operands.push(text),
                (Rule::hlo_word, _) => written.words.push(text),
                (Rule::custom_name, _) => written.applied = Some(text),
                (Rule::dictionary, _) => self.add_entries(new, token)?,
                (Rule::hlo_setting, _) => self.setting(kind, token, new, &mut written.dot_fields)?,
                (Rule::hlo_ranges, _) => self.ranges(kind, token, new)?,
                (Rule::region_follows, _) => {}
                _ if written.types.is_none() => written.types = Some(self.types(token)?),
                _ => written.results = Some(self.types(token)?),
            }
        }
        Ok(written)
    }

    fn hlo_integers(&self, token: Pair<'s>) -> Parsed<Vec<i64>> {
        let text = token.as_str();
        integers(token).ok_or_else(|| self.error(text, "expected integers of 64 bits"))
    }

    /// `[1:3, 0:8:2]` after a slice's operand, or `[0]` after a tuple.
    fn ranges(&mut self, kind: &str, token: Pair<'s>, new: &mut NewOp) -> Parsed<()> {
        let text = token.as_str();
        let ranges = token.into_inner().map(|range| self.hlo_integers(range)).collect::<Parsed<Vec<_>>>()?;
        match (kind, &ranges[..]) {
            ("get_tuple_element", [only]) if only.len() == 1 => {
                let index = self.module.integer_attr(only[0], Type::I32);
                self.set(new, "index", index);
            }
            ("slice", _) if ranges.iter().all(|range| range.len() > 1) => {
                for (part, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
                    let values: Vec<i64> = ranges.iter().map(|range| range.get(part).copied().unwrap_or(1)).collect();
                    let values = i64_array(self.module, &values);
                    self.set(new, name, values);
                }
            }
            _ => return Err(self.error(text, "a slice takes [start:limit, ...], and an element of a tuple [index]")),
        }
        Ok(())
    }

    fn setting(&mut self, kind: &str, token: Pair<'s>, new: &mut NewOp, dot_fields: &mut Vec<String>) -> Parsed<()> {
        let mut parts = token.into_inner();
        let key = child(&mut parts).as_str();
        let value = child(&mut parts);
        let text = value.as_str();
        let (name, attr) = match (key, value.as_rule()) {
            ("batching_dims" | "contracting_dims", _) => {
                let right = parts.next().ok_or_else(|| self.error(text, "expected two lists, as in [1] x [0]"))?;
                for (side, list) in [("lhs", value), ("rhs", right)] {
                    let field = key.replace("dims", "dimensions");
                    dot_fields.push(format!("{side}_{field} = {:?}", self.hlo_integers(list)?));
                }
                return Ok(());
            }
            ("format", _) => return self.float_format(text, new),
            ("precision", Rule::hlo_list) => {
                let cases = value.into_inner().map(|case| enumeration(self.module, "precision", case.as_str()));
                let cases: Vec<Attr> = cases.collect();
                ("precision_config", self.module.array_attr(cases))
            }
            ("algorithm", Rule::hlo_opaque) => (key, opaque(self.module, format!("stablehlo.dot_algorithm{text}"))),
            ("algorithm", Rule::hlo_word) => ("rng_algorithm", enumeration(self.module, "rng_algorithm", text)),
            ("distribution", Rule::hlo_word) => {
                ("rng_distribution", enumeration(self.module, "rng_distribution", text))
            }
            ("type", Rule::hlo_word) => ("fft_type", enumeration(self.module, "fft_type", text)),
            ("lower", Rule::hlo_word) => {
                let is_lower = self.hlo_integers(value)?[0];
                (key, self.module.integer_attr(is_lower, Type::I1))
            }
            ("dim", Rule::number) if kind.ends_with("iota") => ("iota_dimension", self.number(text, None)?),
            ("dim", Rule::number) => ("dimension", self.number(text, None)?),
            ("k", Rule::number) => (key, self.number(text, None)?),
            ("pad", Rule::hlo_list) => {
                let edges = self.hlo_integers(value)?;
                if !edges.len().is_multiple_of(2) {
                    return Err(self.error(text, "expected a pair of numbers for each axis"));
                }
                let shape = Some([edges.len() as i64 / 2, 2].into());
                let ty = self.module.intern_type(TypeData::Tensor { shape, element: Type::I64, encoding: None });
                ("padding", self.module.intern_attr(AttrData::dense(ty, i64_bytes(&edges), size_of::<i64>())))
            }
            ("reverse", Rule::hlo_list) => {
                let flags: Vec<u8> = self.hlo_integers(value)?.iter().map(|&flag| u8::from(flag != 0)).collect();
                let flags = AttrData::DenseArray { element: Type::I1, data: Blob::new(flags) };
                ("window_reversal", self.module.intern_attr(flags))
            }
            (_, Rule::hlo_list) if let Some(name) = list_attribute(kind, key) => {
                let values = self.hlo_integers(value)?;
                (name, i64_array(self.module, &values))
            }
            _ => return Err(self.error(key, format!("'{kind}' has no setting '{key}' with such a value"))),
        };
        self.set(new, name, attr);
        Ok(())
    }

    /// The `e8m7` of `reduce_precision`.
    fn float_format(&mut self, text: &str, new: &mut NewOp) -> Parsed<()> {
        let widths = text.strip_prefix('e').and_then(|rest| rest.split_once('m'));
        let widths =
            widths.and_then(|(exponent, mantissa)| Some([exponent.parse::<i32>().ok()?, mantissa.parse().ok()?]));
        let widths = widths.ok_or_else(|| self.error(text, "expected a format such as e8m7"))?;
        for (name, bits) in ["exponent_bits", "mantissa_bits"].into_iter().zip(widths) {
            let bits = self.module.integer_attr(bits, Type::I32);
            self.set(new, name, bits);
        }
        Ok(())
    }

    /// The text pairs each input with its initial value, and each current value with the new one.
    fn reduce_op(&mut self, name: &'s str, new: &mut NewOp) -> Parsed<()> {
        let Written { operands, types, results, applied, .. } = self.hlo_parts("reduce", Rule::reduce_form, new)?;
        let types = types.unwrap_or_default();
        self.resolve_operands(new, &unpaired(operands), &types, name)?;
        new.result_types = results.unwrap_or_default();
        let region = match applied {
            Some(applied) => self.applying(applied, types[types.len() - 1], new.location),
            None => {
                let tokens = self.read(Rule::reducer_form)?.filter(|token| token.as_rule() == Rule::argument);
                let arguments = tokens.map(|token| self.argument(token)).collect::<Parsed<Vec<_>>>()?;
                self.region(unpaired(arguments), false)?
            }
        };
        new.regions.push(region);
        Ok(())
    }

    /// The region that gives `op` of its two arguments.
    fn applying(&mut self, op: &str, ty: Type, location: Location) -> Region {
        let module = &mut *self.module;
        let block = module.create_block();
        let mut applied = NewOp::new(module.intern_name(op), location);
        applied.operands.extend([(); 2].map(|()| module.add_argument(block, ty, location)));
        applied.result_types.push(ty);
        let applied = module.create_op(applied);
        let mut terminator = NewOp::new(module.intern_name(RETURN), location);
        terminator.operands.extend(module[applied].results.iter());
        let terminator = module.create_op(terminator);
        module[block].ops.extend([applied, terminator]);
        module.create_region(vec![block])
    }

    fn hlo_while_op(&mut self, name: &'s str, new: &mut NewOp) -> Parsed<()> {
        let Written { operands, types, .. } = self.hlo_parts("while", Rule::hlo_while_form, new)?;
        let values = unpaired(operands);
        let (names, initial) = values.split_at(values.len() / 2);
        new.result_types = types.unwrap_or_default();
        self.resolve_operands(new, initial, &new.result_types.clone(), name)?;
        for is_body in [false, true] {
            if is_body {
                self.read(Rule::hlo_do_form)?;
            }
            let argument = |(&name, &ty): (&&'s str, &Type)| Argument {
                name: Some(name),
                ty,
                attributes: Attr::EMPTY_DICTIONARY,
                location: new.location,
                offset: self.offset_of(name),
            };
            let arguments = names.iter().zip(&new.result_types).map(argument).collect();
            new.regions.push(self.region(arguments, false)?);
        }
        Ok(())
    }
}

/// The first item of each pair, and then the second of each.
fn unpaired<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut sides = [Vec::new(), Vec::new()];
    for (index, item) in items.into_iter().enumerate() {
        sides[index % 2].push(item);
    }
    sides.into_iter().flatten().collect()
}

/// The attribute that a setting with a list of integers stands for.
fn list_attribute(kind: &str, key: &str) -> Option<&'static str> {
    Some(match (kind, key) {
        ("transpose", "dims") => "permutation",
        ("reverse", "dims") | ("reduce", "dimensions") => "dimensions",
        (_, "dims") => "broadcast_dimensions",
        ("broadcast", "sizes") => "broadcast_sizes",
        (_, "sizes") => "slice_sizes",
        (_, "low") => "edge_padding_low",
        (_, "high") => "edge_padding_high",
        (_, "interior") => "interior_padding",
        (_, "length") => "fft_length",
        (_, "stride") => "window_strides",
        (_, "lhs_dilate") => "lhs_dilation",
        (_, "rhs_dilate") => "rhs_dilation",
        _ => return None,
    })
}
