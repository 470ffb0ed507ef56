//! TensorFlow's `TensorProto`, declared with just the fields that are read.

use half::{bf16, f16};
use num_complex::Complex;
use prost::Message;
use prost::bytes::Bytes;

use super::{AllocationError, ByteString, DType, Dim, Dims, Element, Tensor};
use crate::memory::{Metered, OutOfMemory, Reservation, STRING_OVERHEAD, check_room};
use crate::protobuf::schema::Kind;
use crate::{Code, messages, protobuf};

messages! {
    #[derive(Clone, PartialEq)]
    pub struct TensorProto {
        #[prost(tag = 1, int32)]
        #[text(kind = Kind::DataType)]
        dtype: i32,
        #[prost(tag = 2, message, optional)]
        #[text(name = "tensor_shape")]
        shape: Option<ShapeProto>,
        #[prost(tag = 4, bytes = "bytes")]
        #[text(name = "tensor_content")]
        content: Bytes,
        #[prost(tag = 5, float, repeated)]
        #[text(name = "float_val")]
        floats: Vec<f32>,
        #[prost(tag = 6, double, repeated)]
        #[text(name = "double_val")]
        doubles: Vec<f64>,
        #[prost(tag = 7, int32, repeated)]
        #[text(name = "int_val")]
        ints: Vec<i32>,
        #[prost(tag = 8, bytes = "vec", repeated)]
        #[text(name = "string_val")]
        strings: Vec<Vec<u8>>,
        #[prost(tag = 9, float, repeated)]
        #[text(name = "scomplex_val")]
        complex_floats: Vec<f32>,
        #[prost(tag = 10, int64, repeated)]
        #[text(name = "int64_val")]
        int64s: Vec<i64>,
        #[prost(tag = 11, bool, repeated)]
        #[text(name = "bool_val")]
        bools: Vec<bool>,
        #[prost(tag = 12, double, repeated)]
        #[text(name = "dcomplex_val")]
        complex_doubles: Vec<f64>,
        #[prost(tag = 13, int32, repeated)]
        #[text(name = "half_val")]
        half_bits: Vec<i32>,
        #[prost(tag = 16, uint32, repeated)]
        #[text(name = "uint32_val")]
        uint32s: Vec<u32>,
        #[prost(tag = 17, uint64, repeated)]
        #[text(name = "uint64_val")]
        uint64s: Vec<u64>,
    }

    #[derive(Clone, PartialEq)]
    pub struct ShapeProto {
        #[prost(tag = 2, message, repeated)]
        #[text(name = "dim")]
        dims: Vec<DimProto>,
        #[prost(tag = 3, bool)]
        unknown_rank: bool,
    }

    #[derive(Clone, PartialEq)]
    struct DimProto {
        #[prost(tag = 1, int64)]
        size: i64,
        #[prost(tag = 2, string)]
        name: String,
    }
}

impl ShapeProto {
    pub fn of(dims: Option<&[Dim]>) -> Self {
        let size = |dim: &Dim| DimProto { size: dim.get().map_or(-1, |size| size as i64), name: String::new() };
        Self { dims: dims.unwrap_or_default().iter().map(size).collect(), unknown_rank: dims.is_none() }
    }

    /// `None` for an unknown rank.
    pub fn to_dims(&self) -> Option<Dims> {
        (!self.unknown_rank).then(|| self.dims.iter().map(|dim| Dim::from_signed(dim.size)).collect())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ProtoError {
    #[error("its dtype {0} is not supported")]
    DType(i32),
    #[error("its shape is not fully known")]
    Shape,
    #[error("its content has {found} bytes, but its shape needs {wanted}")]
    Content { found: usize, wanted: usize },
    #[error("the lengths of its strings do not match its content")]
    Strings,
    #[error("{0}")]
    Allocation(#[from] AllocationError),
    #[error("{0}")]
    Malformed(#[from] prost::DecodeError),
}

impl From<OutOfMemory> for ProtoError {
    fn from(error: OutOfMemory) -> Self {
        Self::Allocation(error.into())
    }
}

impl ProtoError {
    /// The kind of failure, where `if_malformed` is that of a bad message.
    pub fn code(&self, if_malformed: Code) -> Code {
        let is_out_of_memory = matches!(self, Self::Allocation(AllocationError::OutOfMemory(_)));
        if is_out_of_memory { Code::ResourceExhausted } else { if_malformed }
    }
}

impl TensorProto {
    /// At most how much memory decoding `encoded` takes. Lists grow by doubling, and `content` is not copied.
    pub fn decoding_bytes(encoded: &[u8]) -> usize {
        let bytes = |field: protobuf::Field<'_>| match field.tag {
            2 => field.value.len() * size_of::<DimProto>(),
            5 | 6 | 9 | 11 | 12 => 2 * field.value.len(),
            7 | 13 | 16 => 2 * field.varint_count() * size_of::<i32>(),
            10 | 17 => 2 * field.varint_count() * size_of::<i64>(),
            8 => 2 * size_of::<Vec<u8>>() + STRING_OVERHEAD + field.value.len(),
            _ => 0,
        };
        protobuf::fields(encoded).map(bytes).sum()
    }

    /// Decodes a message from outside, unless that would take more memory than there is.
    pub fn try_decode(encoded: Bytes) -> Result<Self, ProtoError> {
        let _room = Reservation::new(Self::decoding_bytes(&encoded))?;
        Ok(Self::decode(encoded)?)
    }

    /// The message for a tensor of numbers on the host.
    pub fn of(tensor: &Tensor) -> Self {
        Self {
            dtype: tensor.dtype().number(),
            shape: Some(ShapeProto::of(Some(Dim::from_sizes(tensor.shape())))),
            content: Bytes::from_owner(tensor.to_blob()),
            ..Self::default()
        }
    }

    /// With the elements in the list of their type, which is what TensorFlow's servers send and their clients read.
    /// `None` for a handle, a variant, or a tensor on a GPU.
    pub fn with_lists(tensor: &Tensor) -> Option<Self> {
        fn list<T: Element, U>(tensor: &Tensor, convert: impl Fn(T) -> U) -> Option<Vec<U>> {
            Some(tensor.as_slice::<T>()?.iter().cloned().map(convert).collect())
        }
        let shape = Some(ShapeProto::of(Some(Dim::from_sizes(tensor.shape()))));
        let mut proto = Self { dtype: tensor.dtype().number(), shape, ..Self::default() };
        match tensor.dtype().stored_as() {
            DType::F32 => proto.floats = tensor.as_slice()?.to_vec(),
            DType::F64 => proto.doubles = tensor.as_slice()?.to_vec(),
            DType::F16 => proto.half_bits = list(tensor, |value: f16| value.to_bits().into())?,
            DType::BF16 => proto.half_bits = list(tensor, |value: bf16| value.to_bits().into())?,
            DType::I8 => proto.ints = list::<i8, _>(tensor, i32::from)?,
            DType::I16 => proto.ints = list::<i16, _>(tensor, i32::from)?,
            DType::I32 => proto.ints = tensor.as_slice()?.to_vec(),
            DType::I64 => proto.int64s = tensor.as_slice()?.to_vec(),
            DType::U8 => proto.ints = list::<u8, _>(tensor, i32::from)?,
            DType::U16 => proto.ints = list::<u16, _>(tensor, i32::from)?,
            DType::U32 => proto.uint32s = tensor.as_slice()?.to_vec(),
            DType::U64 => proto.uint64s = tensor.as_slice()?.to_vec(),
            DType::Bool => proto.bools = tensor.as_slice()?.to_vec(),
            DType::Complex64 => {
                proto.complex_floats = bytemuck::cast_slice(tensor.as_slice::<Complex<f32>>()?).to_vec()
            }
            DType::Complex128 => {
                proto.complex_doubles = bytemuck::cast_slice(tensor.as_slice::<Complex<f64>>()?).to_vec()
            }
            DType::String => proto.strings = list(tensor, |text: ByteString| text.to_vec())?,
            _ => return None,
        }
        Some(proto)
    }

    /// The tensor whose elements are listed, in a message that says no dtype or shape. `None` unless all are there.
    pub fn listed_tensor(mut self, dtype: DType, shape: &[usize]) -> Option<Tensor> {
        let reals = [self.floats.len(), self.doubles.len(), self.half_bits.len()];
        let integers = [self.ints.len(), self.int64s.len(), self.uint32s.len(), self.uint64s.len(), self.bools.len()];
        let others = [self.strings.len(), self.complex_floats.len() / 2, self.complex_doubles.len() / 2];
        if reals.iter().chain(&integers).chain(&others).sum::<usize>() != super::element_count(shape).ok()? {
            return None;
        }
        self.dtype = dtype.number();
        self.shape = Some(ShapeProto::of(Some(Dim::from_sizes(shape))));
        self.to_tensor().ok()
    }

    /// About how much memory [`Self::to_tensor`] would take. A short list is padded, so that can be far more than
    /// the message has.
    pub fn expanded_bytes(&self) -> usize {
        let size = DType::from_number(self.dtype).and_then(DType::size).unwrap_or(size_of::<ByteString>());
        let sizes = self.shape.iter().flat_map(|shape| &shape.dims).map(|dim| usize::try_from(dim.size).unwrap_or(0));
        // A string that pads a list is shared here, but not in a response.
        let count = sizes.fold(1, usize::saturating_mul);
        let texts = if DType::from_number(self.dtype) == Some(DType::String) { self.string_bytes(count) } else { 0 };
        count.saturating_mul(size + self.padding_bytes()).saturating_add(texts)
    }

    /// The memory of the distinct strings of a tensor of `count` elements.
    fn string_bytes(&self, count: usize) -> usize {
        let listed: usize = self.strings.iter().map(|string| string.len() + STRING_OVERHEAD).sum();
        listed + self.content.len() + count.min(self.content.len()) * STRING_OVERHEAD
    }

    fn padding_bytes(&self) -> usize {
        let count =
            self.shape.iter().flat_map(|shape| &shape.dims).fold(1_i64, |count, dim| count.saturating_mul(dim.size));
        self.strings.last().filter(|_| (self.strings.len() as i64) < count).map_or(0, Vec::len)
    }

    pub fn to_tensor(&self) -> Result<Tensor, ProtoError> {
        let dtype = DType::from_number(self.dtype).ok_or(ProtoError::DType(self.dtype))?;
        let dims = self.shape.as_ref().map_or(Some(Dims::new()), ShapeProto::to_dims).ok_or(ProtoError::Shape)?;
        let shape = Dim::to_sizes(&dims).map_err(|_| ProtoError::Shape)?;
        if let Some(size) = dtype.size().filter(|_| !self.content.is_empty()) {
            let (found, wanted) = (self.content.len(), super::element_count(shape)?.saturating_mul(size));
            if found != wanted {
                return Err(ProtoError::Content { found, wanted });
            }
            return Tensor::from_bytes(dtype, shape, |bytes| {
                bytes.copy_from_slice(&self.content);
                Ok(())
            });
        }
        let mut tensor = Tensor::allocate(dtype, shape, Metered::system())?;
        if dtype == DType::String {
            check_room(self.string_bytes(tensor.len()))?;
        }
        let (out, ints) = (&mut tensor, self.ints.iter());
        match dtype.stored_as() {
            DType::F32 => fill(out, self.floats.iter().copied()),
            DType::F64 => fill(out, self.doubles.iter().copied()),
            DType::F16 => fill(out, self.half_bits.iter().map(|&bits| f16::from_bits(bits as u16))),
            DType::BF16 => fill(out, self.half_bits.iter().map(|&bits| bf16::from_bits(bits as u16))),
            DType::I8 => fill(out, ints.map(|&value| value as i8)),
            DType::I16 => fill(out, ints.map(|&value| value as i16)),
            DType::I32 => fill(out, ints.copied()),
            DType::I64 => fill(out, self.int64s.iter().copied()),
            DType::U8 => fill(out, ints.map(|&value| value as u8)),
            DType::U16 => fill(out, ints.map(|&value| value as u16)),
            DType::U32 => fill(out, self.uint32s.iter().copied()),
            DType::U64 => fill(out, self.uint64s.iter().copied()),
            DType::Bool => fill(out, self.bools.iter().copied()),
            DType::Complex64 => {
                fill(out, self.complex_floats.as_chunks().0.iter().map(|&[re, im]| Complex::new(re, im)))
            }
            DType::Complex128 => {
                fill(out, self.complex_doubles.as_chunks().0.iter().map(|&[re, im]| Complex::new(re, im)))
            }
            DType::String if self.content.is_empty() => {
                fill(out, self.strings.iter().map(|bytes| ByteString::from(&bytes[..])))
            }
            DType::String => packed_strings(&self.content, out.values_mut()).ok_or(ProtoError::Strings)?,
            _ => return Err(ProtoError::DType(self.dtype)),
        }
        Ok(tensor)
    }
}

/// A list that is too short is padded with its last value, and an empty one with zeros.
fn fill<T: Element>(tensor: &mut Tensor, mut values: impl Iterator<Item = T>) {
    let mut last = T::default();
    for slot in tensor.values_mut() {
        last = values.next().unwrap_or(last);
        *slot = last.clone();
    }
}

/// All the lengths as varints, then all the bytes.
fn packed_strings(mut content: &[u8], out: &mut [ByteString]) -> Option<()> {
    let mut lengths = content;
    for _ in 0..out.len() {
        prost::decode_length_delimiter(&mut content).ok()?;
    }
    for slot in out {
        let length = prost::decode_length_delimiter(&mut lengths).ok()?;
        *slot = content.split_off(..length)?.into();
    }
    content.is_empty().then_some(())
}
