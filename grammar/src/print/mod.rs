//! IR to text. The generic form is byte for byte what `mlir-opt` prints.

mod aliases;
mod attributes;
mod custom;
mod elements;
mod names;
mod operations;
mod types;

use std::fmt::{self, Write as _};
use std::io;

use chainrt_dialect::{Attr, Module, Name, Resource, Type};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::strings;

/// How a module is printed. The default is the custom forms, without locations.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PrintOptions {
    /// Prints every op in MLIR's generic form, which any MLIR tool reads.
    pub generic: bool,
    /// Prints the location of every op and argument.
    pub locations: bool,
    /// Leaves out the data of constants with more elements than this. Such a program no longer runs.
    pub elide_larger_than: Option<usize>,
    /// Gives values the names that they had in the source, where MLIR would number them.
    pub source_names: bool,
    /// Writes locations and affine maps where they are used, and defines no aliases.
    pub local_scope: bool,
}

/// Prints a verified module.
pub fn print(module: &Module, options: &PrintOptions, sink: &mut dyn io::Write) -> io::Result<()> {
    let mut printer = Printer::new(module, options, sink);
    printer.names = names::Names::assign(module, options.generic);
    if options.source_names {
        printer.names.assign_from_source(module);
    }
    if !options.local_scope {
        printer.aliases = aliases::Aliases::collect(module, options);
    }
    printer.alias_definitions(false);
    printer.operation(module.root, "");
    printer.put("\n");
    printer.alias_definitions(true);
    printer.file_metadata();
    printer.flush();
    printer.outcome
}

/// A type as a message shows it.
pub fn spell_type(module: &Module, ty: Type) -> String {
    spell(module, |printer| printer.ty(ty))
}

/// An attribute as a message shows it: cut short if it is long.
pub fn spell_attr(module: &Module, attr: Attr) -> String {
    spell(module, |printer| printer.attr(attr))
}

/// A type in full, without aliases.
pub fn type_text(module: &Module, ty: Type) -> String {
    in_full(module, |printer| printer.ty(ty))
}

/// An attribute in full, without aliases.
pub fn attribute_text(module: &Module, attr: Attr) -> String {
    in_full(module, |printer| printer.attr(attr))
}

fn in_full(module: &Module, print: impl FnOnce(&mut Printer<'_>)) -> String {
    let (options, mut text) = (PrintOptions::default(), Vec::new());
    let mut printer = Printer::new(module, &options, &mut text);
    print(&mut printer);
    printer.flush();
    String::from_utf8_lossy(&text).into_owned()
}

fn spell(module: &Module, print: impl FnOnce(&mut Printer<'_>)) -> String {
    let (options, mut sink) = (PrintOptions { elide_larger_than: Some(16), ..PrintOptions::default() }, io::sink());
    let mut printer = Printer::new(module, &options, &mut sink);
    printer.length_limit = 400;
    print(&mut printer);
    if printer.is_full() {
        printer.out.truncate(printer.out.floor_char_boundary(printer.length_limit));
        printer.out.push_str("...");
    }
    printer.out
}

struct Printer<'a> {
    module: &'a Module,
    options: &'a PrintOptions,
    out: String,
    sink: &'a mut dyn io::Write,
    /// The first failure of the sink. Nothing is written after it.
    outcome: io::Result<()>,
    /// Past this length of `out`, types and attributes are skipped.
    length_limit: usize,
    indent: usize,
    names: names::Names,
    aliases: aliases::Aliases,
    /// `distinct` attributes are numbered as they appear.
    distinct_ids: HashMap<Attr, usize>,
    used_resources: IndexSet<Name>,
}

impl<'a> Printer<'a> {
    fn new(module: &'a Module, options: &'a PrintOptions, sink: &'a mut dyn io::Write) -> Self {
        Self {
            module,
            options,
            out: String::new(),
            sink,
            outcome: Ok(()),
            length_limit: usize::MAX,
            indent: 0,
            names: names::Names::default(),
            aliases: aliases::Aliases::default(),
            distinct_ids: HashMap::default(),
            used_resources: IndexSet::new(),
        }
    }

    fn put(&mut self, text: &str) {
        self.out.push_str(text);
    }

    /// Makes `write!(self, ...)` work, with no result to handle.
    fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        let _ = self.out.write_fmt(arguments);
    }

    fn is_full(&self) -> bool {
        self.out.len() > self.length_limit
    }

    fn flush(&mut self) {
        if self.outcome.is_ok() {
            self.outcome = self.sink.write_all(self.out.as_bytes());
        }
        self.out.clear();
    }

    fn flush_if_large(&mut self) {
        if self.out.len() >= 1 << 16 && !self.is_full() {
            self.flush();
        }
    }

    fn new_line(&mut self) {
        self.flush_if_large();
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n(' ', self.indent));
    }

    fn separated<T>(
        &mut self,
        separator: &str,
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T),
    ) {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.put(separator);
            }
            print(self, item);
        }
    }

    /// Items with commas between them, inside `open` and `close`.
    fn list<T>(
        &mut self,
        open: &str,
        items: impl IntoIterator<Item = T>,
        print: impl FnMut(&mut Self, T),
        close: &str,
    ) {
        self.put(open);
        self.separated(", ", items, print);
        self.put(close);
    }

    fn quoted(&mut self, name: Name) {
        strings::push_quoted(&mut self.out, &self.module[name]);
    }

    fn identifier(&mut self, name: Name) {
        strings::push_identifier(&mut self.out, &self.module[name]);
    }

    fn file_metadata(&mut self) {
        let module = self.module;
        let used: Vec<_> = self.used_resources.iter().filter_map(|key| module.resources.get_key_value(key)).collect();
        let external: Vec<_> = module.external_resources.iter().filter(|group| !group.1.is_empty()).collect();
        if used.is_empty() && external.is_empty() {
            return;
        }
        self.put("\n{-#\n");
        if !used.is_empty() {
            self.put("  dialect_resources: {\n    builtin");
            self.resource_group(used);
            self.put(if external.is_empty() { "\n  }" } else { "\n  },\n" });
        }
        if !external.is_empty() {
            self.put("  external_resources: {\n    ");
            self.separated(",\n    ", external, |printer, (&owner, entries)| {
                printer.identifier(owner);
                printer.resource_group(entries);
            });
            self.put("\n  }");
        }
        self.put("\n#-}\n");
    }

    fn resource_group<'r>(&mut self, entries: impl IntoIterator<Item = (&'r Name, &'r Resource)>) {
        self.put(": {\n      ");
        self.separated(",\n      ", entries, |printer, (&key, resource)| {
            printer.identifier(key);
            printer.put(": ");
            match resource {
                Resource::Blob { alignment, data } => printer.hex(&[&alignment.to_le_bytes(), data]),
                Resource::Bool(value) => write!(printer, "{value}"),
                Resource::String(value) => printer.quoted(*value),
            }
        });
        self.put("\n    }");
    }
}
