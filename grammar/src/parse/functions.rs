//! The custom forms of `module` and `func.func`.

use chainrt_dialect::{Attr, AttrData, NewOp, TypeData};

use super::operations::Argument;
use super::{Parsed, Parser, child, child_if, error_at, recovery};
use crate::grammar::{Pair, Rule};
use crate::spans::Edit;
use crate::strings;

impl<'s> Parser<'s> {
    pub(super) fn module_op(&mut self, new: &mut NewOp) -> Parsed<()> {
        let mut tokens = self.read(Rule::module_form)?;
        if let Some(name) = child_if(&mut tokens, Rule::symbol_name) {
            self.name_symbol(new, name.as_str())?;
        }
        if let Some(dictionary) = child_if(&mut tokens, Rule::dictionary) {
            self.add_entries(new, dictionary)?;
        }
        let body = self.region(Vec::new(), true)?;
        if self.module[body].is_empty() {
            let block = self.module.create_block();
            self.module[body].push(block);
        }
        new.regions.push(body);
        Ok(())
    }

    pub(super) fn function_op(&mut self, new: &mut NewOp) -> Parsed<()> {
        let (mut arguments, mut results, mut dictionary, mut has_body) = (Vec::new(), Vec::new(), None, false);
        for token in self.read(Rule::function_form)? {
            match token.as_rule() {
                Rule::visibility => {
                    let visibility = self.module.string_attr(token.as_str());
                    self.set(new, "sym_visibility", visibility);
                }
                Rule::symbol_name => self.name_symbol(new, token.as_str())?,
                Rule::argument => arguments.push(self.argument(token)?),
                Rule::function_results => results = self.function_results(token)?,
                Rule::dictionary => dictionary = Some(token),
                Rule::bare_dictionary => {
                    let error = error_at(self.cursor, "a function's attributes come after the word 'attributes'");
                    return Err(error.with_fix(Some(Edit::insert(self.cursor, "attributes "))));
                }
                _ => has_body = true,
            }
        }
        let types = |list: &[Argument<'_>]| list.iter().map(|argument| argument.ty).collect();
        let signature =
            self.module.intern_type(TypeData::Function { inputs: types(&arguments), results: types(&results) });
        let signature = self.module.intern_attr(AttrData::Type(signature));
        self.set(new, "function_type", signature);
        for (name, list) in [("arg_attrs", &arguments), ("res_attrs", &results)] {
            if list.iter().any(|argument| argument.attributes != Attr::EMPTY_DICTIONARY) {
                let dictionaries =
                    self.module.array_attr(list.iter().map(|argument| argument.attributes).collect::<Vec<_>>());
                self.set(new, name, dictionaries);
            }
        }
        if let Some(dictionary) = dictionary {
            self.add_entries(new, dictionary)?;
        }
        if !has_body {
            if let Some(named) = arguments.iter().find(|argument| argument.name.is_some()) {
                self.check_no_body_follows(named.offset)?;
            }
            new.regions.push(self.module.create_region(Vec::new()));
            return Ok(());
        }
        // Without names in the signature, the first block has a header of its own.
        if arguments.iter().all(|argument| argument.name.is_none()) {
            arguments.clear();
        }
        let opening = self.cursor;
        let errors_before = self.errors.len();
        new.regions.push(self.region(arguments, true)?);
        if self.module[new.regions[0]].is_empty() && self.errors.len() == errors_before {
            return Err(error_at(opening, "expected non-empty function body"));
        }
        Ok(())
    }

    /// A declaration that names an argument at `offset`, and is followed by an indented op, has lost its `{`.
    fn check_no_body_follows(&self, offset: usize) -> Parsed<()> {
        let text = self.text.as_bytes();
        let next = self.cursor + strings::trivia_length(self.rest());
        let header = self.text[..offset].rfind("func").unwrap_or(offset);
        let indent = |offset| recovery::indentation(text, recovery::start_of_line(text, offset));
        if text.get(next) == Some(&b'%') && indent(next) > indent(header) {
            return Err(error_at(next, "expected '{' to begin the function's body"));
        }
        Ok(())
    }

    fn name_symbol(&mut self, new: &mut NewOp, token: &str) -> Parsed<()> {
        let value = self.identifier(&token[1..])?;
        let name = self.module.intern_attr(AttrData::String { value, ty: None });
        self.set(new, "sym_name", name);
        Ok(())
    }

    fn function_results(&mut self, token: Pair<'s>) -> Parsed<Vec<Argument<'s>>> {
        let (offset, mut parts) = (self.offset_of(token.as_str()), token.into_inner());
        if parts.peek().is_some_and(|only| only.as_rule() != Rule::argument) {
            let ty = self.any_type(child(&mut parts))?;
            return Ok(vec![Argument {
                name: None,
                ty,
                attributes: Attr::EMPTY_DICTIONARY,
                location: Default::default(),
                offset,
            }]);
        }
        let results = parts.map(|result| self.argument(result)).collect::<Parsed<Vec<_>>>()?;
        match results.iter().find_map(|result| result.name) {
            Some(name) => Err(self.error(name, "expected a type: a function's results have no names")),
            None => Ok(results),
        }
    }
}
