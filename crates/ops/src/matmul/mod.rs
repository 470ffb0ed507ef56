//! Matrix multiplication.

mod einsum;
pub mod product;
mod tiny;
mod view;

use chainrt_core::kernel::Equation;
use chainrt_kernels::gemm::Epilogue;
use chainrt_kernels::quantized::{self, Affine, Format, Images};
use chainrt_kernels::window::Window;

use super::arrays::transposed;
use super::nn::{Fusion, NarrowWeights};
use super::prelude::*;
use product::{Batch, BatchAxis, Products};
use tiny::TinyProduct;

pub use einsum::contraction;
pub use view::Axes;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<BatchMatMul<false>>(),
    cuda_entry::<BatchMatMul<true>>(),
    cuda_entry::<BatchMatMulV3>(),
    cuda_entry::<einsum::Einsum>(),
    cuda_entry::<FusedMatMul>(),
    cuda_entry::<MatMul>(),
];

/// An element of the result sums one column of the matrix that is in the last two axes of operand 1.
const COST: Cost = Cost::Products(|operands, result| {
    operands[1].iter().rev().take(2).product::<usize>() / result.last().map_or(1, |&columns| columns)
});

/// How the two operands of a product are to be read.
#[derive(Clone, Copy)]
struct Orientation {
    transposed: [bool; 2],
    /// Whether an operand that is transposed is conjugated too.
    conjugated: bool,
}

impl Orientation {
    fn transposes(attrs: &Attrs) -> KernelResult<Self> {
        let transposed = [attrs.get_or("transpose_a", false)?, attrs.get_or("transpose_b", false)?];
        Ok(Self { transposed, conjugated: false })
    }

    fn adjoints(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { transposed: [attrs.get_or("adj_x", false)?, attrs.get_or("adj_y", false)?], conjugated: true })
    }

    /// `None` for complex operands that are conjugated, which no contraction does.
    fn primitive(self, dtype: DType) -> Option<Primitive> {
        let conjugates = self.conjugated && DTypes::COMPLEX.contains(dtype);
        (!conjugates).then(|| Primitive::Contraction(Equation::matmul(self.transposed)))
    }

    fn routine(self, args: &[Fact<'_>]) -> Option<Routine> {
        let product = TinyProduct::of(args[0].dtype(), [args[0].shape()?, args[1].shape()?], self.transposed)?;
        Some(Routine::new(move |cpu, operands, out| product.compute(cpu, [operands[0], operands[1]], out)))
    }

    /// The rows and columns of the product of two matrices with these last two axes.
    fn product_dims(self, args: &[Fact<'_>], matrices: [[Dim; 2]; 2]) -> KernelResult<[Dim; 2]> {
        let [[rows, left_depth], [right_depth, columns]] = [0, 1]
            .map(|side| if self.transposed[side] { [matrices[side][1], matrices[side][0]] } else { matrices[side] });
        ensure!(
            left_depth.may_be(right_depth),
            "cannot multiply {} by {}: the inner sizes are {left_depth} and {right_depth}",
            args[0],
            args[1]
        );
        Ok([rows, columns])
    }

    /// `combine` gives the result's batch axes from those of the operands.
    fn batch_type(self, args: &[Fact<'_>], combine: fn(&[Dim], &[Dim]) -> Option<Dims>) -> KernelResult<TensorType> {
        let (x, y) = (args[0].of_rank_at_least(2)?, args[1].of_rank_at_least(2)?);
        let ((x_batch, x), (y_batch, y)) = (x.split_at(x.len() - 2), y.split_at(y.len() - 2));
        let Some(batch) = combine(x_batch, y_batch) else {
            bail!("the batch axes of {} and {} do not match", args[0], args[1])
        };
        Ok(args[0].shaped(batch.into_iter().chain(self.product_dims(args, [[x[0], x[1]], [y[0], y[1]]])?)))
    }

    /// Result 0: the products of the matrices in the last two axes of `a` and `b`. The axes before them broadcast.
    fn multiply(self, cx: &Context<'_>, [a, b]: [&Tensor; 2], epilogue: Option<Epilogue<'_>>) -> KernelResult<Tensor> {
        let mut out = cx.output(0)?;
        if epilogue.is_none()
            && !cx.device().is_gpu()
            && let Some(product) = TinyProduct::of(a.dtype(), [a.shape(), b.shape()], self.transposed)
        {
            product.compute(cx.cpu, [a, b], &mut out);
            return Ok(out);
        }
        // Some operands can be read as their transposes without a copy.
        let reads_left = self.transposed[0] && cx.device().is_gpu();
        let reads_right = self.transposed[1] && (cx.device().is_gpu() || product::can_pack(b.dtype()));
        let oriented = |operand: &Tensor, flips| if flips { self.flipped(cx, operand) } else { Ok(operand.clone()) };
        let (a, b) =
            (oriented(a, self.transposed[0] && !reads_left)?, oriented(b, self.transposed[1] && !reads_right)?);
        let (depth, columns) = (a.shape()[a.rank() - 1 - usize::from(reads_left)], out.shape()[out.rank() - 1]);
        // With a single right matrix, all the left ones are one tall matrix.
        let (batch, rows) = if !reads_left && b.shape()[..b.rank() - 2].iter().all(|&size| size == 1) {
            (Batch::new(), out.len() / columns)
        } else {
            (batch_axes([&a, &b, &out].map(Tensor::shape)), out.shape()[out.rank() - 2])
        };
        let right_strides = if reads_right { [1, depth] } else { [columns, 1] };
        let products = Products { batch, rows, depth, columns, left_stride: depth, right_strides, out_stride: columns };
        match cx.gpu().filter(|_| reads_left) {
            Some(gpu) => products.on_gpu(gpu, [&a, &b], [1, rows], &out)?,
            None => products.compute(cx, [&a, &b], epilogue, &mut out)?,
        }
        Ok(out)
    }

    /// The operand with its last two axes exchanged.
    fn flipped(self, cx: &Context<'_>, operand: &Tensor) -> KernelResult<Tensor> {
        let mut order: Shape = (0..operand.rank()).collect();
        order.swap(operand.rank() - 2, operand.rank() - 1);
        let conjugated = self.conjugated && DTypes::COMPLEX.contains(operand.dtype());
        cx.derived(operand, if conjugated { "adjoint" } else { "transposed" }, operand.shape(), |cx| {
            let mut result = transposed(cx, operand, &order)?;
            if conjugated {
                with_type!(INEXACT, result.dtype(), T => {
                    result.values_mut::<T>().iter_mut().for_each(|element| *element = element.conjugate());
                    Ok(())
                })?;
            }
            Ok(result)
        })
    }
}

/// The batch axes of a product, from the shapes of the two operands and the result.
fn batch_axes(shapes: [&[usize]; 3]) -> Batch {
    let axis = |from_end: usize| BatchAxis {
        size: shapes[2][shapes[2].len() - from_end],
        strides: shapes.map(|shape| match shape.len().checked_sub(from_end) {
            Some(axis) if shape[axis] != 1 => shape[axis + 1..].iter().product(),
            _ => 0,
        }),
    };
    (3..=shapes[2].len()).rev().map(axis).filter(|axis| axis.size != 1).collect()
}

struct MatMul(Orientation);

impl Kernel for MatMul {
    const DEF: KernelDef = KernelDef::pure("tf.MatMul", "The product of two matrices.")
        .inputs(&[Input::main("a"), Input::main("b")])
        .computes(DTypes::NUMBERS)
        .cost(COST);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Orientation::transposes(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped(self.0.product_dims(args, [args[0].of_rank()?, args[1].of_rank()?])?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(self.0.multiply(cx, [&args[0], &args[1]], None)?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        self.0.primitive(args[0].dtype())
    }

    fn routine(&self, args: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        self.0.routine(args)
    }
}

impl CudaKernel for MatMul {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

struct FusedMatMul {
    orientation: Orientation,
    fusion: Fusion,
}

impl Kernel for FusedMatMul {
    const DEF: KernelDef = KernelDef::pure("tf._FusedMatMul", "The product of two matrices, a bias and an activation.")
        .inputs(&[Input::main("a"), Input::main("b"), Input::main("args").list()])
        .computes(DTypes::of(&[DType::F32]).or(DTypes::HALVES))
        .cost(COST);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { orientation: Orientation::transposes(attrs)?, fusion: Fusion::after_product(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims @ [_, columns] = self.orientation.product_dims(args, [args[0].of_rank()?, args[1].of_rank()?])?;
        self.fusion.check(args, columns)?;
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = self.orientation.multiply(cx, [&args[0], &args[1]], self.fusion.epilogue(&args))?;
        self.fusion.finish(cx, &args, &mut out)?;
        Ok(out.into())
    }
}

impl CudaKernel for FusedMatMul {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

const BATCH_OPERANDS: &[Input] = &[Input::main("x"), Input::main("y")];

/// The second version of the op differs only in that its batch axes broadcast.
struct BatchMatMul<const V2: bool>(Orientation);

impl<const V2: bool> Kernel for BatchMatMul<V2> {
    const DEF: KernelDef = if V2 {
        KernelDef::pure("tf.BatchMatMulV2", "Products of the last two axes; the others broadcast.")
    } else {
        KernelDef::pure("tf.BatchMatMul", "Products of the last two axes; the others are equal.")
    }
    .inputs(BATCH_OPERANDS)
    .computes(DTypes::NUMBERS)
    .cost(COST);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Orientation::adjoints(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(self.0.batch_type(args, if V2 { Dim::broadcast } else { Dim::merge_all })?.into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(self.0.multiply(cx, [&args[0], &args[1]], None)?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        self.0.primitive(args[0].dtype())
    }

    fn routine(&self, args: &[Fact<'_>], _: &[usize]) -> Option<Routine> {
        self.0.routine(args)
    }
}

impl<const V2: bool> CudaKernel for BatchMatMul<V2> {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

struct BatchMatMulV3 {
    orientation: Orientation,
    dtype: DType,
}

impl BatchMatMulV3 {
    /// Result 0 by the kernel of 8-bit integers, if the operands are bytes and one matrix of `i8`.
    fn multiply_bytes(&self, cx: &Context<'_>, [a, b]: [&Tensor; 2]) -> KernelResult<Option<Tensor>> {
        let [transposes_a, transposes_b] = self.orientation.transposed;
        let is_one_matrix = b.shape()[..b.rank() - 2].iter().all(|&size| size == 1) && !b.is_empty();
        if cx.device().is_gpu() || self.dtype != DType::I32 || b.dtype() != DType::I8 || transposes_a || !is_one_matrix
        {
            return Ok(None);
        }
        let images = match a.dtype() {
            DType::I8 => Images::Signed(a.values()),
            DType::U8 => Images::Quantized(a.values(), Affine { scale: 1.0, zero_point: 0 }),
            _ => return Ok(None),
        };
        let depth = a.shape()[a.rank() - 1];
        let filters = b.len() / depth;
        let strides = if transposes_b { [1, depth] } else { [filters, 1] };
        let weights = NarrowWeights { tensor: b, format: Format::Int8, filters, groups: 1, strides };
        let (mut out, window) = (cx.output(0)?, Window::over_rows(a.len() / depth, depth));
        weights.apply([cx, cx], &window, images, Default::default(), quantized::Output::Sums(out.values_mut()))?;
        Ok(Some(out))
    }
}

impl Kernel for BatchMatMulV3 {
    const DEF: KernelDef = KernelDef::pure("tf.BatchMatMulV3", "As `BatchMatMulV2`, and widens 8-bit operands.")
        .inputs(&[Input::of("x", DTypes::NUMBERS), Input::of("y", DTypes::NUMBERS)])
        .computes(DTypes::NUMBERS)
        .dtype_attribute("Tout")
        .cost(COST);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { orientation: Orientation::adjoints(attrs)?, dtype: attrs.get("Tout")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        for operand in args {
            let widens = matches!((operand.dtype(), self.dtype), (DType::I8 | DType::U8, DType::I32 | DType::BF16));
            ensure!(
                widens || operand.dtype() == self.dtype,
                "{operand} cannot be a factor of a {} product",
                self.dtype
            );
        }
        Ok(self.orientation.batch_type(args, Dim::broadcast)?.with_dtype(self.dtype).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        if let Some(out) = self.multiply_bytes(cx, [&args[0], &args[1]])? {
            return Ok(out.into());
        }
        let dtype = if DTypes::HALVES.contains(self.dtype) && !cx.device().is_gpu() { DType::F32 } else { self.dtype };
        let widened = |operand: &Tensor| {
            if operand.dtype() == dtype {
                return Ok(operand.clone());
            }
            cx.derived(operand, dtype.name(), operand.shape(), |cx| cx.cast(operand, dtype))
        };
        Ok(self.orientation.multiply(cx, [&widened(&args[0])?, &widened(&args[1])?], None)?.into())
    }
}

impl CudaKernel for BatchMatMulV3 {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}
