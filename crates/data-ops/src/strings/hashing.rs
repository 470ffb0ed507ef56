//! Hashing strings into buckets. Trained models depend on every bit of these hashes.

use chainrt_ops::prelude::*;
use siphasher::sip::SipHasher24;

use super::fingerprint::fingerprint;
use super::{READ, map};

pub(super) const KERNELS: &[Entry] = &[
    entry::<Fingerprint>(),
    entry::<StringToHashBucket>(),
    entry::<StringToHashBucketFast>(),
    entry::<StringToHashBucketStrong>(),
];

#[derive(Clone, Copy)]
pub(super) enum Hash {
    /// MurmurHash64A, with TensorFlow's seed.
    Murmur,
    /// FarmHash's `Fingerprint64`.
    Fingerprint,
    /// SipHash-2-4, with this key.
    Keyed([i64; 2]),
}

const MURMUR_SEED: u64 = 0xDE_CAFC_AFFE;
const MURMUR_FACTOR: u64 = 0xC6A4_A793_5BD1_E995;

impl Hash {
    pub(super) fn of(self, bytes: &[u8]) -> u64 {
        match self {
            Self::Murmur => murmur(bytes),
            Self::Fingerprint => fingerprint(bytes),
            Self::Keyed([low, high]) => SipHasher24::new_with_keys(low as u64, high as u64).hash(bytes),
        }
    }
}

fn fold_high_bits(word: u64) -> u64 {
    word ^ (word >> 47)
}

fn absorb(state: u64, word: u64) -> u64 {
    (state ^ fold_high_bits(word.wrapping_mul(MURMUR_FACTOR)).wrapping_mul(MURMUR_FACTOR)).wrapping_mul(MURMUR_FACTOR)
}

fn finish(state: u64) -> u64 {
    fold_high_bits(fold_high_bits(state).wrapping_mul(MURMUR_FACTOR))
}

fn murmur(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let start = MURMUR_SEED ^ (bytes.len() as u64).wrapping_mul(MURMUR_FACTOR);
    let state = words.iter().fold(start, |state, &word| absorb(state, u64::from_le_bytes(word)));
    let last = tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    finish(if tail.is_empty() { state } else { (state ^ last).wrapping_mul(MURMUR_FACTOR) })
}

/// The hash of two hashes in order: one round of Murmur, with the first as its seed.
pub(super) fn combine(first: u64, second: u64) -> u64 {
    finish(absorb(first ^ MURMUR_FACTOR, second))
}

/// Defines ops that differ only in their hash, which each makes from its attributes.
macro_rules! bucket_ops {
    ($($name:ident($input:literal), $summary:literal, |$attrs:ident| $hash:expr;)*) => {$(
        struct $name(Buckets);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::of($input, DTypes::STRING)]).elementwise();

            fn create($attrs: &Attrs) -> KernelResult<Self> {
                Buckets::read($attrs, $hash).map(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                Ok(args[0].to_type().with_dtype(DType::I64).into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                self.0.assign(cx, &args[0])
            }
        }
    )*};
}

bucket_ops! {
    StringToHashBucket("string_tensor"), "The bucket of each string, by MurmurHash.", |attrs| Hash::Murmur;
    StringToHashBucketFast("input"), "The bucket of each string, by FarmHash.", |attrs| Hash::Fingerprint;
    StringToHashBucketStrong("input"), "The bucket of each string, by SipHash under `key`.", |attrs| Hash::Keyed(key(attrs)?);
}

fn key(attrs: &Attrs) -> KernelResult<[i64; 2]> {
    let key: Vec<i64> = attrs.get("key")?;
    key.try_into().map_err(|key: Vec<i64>| KernelError::new(format!("key {} must have 2 elements", Bracketed(&key))))
}

struct Buckets {
    hash: Hash,
    count: u64,
}

impl Buckets {
    fn read(attrs: &Attrs, hash: Hash) -> KernelResult<Self> {
        let count: i64 = attrs.get("num_buckets")?;
        ensure!(count > 0, "num_buckets is {count}, but must be positive");
        Ok(Self { hash, count: count as u64 })
    }

    fn assign(&self, cx: &Context<'_>, input: &Tensor) -> Tensors {
        map(cx, input, READ, |text, _| Ok((self.hash.of(text) % self.count) as i64))
    }
}

struct Fingerprint;

impl Kernel for Fingerprint {
    const DEF: KernelDef = KernelDef::pure("tf.Fingerprint", "The eight bytes of FarmHash's fingerprint of each row.")
        .inputs(&[Input::main("data"), Input::of("method", DTypes::STRING)])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok(TensorType::new(DType::U8, [args[0].of_rank_at_least(1)?[0], 8.into()]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let method = super::only(&args[1]);
        ensure!(&**method == b"farmhash64", "the method is {}, but must be \"farmhash64\"", method.excerpt());
        let hash = |bytes: &[u8]| fingerprint(bytes).to_le_bytes();
        let mut out = cx.output(0)?;
        let of_strings: Option<Vec<[u8; 8]>> =
            args[0].as_slice::<ByteString>().map(|all| all.iter().map(|it| hash(it)).collect());
        let bytes = of_strings.as_ref().map_or_else(|| args[0].bytes(), |hashes| hashes.as_flattened());
        let rows = out.values_mut::<u8>().as_chunks_mut().0;
        let row_len = bytes.len() / rows.len();
        for (row, slot) in rows.iter_mut().enumerate() {
            // A row of several strings has the fingerprint of their fingerprints.
            let only_string = of_strings.as_ref().filter(|_| row_len == 8).map(|hashes| hashes[row]);
            *slot = only_string.unwrap_or_else(|| hash(&bytes[row * row_len..][..row_len]));
        }
        Ok(out.into())
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (query.of(0)?.axis == 0).then_some(0)
    }
}
