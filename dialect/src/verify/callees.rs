//! Rules on the functions that an op names.

use super::{Checked, Subject};
use crate::ops::{self, AttrKind};
use crate::{Attr, Type, suggest};

impl<'a> Subject<'a> {
    /// The signature of the function that a symbol attribute names.
    fn resolve(&self, symbol: Option<Attr>) -> Checked<(&'a [Type], &'a [Type])> {
        let name = symbol.and_then(|symbol| self.module.as_symbol(symbol));
        let function = name.and_then(|name| self.symbols.get(&name)).filter(|&&op| self.module.is(op, ops::FUNC));
        function.and_then(|&function| self.module.signature(function)).ok_or_else(|| {
            let name = name.map(|name| self.module.text(name)).unwrap_or_default();
            let known = self.symbols.keys().filter_map(|&known| str::from_utf8(&self.module[known]).ok());
            let hint = suggest::correction(&name, known).map(|near| format!("; did you mean '{near}'?"));
            self.violation(format_args!("'{name}' does not reference a valid function{}", hint.unwrap_or_default()))
        })
    }

    fn callee(&self, attribute: &str) -> Checked<(&'a [Type], &'a [Type])> {
        self.resolve(self.module.attr(self.op, attribute))
    }

    /// Holds a callee to these types. `role` names it in count errors, and `suffix` ends the type errors.
    fn check_callee(
        &self,
        callee: (&[Type], &[Type]),
        wanted: (&[Type], &[Type]),
        role: &str,
        suffix: &str,
    ) -> Checked {
        self.require(callee.0.len() == wanted.0.len(), format_args!("incorrect number of operands for {role}"))?;
        self.require(callee.0 == wanted.0, format_args!("operand type mismatch{suffix}"))?;
        self.require(callee.1.len() == wanted.1.len(), format_args!("incorrect number of results for {role}"))?;
        self.require(callee.1 == wanted.1, format_args!("result type mismatch{suffix}"))
    }

    pub(super) fn check_call(&self) -> Checked {
        let declared = self.module[self.op].def.iter().flat_map(|def| &def.attributes);
        declared.filter(|attr| attr.kind == AttrKind::Symbol).try_for_each(|attr| {
            self.check_callee(
                self.callee(attr.name)?,
                (&self.operand_types_from(0), &self.result_types()),
                "callee",
                "",
            )
        })
    }

    pub(super) fn check_cond(&self) -> Checked {
        let wanted = (&*self.operand_types_from(1), &*self.result_types());
        let (if_true, if_false) = (self.callee("a_true_fn")?, self.callee("b_false_fn")?);
        self.check_callee(if_true, wanted, "true function", " for true function")?;
        self.check_callee(if_false, wanted, "false function", " for false function")
    }

    pub(super) fn check_case(&self) -> Checked {
        let wanted = (&*self.operand_types_from(1), &*self.result_types());
        self.require(!self.items("branches").is_empty(), "needs at least one branch")?;
        self.items("branches").iter().enumerate().try_for_each(|(index, &branch)| {
            let role = format!("branch {index}");
            self.check_callee(self.resolve(Some(branch))?, wanted, &role, &format!(" for {role}"))
        })
    }

    pub(super) fn check_hoisted_while(&self) -> Checked {
        let preheader = self.callee("preheader_fn")?;
        self.check_callee(preheader, (&self.operand_types_from(1), preheader.1), "preheader", " for preheader")?;
        self.check_while(preheader.1)
    }

    /// The body takes the carried values, and then values of the types `invariants`.
    pub(super) fn check_while(&self, invariants: &[Type]) -> Checked {
        let carried = self.operand_types_from(1);
        self.require(carried == self.result_types(), "operand/result type mismatch")?;
        let overlap = self.integer("parallel_iterations").unwrap_or(1);
        self.require(overlap > 0, "parallel_iterations must be larger than 0")?;
        let returned = [&carried[..], &[Type::I1]].concat();
        let taken = [&carried[..], invariants].concat();
        self.check_callee(self.callee("body_fn")?, (&taken, &returned), "body function", " for body function")
    }

    pub(super) fn check_batch_function(&self) -> Checked {
        // Upstream's own files name functions of other signatures, so only a program that is to run is held to it.
        if !self.options.check_kernels {
            return Ok(());
        }
        let with_chain = |mut types: Vec<Type>| {
            if types.first() != Some(&Type::CHAIN) {
                types.insert(0, Type::CHAIN);
            }
            types
        };
        let wanted = (&*with_chain(self.operand_types_from(0)), &*with_chain(self.result_types()));
        self.check_callee(self.callee("f")?, wanted, "callee", "")
    }

    fn check_core_callee(&self, attribute: &str, inputs: &[Type], results: &[Type]) -> Checked {
        let callee = self.callee(attribute)?;
        let name = self.module.attr(self.op, attribute).and_then(|symbol| self.module.as_symbol(symbol));
        let name = name.map(|name| self.module.text(name)).unwrap_or_default();
        self.require(callee.0 == inputs, format_args!("'{name}' has mismatching operand types"))?;
        self.require(callee.1 == results, format_args!("'{name}' has mismatching result types"))
    }

    pub(super) fn check_core_cond(&self) -> Checked {
        let (inputs, results) = (self.operand_types_from(1), self.result_types());
        self.check_core_callee("a_true_fn", &inputs, &results)?;
        self.check_core_callee("b_false_fn", &inputs, &results)
    }

    pub(super) fn check_core_while(&self) -> Checked {
        let carried = self.operand_types_from(0);
        self.check_core_callee("a_cond_fn", &carried, &[Type::CHAIN, Type::TENSOR_HANDLE])?;
        self.check_core_callee("b_body_fn", &carried, &carried)?;
        self.require(carried == self.result_types(), "operand/result type mismatch")
    }

    pub(super) fn check_parallel_call(&self) -> Checked {
        let (inputs, results) = self.callee("callee")?;
        let passed = self.operand_types_from(3);
        self.require(inputs.len() == passed.len() + 2, "incorrect number of callee operands")?;
        // The misspelling is upstream's, and its tests match on it.
        self.require(inputs[..2] == [Type::I32; 2], "callee must take stard and end indices first")?;
        self.require(inputs[2..] == passed, "operand type mismatch")?;
        self.require(results.len() <= 1, "invalid callee result type")?;
        self.require(results.iter().all(|&ty| ty == Type::CHAIN), "async callee must return a chain")
    }
}
