//! The difference of two lists.

use std::hash::Hash;

use foldhash::HashSet;

use super::index_dtype;
use super::rows::{index_tensor, take_rows};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<ListDiff>()];

/// The positions in `x` of the items that `y` lacks. An item without a key equals nothing.
fn missing<'a, T, K: Hash + Eq>(x: &'a [T], y: &'a [T], key: impl Fn(&'a T) -> Option<K>) -> Vec<i64> {
    let present: HashSet<K> = y.iter().filter_map(&key).collect();
    let is_missing = |item| key(item).is_none_or(|key| !present.contains(&key));
    (0..).zip(x).filter_map(|(position, item)| is_missing(item).then_some(position)).collect()
}

struct ListDiff(DType);

impl Kernel for ListDiff {
    const DEF: KernelDef = KernelDef::pure("tf.ListDiff", "The elements of `x` that `y` lacks, and their positions.")
        .inputs(&[Input::main("x"), Input::main("y")])
        .dtypes(DTypes::REALS.or(DTypes::STRING))
        .outputs(&[Output::one("out"), Output::one("idx")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "out_idx").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args.iter().try_for_each(|arg| arg.of_rank::<1>().map(drop))?;
        Ok([args[0].shaped([Dim::UNKNOWN]), TensorType::new(self.0, [Dim::UNKNOWN])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (x, y) = (&args[0], &args[1]);
        ensure!(
            self.0 == DType::I64 || i32::try_from(x.len()).is_ok(),
            "{} is too long for i32 positions",
            args.fact(0)
        );
        let kept = if x.dtype() == DType::String {
            missing(x.values(), y.values(), |text: &ByteString| Some(&**text))
        } else if DTypes::FLOATS.contains(x.dtype()) {
            // Adding zero makes one key of the two zeros.
            let key = |&number: &f64| (!number.is_nan()).then(|| (number + 0.0).to_bits());
            missing(cx.cast(x, DType::F64)?.values(), cx.cast(y, DType::F64)?.values(), key)
        } else {
            missing(cx.cast(x, DType::U64)?.values(), cx.cast(y, DType::U64)?.values(), |&bits: &u64| Some(bits))
        };
        let elements = take_rows(cx, x, &kept, &[kept.len()])?;
        Ok([elements, cx.cast(&index_tensor(cx, &[kept.len()], kept)?, self.0)?].into())
    }
}
