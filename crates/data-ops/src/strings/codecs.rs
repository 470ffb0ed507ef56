//! Strings that hold binary data: raw numbers, and Base64.

use base64::Engine;
use base64::alphabet::URL_SAFE as ALPHABET;
use base64::engine::general_purpose::{GeneralPurpose, PAD_INDIFFERENT, URL_SAFE, URL_SAFE_NO_PAD};
use bytemuck::cast_slice_mut;
use chainrt_core::Code;
use chainrt_core::memory::CountedVec;
use chainrt_core::tensor::proto::TensorProto;
use chainrt_ops::prelude::*;
use num_complex::Complex;
use prost::Message;
use prost::bytes::Bytes;

use super::{INPUT, WRITE, map, string};

pub(super) const KERNELS: &[Entry] = &[
    entry::<DecodePaddedRaw>(),
    entry::<SerializeTensor>(),
    entry::<DecodeBase64>(),
    entry::<DecodeRaw>(),
    entry::<ParseTensor>(),
    entry::<EncodeBase64>(),
];

struct DecodeRaw {
    dtype: DType,
    element_size: usize,
    is_byte_swapped: bool,
}

fn bytes_mut(tensor: &mut Tensor) -> &mut [u8] {
    match tensor.dtype().size() {
        Some(1) => tensor.slots_mut(),
        Some(2) => cast_slice_mut(tensor.slots_mut::<u16>()),
        Some(4) => cast_slice_mut(tensor.slots_mut::<u32>()),
        Some(8) => cast_slice_mut(tensor.slots_mut::<u64>()),
        _ => cast_slice_mut(tensor.slots_mut::<Complex<f64>>()),
    }
}

impl DecodeRaw {
    fn decode(&self, raw: &[u8], out: &mut [u8]) {
        if self.dtype == DType::Bool {
            return out.iter_mut().zip(raw).for_each(|(out, &byte)| *out = u8::from(byte != 0));
        }
        out.copy_from_slice(raw);
        if self.is_byte_swapped {
            let parts = if DTypes::COMPLEX.contains(self.dtype) { 2 } else { 1 };
            out.chunks_exact_mut(self.element_size / parts).for_each(<[u8]>::reverse);
        }
    }
}

impl Kernel for DecodeRaw {
    const DEF: KernelDef = KernelDef::pure("tf.DecodeRaw", "Reads the bytes of each string as a vector of numbers.")
        .inputs(&[Input::of("bytes", DTypes::STRING)]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype: DType = attrs.get("out_type")?;
        let Some(element_size) = dtype.size().filter(|_| DTypes::NUMBERS.or(DTypes::BOOL).contains(dtype)) else {
            bail!("out_type is {dtype}, but must be a number or bool")
        };
        let is_byte_swapped = attrs.get_or("little_endian", true)? != cfg!(target_endian = "little");
        Ok(Self { dtype, element_size, is_byte_swapped })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let Ok(dims) = args[0].dims() else { return Ok(TensorType::unranked(self.dtype).into()) };
        Ok(TensorType::new(self.dtype, dims.iter().copied().chain([Dim::UNKNOWN])).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let strings = args[0].values::<ByteString>();
        let len = strings.first().map_or(0, |first| first.len());
        if let Some(index) = strings.iter().position(|string| string.len() != len) {
            bail!(
                "the strings must have one length, but the first has {len} bytes and number {index} has {}",
                strings[index].len()
            );
        }
        ensure!(len.is_multiple_of(self.element_size), "{len} bytes are not a whole number of {}", self.dtype);
        let shape: Shape = args[0].shape().iter().copied().chain([len / self.element_size]).collect();
        let mut out = cx.allocate(self.dtype, &shape)?;
        cx.for_rows(bytes_mut(&mut out), len, len.div_ceil(4), |first, rows| {
            rows.chunks_exact_mut(len).zip(&strings[first..]).for_each(|(row, raw)| self.decode(raw, row));
        });
        Ok(out.into())
    }
}

struct DecodePaddedRaw(DecodeRaw);

impl Kernel for DecodePaddedRaw {
    const DEF: KernelDef =
        KernelDef::pure("tf.DecodePaddedRaw", "As `DecodeRaw`, of strings cut or padded to one length.").inputs(&[
            Input::of("input_bytes", DTypes::STRING),
            Input::of("fixed_length", DTypes::of(&[DType::I32])).steering(),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        DecodeRaw::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].check_scalar()?;
        let (length, size) = (args[1].size()?.get(), self.0.element_size);
        ensure!(
            length.is_none_or(|it| it > 0 && it.is_multiple_of(size)),
            "fixed_length must be a positive multiple of {size}"
        );
        let count = length.map_or(Dim::UNKNOWN, |length| (length / size).into());
        Ok(TensorType::new(self.0.dtype, args[0].dims()?.iter().copied().chain([count])).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, len) = (cx.output(0)?, args[1].values::<i32>()[0] as usize);
        let mut padded = cx.allocate(DType::U8, &[len])?;
        for (row, raw) in bytes_mut(&mut out).chunks_exact_mut(len).zip(args[0].values::<ByteString>()) {
            let (kept, rest) = padded.values_mut::<u8>().split_at_mut(raw.len().min(len));
            kept.copy_from_slice(&raw[..kept.len()]);
            rest.fill(0);
            self.0.decode(padded.values(), row);
        }
        Ok(out.into())
    }
}

struct EncodeBase64(&'static GeneralPurpose);

impl Kernel for EncodeBase64 {
    const DEF: KernelDef =
        KernelDef::pure("tf.EncodeBase64", "Encodes each string in web-safe Base64.").inputs(&[INPUT]).elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self(if attrs.get_or("pad", false)? { &URL_SAFE } else { &URL_SAFE_NO_PAD }))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        map(cx, &args[0], WRITE, |bytes, _| string(self.0.encode(&**bytes).as_bytes()))
    }
}

struct DecodeBase64;

static LENIENT: GeneralPurpose = GeneralPurpose::new(&ALPHABET, PAD_INDIFFERENT.with_decode_allow_trailing_bits(true));

impl Kernel for DecodeBase64 {
    const DEF: KernelDef = KernelDef::pure("tf.DecodeBase64", "Decodes web-safe Base64, with or without padding.")
        .inputs(&[INPUT])
        .elementwise();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        map(cx, &args[0], WRITE, |text, buffer| {
            let len = text.len();
            ensure!(!text.ends_with(b"=") || len.is_multiple_of(4), "a string of {len} bytes has incomplete padding");
            if let Err(error) = LENIENT.decode_vec(&**text, buffer) {
                bail!("a string of {len} bytes is not web-safe Base64: {error}");
            }
            string(buffer)
        })
    }
}

struct ParseTensor(DType);

impl Kernel for ParseTensor {
    const DEF: KernelDef = KernelDef::pure("tf.ParseTensor", "Reads a serialized `TensorProto`.")
        .inputs(&[Input::of("serialized", DTypes::STRING)]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get("out_type").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<0>()?;
        Ok(TensorType::unranked(self.0).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut encoded = CountedVec::default();
        encoded.try_extend(super::only(&args[0]))?;
        let tensor = TensorProto::try_decode(Bytes::from_owner(encoded)).and_then(|proto| proto.to_tensor());
        let tensor = tensor.map_err(|error| {
            KernelError::new(format!("the tensor cannot be read: {error}")).with_code(error.code(Code::InvalidArgument))
        })?;
        ensure!(tensor.dtype() == self.0, "the tensor is {}, but out_type is {}", tensor.dtype(), self.0);
        Ok(cx.copy(&tensor)?.into())
    }
}

struct SerializeTensor;

impl Kernel for SerializeTensor {
    const DEF: KernelDef = KernelDef::pure("tf.SerializeTensor", "A tensor as a serialized `TensorProto`.")
        .inputs(&[Input::main("tensor")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(DType::String, []).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let listed = if args[0].dtype() == DType::String { TensorProto::with_lists(&args[0]) } else { None };
        let proto = listed.unwrap_or_else(|| TensorProto::of(&args[0]));
        Ok(cx.scalar(string(&proto.encode_to_vec())?)?.into())
    }
}
