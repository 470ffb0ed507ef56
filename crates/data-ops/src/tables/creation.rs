//! The ops that give a handle to a table.

use std::sync::Arc;

use chainrt_core::tensor::Object;
use chainrt_ops::prelude::*;

use super::KEY_DTYPES;
use super::entries::Schema;
use super::table::Table;

pub(super) const KERNELS: &[Entry] = &[
    entry::<HashTable>(),
    entry::<HashTableV2>(),
    entry::<MutableHashTableOfTensorsV2>(),
    entry::<MutableHashTableV2>(),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Immutable,
    MutableScalars,
    MutableVectors,
}

/// How an op finds its table.
struct Declaration {
    container: ByteString,
    name: ByteString,
    /// The op's table, unless another op has made one of the same name first. Programs do not keep the names of
    /// nodes, so without a `shared_name` it is the op's alone, whatever `use_node_name_sharing` says.
    own: Arc<Table>,
}

impl Declaration {
    fn new(attrs: &Attrs, kind: Kind) -> KernelResult<Self> {
        let vector_len = (kind == Kind::MutableVectors).then(|| vector_len(attrs)).transpose()?;
        let schema = Schema { key: attrs.get("key_dtype")?, value: attrs.get("value_dtype")?, vector_len };
        ensure!(schema.value != DType::Resource, "the values of a table cannot be resources");
        let name = attrs.get_or("shared_name", ByteString::default())?;
        let own = match kind {
            Kind::Immutable => Table::immutable(name.clone(), schema),
            _ => Table::mutable(name.clone(), schema)?,
        };
        Ok(Self { container: attrs.get_or("container", ByteString::default())?, name, own: Arc::new(own) })
    }

    fn handle(&self, cx: &Context<'_>) -> Tensors {
        let own = || Arc::clone(&self.own);
        let table = match self.name.is_empty() {
            true => own(),
            false => Arc::clone(&*cx.resources.get_or_create_on(cx.device(), &self.container, &self.name, own)),
        };
        table.check_dtypes(self.own.schema.key, self.own.schema.value)?;
        scalar_result(cx, Object::new(table))
    }
}

fn vector_len(attrs: &Attrs) -> KernelResult<usize> {
    match attrs.get_or::<Option<Vec<Dim>>>("value_shape", None)?.as_deref().map(Dim::to_sizes) {
        Some(Ok(&[len])) => Ok(len),
        _ => bail!("the attribute 'value_shape' must be the shape of a vector of known length"),
    }
}

macro_rules! declarations {
    ($($name:ident $kind:ident $summary:literal;)*) => {$(
        struct $name(Declaration);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::stateful(concat!("tf.", stringify!($name)), $summary)
                .names(match Kind::$kind {
                    Kind::Immutable => ResourceKind::ImmutableTable,
                    Kind::MutableScalars | Kind::MutableVectors => ResourceKind::MutableTable,
                })
                .dtypes(KEY_DTYPES)
                .dtype_attribute("key_dtype");

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                Declaration::new(attrs, Kind::$kind).map(Self)
            }

            fn shapes(&self, _: &[Fact<'_>]) -> Types {
                scalar_type(DType::Resource)
            }

            fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> Tensors {
                self.0.handle(cx)
            }
        }
    )*};
}

declarations! {
    HashTable Immutable "A handle to a table that is filled once.";
    HashTableV2 Immutable "A handle to a table that is filled once.";
    MutableHashTableV2 MutableScalars "A handle to a table of scalars that can be changed.";
    MutableHashTableOfTensorsV2 MutableVectors "A handle to a table of vectors that can be changed.";
}
