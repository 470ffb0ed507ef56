//! The custom forms of `tf_device`. They become the unregistered ops that their generic forms would.

use chainrt_dialect::{AttrData, Location, NewOp, Type};

use super::operations::{Argument, Tokens};
use super::types::Types;
use super::{Parsed, Parser, child, error_at};
use crate::grammar::Rule;

const RETURN: &str = "tf_device.return";

/// An input of a `tf_device.replicate`.
struct ReplicateInput<'s> {
    operands: Tokens<'s>,
    argument: Argument<'s>,
    /// Whether the input has an operand for each replica, and not one that they share.
    is_replicated: bool,
}

impl<'s> Parser<'s> {
    pub(super) fn device_op(&mut self, name: &'s str, location: Location) -> Parsed<NewOp> {
        let mut new = NewOp::new(self.module.intern_name(name), location);
        match &name["tf_device.".len()..] {
            "replicate" => self.replicate_op(name, &mut new)?,
            "return" => self.flat_device_op(name, Rule::device_return_form, &[], &mut new)?,
            "remote_run" => self.flat_device_op(name, Rule::remote_run_form, &["host"], &mut new)?,
            "send" => self.flat_device_op(name, Rule::send_form, &["key", "dst_host"], &mut new)?,
            "receive" => self.flat_device_op(name, Rule::receive_form, &["key", "src_host"], &mut new)?,
            _ => {
                return Err(
                    self.error(name, format!("'{name}' has only the generic form: \"{name}\"(...) : (...) -> (...)"))
                );
            }
        }
        Ok(new)
    }

    /// Reads a form without a region. `strings` are the attributes that its string literals stand for.
    fn flat_device_op(&mut self, name: &str, rule: Rule, strings: &[&str], new: &mut NewOp) -> Parsed<()> {
        let mut operands = Tokens::new();
        let mut type_lists = Vec::new();
        let mut strings = strings.iter();
        for token in self.read(rule)? {
            let text = token.as_str();
            match token.as_rule() {
                Rule::value => operands.push(text),
                Rule::string => {
                    let value = self.string_attribute(text, None)?;
                    self.set(new, strings.next().expect("each string of the form has a name"), value);
                }
                Rule::symbol_name => {
                    let callee = self.identifier(&text[1..]).map(|callee| self.module.symbol_attr(callee))?;
                    self.set(new, "callee", callee);
                }
                Rule::dictionary => self.add_entries(new, token)?,
                _ => type_lists.push(self.types(token)?),
            }
        }
        if matches!(rule, Rule::receive_form | Rule::remote_run_form) {
            new.result_types = type_lists.pop().unwrap_or_default();
        }
        self.resolve_operands(new, &operands, &type_lists.pop().unwrap_or_default(), name)
    }

    /// The op gives each value that its region returns once for each of its `n` replicas.
    fn replicate_op(&mut self, name: &str, new: &mut NewOp) -> Parsed<()> {
        let mut inputs = self.replicate_inputs(new)?;
        let count = self.module.find_entry(&new.attributes, "n").and_then(|count| self.module.as_integer(count));
        let Some(replicas) = count.and_then(|count| usize::try_from(count).ok()).filter(|&count| count >= 2) else {
            return Err(self.error(name, "expected the attribute 'n', which is the number of replicas: 2 or more"));
        };
        // The operands of replicated inputs come before those that are shared.
        inputs.sort_by_key(|input| !input.is_replicated);
        let mut segments = [0_i32; 2];
        for input in &inputs {
            if input.is_replicated && input.operands.len() != replicas {
                let message =
                    format!("expected {replicas} operands, one for each replica, but had {}", input.operands.len());
                return Err(self.error(input.operands[0], message));
            }
            self.resolve_operands(
                new,
                &input.operands,
                &Types::from_elem(input.argument.ty, input.operands.len()),
                name,
            )?;
            segments[usize::from(!input.is_replicated)] += input.operands.len() as i32;
        }
        let data = self.blob(name, segments.map(i32::to_le_bytes).as_flattened())?;
        let segments = self.module.intern_attr(AttrData::DenseArray { element: Type::I32, data });
        self.set(new, "operandSegmentSizes", segments);

        let opening = self.cursor;
        let region = self.region(inputs.into_iter().map(|input| input.argument).collect(), false)?;
        new.regions.push(region);
        if self.module[region].is_empty() {
            let block = self.module.create_block();
            self.module[region].push(block);
        }
        let [block] = self.module[region][..] else { return Err(error_at(opening, "expected a region of one block")) };
        match self.module[block].ops.last().copied().filter(|&last| self.module.is(last, RETURN)) {
            Some(last) => {
                self.check_result_count(opening, self.module[last].operands.len().saturating_mul(replicas))?;
                new.result_types =
                    self.module.operand_types(last).flat_map(|ty| std::iter::repeat_n(ty, replicas)).collect();
            }
            None => {
                let terminator = NewOp::new(self.module.intern_name(RETURN), new.location);
                let terminator = self.module.create_op(terminator);
                self.module[block].ops.push(terminator);
            }
        }
        Ok(())
    }

    /// Reads up to the op's region, and gives `new` its attributes.
    fn replicate_inputs(&mut self, new: &mut NewOp) -> Parsed<Vec<ReplicateInput<'s>>> {
        let mut inputs = Vec::new();
        let mut tokens = self.read(Rule::replicate_form)?;
        loop {
            let token = child(&mut tokens);
            let is_replicated = token.as_rule() == Rule::replicas;
            let operands = match token.as_rule() {
                Rule::replicas => token.into_inner().map(|operand| operand.as_str()).collect(),
                Rule::value => Tokens::from_elem(token.as_str(), 1),
                _ => return self.add_entries(new, token).map(|()| inputs),
            };
            inputs.push(ReplicateInput { operands, argument: self.argument(child(&mut tokens))?, is_replicated });
        }
    }
}
