//! A `.crt` file to IR. Nothing in the file is trusted: checksums catch damage, and the rest is checked as it is read.

use chainrt_dialect::limits::{MAX_ALIAS_EXPANSION, MAX_NESTING, MAX_RESULTS};
use chainrt_dialect::{
    Attr, AttrData, Blob, Block, Location, LocationData, Module, Name, NewOp, Op, Position, Resource, Type, Value,
};
use prost::Message;

use super::schema::{self, Kind, Metadata};
use super::{ALIGNMENT, HEADER_LEN, MAGIC, VERSION, checksum};
use crate::StaticShape;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the compiled program is cut short: it has {found} of {wanted} bytes")]
    Truncated { found: usize, wanted: u64 },
    #[error(
        "the compiled program has the format version {0}, but this chainrt reads only version {VERSION}; use a newer chainrt"
    )]
    Version(u32),
    #[error("the compiled program is damaged: {0}")]
    Damaged(String),
}

type Read<T> = Result<T, ReadError>;

fn damaged(cause: impl Into<String>) -> ReadError {
    ReadError::Damaged(cause.into())
}

fn entry<T: Clone>(table: &[T], index: u32, noun: &str) -> Read<T> {
    table.get(index as usize).cloned().ok_or_else(|| damaged(format!("there is no {noun} {index}")))
}

/// The result is not verified. Its constants are parts of `file`.
pub fn read(file: &Blob) -> Read<Module> {
    let (metadata, metadata_end) = read_metadata(file)?;
    let mut decoder = Decoder {
        module: Module::new(&*metadata.source_name),
        blobs: read_blobs(file, &metadata.blobs, metadata_end)?,
        names: Vec::new(),
        types: Vec::new(),
        attributes: Vec::new(),
        values: Vec::new(),
        uses: Vec::new(),
        operations: metadata.operations.iter(),
        blocks: metadata.blocks.iter(),
        expansion_left: MAX_ALIAS_EXPANSION + 64 * file.len(),
    };
    decoder.tables(&metadata)?;
    decoder.module.root = decoder.operation(&[], 0)?;
    if decoder.operations.len() + decoder.blocks.len() > 0
        || !decoder.module.is(decoder.module.root, chainrt_dialect::ops::MODULE)
    {
        return Err(damaged("its ops do not form one module"));
    }
    for (op, operands) in std::mem::take(&mut decoder.uses) {
        decoder.module[op].operands =
            operands.iter().map(|&index| entry(&decoder.values, index, "value")).collect::<Read<_>>()?;
    }
    Ok(decoder.module)
}

/// Reads the metadata, and gives the offset at which it ends.
fn read_metadata(file: &[u8]) -> Read<(Metadata, usize)> {
    let (header, rest) = file
        .split_at_checked(HEADER_LEN)
        .ok_or(ReadError::Truncated { found: file.len(), wanted: HEADER_LEN as u64 })?;
    let field =
        |range: std::ops::Range<usize>| header[range].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    if header[..8] != MAGIC {
        return Err(damaged("its signature is altered, as by a transfer in text mode"));
    }
    if field(8..12) != u64::from(VERSION) {
        return Err(ReadError::Version(field(8..12) as u32));
    }
    let (metadata, file_len) = (usize::try_from(field(16..24)).ok().and_then(|len| rest.get(..len)), field(24..32));
    match metadata {
        Some(metadata) if u64::from(checksum(header, metadata)) != field(12..16) => {
            Err(damaged("the checksum of its metadata is wrong"))
        }
        _ if file_len > file.len() as u64 => Err(ReadError::Truncated { found: file.len(), wanted: file_len }),
        _ if file_len < file.len() as u64 => {
            Err(damaged(format!("{} bytes follow its end", file.len() as u64 - file_len)))
        }
        Some(metadata) => {
            Ok((Metadata::decode(metadata).map_err(|error| damaged(error.to_string()))?, HEADER_LEN + metadata.len()))
        }
        None => Err(damaged("its metadata is longer than the file")),
    }
}

fn read_blobs(file: &Blob, entries: &[schema::BlobEntry], mut end: usize) -> Read<Vec<Blob>> {
    let read = |(index, entry): (usize, &schema::BlobEntry)| {
        let start = end.next_multiple_of(ALIGNMENT);
        let blob = usize::try_from(entry.len).ok().and_then(|len| file.part(start..start.checked_add(len)?));
        let blob = blob.ok_or_else(|| damaged(format!("constant {index} lies outside the file")))?;
        let mut hasher = crc32fast::Hasher::new();
        blob.scan(|piece| hasher.update(piece));
        if file[end..start].iter().any(|&byte| byte != 0) || hasher.finalize() != entry.checksum {
            return Err(damaged(format!("the checksum of constant {index}, at byte {start}, is wrong")));
        }
        end = start + blob.len();
        Ok(blob)
    };
    entries.iter().enumerate().map(read).collect()
}

/// An attribute, with the nesting and the length that it would have as text, which the limits on text apply to.
#[derive(Clone, Copy)]
struct Measured {
    attr: Attr,
    depth: usize,
    length: usize,
}

struct Decoder<'a> {
    module: Module,
    blobs: Vec<Blob>,
    names: Vec<Name>,
    types: Vec<Type>,
    attributes: Vec<Measured>,
    values: Vec<Value>,
    /// Each op's operands, which are resolved once all values exist.
    uses: Vec<(Op, &'a [u32])>,
    operations: std::slice::Iter<'a, schema::Operation>,
    blocks: std::slice::Iter<'a, schema::Block>,
    expansion_left: usize,
}

impl<'a> Decoder<'a> {
    fn tables(&mut self, metadata: &Metadata) -> Read<()> {
        self.names = metadata.names.iter().map(|name| self.module.intern_name(name)).collect();
        for text in &metadata.types {
            let attr = crate::parse_attribute(&mut self.module, text).map_err(damaged)?;
            self.types.push(self.module.as_type(attr).ok_or_else(|| damaged("a type is not one"))?);
        }
        for stored in &metadata.attributes {
            let measured = self.attribute(stored)?;
            self.attributes.push(measured);
        }
        metadata.resources.iter().try_for_each(|stored| self.resource(stored))
    }

    fn name(&self, index: u32) -> Read<Name> {
        entry(&self.names, index, "name")
    }

    fn attribute(&mut self, stored: &schema::Attribute) -> Read<Measured> {
        let (depth, length) = (std::cell::Cell::new(0), std::cell::Cell::new(4 + stored.text.len()));
        let part = |&index: &u32| {
            let part = entry(&self.attributes, index, "attribute")?;
            depth.set(depth.get().max(part.depth + 1));
            // As in text, shared locations are not written out.
            length.update(|length| length.saturating_add(if self.is_location(part.attr) { 8 } else { part.length }));
            Ok(part.attr)
        };
        let place = |index: &u32| {
            Some(part(index)?).filter(|&attr| self.is_location(attr)).ok_or_else(|| damaged("a location is not one"))
        };
        let name = |index: u32| {
            self.name(index).inspect(|&name| length.update(|length| length.saturating_add(self.module[name].len())))
        };
        let data = match (Kind::try_from(stored.kind).map_err(|error| damaged(error.to_string()))?, &stored.parts[..]) {
            (Kind::Text, []) => {
                let attr = crate::parse_attribute(&mut self.module, &stored.text).map_err(damaged)?;
                return Ok(Measured { attr, depth: 0, length: length.get() });
            }
            (Kind::Integer, []) => AttrData::Integer { value: stored.number.into(), ty: Type::I64 },
            (Kind::String, &[value]) => AttrData::String { value: name(value)?, ty: None },
            (Kind::Array, items) => AttrData::Array(items.iter().map(part).collect::<Read<_>>()?),
            (Kind::Dictionary, entries) if entries.len().is_multiple_of(2) => {
                let entries: Box<[_]> =
                    entries.chunks(2).map(|pair| Ok((name(pair[0])?, part(&pair[1])?))).collect::<Read<_>>()?;
                let keys = entries.iter().map(|entry| &self.module[entry.0]);
                if !std::iter::once(&[][..]).chain(keys).is_sorted_by(|a, b| a < b) {
                    return Err(damaged("a dictionary is not sorted"));
                }
                AttrData::Dictionary(entries)
            }
            (Kind::Dense, &[ty, blob]) => {
                self.dense(entry(&self.types, ty, "type")?, entry(&self.blobs, blob, "constant")?)?
            }
            (Kind::Distinct, [referenced]) => {
                AttrData::Distinct { id: stored.number.cast_unsigned(), referenced: part(referenced)? }
            }
            (Kind::NamedLocation, [own, child @ ..]) if child.len() <= 1 => AttrData::Location(LocationData::Named {
                name: name(*own)?,
                child: child.first().map(place).transpose()?,
            }),
            (Kind::CallSite, [callee, caller]) => {
                AttrData::Location(LocationData::CallSite { callee: place(callee)?, caller: place(caller)? })
            }
            (Kind::FusedLocation, all @ [first, rest @ ..]) => {
                let (metadata, parts) = if stored.number == 1 { (Some(part(first)?), rest) } else { (None, all) };
                AttrData::Location(LocationData::Fused {
                    metadata,
                    parts: parts.iter().map(place).collect::<Read<_>>()?,
                })
            }
            (Kind::FileLocation, &[file, line, column, end_line, end_column]) => {
                let (start, end) = (Position { line, column }, Position { line: end_line, column: end_column });
                AttrData::Location(LocationData::File { file: name(file)?, start, end })
            }
            (kind, _) => {
                return Err(damaged(format!("an attribute of the kind {kind:?} has the wrong number of parts")));
            }
        };
        // The dictionaries and arrays that custom forms imply are a few levels that the text did not have.
        if depth.get() > MAX_NESTING + 4 {
            return Err(damaged("its attributes are nested too deeply"));
        }
        Ok(Measured { attr: self.module.intern_attr(data), depth: depth.get(), length: length.get() })
    }

    fn is_location(&self, attr: Attr) -> bool {
        matches!(self.module[attr], AttrData::Location(_))
    }

    fn dense(&self, ty: Type, data: Blob) -> Read<AttrData> {
        match StaticShape::of(&self.module, ty).and_then(|shape| Some((shape.count, shape.element_size(&self.module)?)))
        {
            Some((count, size)) if data.len() == size || Some(data.len()) == count.checked_mul(size) => {
                Ok(AttrData::Dense { ty, data })
            }
            _ => Err(damaged("a constant does not have the size of its type")),
        }
    }

    /// An attribute that an op or an argument has.
    fn used(&mut self, index: u32) -> Read<Attr> {
        let Measured { attr, length, .. } = entry(&self.attributes, index, "attribute")?;
        self.expansion_left =
            self.expansion_left.checked_sub(length).ok_or_else(|| damaged("its attributes expand without bound"))?;
        Ok(attr)
    }

    fn location(&mut self, stored: &schema::Location) -> Read<Location> {
        match stored.stated.map(|index| self.used(index)).transpose()? {
            Some(stated) if !self.is_location(stated) => Err(damaged("a location is not one")),
            stated => Ok(Location { position: Position { line: stored.line, column: stored.column }, stated }),
        }
    }

    /// `siblings` are the blocks of the enclosing region.
    fn operation(&mut self, siblings: &[Block], depth: usize) -> Read<Op> {
        let stored = self.operations.next().ok_or_else(|| damaged("an op is missing"))?;
        if depth > MAX_NESTING + 1 || stored.result_types.len() > MAX_RESULTS {
            return Err(damaged("an op is nested too deeply, or has too many results"));
        }
        let mut new = NewOp::new(self.name(stored.name)?, self.location(&stored.location)?);
        let attributes = self.used(stored.attributes)?;
        new.attributes = self
            .module
            .as_dictionary(attributes)
            .ok_or_else(|| damaged("an op's attributes are no dictionary"))?
            .to_vec();
        new.properties = stored.properties.map(|index| self.used(index)).transpose()?;
        new.result_types =
            stored.result_types.iter().map(|&index| entry(&self.types, index, "type")).collect::<Read<_>>()?;
        new.successors = stored.successors.iter().map(|&index| entry(siblings, index, "block")).collect::<Read<_>>()?;
        for &count in &stored.regions {
            if count as usize > self.blocks.len() {
                return Err(damaged("a block is missing"));
            }
            let blocks: Vec<Block> = (0..count).map(|_| self.module.create_block()).collect();
            blocks.iter().try_for_each(|&block| self.block(block, &blocks, depth))?;
            new.regions.push(self.module.create_region(blocks));
        }
        let op = self.module.create_op(new);
        for (result, &name) in self.module[op].results.iter().zip(&stored.result_names) {
            self.module[result].name = Some(self.name(name)?);
        }
        self.values.extend(self.module[op].results.iter());
        self.uses.push((op, &stored.operands));
        Ok(op)
    }

    fn block(&mut self, block: Block, siblings: &[Block], depth: usize) -> Read<()> {
        let stored = self.blocks.next().ok_or_else(|| damaged("a block is missing"))?;
        for argument in &stored.arguments {
            let location = self.location(&argument.location)?;
            let value = self.module.add_argument(block, entry(&self.types, argument.ty, "type")?, location);
            self.module[value].name = argument.name.map(|name| self.name(name)).transpose()?;
            self.values.push(value);
        }
        for _ in 0..stored.operation_count {
            let op = self.operation(siblings, depth + 1)?;
            self.module[block].ops.push(op);
        }
        Ok(())
    }

    fn resource(&mut self, stored: &schema::Resource) -> Read<()> {
        let resource = match (stored.blob, stored.string) {
            (Some(blob), _) => {
                Resource::Blob { alignment: stored.alignment, data: entry(&self.blobs, blob, "constant")? }
            }
            (None, Some(string)) => Resource::String(self.name(string)?),
            (None, None) => Resource::Bool(stored.boolean),
        };
        let key = self.name(stored.key)?;
        match stored.group.map(|group| self.name(group)).transpose()? {
            Some(group) => self.module.external_resources.entry(group).or_default().insert(key, resource),
            None => self.module.resources.insert(key, resource),
        };
        Ok(())
    }
}
