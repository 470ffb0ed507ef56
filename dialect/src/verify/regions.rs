//! Rules on modules, functions and the ops that hold regions.

use foldhash::HashMap;

use super::{Checked, Subject, violation};
use crate::ops::{self, BENCHMARK_SETTINGS, Effects};
use crate::{Block, Type};

impl Subject<'_> {
    pub(super) fn check_module(&self) -> Checked {
        let module = self.module;
        let [body] = module[module[self.op].regions[0]][..] else {
            return Err(self.violation("region must have exactly one block"));
        };
        self.require(module[body].arguments.is_empty(), "region should have no arguments")?;
        let mut defined = HashMap::default();
        for &op in &module[body].ops {
            let Some(name) = module.symbol_name(op) else { continue };
            if let Some(first) = defined.insert(name, op) {
                let mut clash = self.bare_violation(format!("redefinition of symbol named '{}'", module.text(name)));
                clash.position = module[op].location.position;
                return Err(clash.with_note(module[first].location.position, "see existing symbol definition here"));
            }
        }
        Ok(())
    }

    pub(super) fn check_function(&self) -> Checked {
        let module = self.module;
        let (inputs, results) = module.signature(self.op).unwrap_or_default();
        for (attribute, noun, wanted) in
            [("arg_attrs", "argument", inputs.len()), ("res_attrs", "result", results.len())]
        {
            let found = self.items(attribute).len();
            self.require(
                module.attr(self.op, attribute).is_none() || found == wanted,
                format_args!("has {found} {noun} attribute dictionaries, but {wanted} {noun}s"),
            )?;
        }
        let visibility =
            module.attr(self.op, "sym_visibility").and_then(|attr| module.as_bytes(attr)).unwrap_or(b"public");
        self.require(
            matches!(visibility, b"public" | b"private" | b"nested"),
            "visibility expected to be one of [\"public\", \"private\", \"nested\"]",
        )?;
        let Some(entry) = module.body(self.op) else {
            return self.require(visibility != b"public", "symbol declaration cannot have public visibility");
        };
        self.require(
            module[entry].arguments.len() == inputs.len(),
            format_args!("entry block must have {} arguments to match function signature", inputs.len()),
        )?;
        if let Some((index, (found, &wanted))) =
            module.argument_types(entry).zip(inputs).enumerate().find(|(_, (a, b))| a != *b)
        {
            return Err(self.violation(format_args!(
                "type of entry block argument #{index}('{}') must match the type of the corresponding argument in \
                 function signature('{}')",
                self.spell(found),
                self.spell(wanted)
            )));
        }
        module[module[self.op].regions[0]].iter().try_for_each(|&block| self.check_terminated(block))
    }

    fn check_terminated(&self, block: Block) -> Checked {
        let Some(&last) = self.module[block].ops.last() else {
            return Err(self.bare_violation("empty block: expect at least a terminator".to_owned()));
        };
        // An op that is not registered may be a terminator, for all that we know.
        let might_end = self.module[last]
            .def
            .is_none_or(|def| def.effects == Effects::Terminator || def.syntax == ops::Syntax::Kernel);
        if might_end {
            return Ok(());
        }
        let mut unterminated = self.bare_violation("block with no terminator: it must end in 'tfrt.return'".to_owned());
        unterminated.position = self.module[last].location.position;
        Err(unterminated)
    }

    /// A return from a region is checked by the op that holds the region.
    pub(super) fn check_return(&self) -> Checked {
        let function = self.parent.filter(|&parent| self.module.is(parent, ops::FUNC));
        self.require(function.is_some() || self.module.is(self.op, ops::RETURN), "expects parent op 'func.func'")?;
        let Some((_, wanted)) = function.and_then(|function| self.module.signature(function)) else { return Ok(()) };
        let found = self.operand_types_from(0);
        self.require(
            found.len() == wanted.len(),
            format_args!("has {} operands, but enclosing function returns {}", found.len(), wanted.len()),
        )?;
        match found.iter().zip(wanted).position(|(a, b)| a != b) {
            None => Ok(()),
            Some(index) => Err(self.bare_violation(format!(
                "type of return operand {index} ('{}') doesn't match function result type ('{}')",
                self.spell(found[index]),
                self.spell(wanted[index])
            ))),
        }
    }

    /// Checks that a region is one block that takes `inputs` and returns one of `outputs`.
    fn check_region(&self, index: usize, role: &str, inputs: &[Type], outputs: &[&[Type]]) -> Checked {
        let module = self.module;
        let [block] = module[module[self.op].regions[index]][..] else {
            return Err(self.violation(format_args!("region #{index} must have exactly one block")));
        };
        let arguments: Vec<Type> = module.argument_types(block).collect();
        self.require(arguments.len() == inputs.len(), format_args!("incorrect number of arguments to '{role}' block"))?;
        self.require(arguments == inputs, "operand/argument type mismatch")?;
        let last = module[block].ops.last().copied().filter(|&op| module.is(op, ops::RETURN));
        let last = last.ok_or_else(|| self.violation("expected tfrt.return in body"))?;
        if outputs.iter().any(|wanted| module.operand_types(last).eq(wanted.iter().copied())) {
            return Ok(());
        }
        Err(violation(
            module,
            last,
            format_args!("operand types don't match '{}' result", module.text(module[self.op].name)),
        ))
    }

    pub(super) fn check_if(&self) -> Checked {
        let (inputs, results) = (self.operand_types_from(1), self.result_types());
        self.check_region(0, "then", &inputs, &[&results])?;
        self.check_region(1, "else", &inputs, &[&results])
    }

    pub(super) fn check_repeat(&self) -> Checked {
        let (carried, results) = (self.operand_types_from(1), self.result_types());
        self.require(carried.len() == results.len(), "incorrect number of operands")?;
        self.require(carried == results, "operand/result type mismatch")?;
        self.check_region(0, "body", &carried, &[&results])
    }

    pub(super) fn check_parallel_for(&self) -> Checked {
        let inputs = [vec![Type::I32; 2], self.operand_types_from(3)].concat();
        self.check_region(0, "body", &inputs, &[&[], &[Type::CHAIN]])
    }

    pub(super) fn check_benchmark(&self) -> Checked {
        let last = self.module.children(self.op).next_back().filter(|&last| self.module.is(last, ops::RETURN));
        let returned: Vec<Type> = last.into_iter().flat_map(|last| self.module.operand_types(last)).collect();
        self.check_region(0, "body", &self.operand_types_from(0), &[&returned])?;
        self.require(returned.len() == 1, "incorrect number of return values; one return value is expected")?;
        let is_negative = |name| self.integer(name).is_some_and(|number| number < 0);
        self.require(!BENCHMARK_SETTINGS.into_iter().any(is_negative), "has a negative duration or count")
    }

    pub(super) fn check_do_async(&self) -> Checked {
        self.check_region(0, "body", &self.operand_types_from(0), &[&self.result_types()])
    }
}
