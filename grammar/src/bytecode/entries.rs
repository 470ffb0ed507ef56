//! The tables of attributes and types. An entry may refer to later ones, so each is decoded when it is first used.

use chainrt_dialect::limits::MAX_NESTING;
use chainrt_dialect::{Attr, AttrData, Type};

use super::{Cursor, Decoded, Reader};
use crate::parse_attribute;
use crate::stablehlo::opaque;

/// Text gives a location an alias, so a use of one costs far less than its size.
const LOCATION_DISCOUNT: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Table {
    Attributes,
    Types,
}

#[derive(Clone, Copy)]
struct Entry<'b> {
    dialect: &'b [u8],
    data: Cursor<'b>,
    /// Whether the data is in the dialect's own encoding, and not text.
    is_encoded: bool,
    /// A type is held as its attribute.
    decoded: Option<(Attr, Extent)>,
}

/// What an entry amounts to with all that it refers to. A few bytes can stand for far more than any real file has.
#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    depth: usize,
}

pub(super) struct Entries<'b> {
    tables: [Vec<Entry<'b>>; 2],
    /// The extent so far of the entry that is being decoded, or else of the file.
    used: Extent,
    /// How many entries are being decoded, each for the last.
    open: usize,
    max_size: usize,
}

impl Entries<'_> {
    pub fn new(max_size: usize) -> Self {
        Self { tables: Default::default(), used: Extent::default(), open: 0, max_size }
    }

    pub fn spend(&mut self, cursor: &Cursor<'_>, size: usize) -> Decoded<()> {
        self.used.size = self.used.size.saturating_add(size);
        if self.used.size > self.max_size {
            return cursor
                .fail(format!("its attributes and types expand to more than the limit of {} bytes", self.max_size));
        }
        Ok(())
    }
}

impl<'b> Reader<'b> {
    pub(super) fn index_entries(&mut self, mut sizes: Cursor<'b>, mut data: Cursor<'b>) -> Decoded<()> {
        let counts = [sizes.count()?, sizes.count()?];
        for (table, count) in self.entries.tables.iter_mut().zip(counts) {
            while table.len() < count {
                let dialect = sizes.pick(&self.dialects, "dialect")?;
                for _ in 0..sizes.count()? {
                    let (size, is_encoded) = sizes.flagged()?;
                    table.push(Entry { dialect, data: data.part(size)?, is_encoded, decoded: None });
                }
            }
        }
        Ok(())
    }

    pub(super) fn attribute(&mut self, cursor: &mut Cursor<'b>) -> Decoded<Attr> {
        let index = cursor.size()?;
        self.attribute_at(cursor, index)
    }

    pub(super) fn attribute_at(&mut self, cursor: &Cursor<'b>, index: usize) -> Decoded<Attr> {
        self.entry(cursor, Table::Attributes, index)
    }

    pub(super) fn location(&mut self, cursor: &mut Cursor<'b>) -> Decoded<Attr> {
        let before = self.entries.used.size;
        let attr = self.attribute(cursor)?;
        if self.entries.open == 0 {
            self.entries.used.size = before + (self.entries.used.size - before) / LOCATION_DISCOUNT;
        }
        if !matches!(self.module[attr], AttrData::Location(_)) {
            return cursor.fail("another attribute stands where a location should");
        }
        Ok(attr)
    }

    pub(super) fn ty(&mut self, cursor: &mut Cursor<'b>) -> Decoded<Type> {
        let index = cursor.size()?;
        self.type_at(cursor, index)
    }

    pub(super) fn type_at(&mut self, cursor: &Cursor<'b>, index: usize) -> Decoded<Type> {
        let attr = self.entry(cursor, Table::Types, index)?;
        self.module.as_type(attr).ok_or_else(|| cursor.error("an attribute stands where a type should"))
    }

    fn entry(&mut self, cursor: &Cursor<'b>, table: Table, index: usize) -> Decoded<Attr> {
        let noun = if table == Table::Types { "type" } else { "attribute" };
        let entry = cursor.item(&self.entries.tables[table as usize], index, noun)?;
        let too_deep =
            || cursor.fail(format!("{noun}s refer to themselves, or nest deeper than the limit of {MAX_NESTING}"));
        let (attr, extent) = match entry.decoded {
            Some(known) => known,
            None if self.entries.open >= MAX_NESTING => return too_deep(),
            None => {
                let outer = std::mem::replace(&mut self.entries.used, Extent { size: entry.data.rest.len(), depth: 0 });
                self.entries.open += 1;
                let attr = self.decode(entry, table, noun)?;
                self.entries.open -= 1;
                let decoded = (attr, std::mem::replace(&mut self.entries.used, outer));
                self.entries.tables[table as usize][index].decoded = Some(decoded);
                decoded
            }
        };
        if extent.depth >= MAX_NESTING {
            return too_deep();
        }
        self.entries.used.depth = self.entries.used.depth.max(extent.depth + 1);
        self.entries.spend(cursor, extent.size)?;
        Ok(attr)
    }

    fn decode(&mut self, entry: Entry<'b>, table: Table, noun: &str) -> Decoded<Attr> {
        let Entry { dialect, mut data, is_encoded, .. } = entry;
        if !is_encoded {
            let text = String::from_utf8_lossy(data.until_nul()?);
            return parse_attribute(&mut self.module, &text)
                .map_err(|why| data.error(format!("in an {noun}'s text: {why}")));
        }
        let code = data.varint()?;
        let decoded = match (dialect, table) {
            (b"builtin", Table::Attributes) => self.builtin_attribute(code, &mut data)?,
            (b"vhlo", Table::Attributes) => self.vhlo_attribute(code, &mut data)?,
            (b"builtin", Table::Types) => AttrData::Type(self.builtin_type(code, &mut data)?),
            (b"vhlo", Table::Types) => AttrData::Type(self.vhlo_type(code, &mut data)?),
            // A sharding means nothing on one machine.
            (b"sdy", Table::Attributes) => return Ok(opaque(&mut self.module, "sdy.elided")),
            _ => return Err(own_encoding(&data, dialect, &format!("{noun}s"))),
        };
        Ok(self.module.intern_attr(decoded))
    }
}

/// The error for something that only its dialect's C++ code can read.
pub(super) fn own_encoding(cursor: &Cursor<'_>, dialect: &[u8], things: &str) -> super::BytecodeError {
    let advice = match dialect {
        b"stablehlo" | b"chlo" => "write a portable artifact, as `jax.export` does, or text",
        _ => "print it as text with the tools that wrote it",
    };
    let dialect = dialect.escape_ascii();
    cursor.error(format!("it has {things} in the private encoding of the dialect '{dialect}'; {advice}"))
}
