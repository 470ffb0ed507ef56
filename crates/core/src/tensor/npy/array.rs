//! From the bytes of one `.npy` file to a tensor.

use std::io::Read;

use chainrt_kernels::strided::{self, Layout};
use chainrt_kernels::{Cpu, Level};

use super::ArrayError;
use super::header::Header;
use crate::memory::Metered;
use crate::tensor::{Bracketed, ByteString, DType, DTypes, Tensor, element_count, with_slot};

/// NumPy's letter for the kind of each dtype of a fixed size.
const KINDS: [(char, DTypes); 6] = [
    ('V', DTypes::of(&[DType::BF16])),
    ('f', DTypes::FLOATS),
    ('i', DTypes::SIGNED),
    ('u', DTypes::INTEGERS),
    ('b', DTypes::BOOL),
    ('c', DTypes::COMPLEX),
];

pub(super) fn kind_of(dtype: DType) -> Option<char> {
    KINDS.iter().find(|kind| kind.1.contains(dtype)).map(|kind| kind.0)
}

/// `size` is that of the whole file, so that a header cannot ask for more memory than there is data.
pub(super) fn decode(file: &mut impl Read, size: u64) -> Result<Tensor, ArrayError> {
    let (Header { descriptor, fortran_order, mut shape }, header_size) = Header::read(file)?;
    let unsupported = || {
        let advice = if descriptor.contains('O') { "; save strings with the dtype 'S' or 'U'" } else { "" };
        ArrayError::Format(format!("the dtype {descriptor:?} is not supported{advice}"))
    };
    let mut letters = descriptor.trim_start_matches(['<', '>', '|', '=']).chars();
    let (kind, width) = letters.next().zip(letters.as_str().parse::<usize>().ok()).ok_or_else(unsupported)?;
    let (dtype, item_size) = match kind {
        'S' => (DType::String, width),
        'U' => (DType::String, width.saturating_mul(4)),
        _ => (
            DType::ALL
                .iter()
                .copied()
                .find(|&dtype| kind_of(dtype) == Some(kind) && dtype.size() == Some(width))
                .ok_or_else(unsupported)?,
            width,
        ),
    };
    let (wanted, found) = (element_count(&shape)?.saturating_mul(item_size), size.saturating_sub(header_size as u64));
    let misfit = format!("{descriptor}{} needs {wanted} bytes of data, but there are {found}", Bracketed(&shape));
    let has_lengths = kind == 'S' && !fortran_order && found > wanted as u64;
    if wanted as u64 != found && !has_lengths {
        return Err(ArrayError::Format(misfit));
    }
    if fortran_order {
        shape.reverse();
    }
    let mut read = |dtype, shape: &[usize], unit: usize| {
        Tensor::from_bytes(dtype, shape, |bytes| {
            file.read_exact(bytes)?;
            if descriptor.starts_with('>') {
                bytes.chunks_mut(unit).for_each(<[u8]>::reverse);
            }
            Ok::<(), ArrayError>(())
        })
    };
    let tensor = match kind {
        'S' if has_lengths => {
            let padded = read(DType::U8, &[wanted], 1)?;
            let lengths = read_lengths(file, &shape, found - wanted as u64)?;
            let strings = lengths.map(|lengths| cut_to_lengths(padded.values(), width, &lengths)).transpose()?;
            strings.flatten().ok_or(ArrayError::Format(misfit))?
        }
        'S' => strings(&shape, read(DType::U8, &[wanted], 1)?.values(), width, |bytes: &[u8]| Some(bytes.into()))?,
        'U' => strings(&shape, read(DType::U32, &[wanted / 4], 4)?.values(), width, |codes: &[u32]| {
            codes.iter().map(|&code| char::from_u32(code)).collect::<Option<String>>().map(|text| text.as_str().into())
        })?,
        _ => read(dtype, &shape, if kind == 'c' { width / 2 } else { width })?,
    };
    if fortran_order { axes_reversed(&tensor) } else { Ok(tensor) }
}

/// The `size` bytes that follow an array of strings, if they are an array of as many lengths.
fn read_lengths(file: &mut impl Read, shape: &[usize], size: u64) -> Result<Option<Tensor>, ArrayError> {
    let Ok((header, header_size)) = Header::read(file) else { return Ok(None) };
    let data_size = element_count(shape)?.saturating_mul(size_of::<u64>());
    let is_of_lengths = header.descriptor == "<u8" && !header.fortran_order && header.shape == shape;
    if !is_of_lengths || data_size.saturating_add(header_size) as u64 != size {
        return Ok(None);
    }
    Tensor::from_bytes(DType::U64, shape, |bytes| Ok(file.read_exact(bytes)?)).map(Some)
}

/// The strings of these lengths, if all that follows each in its item is padding.
fn cut_to_lengths(padded: &[u8], width: usize, lengths: &Tensor) -> Result<Option<Tensor>, ArrayError> {
    let mut tensor = Tensor::allocate(DType::String, lengths.shape(), Metered::system())?;
    let items = padded.chunks(width.max(1)).zip(lengths.values::<u64>());
    for (slot, (item, &len)) in tensor.values_mut::<ByteString>().iter_mut().zip(items) {
        match usize::try_from(len).ok().and_then(|len| item.split_at_checked(len)) {
            Some((string, padding)) if padding.iter().all(|&byte| byte == 0) => *slot = string.into(),
            _ => return Ok(None),
        }
    }
    Ok(Some(tensor))
}

/// Splits an array into strings. Only the trailing zeros of an item are padding.
fn strings<U: Default + PartialEq>(
    shape: &[usize],
    units: &[U],
    width: usize,
    decode: impl Fn(&[U]) -> Option<ByteString>,
) -> Result<Tensor, ArrayError> {
    let mut tensor = Tensor::allocate(DType::String, shape, Metered::system())?;
    for (slot, item) in tensor.values_mut().iter_mut().zip(units.chunks(width.max(1))) {
        let len = item.iter().rposition(|unit| *unit != U::default()).map_or(0, |last| last + 1);
        *slot = decode(&item[..len]).ok_or_else(|| ArrayError::Format("a string is not valid Unicode".to_owned()))?;
    }
    Ok(tensor)
}

fn axes_reversed(tensor: &Tensor) -> Result<Tensor, ArrayError> {
    let shape: Vec<usize> = tensor.shape().iter().rev().copied().collect();
    let mut out = Tensor::allocate(tensor.dtype(), &shape, Metered::system())?;
    let stride = |axis: usize| tensor.shape()[axis + 1..].iter().product::<usize>() as isize;
    let layout = Layout::new([0], tensor.shape().iter().enumerate().map(|(axis, &size)| (size, [stride(axis)])));
    with_slot!(tensor.dtype(), T => strided::copy::<T>(Cpu::serial(Level::best()), tensor.slots(), &layout, out.slots_mut()));
    Ok(out)
}
