//! Random numbers. The ops differ in their distribution, and in where their stream of bits comes from.

mod bits;
mod classes;
mod distributions;
mod philox;
mod rejection;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use chainrt_kernels::PerProcess;
use parking_lot::Mutex;

use super::prelude::*;
use distributions::{Distribution, sample_integers};
use philox::Philox;

pub(super) const FAMILIES: &[&[Entry]] = &[KERNELS, bits::KERNELS, classes::KERNELS, rejection::KERNELS];

const KERNELS: &[Entry] = &[
    entry::<RandomStandardNormal>(),
    entry::<RandomUniform>(),
    entry::<RandomUniformInt>(),
    entry::<StatelessRandomGetKeyCounter>(),
    entry::<StatelessRandomNormalV2>(),
    entry::<StatelessRandomUniform>(),
    entry::<StatelessRandomUniformIntV2>(),
    entry::<StatelessRandomUniformV2>(),
    entry::<StatelessTruncatedNormalV2>(),
    entry::<TruncatedNormal>(),
];

const I32: DTypes = DTypes::of(&[DType::I32]);
const SHAPE: Input = Input::index("shape");
const SEED: Input = Input::index("seed");
const KEY: Input = Input::of("key", DTypes::of(&[DType::U64]));
const COUNTER: Input = Input::of("counter", DTypes::of(&[DType::U64]));
const ALGORITHM: Input = Input::of("alg", I32);

/// Where an op's stream starts at each call. The operands that say so follow the shape.
trait Source: Sized {
    /// The op's `dtype`, if it may be left out.
    const DEFAULT_DTYPE: Option<DType> = Some(DType::F32);
    const EFFECT: Effect = Effect::None;

    fn create(attrs: &Attrs) -> KernelResult<Self>;
    fn check(operands: &[Fact<'_>]) -> KernelResult<()>;
    fn stream(&self, cx: &Context<'_>, args: &Args<'_>) -> KernelResult<Philox>;
}

/// A stream that each call moves on.
enum Advancing {
    Seeded(Mutex<Philox>),
    /// The op has no state of its own, which a forked child would share with its siblings.
    Unseeded,
}

impl Advancing {
    /// How far TensorFlow moves on, whatever the distribution has used.
    const BLOCKS_PER_SAMPLE: u128 = 256;

    fn reserve(&self, samples: u128) -> KernelResult<Philox> {
        self.reserve_blocks(samples * Self::BLOCKS_PER_SAMPLE)
    }

    fn reserve_blocks(&self, blocks: u128) -> KernelResult<Philox> {
        let Self::Seeded(next) = self else { return fresh_stream() };
        let mut next = next.lock();
        let stream = *next;
        *next = stream.skipped(blocks);
        Ok(stream)
    }
}

/// A stream that no other call has had, under a key that each process takes from the operating system.
fn fresh_stream() -> KernelResult<Philox> {
    static KEY: PerProcess<Result<u64, getrandom::Error>> = PerProcess::new();
    static STREAM_COUNT: AtomicU64 = AtomicU64::new(0);
    match KEY.get_or_init(getrandom::u64) {
        Ok(key) => Ok(Philox::new(*key, [0, STREAM_COUNT.fetch_add(1, Relaxed)])),
        Err(error) => bail!("the operating system gives no random seed: {error}"),
    }
}

impl Source for Advancing {
    const DEFAULT_DTYPE: Option<DType> = None;
    const EFFECT: Effect = Effect::Draws;

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let seed = attrs.get_or("seed", 0_i64)?.cast_unsigned();
        let seed2 = attrs.get_or("seed2", 0_i64)?.cast_unsigned();
        if seed == 0 && seed2 == 0 {
            return Ok(Self::Unseeded);
        }
        Ok(Self::Seeded(Mutex::new(Philox::new(seed, [0, seed2]))))
    }

    fn check(_: &[Fact<'_>]) -> KernelResult<()> {
        Ok(())
    }

    fn stream(&self, cx: &Context<'_>, _: &Args<'_>) -> KernelResult<Philox> {
        self.reserve(Dim::product(Dim::from_sizes(cx.output_shape(0)?)).known()? as u128)
    }
}

/// A stream from the operand `seed`.
struct Seeded;

impl Seeded {
    fn from_seed(seed: Fact<'_>) -> KernelResult<Philox> {
        let seed = seed.ints()?;
        Ok(Philox::scrambled([seed[0], seed[1]].map(i64::cast_unsigned)))
    }
}

impl Source for Seeded {
    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn check(operands: &[Fact<'_>]) -> KernelResult<()> {
        let seed = operands[0];
        ensure!(seed.of_rank::<1>()?[0].may_be(2), "{seed} must have the shape [2]");
        Ok(())
    }

    fn stream(&self, _: &Context<'_>, args: &Args<'_>) -> KernelResult<Philox> {
        Self::from_seed(args.fact(1))
    }
}

/// A stream from the operands `key`, `counter` and `alg`.
struct Keyed;

impl Keyed {
    const PHILOX: i64 = 1;
    const AUTOMATIC: i64 = 3;
}

impl Source for Keyed {
    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn check(operands: &[Fact<'_>]) -> KernelResult<()> {
        let (key, counter, algorithm) = (operands[0], operands[1], operands[2]);
        ensure!(key.of_rank::<1>()?[0].may_be(1), "{key} must have the shape [1]");
        ensure!(counter.of_rank::<1>()?[0].get().is_none_or(|len| len >= 2), "{counter} must have at least 2 elements");
        algorithm.of_rank::<0>()?;
        if let Ok(number) = algorithm.int() {
            ensure!(
                matches!(number, Self::PHILOX | Self::AUTOMATIC),
                "alg is {number}, but must be 1 (Philox) or 3 (automatic)"
            );
        }
        Ok(())
    }

    fn stream(&self, _: &Context<'_>, args: &Args<'_>) -> KernelResult<Philox> {
        let counter = args[2].values();
        Ok(Philox::new(args[1].values()[0], [counter[0], counter[1]]))
    }
}

macro_rules! float_samplers {
    ($($name:ident $source:ident $inputs:tt $distribution:ident $summary:literal;)*) => {$(
        struct $name {
            source: $source,
            dtype: DType,
        }

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .effect($source::EFFECT)
                .inputs(&$inputs)
                .dtypes(DTypes::FLOATS)
                .dtype_attribute("dtype");

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                let dtype = match $source::DEFAULT_DTYPE {
                    Some(default) => attrs.get_or("dtype", default)?,
                    None => attrs.get("dtype")?,
                };
                Ok(Self { source: $source::create(attrs)?, dtype })
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                $source::check(&args[1..])?;
                Ok(TensorType::new(self.dtype, args[0].as_shape()?).into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                Distribution::$distribution.sample(cx, self.source.stream(cx, &args)?, self.dtype)
            }
        }
    )*};
}

float_samplers! {
    RandomUniform Advancing [SHAPE] Uniform "Uniform samples from [0, 1).";
    RandomStandardNormal Advancing [SHAPE] Normal "Standard normal samples.";
    TruncatedNormal Advancing [SHAPE] TruncatedNormal "Standard normal samples within (-2, 2).";
    StatelessRandomUniform Seeded [SHAPE, SEED] Uniform "Uniform samples from [0, 1), fixed by a seed.";
    StatelessRandomUniformV2 Keyed [SHAPE, KEY, COUNTER, ALGORITHM] Uniform
        "Uniform samples from [0, 1), fixed by a key and a counter.";
    StatelessRandomNormalV2 Keyed [SHAPE, KEY, COUNTER, ALGORITHM] Normal
        "Standard normal samples, fixed by a key and a counter.";
    StatelessTruncatedNormalV2 Keyed [SHAPE, KEY, COUNTER, ALGORITHM] TruncatedNormal
        "Standard normal samples within (-2, 2), fixed by a key and a counter.";
}

macro_rules! integer_samplers {
    ($($name:ident $source:ident [$($input:ident),*]
       $attribute:literal $dtypes:expr, $summary:literal;)*) => {$(
        struct $name($source);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .effect($source::EFFECT)
                .inputs(&[$($input,)* Input::main("minval"), Input::main("maxval")])
                .dtypes($dtypes)
                .dtype_attribute($attribute);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                $source::create(attrs).map(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                let (low, high) = (args[args.len() - 2], args[args.len() - 1]);
                $source::check(&args[1..])?;
                low.of_rank::<0>()?;
                high.of_rank::<0>()?;
                Ok(low.shaped(args[0].as_shape()?).into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                sample_integers(cx, || self.0.stream(cx, &args), &args[args.len() - 2], &args[args.len() - 1])
            }
        }
    )*};
}

integer_samplers! {
    RandomUniformInt Advancing [SHAPE] "Tout" DTypes::INDICES, "Uniform integers from [minval, maxval).";
    StatelessRandomUniformIntV2 Keyed [SHAPE, KEY, COUNTER, ALGORITHM]
        "dtype" DTypes::INDICES.or(DTypes::of(&[DType::U32, DType::U64])),
        "Uniform integers from [minval, maxval), fixed by a key and a counter.";
}

struct StatelessRandomGetKeyCounter;

impl Kernel for StatelessRandomGetKeyCounter {
    const DEF: KernelDef =
        KernelDef::pure("tf.StatelessRandomGetKeyCounter", "The key and the counter that a seed stands for.")
            .inputs(&[SEED])
            .outputs(&[Output::one("key"), Output::one("counter")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Seeded::check(args)?;
        Ok([1, 2].map(|len| TensorType::new(DType::U64, [Dim::from(len)])).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let stream = Seeded::from_seed(args.fact(0))?;
        let (mut key, mut counter) = (cx.output(0)?, cx.output(1)?);
        key.values_mut()[0] = stream.key;
        counter.values_mut().copy_from_slice(&stream.counter());
        Ok([key, counter].into())
    }
}
