//! Integer literals of any width.

use chainrt_dialect::{Signedness, TypeData};
use num_bigint::{BigInt, BigUint, Sign};

/// The width and reading of an integer or index type.
#[derive(Clone, Copy)]
pub(super) struct IntegerFormat {
    pub width: u32,
    signedness: Signedness,
}

/// The number that an integer type reads its bits as.
#[derive(Debug, PartialEq)]
pub(super) enum Integer {
    Narrow(i128),
    Wide(BigInt),
}

impl IntegerFormat {
    pub fn of(ty: &TypeData) -> Option<Self> {
        match *ty {
            TypeData::Integer { width, signedness } => Some(Self { width, signedness }),
            TypeData::Index => Some(Self { width: 64, signedness: Signedness::Signed }),
            _ => None,
        }
    }

    pub fn is_bool(self) -> bool {
        self.width == 1 && self.signedness == Signedness::Signless
    }

    /// How many bytes an element takes in a dense attribute.
    pub fn bytes(self) -> usize {
        self.width.div_ceil(8).max(1) as usize
    }

    fn reads_as_signed(self) -> bool {
        self.signedness != Signedness::Unsigned && !self.is_bool() && self.width > 0
    }

    /// Reads a decimal or hexadecimal literal. A signless type takes both the signed and the unsigned range.
    pub fn parse(self, literal: &str) -> Result<Integer, &'static str> {
        const RANGE: &str = "integer constant out of range for its type";
        let (negative, digits) = literal.strip_prefix('-').map_or((false, literal), |digits| (true, digits));
        if negative && self.signedness == Signedness::Unsigned {
            return Err("negative integer literal not valid for unsigned integer type");
        }
        let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |digits| (16, digits));
        if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
            return Err("expected an integer");
        }
        // The bits that the magnitude may use, less one for the most negative number.
        let bits =
            if negative || self.signedness == Signedness::Signed { self.width.saturating_sub(1) } else { self.width };
        if self.width <= 64 {
            let magnitude = i128::from(u64::from_str_radix(digits, radix).map_err(|_| RANGE)?);
            if magnitude - i128::from(negative) >= 1 << bits {
                return Err(RANGE);
            }
            return Ok(Integer::Narrow(self.wrap(if negative { -magnitude } else { magnitude })));
        }
        let digits = digits.trim_start_matches('0');
        if digits.len() > self.width as usize {
            return Err(RANGE);
        }
        let magnitude = BigUint::parse_bytes(digits.as_bytes(), radix).unwrap_or_default();
        if magnitude >= (BigUint::from(1_u8) << bits) + u8::from(negative) {
            return Err(RANGE);
        }
        Ok(self.wrap_wide(BigInt::from_biguint(if negative { Sign::Minus } else { Sign::Plus }, magnitude)))
    }

    fn wrap(self, value: i128) -> i128 {
        let unsigned = value & ((1 << self.width) - 1);
        if self.reads_as_signed() && unsigned >> (self.width - 1) == 1 {
            unsigned - (1 << self.width)
        } else {
            unsigned
        }
    }

    fn wrap_wide(self, value: BigInt) -> Integer {
        let modulus = BigInt::from(1) << self.width;
        let unsigned: BigInt = value & (&modulus - 1);
        let is_negative = self.reads_as_signed() && unsigned.bit(u64::from(self.width) - 1);
        let value = if is_negative { unsigned - modulus } else { unsigned };
        i128::try_from(&value).map_or(Integer::Wide(value), Integer::Narrow)
    }

    /// Appends an element: little-endian, with the bits beyond the width clear.
    pub fn store(self, value: &Integer, out: &mut Vec<u8>) {
        let end = out.len() + self.bytes();
        match value {
            Integer::Narrow(value) => out.extend(value.to_le_bytes()),
            Integer::Wide(value) => out.extend(value.to_signed_bytes_le()),
        }
        let is_negative = out.last().is_some_and(|&top| top >= 0x80);
        out.resize(end, if is_negative { 0xFF } else { 0 });
        if !self.width.is_multiple_of(8) {
            out[end - 1] &= (1 << (self.width % 8)) - 1;
        }
    }

    pub fn load(self, bytes: &[u8]) -> Integer {
        if self.width > 64 {
            return self.wrap_wide(BigInt::from_bytes_le(Sign::Plus, bytes));
        }
        Integer::Narrow(self.wrap(little_endian(bytes) as i128))
    }
}

/// Reads at most 16 bytes as one little-endian number.
pub(super) fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
}

impl std::fmt::Display for Integer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Narrow(value) => value.fmt(f),
            Self::Wide(value) => value.fmt(f),
        }
    }
}
