//! MLIR bytecode to IR: the container in its versions 0 to 6, the builtin dialect's encodings, and VHLO.
//!
//! VHLO is the versioned form in which StableHLO is stored. It is read as the StableHLO that it stands for.

mod builtin;
mod cursor;
mod entries;
mod operations;
mod properties;
mod resources;
mod versioned_ops;
mod vhlo;

use chainrt_dialect::limits::MAX_ALIAS_EXPANSION;
use chainrt_dialect::{Module, Name};

use cursor::Cursor;
use entries::Entries;

const MAGIC: &[u8] = b"ML\xEFR";

/// The versions of the container that brought each change.
mod version {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const NESTED_SECTIONS: u64 = 2;
    pub const USE_LIST_ORDERS: u64 = 3;
    pub const OPTIONAL_LOCATIONS: u64 = 4;
    pub const PROPERTIES: u64 = 5;
    pub const LATEST: u64 = 6;
}

mod section {
    pub const STRINGS: usize = 0;
    pub const DIALECTS: usize = 1;
    pub const ENTRIES: usize = 2;
    pub const ENTRY_SIZES: usize = 3;
    pub const IR: usize = 4;
    pub const RESOURCES: usize = 5;
    pub const RESOURCE_SIZES: usize = 6;
    pub const PROPERTIES: usize = 8;
    pub const COUNT: usize = 9;
}

/// Why bytecode cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the bytecode: {message} (at byte {offset})")]
pub struct BytecodeError {
    offset: usize,
    message: String,
}

type Decoded<T> = Result<T, BytecodeError>;

pub fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Reads a file. The result is not verified.
pub fn read(name: &str, bytes: &[u8]) -> Decoded<Module> {
    let mut file = Cursor::new(bytes);
    if file.bytes(MAGIC.len())? != MAGIC {
        return file.fail("the file does not start as MLIR bytecode does");
    }
    let version = file.varint()?;
    if version > version::LATEST {
        return file.fail(format!("its version is {version}, and the latest that is known is {}", version::LATEST));
    }
    file.until_nul()?;
    let mut sections = [None; section::COUNT];
    while !file.is_empty() {
        let (id, data) = file.section()?;
        match sections.get_mut(id) {
            Some(slot @ None) => *slot = Some(data),
            _ => return data.fail(format!("section {id} is unknown, or is there twice")),
        }
    }
    let required = |id: usize| sections[id].map_or_else(|| file.fail(format!("section {id} is missing")), Ok);
    let mut reader = Reader {
        module: Module::new(name),
        version,
        strings: strings(required(section::STRINGS)?)?,
        dialects: Vec::new(),
        op_names: Vec::new(),
        entries: Entries::new(bytes.len().saturating_mul(16).saturating_add(MAX_ALIAS_EXPANSION)),
        properties: match sections[section::PROPERTIES] {
            Some(mut blobs) => blobs.list(Cursor::blob)?,
            None => Vec::new(),
        },
        resource_keys: Vec::new(),
    };
    reader.read_dialects(required(section::DIALECTS)?)?;
    reader.index_entries(required(section::ENTRY_SIZES)?, required(section::ENTRIES)?)?;
    if let Some(sizes) = sections[section::RESOURCE_SIZES] {
        reader.read_resources(sizes, required(section::RESOURCES)?)?;
    }
    reader.read_ir(required(section::IR)?, bytes.len())?;
    Ok(reader.module)
}

/// The lengths come first, and from the last string to the first. Each counts a final NUL.
fn strings(mut section: Cursor<'_>) -> Decoded<Vec<&[u8]>> {
    let lengths = section.list(Cursor::size)?;
    lengths.iter().rev().map(|&length| Ok(&section.bytes(length)?[..length.saturating_sub(1)])).collect()
}

#[derive(Clone, Copy)]
struct OpName<'b> {
    dialect: &'b [u8],
    name: &'b [u8],
    /// Whether the writer knew the op, and so wrote its properties in the op's own way.
    is_registered: bool,
}

struct Reader<'b> {
    module: Module,
    version: u64,
    strings: Vec<&'b [u8]>,
    dialects: Vec<&'b [u8]>,
    op_names: Vec<OpName<'b>>,
    entries: Entries<'b>,
    properties: Vec<Cursor<'b>>,
    /// The keys of the dialects' resources, by which attributes refer to them.
    resource_keys: Vec<Name>,
}

impl<'b> Reader<'b> {
    fn read_dialects(&mut self, mut section: Cursor<'b>) -> Decoded<()> {
        for _ in 0..section.count()? {
            let (index, has_version) = section.flagged_if(self.version >= version::DIALECT_VERSIONS)?;
            self.dialects.push(section.item(&self.strings, index, "string")?);
            if has_version {
                section.section()?;
            }
        }
        if self.version >= version::OPTIONAL_LOCATIONS {
            section.varint()?;
        }
        while !section.is_empty() {
            let dialect = section.pick(&self.dialects, "dialect")?;
            for _ in 0..section.count()? {
                let (index, is_registered) = section.flagged_if(self.version >= version::PROPERTIES)?;
                self.op_names.push(OpName {
                    dialect,
                    name: section.item(&self.strings, index, "string")?,
                    is_registered,
                });
            }
        }
        Ok(())
    }

    fn string(&mut self, cursor: &mut Cursor<'b>) -> Decoded<Name> {
        let bytes = cursor.pick(&self.strings, "string")?;
        self.entries.spend(cursor, bytes.len())?;
        Ok(self.module.intern_name(bytes))
    }

    /// A count, and that many items.
    fn list<T>(
        &mut self,
        cursor: &mut Cursor<'b>,
        item: fn(&mut Self, &mut Cursor<'b>) -> Decoded<T>,
    ) -> Decoded<Vec<T>> {
        cursor.list(|cursor| item(self, cursor))
    }
}
