//! Feature crosses. The four ops differ in the columns that they take, in how they hash, and in the form of the result.

mod columns;
mod product;

use chainrt_ops::prelude::*;

use super::hashing::Hash;
use super::only;
use super::rows::{sparse_types, splits_dtype, values_type};
use columns::{FEATURES, Sources};
use product::{Hashing, Product};

pub(super) const KERNELS: &[Entry] =
    &[entry::<RaggedCross>(), entry::<SparseCross>(), entry::<SparseCrossHashed>(), entry::<SparseCrossV2>()];

const COLUMNS: Input = Input::of("columns", FEATURES.or(DTypes::INDICES)).list();
const I64: DTypes = DTypes::of(&[DType::I64]);

/// A cross that attributes describe in full: it has a `Hashing`, or is text.
struct Fixed {
    sources: Sources,
    hashing: Option<Hashing>,
}

impl Fixed {
    /// Reads the attributes. As in TensorFlow, the result's dtype decides whether to hash, and `hashed_output` does
    /// not.
    fn read(attrs: &Attrs, sources: Sources, dtype_attribute: &str) -> KernelResult<Self> {
        let hashing = match attrs.get(dtype_attribute)? {
            DType::String => None,
            DType::I64 => Some(Hashing {
                strings: Hash::Fingerprint,
                sparse_integers: None,
                dense_integers: None,
                seed: Some(attrs.get::<i64>("hash_key")? as u64),
                buckets: attrs.get::<usize>("num_buckets")? as i64,
            }),
            other => bail!("{dtype_attribute} is {other}, but must be one of: {FEATURES}"),
        };
        Ok(Self { sources, hashing })
    }

    fn dtype(&self) -> DType {
        if self.hashing.is_some() { DType::I64 } else { DType::String }
    }

    fn cross(&self, cx: &Context<'_>, args: &Args<'_>) -> KernelResult<(Product, Tensor)> {
        let product = Product::of(cx, self.sources.read(cx, args)?)?;
        let values = match &self.hashing {
            Some(hashing) => product.hashed(cx, hashing)?,
            None => product.joined(cx, b"_X_")?,
        };
        Ok((product, values))
    }
}

struct SparseCross(Fixed);

impl Kernel for SparseCross {
    const DEF: KernelDef =
        KernelDef::pure("tf.SparseCross", "Crosses sparse and dense features, as text or as hashes.")
            .inputs(&[COLUMNS])
            .outputs(&[Output::one("output_indices"), Output::one("output_values"), Output::one("output_shape")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Fixed::read(attrs, Sources::sparse_then_dense(attrs)?, "out_type").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        self.0.sources.batch_size(args)?;
        Ok(sparse_types(self.0.dtype()))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (product, values) = self.0.cross(cx, &args)?;
        product.rows.to_sparse(cx, values)
    }
}

struct RaggedCross {
    cross: Fixed,
    splits_dtype: DType,
}

impl Kernel for RaggedCross {
    const DEF: KernelDef =
        KernelDef::pure("tf.RaggedCross", "Crosses ragged, sparse and dense features into ragged rows.")
            .inputs(&[COLUMNS])
            .outputs(&[Output::one("output_values"), Output::one("output_row_splits")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let sources = Sources::in_order(&attrs.get::<String>("input_order")?)?;
        Ok(Self {
            cross: Fixed::read(attrs, sources, "out_values_type")?,
            splits_dtype: splits_dtype(attrs, "out_row_splits_type")?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let splits = TensorType::new(self.splits_dtype, [self.cross.sources.batch_size(args)? + 1]);
        Ok([values_type(self.cross.dtype()), splits].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (product, values) = self.cross.cross(cx, &args)?;
        Ok([values, product.rows.to_tensor(cx, self.splits_dtype)?].into())
    }
}

struct SparseCrossV2(Sources);

impl Kernel for SparseCrossV2 {
    const DEF: KernelDef = KernelDef::pure("tf.SparseCrossV2", "Crosses sparse and dense features, joined by `sep`.")
        .inputs(&[COLUMNS, Input::of("sep", DTypes::STRING)])
        .outputs(&[Output::one("output_indices"), Output::one("output_values"), Output::one("output_shape")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Sources::sparse_then_dense(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (columns, options) = args.split_at(args.len() - 1);
        self.0.batch_size(columns)?;
        options[0].of_rank::<0>()?;
        Ok(sparse_types(DType::String))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let product = Product::of(cx, self.0.read(cx, &args)?)?;
        product.rows.to_sparse(cx, product.joined(cx, only(&args[args.len() - 1]))?)
    }
}

struct SparseCrossHashed(Sources);

impl Kernel for SparseCrossHashed {
    const DEF: KernelDef = KernelDef::pure("tf.SparseCrossHashed", "Crosses sparse and dense features into buckets.")
        .inputs(&[
            COLUMNS,
            Input::of("num_buckets", I64),
            Input::of("strong_hash", DTypes::BOOL),
            Input::of("salt", I64),
        ])
        .outputs(&[Output::one("output_indices"), Output::one("output_values"), Output::one("output_shape")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Sources::sparse_then_dense(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (columns, options) = args.split_at(args.len() - 3);
        self.0.batch_size(columns)?;
        options[0].check_scalar()?;
        options[1].check_scalar()?;
        ensure!(options[2].dims().map_or(Dim::UNKNOWN, Dim::product).may_be(2), "{} must have 2 elements", options[2]);
        Ok(sparse_types(DType::I64))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let [buckets, is_strong, salt] = [3, 2, 1].map(|from_end| &args[args.len() - from_end]);
        let is_strong = is_strong.values::<bool>()[0];
        let salt = salt.values::<i64>();
        let hash = if is_strong { Hash::Keyed([salt[0], salt[1]]) } else { Hash::Fingerprint };
        let hashing = Hashing {
            strings: hash,
            sparse_integers: Some(hash),
            dense_integers: is_strong.then_some(hash),
            seed: None,
            buckets: buckets.values()[0],
        };
        let product = Product::of(cx, self.0.read(cx, &args)?)?;
        product.rows.to_sparse(cx, product.hashed(cx, &hashing)?)
    }
}
