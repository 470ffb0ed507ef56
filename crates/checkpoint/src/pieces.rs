//! The data of stored tensors and slices, and the tensor that is put together from them.

use chainrt_core::memory::Metered;
use chainrt_core::tensor::{AllocationError, ByteString, DType, Tensor};
use chainrt_dialect::Blob;
use fixedbitset::FixedBitSet;

use super::checksum::{crc_of_lengths, matches};
use super::slices::Window;
use super::table::take_size;

/// Reads as what follows a tensor's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DataError {
    #[error("has a wrong checksum, so the file is damaged")]
    Checksum,
    #[error("has {0} bytes of data, which does not fit its dtype and shape")]
    Size(usize),
    #[error("is stored in slices that overlap or leave a gap")]
    Coverage,
    #[error("cannot be read: {0}")]
    Allocation(#[from] AllocationError),
}

/// Checked elements, in row-major order.
#[derive(Clone)]
pub(crate) enum Elements {
    /// The bytes of the elements, and the size of one element.
    Plain(Blob, usize),
    Strings(Tensor),
}

impl Elements {
    pub fn check(dtype: DType, count: usize, data: Blob, checksum: u32) -> Result<Self, DataError> {
        let Some(size) = dtype.size() else { return strings(count, &data, checksum).map(Self::Strings) };
        if count.checked_mul(size) != Some(data.len()) {
            return Err(DataError::Size(data.len()));
        }
        let mut found = 0;
        data.scan(|piece| found = crc32c::crc32c_append(found, piece));
        if !matches(found, checksum) {
            return Err(DataError::Checksum);
        }
        Ok(Self::Plain(data, size))
    }
}

/// All the lengths as varints, a checksum of those, and all the bytes.
fn strings(count: usize, data: &[u8], checksum: u32) -> Result<Tensor, DataError> {
    let misfit = || DataError::Size(data.len());
    let mut rest = data;
    let lengths: Vec<usize> = (0..count).map(|_| take_size(&mut rest)).collect::<Option<_>>().ok_or_else(misfit)?;
    let of_lengths = crc_of_lengths(lengths.iter().copied());
    // This covers the lengths' own checksum too.
    if !matches(crc32c::crc32c_append(of_lengths, rest), checksum) {
        return Err(DataError::Checksum);
    }
    rest.split_off(..4).ok_or_else(misfit)?;
    let mut tensor = Tensor::allocate(DType::String, &[count], Metered::system())?;
    for (slot, length) in tensor.values_mut::<ByteString>().iter_mut().zip(lengths) {
        *slot = rest.split_off(..length).ok_or_else(misfit)?.into();
    }
    if rest.is_empty() { Ok(tensor) } else { Err(misfit()) }
}

/// The elements of one window on a tensor.
pub(crate) struct Piece {
    pub window: Window,
    pub elements: Elements,
}

/// The `wanted` part of a tensor, from the pieces that have elements in it. It shares their memory if it can.
pub(crate) fn assemble(dtype: DType, wanted: &Window, pieces: &[Piece]) -> Result<Tensor, DataError> {
    let shape = wanted.shape();
    let overlap = |piece: &Piece| piece.window.intersection(wanted);
    // This comes first, so that no more is allocated than the files hold.
    if pieces.iter().try_fold(0_usize, |sum, piece| sum.checked_add(overlap(piece).len())) != Some(wanted.len()) {
        return Err(DataError::Coverage);
    }
    if let [Piece { window, elements: Elements::Plain(data, size) }] = pieces
        && let mut runs = wanted.runs(window, wanted)
        && let (1, Some([run, _])) = (runs.len(), runs.next())
        && let Some(part) = data.part(run.start * size..run.end * size)
    {
        return Ok(Tensor::from_blob(dtype, &shape, &part)?);
    }
    let mut tensor = Tensor::allocate(dtype, &shape, Metered::system())?;
    let mut is_filled = FixedBitSet::with_capacity(tensor.len());
    for piece in pieces {
        let overlap = overlap(piece);
        for [_, to] in overlap.runs(&piece.window, wanted) {
            if is_filled.contains_any_in_range(to.clone()) {
                return Err(DataError::Coverage);
            }
            is_filled.insert_range(to);
        }
    }
    if dtype == DType::String {
        for piece in pieces {
            let Elements::Strings(strings) = &piece.elements else { continue };
            for [from, to] in overlap(piece).runs(&piece.window, wanted) {
                tensor.values_mut::<ByteString>()[to].clone_from_slice(&strings.values()[from]);
            }
        }
        return Ok(tensor);
    }
    tensor.fill_bytes(|bytes| {
        for piece in pieces {
            let Elements::Plain(data, size) = &piece.elements else { continue };
            for [from, to] in overlap(piece).runs(&piece.window, wanted) {
                bytes[to.start * size..to.end * size].copy_from_slice(&data[from.start * size..from.end * size]);
            }
        }
        Ok::<_, DataError>(())
    })?;
    Ok(tensor)
}
