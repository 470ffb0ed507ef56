//! Operations in the generic form, and the regions and blocks of every form.

use chainrt_dialect::ops::{self, Syntax};
use chainrt_dialect::{Block, NamedAttr, Op, Region, Value};
use foldhash::HashMap;

use super::Printer;
use crate::strings;

impl Printer<'_> {
    /// `default_dialect` is the one whose name the enclosing op lets a custom form leave out.
    pub(super) fn operation(&mut self, op: Op, default_dialect: &str) {
        self.result_names(op);
        match self.module[op].def.filter(|def| !self.options.generic && self.has_faithful_custom_form(op, def)) {
            Some(def) => self.custom_op(op, def, default_dialect),
            None => self.generic_op(op),
        }
        self.trailing_location(self.module[op].location, true);
    }

    fn generic_op(&mut self, op: Op) {
        let (module, operation) = (self.module, &self.module[op]);
        let is_2021_batch = module.is(op, ops::BATCH_FUNCTION_2021);
        strings::push_quoted(
            &mut self.out,
            if is_2021_batch { ops::BATCH_FUNCTION.as_bytes() } else { &module[operation.name] },
        );
        self.operand_list(&operation.operands);
        if !operation.successors.is_empty() {
            self.list("[", operation.successors.iter().copied(), Self::block_name, "]");
        }
        let def = operation.def.filter(|def| def.syntax != Syntax::Kernel);
        let is_property = |entry: &NamedAttr| def.is_some_and(|def| def.declares(&module[entry.0]));
        let entries = module.attrs(op).iter().copied();
        if let Some(properties) = operation.properties {
            self.list(" <", [properties], Self::attr, ">");
        } else if entries.clone().any(|entry| is_property(&entry)) {
            self.list(" <", [entries.clone().filter(is_property)], Self::dictionary, ">");
        }
        if !operation.regions.is_empty() {
            self.list(" (", operation.regions.iter().copied(), |printer, region| printer.region(region, true, ""), ")");
        }
        self.optional_dictionary(" ", entries.filter(|entry| !is_property(entry)));
        self.put(" : ");
        self.signature(module.operand_types(op), module.result_types(op));
    }

    pub(super) fn operand_list(&mut self, values: &[Value]) {
        self.list("(", values.iter().copied(), Self::value, ")");
    }

    /// `lead` and the dictionary, or nothing if it is empty.
    pub(super) fn optional_dictionary(&mut self, lead: &str, entries: impl Iterator<Item = NamedAttr>) {
        let mut entries = entries.peekable();
        if entries.peek().is_some() {
            self.put(lead);
            self.dictionary(entries);
        }
    }

    /// A custom form prints the first block's arguments itself, and passes `false` for `with_entry_header`.
    pub(super) fn region(&mut self, region: Region, with_entry_header: bool, default_dialect: &str) {
        let module = self.module;
        let mut predecessors = HashMap::<Block, Vec<Block>>::default();
        for &block in module[region].iter().filter(|_| module[region].len() > 1) {
            for &successor in module[block].ops.last().into_iter().flat_map(|&op| &module[op].successors) {
                predecessors.entry(successor).or_default().push(block);
            }
        }
        self.put("{");
        for (index, &block) in module[region].iter().enumerate() {
            if index > 0 {
                self.block_header(block);
                self.predecessor_comment(predecessors.get(&block).map_or(&[], |blocks| blocks));
            } else if with_entry_header && (module[block].ops.is_empty() || !module[block].arguments.is_empty()) {
                self.block_header(block);
            }
            self.indent += 2;
            for &op in &module[block].ops {
                self.new_line();
                self.operation(op, default_dialect);
            }
            self.indent -= 2;
        }
        self.new_line();
        self.put("}");
    }

    fn block_header(&mut self, block: Block) {
        self.new_line();
        self.block_name(block);
        let data = &self.module[block];
        if !data.arguments.is_empty() {
            let argument = |printer: &mut Self, (&value, &location)| {
                printer.typed_value(value);
                printer.trailing_location(location, false);
            };
            self.list("(", data.arguments.iter().zip(&data.argument_locations), argument, ")");
        }
        self.put(":");
    }

    pub(super) fn typed_value(&mut self, value: Value) {
        self.value(value);
        self.put(": ");
        self.ty(self.module[value].ty);
    }

    fn predecessor_comment(&mut self, predecessors: &[Block]) {
        match predecessors.len() {
            0 => self.put("  // no predecessors"),
            1 => self.put("  // pred: "),
            count => write!(self, "  // {count} preds: "),
        }
        self.separated(", ", predecessors.iter().copied(), Self::block_name);
    }
}
