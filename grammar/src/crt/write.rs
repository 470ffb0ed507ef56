//! IR to a `.crt` file. The same module always gives the same bytes.

use std::io::{self, Write};

use chainrt_dialect::{
    Attr, AttrData, Blob, Block, Location, LocationData, Module, Name, NamedAttr, Op, Resource, Type, Value,
};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::schema::{self, Kind, Metadata};
use super::{ALIGNMENT, HEADER_LEN, MAGIC, VERSION, checksum};
use crate::attribute_text;

struct Encoder<'a> {
    module: &'a Module,
    metadata: Metadata,
    names: IndexSet<Name, RandomState>,
    types: IndexSet<Type, RandomState>,
    blobs: IndexSet<Blob, RandomState>,
    attributes: HashMap<Attr, u32>,
    values: HashMap<Value, u32>,
    positions: HashMap<Block, u32>,
}

pub fn write(module: &Module, out: &mut dyn Write) -> io::Result<()> {
    let (metadata, blobs) = Encoder::encode(module);
    let metadata = metadata.encode_to_vec();
    let file_len =
        blobs.iter().fold(HEADER_LEN + metadata.len(), |end, blob| end.next_multiple_of(ALIGNMENT) + blob.len());
    let mut header = [
        &MAGIC[..],
        &VERSION.to_le_bytes(),
        &[0; 4],
        &(metadata.len() as u64).to_le_bytes(),
        &(file_len as u64).to_le_bytes(),
    ]
    .concat();
    let sum = checksum(&header, &metadata);
    header[12..16].copy_from_slice(&sum.to_le_bytes());
    out.write_all(&header)?;
    out.write_all(&metadata)?;
    let mut end = HEADER_LEN + metadata.len();
    for blob in &blobs {
        out.write_all(&[0; ALIGNMENT][..end.next_multiple_of(ALIGNMENT) - end])?;
        out.write_all(blob)?;
        end = end.next_multiple_of(ALIGNMENT) + blob.len();
    }
    Ok(())
}

impl Encoder<'_> {
    fn encode(module: &Module) -> (Metadata, IndexSet<Blob, RandomState>) {
        let mut encoder = Encoder {
            module,
            metadata: Metadata { source_name: module.source_name.clone(), ..Metadata::default() },
            names: IndexSet::default(),
            types: IndexSet::default(),
            blobs: IndexSet::default(),
            attributes: HashMap::default(),
            values: HashMap::default(),
            positions: HashMap::default(),
        };
        encoder.operation(module.root);
        let external = module
            .external_resources
            .iter()
            .flat_map(|(&group, entries)| entries.iter().map(move |entry| (Some(group), entry)));
        for (group, (&key, resource)) in module.resources.iter().map(|entry| (None, entry)).chain(external) {
            encoder.resource(group, key, resource);
        }
        let Encoder { mut metadata, names, types, blobs, values, .. } = encoder;
        // Operands come last, because a value may be used before it is defined.
        for (stored, op) in metadata.operations.iter_mut().zip(module.walk(module.root)) {
            stored.operands = module[op].operands.iter().map(|operand| values[operand]).collect();
        }
        metadata.names = names.iter().map(|&name| module[name].to_vec()).collect();
        metadata.types = types.iter().map(|&ty| crate::type_text(module, ty)).collect();
        metadata.blobs = blobs
            .iter()
            .map(|blob| schema::BlobEntry { len: blob.len() as u64, checksum: crc32fast::hash(blob) })
            .collect();
        (metadata, blobs)
    }

    fn name(&mut self, name: Name) -> u32 {
        self.names.insert_full(name).0 as u32
    }

    fn ty(&mut self, ty: Type) -> u32 {
        self.types.insert_full(ty).0 as u32
    }

    fn blob(&mut self, blob: &Blob) -> u32 {
        self.blobs.insert_full(blob.clone()).0 as u32
    }

    fn define(&mut self, value: Value) {
        self.values.insert(value, self.values.len() as u32);
    }

    fn location(&mut self, Location { position, stated }: Location) -> schema::Location {
        schema::Location {
            line: position.line,
            column: position.column,
            stated: stated.map(|stated| self.attribute(stated)),
        }
    }

    fn operation(&mut self, op: Op) {
        let (module, operation) = (self.module, &self.module[op]);
        let result_names: Option<Vec<Name>> = operation.results.iter().map(|result| module[result].name).collect();
        let entries = self.entries(&operation.attributes);
        let stored = schema::Operation {
            name: self.name(operation.name),
            operands: Vec::new(),
            result_types: module.result_types(op).map(|ty| self.ty(ty)).collect(),
            attributes: self.push(Kind::Dictionary, entries, 0, String::new()),
            properties: operation.properties.map(|properties| self.attribute(properties)),
            regions: operation.regions.iter().map(|&region| module[region].len() as u32).collect(),
            successors: operation.successors.iter().map(|successor| self.positions[successor]).collect(),
            location: self.location(operation.location),
            result_names: result_names.into_iter().flatten().map(|name| self.name(name)).collect(),
        };
        self.metadata.operations.push(stored);
        for blocks in operation.regions.iter().map(|&region| &module[region]) {
            self.positions.extend(blocks.iter().copied().zip(0..));
            blocks.iter().for_each(|&block| self.block(block));
        }
        operation.results.iter().for_each(|result| self.define(result));
    }

    fn block(&mut self, block: Block) {
        let (module, data) = (self.module, &self.module[block]);
        let argument = |(&value, &location): (&Value, &Location)| {
            self.define(value);
            schema::Argument {
                ty: self.ty(module[value].ty),
                name: module[value].name.map(|name| self.name(name)),
                location: self.location(location),
            }
        };
        let arguments = data.arguments.iter().zip(&data.argument_locations).map(argument).collect();
        self.metadata.blocks.push(schema::Block { arguments, operation_count: data.ops.len() as u32 });
        data.ops.iter().for_each(|&op| self.operation(op));
    }

    fn attributes<'i>(&mut self, attrs: impl IntoIterator<Item = &'i Attr>) -> Vec<u32> {
        attrs.into_iter().map(|&attr| self.attribute(attr)).collect()
    }

    /// What is common, large or shared is stored by its parts; everything else as text.
    fn attribute(&mut self, attr: Attr) -> u32 {
        if let Some(&index) = self.attributes.get(&attr) {
            return index;
        }
        let (kind, parts, number) = match &self.module[attr] {
            &AttrData::Integer { value, ty: Type::I64 } => (Kind::Integer, Vec::new(), value as i64),
            &AttrData::String { value, ty: None } => (Kind::String, vec![self.name(value)], 0),
            AttrData::Array(items) => (Kind::Array, self.attributes(items), 0),
            AttrData::Dictionary(entries) => (Kind::Dictionary, self.entries(entries), 0),
            AttrData::Dense { ty, data } => (Kind::Dense, vec![self.ty(*ty), self.blob(data)], 0),
            AttrData::Distinct { id, referenced } => (Kind::Distinct, self.attributes([referenced]), id.cast_signed()),
            AttrData::Location(LocationData::Named { name, child }) => {
                (Kind::NamedLocation, [vec![self.name(*name)], self.attributes(child)].concat(), 0)
            }
            AttrData::Location(LocationData::CallSite { callee, caller }) => {
                (Kind::CallSite, self.attributes([callee, caller]), 0)
            }
            AttrData::Location(LocationData::Fused { metadata, parts }) => {
                (Kind::FusedLocation, self.attributes(metadata.iter().chain(parts)), metadata.is_some().into())
            }
            &AttrData::Location(LocationData::File { file, start, end }) => {
                (Kind::FileLocation, vec![self.name(file), start.line, start.column, end.line, end.column], 0)
            }
            _ => (Kind::Text, Vec::new(), 0),
        };
        let text = if kind == Kind::Text { attribute_text(self.module, attr) } else { String::new() };
        let index = self.push(kind, parts, number, text);
        self.attributes.insert(attr, index);
        index
    }

    fn entries(&mut self, entries: &[NamedAttr]) -> Vec<u32> {
        entries.iter().flat_map(|&(name, value)| [self.name(name), self.attribute(value)]).collect()
    }

    fn push(&mut self, kind: Kind, parts: Vec<u32>, number: i64, text: String) -> u32 {
        self.metadata.attributes.push(schema::Attribute { kind: kind.into(), parts, number, text });
        self.metadata.attributes.len() as u32 - 1
    }

    fn resource(&mut self, group: Option<Name>, key: Name, resource: &Resource) {
        let mut stored =
            schema::Resource { group: group.map(|group| self.name(group)), key: self.name(key), ..Default::default() };
        match resource {
            Resource::Blob { alignment, data } => (stored.blob, stored.alignment) = (Some(self.blob(data)), *alignment),
            Resource::String(value) => stored.string = Some(self.name(*value)),
            Resource::Bool(value) => stored.boolean = *value,
        }
        self.metadata.resources.push(stored);
    }
}
