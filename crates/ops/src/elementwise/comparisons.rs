//! Comparisons, tests on floats, and logic.

use chainrt_kernels::scalar::{Binary, Unary};

use super::cuda::{self, cuda_functions};
use super::{CHEAP, Function, broadcast_type, compiled, elementwise_ops, routine_of, zip_strings};
use crate::arrays::filled;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<CheckNumerics>(),
    cuda_entry::<Equality<true>>(),
    cuda_entry::<Equality<false>>(),
    cuda_entry::<Greater>(),
    cuda_entry::<GreaterEqual>(),
    cuda_entry::<IsFinite>(),
    cuda_entry::<IsInf>(),
    cuda_entry::<IsNan>(),
    cuda_entry::<Less>(),
    cuda_entry::<LessEqual>(),
    cuda_entry::<LogicalAnd>(),
    cuda_entry::<LogicalNot>(),
    cuda_entry::<LogicalOr>(),
];

elementwise_ops! {
    Less = Binary::Less, REALS -> Bool, CHEAP, "Whether `x < y`.", |x, y| x < y;
    LessEqual = Binary::LessEqual, REALS -> Bool, CHEAP, "Whether `x <= y`.", |x, y| x <= y;
    Greater = Binary::Greater, REALS -> Bool, CHEAP, "Whether `x > y`.", |x, y| x > y;
    GreaterEqual = Binary::GreaterEqual, REALS -> Bool, CHEAP, "Whether `x >= y`.", |x, y| x >= y;
    IsFinite = Unary::IsFinite, FLOATS -> Bool, CHEAP, "Whether it is neither infinite nor NaN.", |x| x.is_finite();
    IsInf = Unary::IsInf, FLOATS -> Bool, CHEAP, "Whether it is infinite.", |x| x.is_infinite();
    IsNan = Unary::IsNan, FLOATS -> Bool, CHEAP, "Whether it is NaN.", |x| x.is_nan();
    LogicalAnd = Binary::And, BOOL, CHEAP, "Whether both are true.", |x, y| x & y;
    LogicalOr = Binary::Or, BOOL, CHEAP, "Whether either is true.", |x, y| x | y;
    LogicalNot = Unary::Not, BOOL, CHEAP, "Whether it is false.", |x| !x;
}

cuda_functions! {
    CUDA_NUMBERS: Less, LessEqual, Greater, GreaterEqual;
    CUDA_FLOATS: IsFinite, IsInf, IsNan;
    DTypes::BOOL: LogicalAnd, LogicalOr, LogicalNot;
}

fn verdicts(args: &[Fact<'_>]) -> Types {
    Ok(broadcast_type(DType::Bool, args)?.into())
}

/// `Equal` or `NotEqual`: `IF_EQUAL` is the answer for equal elements.
struct Equality<const IF_EQUAL: bool> {
    must_broadcast: bool,
}

const COMPARABLE: DTypes = DTypes::of(&[DType::QInt8, DType::QUInt8, DType::QInt16, DType::QUInt16, DType::QInt32])
    .or(DTypes::NUMBERS)
    .or(DTypes::BOOL)
    .or(DTypes::STRING);

const SIDES: &[Input] = &[Input::main("x"), Input::main("y")];
const EQUAL: KernelDef = KernelDef::pure("tf.Equal", "Whether `x == y`.").inputs(SIDES).computes(COMPARABLE);
const NOT_EQUAL: KernelDef = KernelDef::pure("tf.NotEqual", "Whether `x != y`.").inputs(SIDES).computes(COMPARABLE);

impl<const IF_EQUAL: bool> Equality<IF_EQUAL> {
    /// Whether the operands broadcast or the op fails, whatever their unknown sizes are.
    fn always_broadcasts(&self, args: &[Fact<'_>]) -> bool {
        let fit = |(&x, &y): (&Dim, &Dim)| x == 1.into() || y == 1.into() || (x == y && x != Dim::UNKNOWN);
        match (args[0].dims(), args[1].dims()) {
            (Ok(x), Ok(y)) => self.must_broadcast || x.iter().rev().zip(y.iter().rev()).all(fit),
            _ => self.must_broadcast,
        }
    }
}

impl<const IF_EQUAL: bool> Kernel for Equality<IF_EQUAL> {
    const DEF: KernelDef = if IF_EQUAL { EQUAL } else { NOT_EQUAL };

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { must_broadcast: attrs.get_or("incompatible_shape_error", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if self.always_broadcasts(args) {
            return verdicts(args);
        }
        // Until every size is known, the result may yet be the scalar.
        let (x, y) = (args[0].dims()?, args[1].dims()?);
        Dim::to_sizes(x).and(Dim::to_sizes(y))?;
        Ok(TensorType::new(DType::Bool, Dim::broadcast(x, y).unwrap_or_default()).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        compare(cx, args, IF_EQUAL)
    }

    fn routine(&self, args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
        Dim::broadcast(args[0].dims().ok()?, args[1].dims().ok()?)?;
        routine_of(equality(args[0].dtype().stored_as(), IF_EQUAL).ok()?, args, result)
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        self.always_broadcasts(args).then_some(Primitive::Binary(if IF_EQUAL {
            Binary::Equal
        } else {
            Binary::NotEqual
        }))
    }
}

impl<const IF_EQUAL: bool> CudaKernel for Equality<IF_EQUAL> {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS.or(DTypes::BOOL);
}

fn compare(cx: &Context<'_>, args: Args<'_>, if_equal: bool) -> Tensors {
    if Dim::broadcast(args.fact(0).dims()?, args.fact(1).dims()?).is_none() {
        return Ok(filled(cx, &Tensor::scalar(!if_equal), &[])?.into());
    }
    if let Some(gpu) = cx.gpu() {
        return cuda::apply(if if_equal { Binary::Equal } else { Binary::NotEqual }, cx, gpu, args);
    }
    match args[0].dtype().stored_as() {
        DType::String => zip_strings(cx, &args, |x, y| (x == y) == if_equal),
        dtype => equality(dtype, if_equal)?.cpu(cx, args),
    }
}

fn equality(dtype: DType, if_equal: bool) -> KernelResult<&'static dyn Function> {
    with_type!(complex integers [F32 f32, F64 f64, Bool bool], dtype, T => {
        Ok(if if_equal { compiled!(T, CHEAP, |x, y| x == y) } else { compiled!(T, CHEAP, |x, y| x != y) })
    })
}

struct CheckNumerics {
    message: String,
}

impl Kernel for CheckNumerics {
    const DEF: KernelDef =
        KernelDef::stateful("tf.CheckNumerics", "Passes a tensor on, but fails if it holds a NaN or an infinity.")
            .inputs(&[Input::main("tensor")])
            .computes(DTypes::FLOATS)
            .effect(Effect::Checks)
            .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { message: String::from_utf8_lossy(&attrs.get::<ByteString>("message")?).into_owned() })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let found = with_type!(FLOATS, args[0].dtype(), T => {
            Ok(args[0].values::<T>().iter().fold((false, false), |(inf, nan), x| (inf | x.is_infinite(), nan | x.is_nan())))
        })?;
        let culprits = match found {
            (false, false) => return Ok(args.take(0).into()),
            (true, false) => "Inf",
            (false, true) => "NaN",
            (true, true) => "Inf and NaN",
        };
        bail!("{} : Tensor had {culprits} values", self.message)
    }
}
