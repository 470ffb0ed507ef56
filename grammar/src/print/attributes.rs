//! Attributes and locations.

use chainrt_dialect::{Attr, AttrData, Location, LocationData, Name, NamedAttr, Position, Type, TypeData};

use super::Printer;
use super::aliases::Subject;
use crate::{floats, strings};

impl Printer<'_> {
    pub(super) fn attr(&mut self, attr: Attr) {
        if !self.is_full() && !self.alias(Subject::Attr(attr)) {
            self.attr_in_full(attr, false);
        }
    }

    /// An attribute inside an array or a type, where `i64` and `f64` go without saying.
    pub(super) fn nested_attr(&mut self, attr: Attr) {
        if !self.is_full() && !self.alias(Subject::Attr(attr)) {
            self.attr_in_full(attr, true);
        }
    }

    pub(super) fn attr_in_full(&mut self, attr: Attr, is_nested: bool) {
        let ty = self.attr_without_type(attr, is_nested);
        if let Some(ty) = ty {
            self.put(" : ");
            self.ty(ty);
        }
    }

    /// Prints the value, and gives the type that must follow it.
    pub(super) fn attr_without_type(&mut self, attr: Attr, is_nested: bool) -> Option<Type> {
        match &self.module[attr] {
            AttrData::Unit => self.put("unit"),
            &AttrData::Integer { value, ty: Type::I1 } => self.put(if value == 0 { "false" } else { "true" }),
            &AttrData::Integer { value, ty } => {
                self.put(itoa::Buffer::new().format(value));
                return Some(ty).filter(|&ty| !(is_nested && ty == Type::I64));
            }
            AttrData::WideInteger { digits, ty } => {
                self.put(digits);
                return Some(*ty);
            }
            &AttrData::Float { bits, ty } => {
                let is_hex =
                    matches!(self.module[ty], TypeData::Float(kind) if floats::push(&mut self.out, kind, bits));
                return Some(ty).filter(|&ty| !(is_nested && ty == Type::F64 && !is_hex));
            }
            &AttrData::String { value, ty } => {
                self.quoted(value);
                return ty;
            }
            &AttrData::Type(ty) => self.ty(ty),
            AttrData::Array(items) => self.list("[", items.iter().copied(), Self::nested_attr, "]"),
            AttrData::Dictionary(entries) => self.dictionary(entries.iter().copied()),
            AttrData::Symbol(path) => self.separated("::", path.iter().copied(), Self::symbol),
            &(AttrData::Dense { ty, .. }
            | AttrData::DenseStrings { ty, .. }
            | AttrData::DenseResource { ty, .. }
            | AttrData::Sparse { ty, .. }) => {
                self.elements_attr(attr, ty);
                return Some(ty);
            }
            AttrData::DenseArray { element, data } => self.dense_array(*element, data),
            AttrData::AffineMap(text) => write!(self, "affine_map<{text}>"),
            AttrData::IntegerSet(text) => write!(self, "affine_set<{text}>"),
            AttrData::Strided { strides, offset } => {
                self.list("strided<[", strides.iter().copied(), Self::size, "]");
                if *offset != 0 {
                    self.put(", offset: ");
                    self.size(*offset);
                }
                self.put(">");
            }
            &AttrData::Distinct { referenced, .. } => {
                let next = self.distinct_ids.len();
                let id = *self.distinct_ids.entry(attr).or_insert(next);
                write!(self, "distinct[{id}]");
                self.list("<", Some(referenced).filter(|&inner| inner != Attr::UNIT), Self::attr, ">");
            }
            AttrData::Location(_) => self.location_in_full(Subject::Attr(attr)),
            AttrData::Shape(None) => self.put("#corert.shape<*>"),
            AttrData::Shape(Some(sizes)) => {
                self.put("#corert.shape<");
                self.separated(
                    "x",
                    sizes,
                    |printer, &size| if size < 0 { printer.put("?") } else { printer.size(size) },
                );
                self.put(">");
            }
            AttrData::Dialect { text, ty } => {
                write!(self, "#{text}");
                return *ty;
            }
        }
        None
    }

    pub(super) fn symbol(&mut self, name: Name) {
        self.put("@");
        self.identifier(name);
    }

    pub(super) fn dictionary(&mut self, entries: impl IntoIterator<Item = NamedAttr>) {
        let entry = |printer: &mut Self, (name, value): NamedAttr| {
            printer.identifier(name);
            if value != Attr::UNIT {
                printer.put(" = ");
                printer.attr(value);
            }
        };
        self.list("{", entries, entry, "}");
    }

    /// ` loc(...)`, if locations are wanted. That of an argument cannot itself be an alias.
    pub(super) fn trailing_location(&mut self, location: Location, may_be_alias: bool) {
        if self.options.locations {
            self.list(" loc(", [location.into()], if may_be_alias { Self::place } else { Self::place_in_full }, ")");
        }
    }

    pub(super) fn location_in_full(&mut self, subject: Subject) {
        self.list("loc(", [subject], Self::place_in_full, ")");
    }

    fn place(&mut self, subject: Subject) {
        if !self.is_full() && !self.alias(subject) {
            self.place_in_full(subject);
        }
    }

    fn place_in_full(&mut self, subject: Subject) {
        let data = match subject {
            Subject::Position(Position { line, column }) => {
                strings::push_quoted(&mut self.out, self.module.source_name.as_bytes());
                return write!(self, ":{line}:{column}");
            }
            Subject::Attr(attr) if let AttrData::Location(data) = &self.module[attr] => data,
            _ => &LocationData::Unknown,
        };
        let inner = |printer: &mut Self, attr| printer.place(Subject::Attr(attr));
        match *data {
            LocationData::Unknown => self.put("unknown"),
            LocationData::File { file, start, end } => {
                self.quoted(file);
                write!(self, ":{}:{}", start.line, start.column);
                if end.line != start.line {
                    write!(self, " to {}:{}", end.line, end.column);
                } else if end.column != start.column {
                    write!(self, " to :{}", end.column);
                }
            }
            LocationData::Named { name, child } => {
                self.quoted(name);
                if child.is_some() {
                    self.list("(", child, inner, ")");
                }
            }
            LocationData::CallSite { callee, caller } => {
                self.put("callsite(");
                self.separated(" at ", [callee, caller], inner);
                self.put(")");
            }
            LocationData::Fused { metadata, ref parts } => {
                self.put("fused");
                if metadata.is_some() {
                    self.list("<", metadata, Self::attr, ">");
                }
                self.list("[", parts.iter().copied(), inner, "]");
            }
        }
    }
}
