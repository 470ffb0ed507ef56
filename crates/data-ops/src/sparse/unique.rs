//! The distinct elements of a vector.

use std::hash::Hash;

use chainrt_core::memory::check_room;
use chainrt_ops::arrays::index_dtype;
use chainrt_ops::prelude::*;
use foldhash::{HashMap, HashMapExt};

use super::rows::{take_rows, zeros};
use super::{check_countable, collect_ints};

pub(super) const KERNELS: &[Entry] = &[entry::<Unique>(), entry::<UniqueWithCounts>()];

const COMPARABLE: DTypes = DTypes::REALS.or(DTypes::BOOL).or(DTypes::STRING);

/// Numbers the keys by first appearance into `ids`, and returns where each first appears. `None` equals nothing.
fn number<K: Hash + Eq>(keys: impl Iterator<Item = Option<K>>, ids: &mut [i64]) -> KernelResult<Vec<i64>> {
    /// A long vector often has few distinct elements, and a small table stays in the cache.
    const MAX_RESERVED: usize = 1 << 14;
    let mut seen = HashMap::with_capacity(ids.len().min(MAX_RESERVED));
    let mut firsts = Vec::new();
    for ((key, id), at) in keys.zip(ids).zip(0..) {
        if seen.len() == seen.capacity() || firsts.len() == firsts.capacity() {
            // The table and the list each double, and the table keeps some of its places free.
            check_room(firsts.len() * 3 * (size_of::<(K, i64)>() + size_of::<i64>()))?;
            seen.reserve(1);
            firsts.reserve(1);
        }
        let next = firsts.len() as i64;
        *id = key.map_or(next, |key| *seen.entry(key).or_insert(next));
        if *id == next {
            firsts.push(at);
        }
    }
    Ok(firsts)
}

/// The distinct elements, and for each element of `x` its place among them as an `i64`.
fn distinct(cx: &Context<'_>, x: &Tensor) -> KernelResult<(Tensor, Tensor)> {
    let mut ids = cx.allocate(DType::I64, x.shape())?;
    let firsts = if x.dtype() == DType::String {
        number(x.values::<ByteString>().iter().map(Some), ids.values_mut())
    } else if DTypes::FLOATS.contains(x.dtype()) {
        let key = |&value: &f64| (!value.is_nan()).then(|| if value == 0.0 { 0 } else { value.to_bits() });
        number(cx.cast(x, DType::F64)?.values().iter().map(key), ids.values_mut())
    } else {
        number(cx.cast(x, DType::I64)?.values::<i64>().iter().copied().map(Some), ids.values_mut())
    }?;
    Ok((take_rows(cx, x, &collect_ints(cx, &[firsts.len()], firsts)?)?, ids))
}

struct Unique {
    out_idx: DType,
}

impl Kernel for Unique {
    const DEF: KernelDef = KernelDef::pure("tf.Unique", "The distinct elements, and which of them each element is.")
        .inputs(&[Input::main("x")])
        .dtypes(COMPARABLE)
        .outputs(&[Output::one("y"), Output::one("idx")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { out_idx: index_dtype(attrs, "out_idx")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [len] = args[0].of_rank()?;
        check_countable(len.get().unwrap_or(0), self.out_idx)?;
        Ok([args[0].shaped([Dim::UNKNOWN]), TensorType::new(self.out_idx, [len])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (elements, ids) = distinct(cx, &args[0])?;
        Ok([elements, cx.cast(&ids, self.out_idx)?].into())
    }
}

struct UniqueWithCounts(Unique);

impl Kernel for UniqueWithCounts {
    const DEF: KernelDef = KernelDef::pure("tf.UniqueWithCounts", "Unique, and how often each element occurs.")
        .inputs(&[Input::main("x")])
        .dtypes(COMPARABLE)
        .outputs(&[Output::one("y"), Output::one("idx"), Output::one("count")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Unique::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(self.0.shapes(args)?.iter().cloned().chain([TensorType::new(self.0.out_idx, [Dim::UNKNOWN])]).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (elements, ids) = distinct(cx, &args[0])?;
        let mut counts = zeros(cx, DType::I64, elements.shape())?;
        let slots = counts.values_mut::<i64>();
        ids.values::<i64>().iter().for_each(|&id| slots[id as usize] += 1);
        Ok([elements, cx.cast(&ids, self.0.out_idx)?, cx.cast(&counts, self.0.out_idx)?].into())
    }
}
