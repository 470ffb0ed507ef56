//! FarmHash's `Fingerprint64`. The `farmhash` crate would not do: it is wrong for 128 bytes, 192 bytes and so on.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xC3A5_C85C_97CB_3127);
const K1: Word = Wrapping(0xB492_B66F_BE98_F273);
const K2: Word = Wrapping(0x9AE1_6A3B_2F90_404F);
const BLOCK: usize = 64;

pub(super) fn fingerprint(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    let at = |offset| load::<8>(bytes, offset);
    let size = Wrapping(len as u64);
    let factor = K2 + size + size;
    let hash = match len {
        0 => K2,
        1..4 => {
            let [first, middle, last] = [0, len / 2, len - 1].map(|offset| load::<1>(bytes, offset));
            fold(((first + (middle << 8)) * K2) ^ ((size + (last << 2)) * K0)) * K2
        }
        4..8 => mix(size + (load::<4>(bytes, 0) << 3), load::<4>(bytes, len - 4), factor),
        8..=16 => {
            let first = at(0) + K2;
            let last = at(len - 8);
            mix(rotate(last, 37) * factor + first, (rotate(first, 25) + last) * factor, factor)
        }
        17..=BLOCK => {
            let first = at(0) * if len <= 32 { K1 } else { K2 };
            let (y, z) = mix_four([first, at(8), at(len - 8) * factor, at(len - 16) * K2], K2, factor);
            if len <= 32 {
                return z.0;
            }
            let inner = [at(16) * factor, at(24), (y + at(len - 32)) * factor, (z + at(len - 24)) * factor];
            mix_four(inner, first, factor).1
        }
        _ => of_blocks(bytes),
    };
    hash.0
}

fn load<const N: usize>(bytes: &[u8], offset: usize) -> Word {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[offset..offset + N]);
    Wrapping(u64::from_le_bytes(word))
}

fn rotate(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn fold(word: Word) -> Word {
    word ^ (word >> 47)
}

fn mix(first: Word, second: Word, factor: Word) -> Word {
    fold((second ^ fold((first ^ second) * factor)) * factor) * factor
}

/// A weak hash of the words, and a strong one.
fn mix_four([a, b, c, d]: [Word; 4], salt: Word, factor: Word) -> (Word, Word) {
    let weak = rotate(a + b, 43) + rotate(c, 30) + d;
    (weak, mix(weak, a + rotate(b + salt, 18) + c, factor))
}

fn mix_half_block(bytes: &[u8], seed: Word, other_seed: Word) -> [Word; 2] {
    let [a, b, c, d] = [0, 8, 16, 24].map(|offset| load::<8>(bytes, offset));
    let start = seed + a;
    let sum = seed + a + b + c;
    [sum + d, rotate(other_seed + start + d, 21) + rotate(sum, 44) + start]
}

/// The names are those of the published algorithm.
#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl State {
    fn after(self, block: &[u8], factor: Word, weight: Word) -> Self {
        let Self { x, y, z, v, w } = self;
        let at = |offset| load::<8>(block, offset);
        let x = (rotate(x + y + v[0] + at(8), 37) * factor) ^ (w[1] * weight);
        let y = rotate(y + v[1] + at(48), 42) * factor + v[0] * weight + at(40);
        let z = rotate(z + w[0], 33) * factor;
        let v = mix_half_block(block, v[1] * factor, x + w[0]);
        let w = mix_half_block(&block[32..], z + w[1], y + at(16));
        Self { x: z, y, z: x, v, w }
    }
}

/// The last block ends with the bytes, and so may overlap the one before.
fn of_blocks(bytes: &[u8]) -> Word {
    let seed = Wrapping(81);
    let offset = Wrapping(113);
    let last = bytes.len() - 1;
    let y = seed * K1 + offset;
    let start = State { x: seed * K2 + load::<8>(bytes, 0), y, z: fold(y * K2 + offset) * K2, ..State::default() };
    let mut state = bytes[..last].chunks_exact(BLOCK).fold(start, |state, block| state.after(block, K1, Wrapping(1)));
    let factor = K1 + ((state.z & Wrapping(0xFF)) << 1);
    state.w[0] += (last % BLOCK) as u64;
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    let State { x, y, z, v, w } = state.after(&bytes[bytes.len() - BLOCK..], factor, Wrapping(9));
    mix(mix(v[0], w[0], factor) + fold(y) * K0 + z, mix(v[1], w[1], factor) + x, factor)
}
