//! Between floats and the quantized dtypes.

use super::{F32, clamped, map_channels, ranges};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Dequantize>(), entry::<QuantizeV2>()];

const QUANTIZED: DTypes = DTypes::of(&[DType::QInt8, DType::QUInt8, DType::QInt16, DType::QUInt16, DType::QInt32]);
const MIN_RANGE: Input = Input::of("min_range", F32);
const MAX_RANGE: Input = Input::of("max_range", F32);

/// As `with_type!`, for the integer that a quantized dtype is stored as.
macro_rules! with_code {
    ($dtype:expr, $name:ident => $body:expr) => {
        with_type!([QInt8 i8, QUInt8 u8, QInt16 i16, QUInt16 u16, QInt32 i32], $dtype, $name => $body)
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The ends of the range are the extreme codes.
    MinCombined,
    /// The range is shifted so that zero has a code.
    MinFirst,
    /// Zero is the code 0, and the range is widened to suit.
    Scaled,
}

/// The integers of a quantized dtype.
#[derive(Clone, Copy)]
struct Codes {
    lowest: f32,
    highest: f32,
    /// The distance between those, which an `f32` cannot always hold.
    steps: f64,
}

impl Codes {
    fn of(dtype: DType) -> KernelResult<Self> {
        let (lowest, highest) = with_code!(dtype, T => Ok((f64::from(T::MIN), f64::from(T::MAX))))?;
        Ok(Self { lowest: lowest as f32, highest: highest as f32, steps: highest - lowest })
    }
}

/// The attributes that both directions have.
struct Scheme {
    mode: Mode,
    /// Whether [`Mode::Scaled`] leaves the lowest code out.
    is_narrow: bool,
    /// Along which each channel has a range of its own.
    axis: Option<usize>,
}

impl Scheme {
    fn read(attrs: &Attrs) -> KernelResult<Self> {
        let modes = [("MIN_COMBINED", Mode::MinCombined), ("MIN_FIRST", Mode::MinFirst), ("SCALED", Mode::Scaled)];
        let axis = attrs.get_or("axis", -1_i64)?;
        ensure!(axis >= -1, "axis is {axis}, but must be at least -1");
        Ok(Self {
            mode: attrs.choice("mode", &modes, true)?,
            is_narrow: attrs.get_or("narrow_range", false)?,
            axis: axis.try_into().ok(),
        })
    }

    /// The number of ranges, which is checked against the operands.
    fn channels(&self, args: &[Fact<'_>]) -> KernelResult<Dim> {
        let input = args[0];
        let Some(axis) = self.axis else {
            for bound in &args[1..] {
                ensure!(Dim::product(bound.dims()?).may_be(1), "{bound} must have one element, as there is no axis");
            }
            return Ok(1.into());
        };
        let count = input.dims()?[input.axis(axis as i64)?];
        for bound in &args[1..] {
            let [len] = bound.of_rank()?;
            ensure!(len.may_be(count), "{bound} must have an element for each index on axis {axis} of {input}");
        }
        ensure!(
            self.mode != Mode::MinFirst || count.may_be(1),
            "the mode MIN_FIRST takes one range, but there are {count}"
        );
        Ok(count)
    }

    /// How many consecutive elements share a range.
    fn run(&self, input: &Tensor) -> usize {
        input.shape()[self.axis.map_or(0, |axis| axis + 1)..].iter().product()
    }

    fn lowest_scaled(&self, codes: Codes) -> f32 {
        codes.lowest + f32::from(self.is_narrow)
    }
}

/// How one channel is quantized.
struct Encoding {
    min: f32,
    max: f32,
    codes_per_unit: f32,
}

struct QuantizeV2 {
    dtype: DType,
    codes: Codes,
    scheme: Scheme,
    rounds_to_even: bool,
    /// The least width of a range, relative to its larger bound or to 1.
    minimum_range: f32,
}

impl QuantizeV2 {
    fn encoding(&self, (given_min, given_max): (f32, f32)) -> KernelResult<Encoding> {
        ensure!(
            given_min <= given_max,
            "min_range is {given_min}, but must be at most max_range, which is {given_max}"
        );
        let min = given_min.min(0.0);
        let least_width = given_min.abs().max(given_max.abs()).max(1.0) * self.minimum_range;
        let max = given_max.max(min + least_width).max(0.0);
        if self.scheme.mode != Mode::Scaled {
            let is_flat = self.scheme.mode == Mode::MinFirst && min == max;
            let codes_per_unit = if is_flat { 0.0 } else { (self.codes.steps / f64::from(max - min)) as f32 };
            return Ok(Encoding { min, max, codes_per_unit });
        }
        let (lowest, highest) = (self.scheme.lowest_scaled(self.codes), self.codes.highest);
        let fitting = |code: f32, bound: f32| if code * bound > 0.0 { code / bound } else { f32::MAX };
        let codes_per_unit = fitting(lowest, min).min(fitting(highest, max));
        Ok(Encoding { min: lowest / codes_per_unit, max: highest / codes_per_unit, codes_per_unit })
    }

    /// The code for `value`, which the cast to an integer then truncates and saturates.
    #[inline]
    fn encode(&self, &Encoding { min, max, codes_per_unit }: &Encoding, value: f32) -> f32 {
        /// The greatest `f32` that is an `i32`.
        const GREATEST_CODE: f32 = (i32::MAX as f32).next_down();
        let (lowest, inside) = (self.codes.lowest, clamped(value, min, max));
        match self.scheme.mode {
            Mode::MinCombined if lowest == 0.0 => (inside - min) * codes_per_unit + 0.5,
            Mode::MinCombined => ((inside - min) * codes_per_unit + lowest).round(),
            Mode::MinFirst => {
                ((value * codes_per_unit).round() - ((min * codes_per_unit).round() - lowest)).lesser_of(GREATEST_CODE)
            }
            Mode::Scaled if self.rounds_to_even => (inside * codes_per_unit).round_ties_even(),
            Mode::Scaled => (inside * codes_per_unit).round(),
        }
    }
}

impl Kernel for QuantizeV2 {
    const DEF: KernelDef = KernelDef::pure("tf.QuantizeV2", "Quantizes floats, and gives the range that it used.")
        .inputs(&[Input::of("input", F32), MIN_RANGE, MAX_RANGE])
        .dtypes(QUANTIZED)
        .outputs(&[Output::one("output"), Output::one("output_min"), Output::one("output_max")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (dtype, scheme) = (attrs.get("T")?, Scheme::read(attrs)?);
        let rounds_to_even =
            attrs.choice("round_mode", &[("HALF_AWAY_FROM_ZERO", false), ("HALF_TO_EVEN", true)], true)?;
        ensure!(!rounds_to_even || scheme.mode == Mode::Scaled, "the round_mode HALF_TO_EVEN needs the mode SCALED");
        let minimum_range = attrs.get_or("ensure_minimum_range", 0.01)?;
        Ok(Self { dtype, codes: Codes::of(dtype)?, scheme, rounds_to_even, minimum_range })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        // As in TensorFlow, a single range comes back as scalars even if there is an axis.
        let bound = match self.scheme.channels(args)?.get() {
            Some(1) => TensorType::new(DType::F32, []),
            Some(count) => TensorType::new(DType::F32, [count.into()]),
            None => TensorType::unranked(DType::F32),
        };
        Ok([args[0].to_type().with_dtype(self.dtype), bound.clone(), bound].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let encodings = ranges(&args).map(|range| self.encoding(range)).collect::<KernelResult<Vec<_>>>()?;
        let (mut out, mut mins, mut maxes) = (cx.output(0)?, cx.output(1)?, cx.output(2)?);
        for ((min, max), encoding) in mins.values_mut().iter_mut().zip(maxes.values_mut()).zip(&encodings) {
            (*min, *max) = (encoding.min, encoding.max);
        }
        let (input, run) = (args[0].values::<f32>(), self.scheme.run(&args[0]));
        with_code!(self.dtype, T => {
            let encode = |by: &Encoding, value| self.encode(by, value) as T;
            map_channels(cx, input, out.values_mut(), &encodings, run, encode);
            Ok(())
        })?;
        Ok([out, mins, maxes].into())
    }
}

/// A code of one channel stands for `(code + shift) * step + offset`.
struct Decoding {
    shift: f32,
    step: f32,
    offset: f32,
}

struct Dequantize {
    dtype: DType,
    scheme: Scheme,
}

impl Dequantize {
    fn decoding(&self, codes: Codes, (min, max): (f32, f32)) -> Decoding {
        match self.scheme.mode {
            Mode::MinCombined => Decoding { shift: -codes.lowest, step: (max - min) / codes.steps as f32, offset: min },
            Mode::MinFirst => {
                let step = (f64::from(max - min) / codes.steps) as f32;
                let start = if min == max { min } else { (min / step).round() * step };
                Decoding { shift: 0.0, step, offset: start - codes.lowest * step }
            }
            Mode::Scaled => {
                let (below, above) = (min / self.scheme.lowest_scaled(codes), max / codes.highest);
                Decoding { shift: 0.0, step: if codes.lowest == 0.0 { above } else { below.max(above) }, offset: 0.0 }
            }
        }
    }
}

impl Kernel for Dequantize {
    const DEF: KernelDef = KernelDef::pure("tf.Dequantize", "The floats that quantized values stand for.")
        .inputs(&[Input::main("input"), MIN_RANGE, MAX_RANGE])
        .computes(QUANTIZED);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (dtype, scheme) = (attrs.get_or("dtype", DType::F32)?, Scheme::read(attrs)?);
        ensure!(matches!(dtype, DType::F32 | DType::BF16), "dtype is {dtype}, but must be f32 or bf16");
        ensure!(dtype == DType::F32 || scheme.mode == Mode::MinCombined, "the dtype bf16 needs the mode MIN_COMBINED");
        Ok(Self { dtype, scheme })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        self.scheme.channels(args)?;
        Ok(args[0].to_type().with_dtype(self.dtype).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (input, codes) = (&args[0], Codes::of(args[0].dtype())?);
        let decodings: Vec<Decoding> = ranges(&args).map(|range| self.decoding(codes, range)).collect();
        let mut out = cx.output(0)?;
        with_code!(input.dtype(), T => {
            let decode = |by: &Decoding, code: T| (code as f32 + by.shift) * by.step + by.offset;
            map_channels(cx, input.values(), out.values_mut(), &decodings, self.scheme.run(input), decode);
            Ok(())
        })?;
        Ok(out.into())
    }
}
