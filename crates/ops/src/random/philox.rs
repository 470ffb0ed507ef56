//! Philox-4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
//!
//! A block of four words is a function of a key and a counter, so threads can start anywhere in a stream.

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
const ROUNDS: usize = 10;

/// The key under which TensorFlow scrambles the seed of a stateless op.
const SCRAMBLING_KEY: u64 = 0x0246_1E29_3EC8_F720;

/// A position in a stream of blocks.
#[derive(Clone, Copy)]
pub(super) struct Philox {
    pub key: u64,
    counter: u128,
}

impl Philox {
    /// The halves of the counter are given low first.
    pub fn new(key: u64, [low, high]: [u64; 2]) -> Self {
        Self { key, counter: u128::from(high) << 64 | u128::from(low) }
    }

    /// A stream that is well mixed even if the seed is a pair of small numbers.
    pub fn scrambled(seed: [u64; 2]) -> Self {
        let [a, b, c, d] = Self::new(SCRAMBLING_KEY, seed).block();
        Self::new(joined(a, b), [0, joined(c, d)])
    }

    pub fn counter(self) -> [u64; 2] {
        [self.counter as u64, (self.counter >> 64) as u64]
    }

    #[inline]
    pub fn skipped(self, blocks: u128) -> Self {
        Self { counter: self.counter.wrapping_add(blocks), ..self }
    }

    #[inline]
    pub fn block(self) -> [u32; 4] {
        let mut words = [0, 32, 64, 96].map(|shift| (self.counter >> shift) as u32);
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        for _ in 0..ROUNDS {
            let (first, second) = (MULTIPLIERS[0] * u64::from(words[0]), MULTIPLIERS[1] * u64::from(words[2]));
            words = [
                (second >> 32) as u32 ^ words[1] ^ key[0],
                second as u32,
                (first >> 32) as u32 ^ words[3] ^ key[1],
                first as u32,
            ];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        words
    }
}

#[inline]
pub(super) fn joined(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
