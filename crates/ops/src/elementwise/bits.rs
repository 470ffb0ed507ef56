//! Ops on the bits of numbers.

use super::{CHEAP, elementwise_ops};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<Bitcast>(),
    entry::<BitwiseAnd>(),
    entry::<BitwiseOr>(),
    entry::<BitwiseXor>(),
    entry::<Invert>(),
    entry::<LeftShift>(),
    entry::<PopulationCount>(),
    entry::<RightShift>(),
];

elementwise_ops! {
    BitwiseAnd INTEGERS, CHEAP, "The bits that are set in both.", |x, y| x & y;
    BitwiseOr INTEGERS, CHEAP, "The bits that are set in either.", |x, y| x | y;
    BitwiseXor INTEGERS, CHEAP, "The bits that differ.", |x, y| x ^ y;
    Invert INTEGERS, CHEAP, "Flips every bit.", |x| !x;
    PopulationCount INTEGERS -> U8, CHEAP, "The number of bits that are set.", |x| x.count_ones() as u8;
    LeftShift INTEGERS, CHEAP, "Shifts left by `y`, clamped to the width.", |x, y| x << y.clamp(0, T::BITS as T - 1);
    RightShift INTEGERS, CHEAP, "Shifts right by `y`, clamped to the width; the sign is kept.",
        |x, y| x >> y.clamp(0, T::BITS as T - 1);
}

struct Bitcast(DType);

/// The size of a dtype in which every pattern of bits is a value.
fn width(dtype: DType) -> KernelResult<usize> {
    let size = dtype.size().filter(|_| dtype != DType::Bool);
    size.ok_or_else(|| KernelError::new(format!("only the bits of numbers can be cast, and {dtype} is not one")))
}

impl Kernel for Bitcast {
    const DEF: KernelDef =
        KernelDef::pure("tf.Bitcast", "Reads the same bytes as the dtype `type`.").inputs(&[Input::main("input")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype = attrs.get("type")?;
        width(dtype).map(|_| Self(dtype))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (from, to) = (width(args[0].dtype())?, width(self.0)?);
        let mut dims = Dims::from_slice(args[0].dims()?);
        if from > to {
            dims.push((from / to).into());
        } else if from < to {
            let fits = dims.pop().is_some_and(|last| last.may_be(to / from));
            ensure!(fits, "the last axis of {} must have size {}, to make one {}", args[0], to / from, self.0);
        }
        Ok(TensorType::new(self.0, dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        out.bytes_mut().copy_from_slice(args[0].bytes());
        Ok(out.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        let is_merged = width(args[0].dtype()).ok()? < width(self.0).ok()? && query.axis + 1 == args[0].rank().ok()?;
        (!is_merged).then_some(query.axis)
    }
}
