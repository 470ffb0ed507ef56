//! The ops of a quantized program, which TensorFlow does not have. Their operands and results are still `f32`.

use chainrt_core::kernel::{Equation, Quantized};
use chainrt_kernels::elementwise;
use chainrt_kernels::formula::{Extent, Formula, Term, Walk};
use chainrt_kernels::quantized::{self, Affine, Epilogue, Format, Images, MAX_DEPTH, Scaling};
use chainrt_kernels::scalar::Unary;
use chainrt_kernels::window::Window;

use super::convolution::grouped_type;
use super::geometry::{DataFormat, Geometry};
use super::narrow::NarrowWeights;
use crate::arrays::zeros;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<PolynomialGelu>(),
    entry::<QuantizeAndDequantize>(),
    entry::<QuantizedConv2D>(),
    entry::<QuantizedMatMul>(),
];

const F32: DTypes = DTypes::of(&[DType::F32]);
/// Weights of `i8` have a scale for each filter, and those of `bf16` have none.
const OPERANDS: &[Input] = &[
    Input::main("input"),
    Input::of("weights", DTypes::of(&[DType::I8, DType::BF16])),
    Input::of("scales", F32).list(),
];
/// An einsum's labels are letters.
const MAX_WEIGHT_RANK: usize = 26;

/// The attributes `scale` and `zero_point`, if they are given.
fn fixed_affine(attrs: &Attrs) -> KernelResult<Option<Affine>> {
    let zero_point: Option<i64> = attrs.optional("zero_point")?;
    let Some(scale) = attrs.optional::<f32>("scale")? else {
        ensure!(zero_point.is_none(), "zero_point is given, but scale is not");
        return Ok(None);
    };
    let (least, most) = (Affine::MIN_SCALE, Affine::MAX_SCALE);
    ensure!((least..=most).contains(&scale), "scale is {scale:?}, but must be from {least:e} to {most:e}");
    match zero_point.unwrap_or(0).try_into() {
        Ok(zero_point) => Ok(Some(Affine { scale, zero_point })),
        Err(_) => bail!("zero_point must be from 0 to 255"),
    }
}

struct PolynomialGelu;

impl Kernel for PolynomialGelu {
    const DEF: KernelDef = KernelDef::pure("chainrt.PolynomialGelu", "GELU, to within 0.0002.")
        .inputs(&[Input::main("input")])
        .attributes(&[])
        .dtypes(F32)
        .elementwise();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        let terms = vec![Term::Input(0, Walk::contiguous(), Extent::Elements), Term::Unary(Unary::PolynomialGelu, 0)];
        Formula::new(terms, 1).evaluate(cx.cpu, &[elementwise::Input::Slice(args[0].bytes())], out.bytes_mut());
        Ok(out.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Unary::PolynomialGelu.into())
    }
}

struct QuantizeAndDequantize(Affine);

impl Kernel for QuantizeAndDequantize {
    const DEF: KernelDef = KernelDef::pure(
        "chainrt.QuantizeAndDequantize",
        "The nearest value that a byte stands for, with `scale` and `zero_point`.",
    )
    .inputs(&[Input::main("input")])
    .attributes(&["scale", "zero_point"])
    .dtypes(F32)
    .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        fixed_affine(attrs)?.map(Self).ok_or_else(|| KernelError::new("the attribute 'scale' is missing"))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        self.0.round(cx.cpu, args[0].values(), out.values_mut());
        Ok(out.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Requantize(self.0))
    }
}

/// How an op treats its input: with a fixed affine map, or with one from the range at run time.
#[derive(Clone, Copy)]
struct Activations(Option<Affine>);

impl Activations {
    /// Checks the scales against the axes of the filters, and the number of products in each sum.
    fn check(self, args: &[Fact<'_>], filters: &[Dim], depth: Dim) -> KernelResult<()> {
        match (args[1].dtype(), &args[2..]) {
            (DType::BF16, []) => ensure!(self.0.is_none(), "weights of bf16 take no scale for the input"),
            (DType::BF16, _) => bail!("weights of bf16 take no scales"),
            (_, [scales]) => {
                let fits = scales.dims().ok().is_none_or(|dims| Dim::merge_all(dims, filters).is_some());
                ensure!(fits, "{scales} must have a scale for each filter of {}", args[1]);
                let is_shallow = depth.get().is_none_or(|depth| depth <= MAX_DEPTH);
                ensure!(is_shallow, "a sum has {depth} products, but may have at most {MAX_DEPTH}");
            }
            _ => bail!("weights of i8 take one operand of scales"),
        }
        Ok(())
    }

    /// `None` for weights of `bf16`.
    fn scaling(self, weights: DType, taps: usize) -> Option<Scaling> {
        let measured = if taps == 1 { Scaling::PerPixel } else { Scaling::PerImage };
        (weights == DType::I8).then(|| self.0.map_or(measured, Scaling::Fixed))
    }

    /// Result 0. `strides` show the weights as a matrix with a column for each filter.
    fn apply(self, cx: &Context<'_>, args: &Args<'_>, window: &Window, strides: [usize; 2]) -> Tensors {
        if args[1].is_empty() {
            return Ok(zeros(cx, DType::F32, cx.output_shape(0)?)?.into());
        }
        let mut out = cx.output(0)?;
        let (format, images, scales) = match self.scaling(args[1].dtype(), window.rows.taps * window.columns.taps) {
            Some(scaling) => (Format::Int8, Images::Scaled(args[0].values(), scaling), args[2].values()),
            None => (Format::Bf16, Images::Rounded(args[0].values()), &[][..]),
        };
        let filters = out.len() / window.output_pixels();
        let groups = window.rows.taps * window.columns.taps * window.channels / (args[1].len() / filters);
        let weights = NarrowWeights { tensor: &args[1], format, filters, groups, strides };
        let epilogue = Epilogue { scales, ..Epilogue::default() };
        weights.apply([cx, cx], window, images, epilogue, quantized::Output::Floats(out.values_mut()))?;
        Ok(out.into())
    }
}

struct QuantizedMatMul {
    activations: Activations,
    /// How many of the input's last axes are summed over.
    axes: usize,
    /// Whether those are the last axes of the weights too, and not the first.
    is_transposed: bool,
}

impl QuantizedMatMul {
    /// Something that is given for each axis of the weights, for those of the depth and for those of the filters.
    fn split<'a, T>(&self, axes: &'a [T]) -> (&'a [T], &'a [T]) {
        if !self.is_transposed {
            return axes.split_at(self.axes);
        }
        let (filters, depth) = axes.split_at(axes.len() - self.axes);
        (depth, filters)
    }
}

impl Kernel for QuantizedMatMul {
    const DEF: KernelDef = KernelDef::pure(
        "chainrt.QuantizedMatMul",
        "Sums over the input's last `axes` and the first of the weights, in 8-bit integers or bf16.",
    )
    .inputs(OPERANDS)
    .attributes(&["axes", "transpose_b", "scale", "zero_point"])
    .dtypes(F32)
    .cost(Cost::Products(|operands, result| {
        // The sizes are rows by depth, depth by filters, and rows by filters.
        let [input, weights, result] = [operands[0], operands[1], result].map(|it| it.iter().product::<usize>() as f64);
        (input * weights / result).sqrt().round() as usize
    }))
    .planned_alone();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let activations = Activations(fixed_affine(attrs)?);
        Ok(Self { activations, axes: attrs.get_or("axes", 1)?, is_transposed: attrs.get_or("transpose_b", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, weights) = (args[0].of_rank_at_least(self.axes)?, args[1].of_rank_at_least(self.axes)?);
        ensure!(weights.len() <= MAX_WEIGHT_RANK, "{} may have at most {MAX_WEIGHT_RANK} axes", args[1]);
        let (rows, summed) = input.split_at(input.len() - self.axes);
        let (depth, filters) = self.split(weights);
        ensure!(
            Dim::merge_all(summed, depth).is_some(),
            "cannot multiply {} by {}: the inner sizes differ",
            args[0],
            args[1]
        );
        self.activations.check(args, filters, Dim::product(depth))?;
        Ok(args[0].shaped(rows.iter().chain(filters).copied()).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (depth, filters) = self.split(args[1].shape());
        let [depth, filters] = [depth, filters].map(|sizes| sizes.iter().product());
        let rows = args[0].shape()[..args[0].rank() - self.axes].iter().product();
        let strides = if self.is_transposed { [1, depth] } else { [filters, 1] };
        self.activations.apply(cx, &args, &Window::over_rows(rows, depth), strides)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let letters: Vec<char> = ('a'..='z').take(args[1].rank().ok().filter(|&rank| rank >= self.axes)?).collect();
        let (depth, filters) = self.split(&letters);
        let [depth, weights, filters] = [depth, &letters, filters].map(String::from_iter);
        let product = Primitive::Contraction(Equation::parse(&format!("...{depth},{weights}->...{filters}")).ok()?);
        Some(Primitive::Quantized(Box::new(Quantized {
            product,
            scaling: self.activations.scaling(args[1].dtype(), 1),
        })))
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (query.of(0)?.axis + self.axes < args[0].rank().ok()?).then_some(query.axis)
    }
}

struct QuantizedConv2D {
    activations: Activations,
    geometry: Geometry,
}

impl Kernel for QuantizedConv2D {
    const DEF: KernelDef = KernelDef::pure("chainrt.QuantizedConv2D", "`Conv2D` in NHWC, in 8-bit integers or bf16.")
        .cost(Cost::Products(|operands, _| operands[1].iter().take(3).product()))
        .inputs(OPERANDS)
        .attributes(&["strides", "dilations", "padding", "explicit_paddings", "scale", "zero_point"])
        .dtypes(F32)
        .planned_alone()
        .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let geometry = Geometry::of(attrs, 2)?;
        ensure!(geometry.format == DataFormat::ChannelsLast, "the images must be in NHWC");
        Ok(Self { activations: Activations(fixed_affine(attrs)?), geometry })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [rows, columns, depth, filters] = args[1].of_rank()?;
        self.activations.check(args, &[filters], Dim::product([rows, columns, depth].as_slice()))?;
        grouped_type(&self.geometry, args[0], args[1])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let window = self.geometry.window(args[0].shape(), args[1].shape());
        self.activations.apply(cx, &args, &window, [cx.output_shape(0)?[3], 1])
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let [rows, columns, ..] = args[1].of_rank::<4>().ok().filter(|_| args[0].rank().is_ok())?;
        let motions = self.geometry.motions[..].try_into().ok()?;
        let product = Primitive::Convolution { motions, is_depthwise: false };
        let scaling = self.activations.scaling(args[1].dtype(), (rows * columns).get()?);
        Some(Primitive::Quantized(Box::new(Quantized { product, scaling })))
    }
}
