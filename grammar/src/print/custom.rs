//! The custom forms.

use chainrt_dialect::ops::{self, AttrKind, OpDef, Syntax};
use chainrt_dialect::views::{OP_ATTRS, OP_FUNC_ATTRS, OP_KEY, OP_NAME};
use chainrt_dialect::{Attr, AttrData, NamedAttr, Op, Type, Value};
use foldhash::HashSet;

use super::Printer;

impl<'a> Printer<'a> {
    /// Whether the custom form would read back as the same op. If not, the generic form is printed.
    pub(super) fn has_faithful_custom_form(&self, op: Op, def: &OpDef) -> bool {
        let module = self.module;
        let is_plain_string = |attr| !matches!(module[attr], AttrData::String { ty: Some(_), .. });
        let only_declared =
            || module.attrs(op).iter().all(|entry| def.declares(&module[entry.0]) && is_plain_string(entry.1));
        let distinct_arguments = || {
            let mut seen = HashSet::default();
            region_arguments(def, &module[op].operands).all(|value| seen.insert(value))
        };
        let fits_dictionary = |name| {
            let mut seen = HashSet::default();
            let pairs = module.attr(op, name).and_then(|pairs| module.as_array(pairs)).unwrap_or_default();
            pairs
                .iter()
                .all(|&pair| module.as_pair(pair).is_some_and(|(key, _)| !module[key].is_empty() && seen.insert(key)))
        };
        match def.syntax {
            Syntax::Generic | Syntax::Kernel => false,
            Syntax::CreateOp | Syntax::Execute | Syntax::CoreExecute | Syntax::BatchFunction => {
                only_declared() && fits_dictionary(OP_ATTRS) && fits_dictionary(OP_FUNC_ATTRS)
            }
            Syntax::Module | Syntax::Function => {
                let is_only_empty = |name| {
                    let all = module.attr(op, name).and_then(|all| module.as_array(all));
                    all.is_some_and(|all| all.iter().all(|&dictionary| dictionary == Attr::EMPTY_DICTIONARY))
                };
                let is_plain = |name| module.attr(op, name).is_none_or(is_plain_string);
                is_plain("sym_name")
                    && is_plain("sym_visibility")
                    && !is_only_empty("arg_attrs")
                    && !is_only_empty("res_attrs")
            }
            Syntax::ParallelCall => only_declared(),
            Syntax::ParallelFor | Syntax::Benchmark => only_declared() && distinct_arguments(),
            Syntax::If | Syntax::Repeat | Syntax::DoAsync => distinct_arguments(),
            _ => true,
        }
    }

    pub(super) fn custom_op(&mut self, op: Op, def: &OpDef, default_dialect: &str) {
        let name = if def.name == ops::BATCH_FUNCTION_2021 { ops::BATCH_FUNCTION } else { &def.name };
        let short = name
            .split_once('.')
            .filter(|(dialect, _)| *dialect == default_dialect || (*dialect == "builtin" && op == self.module.root));
        self.put(short.map_or(name, |(_, short)| short));
        let operands = &self.module[op].operands[..];
        match def.syntax {
            Syntax::Module => self.module_op(op),
            Syntax::Function => self.function_op(op),
            Syntax::CreateOp | Syntax::Execute | Syntax::CoreExecute | Syntax::BatchFunction => self.kernel_op(op, def),
            Syntax::Plain | Syntax::Typed | Syntax::Signature => {
                self.bare_operands(operands);
                self.optional_dictionary(" ", self.module.attrs(op).iter().copied());
                match def.syntax {
                    Syntax::Typed => self.operand_types(operands),
                    Syntax::Signature => self.parenthesised_signature(op, 0, 0),
                    _ => {}
                }
            }
            Syntax::Literal => {
                self.bare_operands(operands);
                let values = def
                    .attributes
                    .iter()
                    .filter_map(|declared| Some((declared.kind, self.module.attr(op, declared.name)?)));
                self.list(" ", values.collect::<Vec<_>>(), Self::literal, "");
                self.optional_dictionary(" ", self.attributes_except(op, |name| def.declares(name)));
            }
            Syntax::If | Syntax::Repeat | Syntax::DoAsync | Syntax::ParallelFor => self.region_op(op, def),
            Syntax::Benchmark => self.benchmark_op(op, def),
            _ => self.calling_op(op, def),
        }
    }

    fn literal(&mut self, (kind, value): (AttrKind, Attr)) {
        match kind {
            AttrKind::Number(_) => drop(self.attr_without_type(value, false)),
            _ => self.attr(value),
        }
    }

    fn attributes_except<F: Fn(&[u8]) -> bool>(
        &self,
        op: Op,
        is_shown_elsewhere: F,
    ) -> impl Iterator<Item = NamedAttr> + use<'a, F> {
        let module = self.module;
        module.attrs(op).iter().copied().filter(move |entry| !is_shown_elsewhere(&module[entry.0]))
    }

    fn bare_operands(&mut self, operands: &[Value]) {
        if !operands.is_empty() {
            self.list(" ", operands.iter().copied(), Self::value, "");
        }
    }

    fn operand_types(&mut self, operands: &[Value]) {
        if !operands.is_empty() {
            self.list(" : ", operands, |printer, &value| printer.ty(printer.module[value].ty), "");
        }
    }

    /// ` : (a) -> (b)`, without the leading operands and results whose types the form implies.
    fn parenthesised_signature(&mut self, op: Op, implied_operands: usize, implied_results: usize) {
        self.list(" : (", self.module.operand_types(op).skip(implied_operands), Self::ty, ")");
        self.list(" -> (", self.module.result_types(op).skip(implied_results), Self::ty, ")");
    }

    /// ` keyword(value)`, if the op has the attribute.
    fn clause(&mut self, op: Op, opening: &str, attribute: &str) {
        if let Some(value) = self.module.attr(op, attribute) {
            self.list(opening, [value], Self::nested_attr, ")");
        }
    }

    fn kernel_op(&mut self, op: Op, def: &OpDef) {
        let module = self.module;
        let (leading, arguments) = module[op].operands.split_at(def.fixed_operands());
        if !leading.is_empty() {
            self.operand_list(leading);
        }
        self.clause(op, " key(", OP_KEY);
        self.clause(op, " cost(", "_tfrt_cost");
        self.clause(op, " device(", "device");
        self.list(" ", module.attr(op, OP_NAME), Self::attr, "");
        if let Some(callee) = module.attr(op, "f") {
            self.list("", [callee], Self::attr, " ");
        }
        self.operand_list(arguments);
        let pairs = |name| module.attr(op, name).and_then(|pairs| module.as_array(pairs)).unwrap_or_default();
        let (attributes, functions) = (pairs(OP_ATTRS), pairs(OP_FUNC_ATTRS));
        // An empty first dictionary is printed when a second follows, or the second would be read as the first.
        let shown = if functions.is_empty() { usize::from(!attributes.is_empty()) } else { 2 };
        for pairs in &[attributes, functions][..shown] {
            self.put(" ");
            self.dictionary(pairs.iter().filter_map(|&pair| module.as_pair(pair)));
        }
        self.clause(op, " num_args(", "num_args");
        match module[op].results.len() - def.fixed_results() {
            0 => {}
            count => write!(self, " : {count}"),
        }
    }

    fn blocked_range(&mut self, operands: &[Value]) {
        for (keyword, &value) in [" ", " to ", " fixed "].into_iter().zip(operands) {
            self.put(keyword);
            self.value(value);
        }
    }

    /// The ops that name functions.
    fn calling_op(&mut self, op: Op, def: &OpDef) {
        let module = self.module;
        let leading = match def.syntax {
            Syntax::CoreCond | Syntax::CoreWhile => def.fixed_operands() - 1,
            _ => def.fixed_operands(),
        };
        let (leading, arguments) = module[op].operands.split_at(leading);
        if def.syntax == Syntax::ParallelCall {
            self.blocked_range(leading)
        } else {
            self.bare_operands(leading)
        }
        let callees =
            def.attributes.iter().filter(|declared| matches!(declared.kind, AttrKind::Symbol | AttrKind::Symbols));
        for callee in callees.clone().filter_map(|declared| module.attr(op, declared.name)) {
            self.put(" ");
            self.attr(callee);
        }
        self.operand_list(arguments);
        let is_while = def.syntax == Syntax::While;
        let is_shown = |name: &[u8]| {
            callees.clone().any(|callee| callee.name.as_bytes() == name) || (is_while && def.declares(name))
        };
        self.optional_dictionary(" ", self.attributes_except(op, is_shown));
        if is_while {
            let overlap = module.attr(op, "parallel_iterations").and_then(|attr| module.as_integer(attr));
            write!(self, " parallel_iterations({})", overlap.unwrap_or(1));
        }
        match def.syntax {
            Syntax::ParallelCall => self.operand_types(arguments),
            Syntax::Call => {
                self.put(" : ");
                self.signature(module.operand_types(op), module.result_types(op));
            }
            _ => self.parenthesised_signature(op, def.fixed_operands(), def.fixed_results()),
        }
    }

    /// The ops whose regions take the operands as arguments, under the same names.
    fn region_op(&mut self, op: Op, def: &OpDef) {
        let module = self.module;
        let (operands, fixed) = (&module[op].operands[..], def.fixed_operands());
        if def.syntax == Syntax::ParallelFor {
            self.blocked_range(operands);
            operands[fixed..].iter().for_each(|&value| self.list(", ", [value], Self::value, ""));
        } else {
            self.bare_operands(operands);
        }
        self.optional_dictionary(" attributes ", module.attrs(op).iter().copied());
        match def.syntax {
            Syntax::If | Syntax::DoAsync => self.parenthesised_signature(op, fixed, 0),
            _ => self.operand_types(&operands[fixed..]),
        }
        self.regions_sharing_names(op, def);
    }

    fn benchmark_op(&mut self, op: Op, def: &OpDef) {
        let module = self.module;
        self.list(" ", module.attr(op, "name"), Self::attr, "");
        self.list("(", module[op].operands.iter().copied(), Self::typed_value, ")");
        let settings = ops::BENCHMARK_SETTINGS.iter().filter_map(|name| Some((name, module.integer(op, name)?)));
        self.list(" ", settings, |printer, (name, number)| write!(printer, "{name} = {number}"), "");
        self.regions_sharing_names(op, def);
    }

    fn regions_sharing_names(&mut self, op: Op, def: &OpDef) {
        let (module, operands) = (self.module, &self.module[op].operands[..]);
        self.put(" ");
        self.separated(" else ", module[op].regions.iter().copied(), |printer, region| {
            for (argument, operand) in module[module[region][0]].arguments.iter().zip(region_arguments(def, operands)) {
                printer.names.values[argument.index()] = printer.names.values[operand.index()];
            }
            printer.region(region, false, "");
        });
    }

    fn module_op(&mut self, op: Op) {
        if let Some(name) = self.module.symbol_name(op) {
            self.list(" ", [name], Self::symbol, "");
        }
        self.optional_dictionary(" attributes ", self.attributes_except(op, |name| name == b"sym_name"));
        self.put(" ");
        self.region(self.module[op].regions[0], false, "builtin");
    }

    fn function_op(&mut self, op: Op) {
        let module = self.module;
        if let Some(visibility) = module.attr(op, "sym_visibility").and_then(|attr| module.as_name(attr)) {
            write!(self, " {}", module.text(visibility));
        }
        self.list(" ", module.symbol_name(op), Self::symbol, "");
        let (inputs, results) = module.signature(op).unwrap_or_default();
        let attributes = |list: &str, index: usize| {
            let dictionary = module
                .attr(op, list)
                .and_then(|all| module.as_array(all))
                .and_then(|all| module.as_dictionary(all[index]));
            dictionary.unwrap_or_default().iter().copied()
        };
        let entry = module.body(op).map(|block| &module[block]);
        let argument = |printer: &mut Self, (index, &ty): (usize, &Type)| {
            match entry {
                Some(entry) => printer.typed_value(entry.arguments[index]),
                None => printer.ty(ty),
            }
            printer.optional_dictionary(" ", attributes("arg_attrs", index));
            if let Some(entry) = entry {
                printer.trailing_location(entry.argument_locations[index], false);
            }
        };
        self.list("(", inputs.iter().enumerate(), argument, ")");
        let result = |printer: &mut Self, (index, &ty): (usize, &Type)| {
            printer.ty(ty);
            printer.optional_dictionary(" ", attributes("res_attrs", index));
        };
        match *results {
            [] => {}
            [only] if attributes("res_attrs", 0).len() == 0 && module.as_signature(only).is_none() => {
                self.list(" -> ", [only], Self::ty, "")
            }
            _ => self.list(" -> (", results.iter().enumerate(), result, ")"),
        }
        let is_shown = |name: &[u8]| {
            matches!(name, b"sym_name" | b"function_type" | b"sym_visibility" | b"arg_attrs" | b"res_attrs")
        };
        self.optional_dictionary(" attributes ", self.attributes_except(op, is_shown));
        if entry.is_some() {
            self.put(" ");
            self.region(module[op].regions[0], false, "func");
        }
    }
}

fn region_arguments(def: &OpDef, operands: &[Value]) -> impl Iterator<Item = Value> {
    operands.iter().enumerate().filter(|(index, _)| def.is_region_argument(*index)).map(|(_, &value)| value)
}
