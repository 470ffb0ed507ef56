//! Typed indices into the arenas of a [`Module`](crate::Module).

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The position in the arena, for side tables.
            pub fn index(self) -> usize {
                self.0 as usize
            }

            pub(crate) fn at(index: usize) -> Self {
                Self(u32::try_from(index).expect("an arena holds fewer than 2^32 entries"))
            }
        }
    )*};
}

ids! {
    /// An interned string of bytes.
    Name,
    /// An interned type: equal ids mean equal types.
    Type,
    /// An interned attribute: equal ids mean equal attributes.
    Attr,
    /// An operation.
    Op,
    /// A list of operations with arguments.
    Block,
    /// A list of blocks.
    Region,
    /// A block's argument or an operation's result.
    Value,
}

/// Values with consecutive ids, such as the results of one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ValueRange {
    pub(crate) start: u32,
    pub(crate) len: u32,
}

impl ValueRange {
    pub fn single(value: Value) -> Self {
        Self { start: value.0, len: 1 }
    }

    pub fn len(self) -> usize {
        self.len as usize
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// # Panics
    /// If `index` is out of range.
    pub fn at(self, index: usize) -> Value {
        assert!(index < self.len(), "value {index} of {}", self.len);
        Value(self.start + index as u32)
    }

    /// # Panics
    /// If the part reaches past the end.
    pub fn part(self, start: usize, len: usize) -> Self {
        assert!(start + len <= self.len());
        Self { start: self.start + start as u32, len: len as u32 }
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = Value> + DoubleEndedIterator + Clone {
        (self.start..self.start + self.len).map(Value)
    }
}
