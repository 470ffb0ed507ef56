//! The arenas that hold a program: operations, blocks, regions, values and what they intern.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use smallvec::SmallVec;

use crate::ops::{self, OpDef};
use crate::{
    Attr, AttrData, Blob, Block, Location, Name, NamedAttr, Op, Region, Type, TypeData, Value, ValueRange, attributes,
    types,
};

/// The one form of operation. What its parts mean is up to its [`OpDef`].
#[derive(Clone, Debug)]
pub struct Operation {
    pub name: Name,
    /// `None` for an op that no dialect here defines.
    pub def: Option<&'static OpDef>,
    pub operands: SmallVec<[Value; 4]>,
    pub results: ValueRange,
    /// The attributes, sorted by name. The list is not interned, since most ops have a key of their own. For a
    /// registered op it also holds the attributes that print as properties.
    pub attributes: Box<[NamedAttr]>,
    /// The `<...>` of an unregistered op, kept as written.
    pub properties: Option<Attr>,
    pub regions: SmallVec<[Region; 2]>,
    pub successors: Box<[Block]>,
    pub location: Location,
}

/// What [`Module::create_op`] makes an operation from.
#[derive(Clone, Debug)]
pub struct NewOp {
    pub name: Name,
    pub operands: SmallVec<[Value; 4]>,
    pub result_types: SmallVec<[Type; 4]>,
    pub attributes: Vec<NamedAttr>,
    pub properties: Option<Attr>,
    pub regions: SmallVec<[Region; 2]>,
    pub successors: Vec<Block>,
    pub location: Location,
}

impl NewOp {
    pub fn new(name: Name, location: Location) -> Self {
        Self {
            name,
            operands: SmallVec::new(),
            result_types: SmallVec::new(),
            attributes: Vec::new(),
            properties: None,
            regions: SmallVec::new(),
            successors: Vec::new(),
            location,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub arguments: Vec<Value>,
    pub argument_locations: Vec<Location>,
    pub ops: Vec<Op>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    Result(Op),
    Argument(Block),
    /// Stands in for a value that is used before the parser has seen its definition.
    Placeholder,
}

#[derive(Clone, Debug)]
pub struct ValueData {
    pub ty: Type,
    pub definition: Definition,
    /// The SSA name in the source, without its `%`.
    pub name: Option<Name>,
}

/// An entry of the `{-# ... #-}` section of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resource {
    Blob { alignment: u32, data: Blob },
    Bool(bool),
    String(Name),
}

/// A program. Ids are never reused: an operation that no block lists is simply no part of it.
#[derive(Clone, Debug)]
pub struct Module {
    /// The file that positions refer to.
    pub source_name: String,
    /// The outermost `builtin.module`.
    pub root: Op,
    /// The blobs that `dense_resource` attributes name.
    pub resources: IndexMap<Name, Resource>,
    /// Resources of other tools, by group and then by key.
    pub external_resources: IndexMap<Name, IndexMap<Name, Resource>>,
    names: IndexSet<Box<[u8]>, RandomState>,
    types: IndexSet<TypeData, RandomState>,
    attrs: IndexSet<AttrData, RandomState>,
    ops: Vec<Operation>,
    blocks: Vec<BlockData>,
    regions: Vec<Vec<Block>>,
    values: Vec<ValueData>,
}

impl Module {
    /// A `builtin.module` with one empty block.
    pub fn new(source_name: impl Into<String>) -> Self {
        let mut module = Self {
            source_name: source_name.into(),
            root: Op(0),
            resources: IndexMap::new(),
            external_resources: IndexMap::new(),
            names: IndexSet::default(),
            types: types::well_known().collect(),
            attrs: attributes::well_known().collect(),
            ops: Vec::new(),
            blocks: Vec::new(),
            regions: Vec::new(),
            values: Vec::new(),
        };
        let mut root = NewOp::new(module.intern_name(ops::MODULE), Location::default());
        let body = module.create_block();
        root.regions.push(module.create_region(vec![body]));
        module.root = module.create_op(root);
        module
    }

    pub fn intern_name(&mut self, bytes: impl AsRef<[u8]>) -> Name {
        let bytes = bytes.as_ref();
        self.find_name(bytes).unwrap_or_else(|| Name::at(self.names.insert_full(bytes.into()).0))
    }

    pub fn find_name(&self, bytes: impl AsRef<[u8]>) -> Option<Name> {
        self.names.get_index_of(bytes.as_ref()).map(Name::at)
    }

    pub fn intern_type(&mut self, data: TypeData) -> Type {
        Type::at(self.types.insert_full(data).0)
    }

    pub fn intern_attr(&mut self, data: AttrData) -> Attr {
        Attr::at(self.attrs.insert_full(data).0)
    }

    /// Makes an operation that is in no block yet.
    pub fn create_op(&mut self, new: NewOp) -> Op {
        let op = Op::at(self.ops.len());
        let results = ValueRange { start: Value::at(self.values.len()).0, len: new.result_types.len() as u32 };
        for &ty in &new.result_types {
            self.create_value(ty, Definition::Result(op));
        }
        let attributes = self.sorted(new.attributes);
        self.ops.push(Operation {
            name: new.name,
            def: ops::find(&self[new.name]),
            operands: new.operands,
            results,
            attributes,
            properties: new.properties,
            regions: new.regions,
            successors: new.successors.into(),
            location: new.location,
        });
        op
    }

    pub fn create_block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block::at(self.blocks.len() - 1)
    }

    pub fn create_region(&mut self, blocks: Vec<Block>) -> Region {
        self.regions.push(blocks);
        Region::at(self.regions.len() - 1)
    }

    pub fn add_argument(&mut self, block: Block, ty: Type, location: Location) -> Value {
        let value = self.create_value(ty, Definition::Argument(block));
        self[block].arguments.push(value);
        self[block].argument_locations.push(location);
        value
    }

    pub fn create_placeholder(&mut self, ty: Type) -> Value {
        self.create_value(ty, Definition::Placeholder)
    }

    fn create_value(&mut self, ty: Type, definition: Definition) -> Value {
        self.values.push(ValueData { ty, definition, name: None });
        Value::at(self.values.len() - 1)
    }

    /// The size of a side table indexed by [`Value::index`].
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// The size of a side table indexed by [`Block::index`].
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn all_attrs(&self) -> impl Iterator<Item = Attr> + use<> {
        (0..self.attrs.len()).map(Attr::at)
    }

    pub fn all_types(&self) -> impl Iterator<Item = Type> + use<> {
        (0..self.types.len()).map(Type::at)
    }

    /// A name for a message; bytes that are not UTF-8 are replaced.
    pub fn text(&self, name: Name) -> Cow<'_, str> {
        String::from_utf8_lossy(&self[name])
    }

    pub fn is(&self, op: Op, name: &str) -> bool {
        &self[self[op].name] == name.as_bytes()
    }

    pub fn attr(&self, op: Op, name: &str) -> Option<Attr> {
        self.find_entry(self.attrs(op), name)
    }

    /// The operation's attribute `name`, if it is an integer.
    pub fn integer(&self, op: Op, name: &str) -> Option<i64> {
        self.as_integer(self.attr(op, name)?)
    }

    /// The items of the operation's attribute `name`. There are none unless it is an array.
    pub fn array_items(&self, op: Op, name: &str) -> &[Attr] {
        self.attr(op, name).and_then(|attr| self.as_array(attr)).unwrap_or_default()
    }

    /// The entries of an operation's dictionary.
    pub fn attrs(&self, op: Op) -> &[NamedAttr] {
        &self[op].attributes
    }

    pub fn set_attr(&mut self, op: Op, name: &str, value: Attr) {
        let mut entries = self.attrs(op).to_vec();
        entries.push((self.intern_name(name), value));
        self[op].attributes = self.sorted(entries);
    }

    pub fn operand_types(&self, op: Op) -> impl ExactSizeIterator<Item = Type> + Clone {
        self[op].operands.iter().map(|&value| self[value].ty)
    }

    pub fn result_types(&self, op: Op) -> impl ExactSizeIterator<Item = Type> + Clone {
        self[op].results.iter().map(|value| self[value].ty)
    }

    pub fn argument_types(&self, block: Block) -> impl ExactSizeIterator<Item = Type> + Clone {
        self[block].arguments.iter().map(|&value| self[value].ty)
    }

    pub fn defining_op(&self, value: Value) -> Option<Op> {
        match self[value].definition {
            Definition::Result(op) => Some(op),
            _ => None,
        }
    }

    /// The first block of an operation's first region.
    pub fn body(&self, op: Op) -> Option<Block> {
        self[*self[op].regions.first()?].first().copied()
    }

    /// The operations directly inside `op`, in all its regions.
    pub fn children(&self, op: Op) -> impl DoubleEndedIterator<Item = Op> {
        let blocks = self[op].regions.iter().flat_map(|&region| &self[region]);
        blocks.flat_map(|&block| &self[block].ops).copied()
    }

    /// `op` and everything inside it, in the order of the text.
    pub fn walk(&self, op: Op) -> impl Iterator<Item = Op> {
        let mut stack = vec![op];
        std::iter::from_fn(move || {
            let op = stack.pop()?;
            stack.extend(self.children(op).rev());
            Some(op)
        })
    }

    pub fn symbol_name(&self, op: Op) -> Option<Name> {
        self.as_name(self.attr(op, "sym_name")?)
    }

    /// The argument and result types of a `func.func`.
    pub fn signature(&self, function: Op) -> Option<(&[Type], &[Type])> {
        self.as_signature(self.as_type(self.attr(function, "function_type")?)?)
    }
}

macro_rules! arenas {
    ($($id:ty => $field:ident: $data:ty $(, $mutable:ident)?;)*) => {$(
        impl Index<$id> for Module {
            type Output = $data;

            fn index(&self, id: $id) -> &$data {
                &self.$field[id.index()]
            }
        }

        $(impl IndexMut<$id> for Module {
            fn $mutable(&mut self, id: $id) -> &mut $data {
                &mut self.$field[id.index()]
            }
        })?
    )*};
}

arenas! {
    Name => names: [u8];
    Type => types: TypeData;
    Attr => attrs: AttrData;
    Op => ops: Operation, index_mut;
    Block => blocks: BlockData, index_mut;
    Region => regions: Vec<Block>, index_mut;
    Value => values: ValueData, index_mut;
}
