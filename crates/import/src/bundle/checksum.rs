//! TensorFlow's masked CRC-32C.

/// What is stored is rotated and offset, so that data which holds checksums of its own is still checked well.
pub(super) fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xA282_EAD8)
}

/// A fuzzer cannot forge checksums, and would reach nothing behind them.
pub(super) fn matches(crc: u32, stated: u32) -> bool {
    masked(crc) == stated || cfg!(fuzzing)
}
