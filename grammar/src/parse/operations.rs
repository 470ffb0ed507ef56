//! Operations in the generic form, and the regions and blocks of every form.

use chainrt_dialect::limits::{MAX_ERRORS, MAX_EXTRA_VALUES, MAX_RESULTS};
use chainrt_dialect::ops::{self, Syntax};
use chainrt_dialect::views::{OP_ATTRS, OP_FUNC_ATTRS, OP_KEY, OP_NAME};
use chainrt_dialect::{Attr, Block, Location, NewOp, Op, Region, Type};
use smallvec::SmallVec;

use super::{Parsed, Parser, child, child_if, error_at};
use crate::grammar::{Pair, Pairs, Rule};
use crate::spans::{Mark, OpSpans};

pub(super) type Tokens<'s> = SmallVec<[&'s str; 4]>;

/// An argument of a function or a block.
pub(super) struct Argument<'s> {
    pub name: Option<&'s str>,
    pub ty: Type,
    pub attributes: Attr,
    pub location: Location,
    pub offset: usize,
}

impl<'s> Parser<'s> {
    /// Parses the op at the cursor and appends it to `block`.
    pub(super) fn operation(&mut self, block: Block) -> Parsed<()> {
        let start = self.cursor;
        let first_operand = self.open_operands.len();
        let outcome = self.unbound_operation(block);
        let operands = self.open_operands.drain(first_operand..).collect();
        let (op, name, result_names) = outcome?;
        let name = self.span_of(name);
        if let Some(spans) = &mut self.spans {
            spans.ops.push(OpSpans { op, whole: start..self.cursor, name, operands });
        }
        self.bind_results(start, &result_names, op)
    }

    /// Appends the op at the cursor to `block`. Gives it with its name as written, and the names of its results.
    fn unbound_operation(&mut self, block: Block) -> Parsed<(Op, &'s str, Tokens<'s>)> {
        let start = self.cursor;
        let mut tokens = self.read(Rule::operation)?;
        let mut names = Tokens::new();
        let head = loop {
            match child(&mut tokens) {
                name if name.as_rule() == Rule::result_name => names.push(name.as_str()),
                head => break head,
            }
        };
        let location = self.position(self.offset_of(head.as_str())).into();
        let new = match head.as_rule() {
            Rule::string => self.generic_op(head.as_str(), tokens, location)?,
            _ => self.custom_op(head.as_str(), location)?,
        };
        self.check_result_count(start, new.result_types.len())?;
        let op = self.module.create_op(new);
        self.module[block].ops.push(op);
        Ok((op, head.as_str(), names))
    }

    pub(super) fn check_result_count(&self, offset: usize, count: usize) -> Parsed<()> {
        if count > MAX_RESULTS {
            return Err(error_at(offset, format!("an op may have at most {MAX_RESULTS} results")));
        }
        let limit = self.text.len() + MAX_EXTRA_VALUES;
        if self.module.value_count() + count > limit {
            return Err(error_at(offset, format!("a file of this size may define at most {limit} values")));
        }
        Ok(())
    }

    fn bind_results(&mut self, start: usize, names: &[&str], op: Op) -> Parsed<()> {
        let results = self.module[op].results;
        let mut groups = SmallVec::<[(&str, u32); 4]>::new();
        for token in names {
            let (name, count) = token.split_once(':').unwrap_or((token, "1"));
            let count = count.trim().parse().ok().filter(|&count| count > 0);
            groups.push((
                name.trim_end(),
                count.ok_or_else(|| self.error(token, "a name must stand for at least 1 result"))?,
            ));
        }
        let provided = groups.iter().map(|group| group.1 as usize).sum::<usize>();
        if !names.is_empty() && provided != results.len() {
            return Err(self.wrong_result_count(start, op, provided));
        }
        let mut results = results.iter();
        for (token, count) in groups {
            let name = self.module.intern_name(&token[1..]);
            for (number, value) in (0..count).zip(&mut results) {
                self.mention(token, value, (count > 1).then_some(number), true);
                self.define_value((name, number), self.offset_of(token), value)?;
            }
        }
        Ok(())
    }

    fn generic_op(&mut self, quoted_name: &'s str, mut tokens: Pairs<'s>, location: Location) -> Parsed<NewOp> {
        let mut new = NewOp::new(self.string(quoted_name)?, location);
        if self.module[new.name].is_empty() {
            return Err(self.error(quoted_name, "empty operation name is invalid"));
        }
        let def = ops::find(&self.module[new.name]).filter(|def| def.syntax != Syntax::Kernel);
        let mut operands = Tokens::new();
        let inputs = loop {
            let token = child(&mut tokens);
            match token.as_rule() {
                Rule::value => operands.push(token.as_str()),
                Rule::block_name => new.successors.push(self.block_named(token.as_str(), false)?),
                Rule::properties => self.properties(token, def.is_some(), &mut new)?,
                Rule::dictionary => new.attributes.extend(self.entries(token)?),
                Rule::usual_attributes => self.usual_attributes(token, &mut new)?,
                Rule::region_follows => {
                    new.regions.push(self.region(Vec::new(), false)?);
                    tokens = self.read(Rule::after_region)?;
                }
                _ => break token,
            }
        };
        let signature = inputs.as_str();
        let input_types;
        (input_types, new.result_types) = if inputs.as_rule() == Rule::usual_signature {
            let function = self.shortcut(signature)?;
            let (inputs, results) =
                self.module.as_type(function).and_then(|ty| self.module.as_signature(ty)).unwrap_or_default();
            (SmallVec::from_slice(inputs), SmallVec::from_slice(results))
        } else {
            (self.types(inputs)?, self.types(child(&mut tokens))?)
        };
        new.location.stated = tokens.next().map(|location| self.trailing_location(location)).transpose()?;
        self.resolve_operands(&mut new, &operands, &input_types, signature)?;
        self.recognise_2021_op(&mut new);
        Ok(new)
    }

    fn usual_attributes(&mut self, token: Pair<'s>, new: &mut NewOp) -> Parsed<()> {
        let mut parts = token.into_inner();
        let [cost, device, pairs, key, name] = std::array::from_fn(|_| child(&mut parts).as_str());
        let entries = [
            ("_tfrt_cost", self.number(cost, None)?),
            ("device", self.string_attribute(device, None)?),
            (OP_ATTRS, self.shortcut(pairs)?),
            (OP_FUNC_ATTRS, Attr::EMPTY_ARRAY),
            (OP_KEY, self.number(key, None)?),
            (OP_NAME, self.string_attribute(name, None)?),
        ];
        new.attributes.extend(entries.map(|(key, value)| (self.module.intern_name(key), value)));
        Ok(())
    }

    /// Reads an op's properties. A registered op has them among its attributes, and any other keeps them as written.
    fn properties(&mut self, token: Pair<'s>, is_registered: bool, new: &mut NewOp) -> Parsed<()> {
        let text = token.as_str();
        let properties = self.attribute(&mut token.into_inner())?;
        if !is_registered {
            new.properties = Some(properties);
            return Ok(());
        }
        let entries = self.module.as_dictionary(properties);
        new.attributes.extend(entries.ok_or_else(|| self.error(text, "expected a dictionary of properties"))?);
        Ok(())
    }

    /// `at` is the text that gave the types.
    pub(super) fn resolve_operands(&mut self, new: &mut NewOp, names: &[&str], types: &[Type], at: &str) -> Parsed<()> {
        if names.len() != types.len() {
            return Err(self.error(at, format!("expected {} operand types but had {}", names.len(), types.len())));
        }
        for (name, &ty) in names.iter().zip(types) {
            new.operands.push(self.use_value(name, ty)?);
        }
        Ok(())
    }

    /// Parses the region whose `{` is at the cursor. In a custom form, `arguments` are those of its first block,
    /// and `is_isolated` hides the outer names.
    pub(super) fn region(&mut self, arguments: Vec<Argument<'s>>, is_isolated: bool) -> Parsed<Region> {
        let opening = self.cursor;
        self.nested(&self.text[opening..], |parser| {
            parser.mark(Mark::RegionStart);
            parser.cursor += 1;
            parser.scopes.enter_region(is_isolated);
            let blocks = parser.blocks(opening, arguments);
            parser.leave_region();
            Ok(parser.module.create_region(blocks?))
        })
    }

    fn blocks(&mut self, opening: usize, arguments: Vec<Argument<'s>>) -> Parsed<Vec<Block>> {
        let mut blocks = Vec::new();
        if !arguments.is_empty() {
            blocks.push(self.module.create_block());
            self.add_arguments(blocks[0], arguments)?;
        }
        loop {
            let start = self.skip_trivia();
            let outcome = match self.rest().first() {
                _ if self.errors.len() >= MAX_ERRORS => return Ok(blocks),
                // The ops so far are kept, since an editor still wants them.
                None => {
                    self.report(
                        error_at(start, "expected '}', but the file ends").with_note(opening, "to match this '{'"),
                    );
                    return Ok(blocks);
                }
                Some(b'}') => {
                    self.mark(Mark::RegionEnd);
                    self.cursor += 1;
                    return Ok(blocks);
                }
                Some(b'^') => {
                    self.mark(Mark::BlockHeader);
                    self.block_header().map(|block| blocks.push(block))
                }
                Some(_) => {
                    self.mark(Mark::Statement);
                    if blocks.is_empty() {
                        blocks.push(self.module.create_block());
                    }
                    self.operation(blocks[blocks.len() - 1])
                }
            };
            if let Err(error) = outcome {
                self.recover(start, error);
            }
        }
    }

    fn block_header(&mut self) -> Parsed<Block> {
        let mut tokens = self.read(Rule::block_header)?;
        let block = self.block_named(child(&mut tokens).as_str(), true)?;
        let arguments = tokens.map(|token| self.argument(token)).collect::<Parsed<Vec<_>>>()?;
        if let Some(argument) = arguments.iter().find(|argument| argument.attributes != Attr::EMPTY_DICTIONARY) {
            return Err(error_at(argument.offset, "a block's argument cannot have attributes"));
        }
        self.add_arguments(block, arguments)?;
        Ok(block)
    }

    pub(super) fn argument(&mut self, token: Pair<'s>) -> Parsed<Argument<'s>> {
        let offset = self.offset_of(token.as_str());
        let mut parts = token.into_inner();
        let name = child_if(&mut parts, Rule::value).map(|name| name.as_str());
        if let Some(name) = name.filter(|name| name.contains('#')) {
            return Err(self.error(name, "an argument's name cannot have a result number"));
        }
        let ty = self.any_type(child(&mut parts))?;
        let attributes = child_if(&mut parts, Rule::dictionary)
            .map_or(Ok(Attr::EMPTY_DICTIONARY), |token| self.dictionary(token))?;
        let stated = parts.next().map(|location| self.trailing_location(location)).transpose()?;
        Ok(Argument { name, ty, attributes, location: Location { position: self.position(offset), stated }, offset })
    }

    fn add_arguments(&mut self, block: Block, arguments: Vec<Argument<'s>>) -> Parsed<()> {
        for argument in arguments {
            let name = argument.name.ok_or_else(|| error_at(argument.offset, "expected a name for the argument"))?;
            let (key, value) = (self.value_key(name)?, self.module.add_argument(block, argument.ty, argument.location));
            self.mention(name, value, name.contains('#').then_some(key.1), true);
            self.define_value(key, argument.offset, value)?;
        }
        Ok(())
    }
}
