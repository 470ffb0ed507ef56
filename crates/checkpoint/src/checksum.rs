//! TensorFlow's masked CRC-32C.

/// What is stored is rotated and offset, so that data which holds checksums of its own is still checked well.
pub(crate) fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xA282_EAD8)
}

/// A fuzzer cannot forge checksums, and would reach nothing behind them.
pub(crate) fn matches(crc: u32, stated: u32) -> bool {
    masked(crc) == stated || cfg!(fuzzing)
}

/// The checksum of the lengths of a tensor's strings, which takes each as a 32-bit number where it fits.
pub(crate) fn crc_of_lengths(lengths: impl Iterator<Item = usize>) -> u32 {
    lengths.fold(0, |crc, length| match u32::try_from(length) {
        Ok(length) => crc32c::crc32c_append(crc, &length.to_le_bytes()),
        Err(_) => crc32c::crc32c_append(crc, &length.to_le_bytes()),
    })
}
