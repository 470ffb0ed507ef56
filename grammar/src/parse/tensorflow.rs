//! The custom forms of `tf_executor` and of `arith.constant`. They become the unregistered ops that their generic
//! forms would.

use std::iter;

use chainrt_dialect::{AttrData, Location, NewOp, Region, Type, TypeData, Value};

use super::operations::Tokens;
use super::types::Types;
use super::{Parsed, Parser};
use crate::grammar::Rule;

const YIELD: &str = "tf_executor.yield";

/// What the text of a `tf_executor` op without a region says.
#[derive(Default)]
struct Written<'s> {
    operands: Tokens<'s>,
    types: Types,
    /// The number of outputs of a `_SwitchN`.
    count: usize,
}

fn rule_for(name: &str) -> Option<Rule> {
    Some(match name.strip_prefix("tf_executor.") {
        Some("graph") => Rule::graph_form,
        Some("island") => Rule::island_form,
        Some("fetch" | "yield" | "ControlTrigger") => Rule::token_form,
        Some("Switch" | "Merge" | "Exit" | "LoopCond" | "NextIteration.Source") => Rule::flow_form,
        Some("_SwitchN" | "SwitchN") => Rule::switch_n_form,
        Some("Enter") => Rule::enter_form,
        Some("NextIteration.Sink") => Rule::sink_form,
        None if name == "arith.constant" => Rule::constant_form,
        _ => return None,
    })
}

impl<'s> Parser<'s> {
    /// `None` if the name is not that of such an op.
    pub(super) fn tensorflow_op(&mut self, name: &'s str, location: Location) -> Parsed<Option<NewOp>> {
        if name.starts_with("tf_device.") {
            return self.device_op(name, location).map(Some);
        }
        let Some(rule) = rule_for(name) else { return Ok(None) };
        let mut new = NewOp::new(self.module.intern_name(name), location);
        match rule {
            Rule::constant_form => self.constant_op(name, &mut new)?,
            Rule::graph_form | Rule::island_form => self.graph_or_island(name, rule, &mut new)?,
            _ => self.flow_op(name, rule, &mut new)?,
        }
        Ok(Some(new))
    }

    fn executor_type(&mut self, name: &str) -> Type {
        self.module.intern_type(TypeData::Dialect(format!("tf_executor.{name}").into()))
    }

    fn scalar_tensor(&mut self, element: Type) -> Type {
        self.module.intern_type(TypeData::Tensor { shape: Some([].into()), element, encoding: None })
    }

    pub(super) fn constant_op(&mut self, name: &str, new: &mut NewOp) -> Parsed<()> {
        for token in self.read(Rule::constant_form)? {
            if token.as_rule() == Rule::dictionary {
                self.add_entries(new, token)?;
                continue;
            }
            let value = self.attribute(&mut token.into_inner())?;
            let (AttrData::Integer { ty, .. }
            | AttrData::WideInteger { ty, .. }
            | AttrData::Float { ty, .. }
            | AttrData::Dense { ty, .. }
            | AttrData::DenseStrings { ty, .. }
            | AttrData::DenseResource { ty, .. }
            | AttrData::Sparse { ty, .. }) = self.module[value]
            else {
                return Err(self.error(name, format!("'{name}' needs a number or elements")));
            };
            new.result_types.push(ty);
            self.set(new, "value", value);
        }
        Ok(())
    }

    /// Both give the tensors that their region ends with. An island also waits for tokens, and gives one.
    fn graph_or_island(&mut self, name: &str, rule: Rule, new: &mut NewOp) -> Parsed<()> {
        let control = self.executor_type("control");
        for token in self.read(rule)? {
            match token.as_rule() {
                Rule::value => new.operands.push(self.use_value(token.as_str(), control)?),
                Rule::wrapped_op => {
                    let region = self.nested(name, |parser| parser.wrapped_op(&mut new.location))?;
                    new.regions.push(region);
                }
                _ => {
                    new.regions.push(self.region(Vec::new(), false)?);
                    if let Some(dictionary) = self.read(Rule::after_graph_region)?.next() {
                        self.add_entries(new, dictionary)?;
                    }
                }
            }
        }
        let last = self.module[new.regions[0]].first().and_then(|&block| self.module[block].ops.last().copied());
        let terminator = if rule == Rule::graph_form { "tf_executor.fetch" } else { YIELD };
        if let Some(last) = last.filter(|&last| self.module.is(last, terminator)) {
            new.result_types = self.module.operand_types(last).filter(|&ty| ty != control).collect();
        }
        new.result_types.extend((rule == Rule::island_form).then_some(control));
        Ok(())
    }

    /// The region of an island that is written as its only op, whose location it shares.
    fn wrapped_op(&mut self, location: &mut Location) -> Parsed<Region> {
        let block = self.module.create_block();
        self.operation(block)?;
        let wrapped = self.module[block].ops[0];
        location.stated = self.module[wrapped].location.stated;
        let mut terminator = NewOp::new(self.module.intern_name(YIELD), *location);
        terminator.operands.extend(self.module[wrapped].results.iter());
        let terminator = self.module.create_op(terminator);
        self.module[block].ops.push(terminator);
        Ok(self.module.create_region(vec![block]))
    }

    fn written(&mut self, rule: Rule, new: &mut NewOp) -> Parsed<Written<'s>> {
        let mut written = Written::default();
        for token in self.read(rule)? {
            let text = token.as_str();
            let attribute = match token.as_rule() {
                Rule::string => Some(("frame_name", self.string_attribute(text, None)?)),
                Rule::number => Some(("parallel_iterations", self.number(text, Some(Type::I64))?)),
                Rule::constant_keyword => Some(("is_constant", self.module.integer_attr(1, Type::I1))),
                _ => None,
            };
            match (token.as_rule(), attribute) {
                (_, Some((name, value))) => self.set(new, name, value),
                (Rule::value, _) => written.operands.push(text),
                (Rule::count, _) => {
                    written.count = text.parse().unwrap_or(usize::MAX);
                    self.check_result_count(self.offset_of(text), written.count)?;
                }
                (Rule::dictionary, _) => self.add_entries(new, token)?,
                _ => written.types = self.types(token)?,
            }
        }
        Ok(written)
    }

    fn flow_op(&mut self, name: &'s str, rule: Rule, new: &mut NewOp) -> Parsed<()> {
        let Written { operands, types, count } = self.written(rule, new)?;
        let (control, kind) = (self.executor_type("control"), &name["tf_executor.".len()..]);
        if matches!(kind, "fetch" | "yield") {
            return self.resolve_operands(new, &operands, &types, name);
        }
        let inputs: Types;
        (inputs, new.result_types) = match types.first().map(|&ty| (ty, self.module.as_signature(ty))) {
            Some((_, Some((inputs, results)))) => (inputs.into(), results.into()),
            Some((data, None)) => {
                let (inputs, results) = self.implied_signature(kind, data, count);
                (inputs, results.into_iter().chain((rule != Rule::sink_form).then_some(control)).collect())
            }
            None => (Types::new(), Types::from_elem(control, 1)),
        };
        if operands.len() < inputs.len() {
            return Err(
                self.error(name, format!("'{name}' expects {} operands, but has {}", inputs.len(), operands.len()))
            );
        }
        // Any further operands are tokens to wait for.
        for (operand, ty) in operands.iter().zip(inputs.into_iter().chain(iter::repeat(control))) {
            new.operands.push(self.use_compatible(operand, ty)?);
        }
        Ok(())
    }

    /// The operands and results of the short form, without the tokens that order it.
    fn implied_signature(&mut self, kind: &str, data: Type, count: usize) -> (Types, Types) {
        let (predicate, index) = (self.scalar_tensor(Type::I1), self.scalar_tensor(Type::I32));
        let token = self.executor_type("token");
        let (inputs, results): (&[Type], &[Type]) = match kind {
            "Switch" => (&[data, predicate], &[data, data]),
            "_SwitchN" | "SwitchN" => (&[data, index], &vec![data; count]),
            "Merge" => (&[data, data], &[data, index]),
            "NextIteration.Source" => (&[], &[data, token]),
            "NextIteration.Sink" => (&[token, data], &[]),
            _ => (&[data], &[data]),
        };
        (inputs.into(), results.into())
    }

    /// TensorFlow prints some short forms although an operand's shape is known better or worse than they imply.
    fn use_compatible(&mut self, token: &str, implied: Type) -> Parsed<Value> {
        let element = |parser: &Self, ty: Type| match parser.module[ty] {
            TypeData::Tensor { element, .. } => element,
            _ => ty,
        };
        let known = self.known_type(token)?.filter(|&known| element(self, known) == element(self, implied));
        self.use_value(token, known.unwrap_or(implied))
    }
}
