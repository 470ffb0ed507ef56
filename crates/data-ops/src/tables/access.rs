//! Reading and changing tables.

use chainrt_ops::prelude::*;

use super::table::Table;
use super::{HANDLE, KEY_DTYPES};

pub(super) const KERNELS: &[Entry] = &[
    entry::<InitializeTable<false>>(),
    entry::<InitializeTable<true>>(),
    entry::<LookupTableExportV2>(),
    entry::<LookupTableFind<false>>(),
    entry::<LookupTableFind<true>>(),
    entry::<LookupTableImport<false>>(),
    entry::<LookupTableImport<true>>(),
    entry::<LookupTableInsertV2>(),
    entry::<LookupTableRemoveV2>(),
    entry::<LookupTableSize<false>>(),
    entry::<LookupTableSize<true>>(),
];

const KEYS: Input = Input::of("keys", KEY_DTYPES);
const VALUES: Input = Input::main("values");
const DEFAULT: Input = Input::main("default_value");

struct LookupTableFind<const V2: bool>;

impl<const V2: bool> Kernel for LookupTableFind<V2> {
    const DEF: KernelDef = KernelDef::stateful(
        if V2 { "tf.LookupTableFindV2" } else { "tf.LookupTableFind" },
        "The value of each key in a table, or else the default.",
    )
    .inputs(&[HANDLE, KEYS, DEFAULT])
    .dtype_attribute("Tout")
    .needs_initialized(ResourceKind::ImmutableTable)
    .effect(Effect::Reads)
    .keeps_leading_axes(1, 0);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        // Only a scalar default shows that the table's values are not vectors.
        let dtype = args[2].dtype();
        Ok(match args[2].dims() {
            Ok([]) => args[1].to_type().with_dtype(dtype).into(),
            _ => TensorType::unranked(dtype).into(),
        })
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let table = Table::of(&args[0])?;
        let keys = &args[1];
        let defaults = &args[2];
        table.check_dtypes(keys.dtype(), defaults.dtype())?;
        let [for_all, for_each] = [&[], keys.shape()].map(|keys| table.schema.values_shape(keys));
        ensure!(
            defaults.shape() == &for_all[..] || defaults.shape() == &for_each[..],
            "{} must have the shape {} or {}",
            args.fact(2),
            Bracketed(&for_all),
            Bracketed(&for_each)
        );
        // TensorFlow's immutable table accepts a default for each key, but uses only the first.
        let has_default_per_key = table.is_mutable() && defaults.shape() == &for_each[..];
        Ok(table.read(|entries| entries.find(cx, keys, defaults, has_default_per_key))?.into())
    }
}

struct LookupTableSize<const V2: bool>;

impl<const V2: bool> Kernel for LookupTableSize<V2> {
    const DEF: KernelDef = KernelDef::stateful(
        if V2 { "tf.LookupTableSizeV2" } else { "tf.LookupTableSize" },
        "The number of keys in a table.",
    )
    .inputs(&[HANDLE])
    .effect(Effect::Reads);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        scalar_type(DType::I64)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        scalar_result(cx, Table::of(&args[0])?.size().unwrap_or(0) as i64)
    }
}

struct LookupTableExportV2 {
    key: DType,
    value: DType,
}

impl Kernel for LookupTableExportV2 {
    const DEF: KernelDef = KernelDef::stateful("tf.LookupTableExportV2", "All the keys of a table, and their values.")
        .inputs(&[HANDLE])
        .outputs(&[Output::one("keys"), Output::one("values")])
        .effect(Effect::Reads);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { key: attrs.get("Tkeys")?, value: attrs.get("Tvalues")? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok([TensorType::new(self.key, [Dim::UNKNOWN]), TensorType::unranked(self.value)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let table = Table::of(&args[0])?;
        table.check_dtypes(self.key, self.value)?;
        Ok(table.read(|entries| entries.export(cx))?.into())
    }
}

struct InitializeTable<const V2: bool>;

impl<const V2: bool> Kernel for InitializeTable<V2> {
    const DEF: KernelDef = KernelDef::stateful(
        if V2 { "tf.InitializeTableV2" } else { "tf.InitializeTable" },
        "Fills an immutable table.",
    )
    .inputs(&[HANDLE, KEYS, VALUES])
    .dtype_attribute("Tval")
    .outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [key_count] = args[1].of_rank()?;
        let [value_count] = args[2].of_rank()?;
        ensure!(key_count.may_be(value_count), "{} and {} must have the same length", args[1], args[2]);
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Table::of(&args[0])?.initialize(cx, &args[1], &args[2])?;
        Ok(List::default())
    }
}

struct LookupTableImport<const V2: bool>;

impl<const V2: bool> Kernel for LookupTableImport<V2> {
    const DEF: KernelDef = KernelDef::stateful(
        if V2 { "tf.LookupTableImportV2" } else { "tf.LookupTableImport" },
        "Makes these keys and values all that a table holds.",
    )
    .inputs(&[HANDLE, KEYS, VALUES])
    .dtype_attribute("Tout")
    .outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Table::of(&args[0])?.import(cx, &args[1], &args[2])?;
        Ok(List::default())
    }
}

struct LookupTableInsertV2;

impl Kernel for LookupTableInsertV2 {
    const DEF: KernelDef = KernelDef::stateful("tf.LookupTableInsertV2", "Gives keys new values in a mutable table.")
        .inputs(&[HANDLE, KEYS, VALUES])
        .dtype_attribute("Tout")
        .outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Table::of(&args[0])?.insert(cx, &args[1], &args[2])?;
        Ok(List::default())
    }
}

struct LookupTableRemoveV2;

impl Kernel for LookupTableRemoveV2 {
    const DEF: KernelDef = KernelDef::stateful("tf.LookupTableRemoveV2", "Takes keys out of a mutable table.")
        .inputs(&[HANDLE, KEYS])
        .outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Table::of(&args[0])?.remove(cx, &args[1])?;
        Ok(List::default())
    }
}
