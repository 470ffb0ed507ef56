//! Python's buffer protocol, in both directions.

use std::ffi::{CStr, c_int};

use chainrt::DType;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

/// The first of a dtype is the one that is exported. C's `long` has either size.
const FORMATS: [(&CStr, DType); 18] = [
    (c"f", DType::F32),
    (c"d", DType::F64),
    (c"e", DType::F16),
    (c"b", DType::I8),
    (c"h", DType::I16),
    (c"i", DType::I32),
    (c"l", DType::I64),
    (c"q", DType::I64),
    (c"l", DType::I32),
    (c"B", DType::U8),
    (c"H", DType::U16),
    (c"I", DType::U32),
    (c"L", DType::U64),
    (c"Q", DType::U64),
    (c"L", DType::U32),
    (c"?", DType::Bool),
    (c"Zf", DType::Complex64),
    (c"Zd", DType::Complex128),
];

/// Memory of a Python object, in row-major order. The object can neither go nor be resized while this lives.
pub struct Lent(PyUntypedBuffer);

impl Lent {
    pub fn of(object: &Bound<'_, PyAny>) -> Option<Self> {
        PyUntypedBuffer::get(object).ok().filter(PyUntypedBuffer::is_c_contiguous).map(Self)
    }

    pub fn dtype(&self) -> Option<DType> {
        let fits = |known: &&(&CStr, DType)| known.0 == self.0.format() && known.1.size() == Some(self.0.item_size());
        FORMATS.iter().find(fits).map(|known| known.1)
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        if self.0.len_bytes() == 0 {
            return &[];
        }
        // SAFETY: the exporter keeps these contiguous bytes in place until the buffer is released. As with every
        // extension that releases the GIL, it is the caller's part not to write them while they are being read.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

/// Fills `view` with a read-only view of a tensor on the host.
///
/// # Safety
/// `view` must be writable, and `owner` must keep `tensor` in place and unchanged. [`release`] must follow success.
pub unsafe fn export(
    owner: Bound<'_, PyAny>,
    tensor: &chainrt::Tensor,
    view: *mut ffi::Py_buffer,
    flags: c_int,
) -> PyResult<()> {
    let is_usable = |known: &&(&CStr, DType)| {
        known.1 == tensor.dtype()
            && (![c"l", c"L"].contains(&known.0) || known.1.size() == Some(size_of::<std::ffi::c_long>()))
    };
    let has = |wanted| flags & wanted == wanted;
    let is_shared = tensor.device() == chainrt::Device::HOST && !has(ffi::PyBUF_WRITABLE);
    let is_shared = is_shared && !(has(ffi::PyBUF_F_CONTIGUOUS) && tensor.rank() > 1);
    let (Some((format, _)), Some(bytes), Some(size), true) =
        (FORMATS.iter().find(is_usable), tensor.as_bytes(), tensor.dtype().size(), is_shared)
    else {
        return Err(PyBufferError::new_err("only a tensor of numbers on the host has a buffer, which is read-only"));
    };
    let sizes = tensor.shape().iter().map(|&size| size as isize);
    let strides = (1..=tensor.rank()).map(|axis| (size * tensor.shape()[axis..].iter().product::<usize>()) as isize);
    let mut layout: Box<Vec<isize>> = Box::new(sizes.chain(strides).collect());
    let (sizes, strides) = layout.split_at_mut(tensor.rank());
    let if_asked =
        |flag, list: &mut [isize]| if has(flag) && !list.is_empty() { list.as_mut_ptr() } else { std::ptr::null_mut() };
    let mut filled = ffi::Py_buffer::new();
    (filled.buf, filled.len, filled.readonly) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as isize, 1);
    (filled.itemsize, filled.ndim) = (size as isize, if has(ffi::PyBUF_ND) { tensor.rank() as c_int } else { 1 });
    filled.format = if has(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { std::ptr::null_mut() };
    (filled.shape, filled.strides) = (if_asked(ffi::PyBUF_ND, sizes), if_asked(ffi::PyBUF_STRIDES, strides));
    (filled.obj, filled.internal) = (owner.into_ptr(), Box::into_raw(layout).cast());
    // SAFETY: the caller says that it is writable.
    unsafe { view.write(filled) };
    Ok(())
}

/// # Safety
/// [`export`] must have filled `view`, and this is called once.
pub unsafe fn release(view: *mut ffi::Py_buffer) {
    // SAFETY: `export` has put that box there.
    drop(unsafe { Box::<Vec<isize>>::from_raw((*view).internal.cast()) });
}
