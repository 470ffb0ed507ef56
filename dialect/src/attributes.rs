//! MLIR's builtin attributes, and the dialects' own.

use crate::{Attr, Blob, LocationData, Module, Name, Type, TypeData};

/// One entry of a dictionary.
pub type NamedAttr = (Name, Attr);

/// The content of an [`Attr`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AttrData {
    Unit,
    /// The number that the type reads its bits as: negative only for signed and signless types, 0 or 1 for `i1`.
    Integer {
        value: i128,
        ty: Type,
    },
    /// An integer beyond `i128`, in decimal.
    WideInteger {
        digits: Box<str>,
        ty: Type,
    },
    Float {
        bits: u128,
        ty: Type,
    },
    String {
        value: Name,
        ty: Option<Type>,
    },
    Type(Type),
    Array(Box<[Attr]>),
    /// The entries are sorted by name, with no name twice.
    Dictionary(Box<[NamedAttr]>),
    /// `@root::@nested`
    Symbol(Box<[Name]>),
    /// Little-endian elements, each padded to whole bytes. A splat holds one element.
    Dense {
        ty: Type,
        data: Blob,
    },
    /// A splat holds one string.
    DenseStrings {
        ty: Type,
        values: Box<[Name]>,
    },
    /// `array<i32: 1, 2>`, stored like [`Self::Dense`] but never as a splat.
    DenseArray {
        element: Type,
        data: Blob,
    },
    /// Elements that lie in the module's [`Resource`](crate::Resource) of this key, or were elided.
    DenseResource {
        ty: Type,
        key: Name,
    },
    Sparse {
        ty: Type,
        indices: Attr,
        values: Attr,
    },
    /// The canonical text between the brackets of `affine_map<...>`.
    AffineMap(Box<str>),
    /// The canonical text between the brackets of `affine_set<...>`.
    IntegerSet(Box<str>),
    Strided {
        strides: Box<[i64]>,
        offset: i64,
    },
    Distinct {
        id: u64,
        referenced: Attr,
    },
    Location(LocationData),
    /// `#corert.shape<...>`: -1 is an unknown size, and `None` an unknown rank.
    Shape(Option<Box<[i64]>>),
    /// Any other dialect's attribute, as it is spelled after the `#`.
    Dialect {
        text: Box<str>,
        ty: Option<Type>,
    },
}

impl Attr {
    /// Every module interns these first, so they have the same id in all.
    pub const EMPTY_DICTIONARY: Self = Self(0);
    pub const EMPTY_ARRAY: Self = Self(1);
    pub const UNIT: Self = Self(2);
}

pub(crate) fn well_known() -> impl Iterator<Item = AttrData> {
    [AttrData::Dictionary([].into()), AttrData::Array([].into()), AttrData::Unit].into_iter()
}

impl AttrData {
    /// Dense elements of `element_size` bytes each, as a splat if they are all the same.
    pub fn dense(ty: Type, data: Blob, element_size: usize) -> Self {
        let is_splat = data.len() > element_size && data[element_size..] == data[..data.len() - element_size];
        let data = if is_splat { data.part(0..element_size).unwrap_or(data) } else { data };
        Self::Dense { ty, data }
    }
}

/// Making attributes.
impl Module {
    pub fn integer_attr(&mut self, value: impl Into<i128>, ty: Type) -> Attr {
        self.intern_attr(AttrData::Integer { value: value.into(), ty })
    }

    pub fn string_attr(&mut self, bytes: impl AsRef<[u8]>) -> Attr {
        let value = self.intern_name(bytes);
        self.intern_attr(AttrData::String { value, ty: None })
    }

    pub fn symbol_attr(&mut self, name: Name) -> Attr {
        self.intern_attr(AttrData::Symbol([name].into()))
    }

    pub fn array_attr(&mut self, items: impl Into<Box<[Attr]>>) -> Attr {
        self.intern_attr(AttrData::Array(items.into()))
    }

    pub fn dictionary_attr(&mut self, entries: Vec<NamedAttr>) -> Attr {
        self.intern_attr(AttrData::Dictionary(self.sorted(entries)))
    }

    /// Sorts the entries by name. If two have the same name, the later one stays.
    pub(crate) fn sorted(&self, mut entries: Vec<NamedAttr>) -> Box<[NamedAttr]> {
        if !entries.is_sorted_by(|a, b| self[a.0] < self[b.0]) {
            entries.reverse();
            entries.sort_by(|a, b| self[a.0].cmp(&self[b.0]));
            entries.dedup_by_key(|entry| entry.0);
        }
        entries[..].into()
    }

    /// The `[[name, value], ...]` form of `op_attrs`, which keeps the order of `entries`.
    pub fn pairs_attr(&mut self, entries: &[NamedAttr]) -> Attr {
        let pair = |&(value, attr): &NamedAttr| {
            let name = self.intern_attr(AttrData::String { value, ty: None });
            self.array_attr([name, attr])
        };
        let pairs: Vec<Attr> = entries.iter().map(pair).collect();
        self.array_attr(pairs)
    }
}

/// Reading attributes. Each gives `None` for an attribute of another kind.
impl Module {
    pub fn as_integer(&self, attr: Attr) -> Option<i64> {
        match self[attr] {
            AttrData::Integer { value, .. } => value.try_into().ok(),
            _ => None,
        }
    }

    pub fn as_name(&self, attr: Attr) -> Option<Name> {
        match self[attr] {
            AttrData::String { value, .. } => Some(value),
            _ => None,
        }
    }

    pub fn as_bytes(&self, attr: Attr) -> Option<&[u8]> {
        self.as_name(attr).map(|name| &self[name])
    }

    pub fn as_type(&self, attr: Attr) -> Option<Type> {
        match self[attr] {
            AttrData::Type(ty) => Some(ty),
            _ => None,
        }
    }

    pub fn as_array(&self, attr: Attr) -> Option<&[Attr]> {
        match &self[attr] {
            AttrData::Array(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_dictionary(&self, attr: Attr) -> Option<&[NamedAttr]> {
        match &self[attr] {
            AttrData::Dictionary(entries) => Some(entries),
            _ => None,
        }
    }

    /// The name in a symbol reference that has no nested part.
    pub fn as_symbol(&self, attr: Attr) -> Option<Name> {
        match &self[attr] {
            AttrData::Symbol(path) if path.len() == 1 => Some(path[0]),
            _ => None,
        }
    }

    /// One `[name, value]` entry of `op_attrs`.
    pub fn as_pair(&self, attr: Attr) -> Option<NamedAttr> {
        match *self.as_array(attr)? {
            [name, value] => Some((self.as_name(name)?, value)),
            _ => None,
        }
    }

    /// The inputs and results of a function type.
    pub fn as_signature(&self, ty: Type) -> Option<(&[Type], &[Type])> {
        match &self[ty] {
            TypeData::Function { inputs, results } => Some((inputs, results)),
            _ => None,
        }
    }

    /// The entry `name` of a dictionary.
    pub fn lookup(&self, dictionary: Attr, name: &str) -> Option<Attr> {
        self.find_entry(self.as_dictionary(dictionary)?, name)
    }

    pub fn find_entry(&self, entries: &[NamedAttr], name: &str) -> Option<Attr> {
        entries.iter().find(|entry| &self[entry.0] == name.as_bytes()).map(|entry| entry.1)
    }
}
