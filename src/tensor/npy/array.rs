//! Between a tensor and the bytes of one `.npy` file.

use std::borrow::Cow;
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

fn kind_of(dtype: DType) -> Option<char> {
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
    if wanted as u64 != found {
        return Err(ArrayError::Format(format!(
            "{descriptor}{} needs {wanted} bytes of data, but there are {found}",
            Bracketed(&shape)
        )));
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
        'S' => strings(&shape, read(DType::U8, &[wanted], 1)?.values(), width, |bytes: &[u8]| Some(bytes.into()))?,
        'U' => strings(&shape, read(DType::U32, &[wanted / 4], 4)?.values(), width, |codes: &[u32]| {
            codes.iter().map(|&code| char::from_u32(code)).collect::<Option<String>>().map(|text| text.as_str().into())
        })?,
        _ => read(dtype, &shape, if kind == 'c' { width / 2 } else { width })?,
    };
    if fortran_order { axes_reversed(&tensor) } else { Ok(tensor) }
}

/// Only the trailing zeros of an item are padding.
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

/// The header and the data.
pub(super) fn encode(tensor: &Tensor) -> Result<[Cow<'_, [u8]>; 2], ArrayError> {
    tensor.check_readable().map_err(ArrayError::Format)?;
    let dtype = tensor.dtype().stored_as();
    let (descriptor, data) = match (tensor.as_slice::<ByteString>(), kind_of(dtype).zip(dtype.size())) {
        (Some(strings), _) => {
            let width = strings.iter().map(|string| string.len()).max().unwrap_or(0).max(1);
            let mut data = Vec::new();
            let size = width.saturating_mul(strings.len());
            data.try_reserve_exact(size)
                .map_err(|_| ArrayError::Format(format!("out of memory for {size} bytes of padded strings")))?;
            data.resize(size, 0);
            data.chunks_mut(width).zip(strings).for_each(|(item, string)| item[..string.len()].copy_from_slice(string));
            (format!("|S{width}"), Cow::Owned(data))
        }
        (_, Some((kind, size))) => {
            (format!("{}{kind}{size}", if size == 1 || kind == 'V' { '|' } else { '<' }), Cow::Borrowed(tensor.bytes()))
        }
        _ => return Err(ArrayError::Format(format!("NumPy has no dtype for a {} tensor", tensor.dtype()))),
    };
    Ok([Header { descriptor, fortran_order: false, shape: tensor.shape().to_vec() }.to_bytes().into(), data])
}
