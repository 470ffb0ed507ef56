//! Typed indices, so that an index into one list cannot be used on another.

/// Declares an index into a `Vec<$item>`.
macro_rules! typed_index {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident for $item:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        $visibility struct $name(pub usize);

        impl $name {
            /// Appends `item` to `list`, and gives its index.
            pub fn push(list: &mut Vec<$item>, item: $item) -> Self {
                list.push(item);
                Self(list.len() - 1)
            }
        }

        impl std::ops::Index<$name> for Vec<$item> {
            type Output = $item;

            fn index(&self, id: $name) -> &$item {
                &self[id.0]
            }
        }

        impl std::ops::IndexMut<$name> for Vec<$item> {
            fn index_mut(&mut self, id: $name) -> &mut $item {
                &mut self[id.0]
            }
        }
    };
}

pub(super) use typed_index;
