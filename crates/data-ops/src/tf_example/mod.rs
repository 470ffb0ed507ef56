//! Parsing serialized `Example` messages. The three ops differ in how they are given their keys.

mod batch;
mod proto;
mod schema;
mod sequences;

use chainrt_ops::prelude::*;

use schema::{FEATURE_DTYPES, Schema, check_count};

pub(super) const FAMILIES: &[&[Entry]] = &[KERNELS, sequences::KERNELS];

const KERNELS: &[Entry] = &[entry::<ParseExample>(), entry::<ParseExampleV2>(), entry::<ParseSingleExample>()];

const SERIALIZED: Input = Input::of("serialized", DTypes::STRING);
const NAMES: Input = Input::of("names", DTypes::STRING);
const DEFAULTS: Input = Input::of("dense_defaults", FEATURE_DTYPES).list();

fn batch_shape<'a>(serialized: Fact<'a>) -> KernelResult<&'a [Dim]> {
    let dims = serialized.dims()?;
    ensure!(dims.len() <= 1, "Expected serialized to be a scalar or vector, got shape: {}", Bracketed(dims));
    Ok(dims)
}

fn check_names(names: Fact<'_>, serialized: Fact<'_>) -> KernelResult<()> {
    let fits = Dim::product(names.dims()?).may_be(0) || Dim::merge_all(names.dims()?, serialized.dims()?).is_some();
    ensure!(fits, "{names} must be empty or have the shape of {serialized}");
    Ok(())
}

struct ParseExampleV2(Schema);

impl Kernel for ParseExampleV2 {
    const DEF: KernelDef =
        KernelDef::pure("tf.ParseExampleV2", "Parses examples into sparse, dense and ragged tensors.")
            .inputs(&[
                SERIALIZED,
                NAMES,
                Input::of("sparse_keys", DTypes::STRING),
                Input::of("dense_keys", DTypes::STRING),
                Input::of("ragged_keys", DTypes::STRING),
                DEFAULTS,
            ])
            .outputs(&[
                Output::list("sparse_indices", "num_sparse"),
                Output::list("sparse_values", "sparse_types"),
                Output::list("sparse_shapes", "num_sparse"),
                Output::list("dense_values", "Tdense"),
                Output::list("ragged_values", "ragged_value_types"),
                Output::list("ragged_row_splits", "ragged_split_types"),
            ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Schema::read(attrs, "num_sparse")?.with_ragged(attrs, "").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let Self(schema) = self;
        let batch = batch_shape(args[0])?;
        check_names(args[1], args[0])?;
        for (keys, count) in args[2..5].iter().zip([schema.sparse.len(), schema.dense.len(), schema.ragged.len()]) {
            ensure!(Dim::product(keys.dims()?).may_be(count), "{keys} must have {count} elements, one for each dtype");
        }
        schema.result_types(batch, &args[5..])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.0.parse(cx, &args, args[1].values(), (2..5).flat_map(|index| args[index].values()))
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        self.0.mapped_axis(query)
    }
}

struct ParseExample(Schema);

impl ParseExample {
    fn key_count(&self) -> usize {
        self.0.sparse.len() + self.0.dense.len()
    }
}

impl Kernel for ParseExample {
    const DEF: KernelDef = KernelDef::pure("tf.ParseExample", "Parses examples into sparse and dense tensors.")
        .inputs(&[SERIALIZED, NAMES, Input::of("keys_and_defaults", FEATURE_DTYPES).list()])
        .outputs(&[
            Output::list("sparse_indices", "Nsparse"),
            Output::list("sparse_values", "sparse_types"),
            Output::list("sparse_shapes", "Nsparse"),
            Output::list("dense_values", "Tdense"),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let schema = Schema::read(attrs, "Nsparse")?;
        check_count("Ndense", attrs.get_or("Ndense", schema.dense.len())?, "Tdense", schema.dense.len())?;
        Ok(Self(schema))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let batch = batch_shape(args[0])?;
        args[0].of_rank::<1>()?;
        check_names(args[1], args[0])?;
        let Some((keys, defaults)) = args[2..].split_at_checked(self.key_count()) else {
            bail!("there must be {} keys, but only {} operands follow the names", self.key_count(), args.len() - 2)
        };
        for key in keys.iter().map(|key| key.named("a key")) {
            ensure!(key.dtype() == DType::String, "{key} must be a string");
            key.of_rank::<0>()?;
        }
        self.0.result_types(batch, defaults)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.0.parse(cx, &args, args[1].values(), args.iter().skip(2).take(self.key_count()).flat_map(Tensor::values))
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        self.0.mapped_axis(query)
    }
}

struct ParseSingleExample {
    schema: Schema,
    keys: Vec<ByteString>,
}

impl Kernel for ParseSingleExample {
    const DEF: KernelDef =
        KernelDef::pure("tf.ParseSingleExample", "Parses one example into sparse and dense tensors.")
            .inputs(&[SERIALIZED, DEFAULTS])
            .outputs(&[
                Output::list("sparse_indices", "num_sparse"),
                Output::list("sparse_values", "sparse_types"),
                Output::list("sparse_shapes", "num_sparse"),
                Output::list("dense_values", "Tdense"),
            ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let schema = Schema::read(attrs, "num_sparse")?;
        let (sparse, dense): (Vec<ByteString>, Vec<ByteString>) = (attrs.get("sparse_keys")?, attrs.get("dense_keys")?);
        check_count("sparse_keys", sparse.len(), "sparse_types", schema.sparse.len())?;
        check_count("dense_keys", dense.len(), "Tdense", schema.dense.len())?;
        Ok(Self { schema, keys: [sparse, dense].concat() })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let batch = batch_shape(args[0])?;
        args[0].of_rank::<0>()?;
        self.schema.result_types(batch, &args[1..])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.schema.parse(cx, &args, &[], self.keys.iter())
    }
}
