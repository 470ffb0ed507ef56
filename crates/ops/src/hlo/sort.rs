//! A stable sort of several tensors together, by keys or by any comparison.

use super::body::Body;
use super::{OUTPUTS, check_scalars, common_dims, tensor_count};
use crate::arrays::{around, broadcast, take_rows};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Sort>()];

struct Sort {
    count: usize,
    axis: usize,
    order: Order,
}

enum Order {
    /// Keys follow the inputs, the most significant first. This says of each whether it descends.
    Keys(Vec<bool>),
    /// The body takes the left and the right element of each input in turn, and says whether the left ones come first.
    Comparison(Body),
}

/// Integers that have the order of a key's elements. The two zeros are equal, and a NaN lies beyond the infinities.
fn ranks(cx: &Context<'_>, key: &Tensor, descends: bool) -> KernelResult<Tensor> {
    let flip = if descends { u64::MAX } else { 0 };
    let mut ranks = cx.allocate(DType::U64, key.shape())?;
    let mut fill = |all: &mut dyn Iterator<Item = u64>| {
        ranks.values_mut::<u64>().iter_mut().zip(all).for_each(|(slot, rank)| *slot = rank ^ flip);
    };
    if DTypes::FLOATS.contains(key.dtype()) {
        let rank = |bits: u64| bits ^ (((bits as i64) >> 63) as u64 | 1 << 63);
        fill(&mut cx.cast(key, DType::F64)?.values::<f64>().iter().map(|&value| rank((value + 0.0).to_bits())));
    } else if let Some(values) = key.as_slice::<u64>() {
        fill(&mut values.iter().copied());
    } else {
        fill(&mut cx.cast(key, DType::I64)?.values::<i64>().iter().map(|&value| value as u64 ^ 1 << 63));
    }
    Ok(ranks)
}

/// Sorts the positions of one line's elements, which ascend.
fn sort_by_ranks(line: &mut [i64], keys: &[&[u64]]) {
    let mut ranked: Vec<(u64, i64)> = line.iter().map(|&position| (keys[0][position as usize], position)).collect();
    let later_ranks = |position: i64| keys[1..].iter().map(move |key| key[position as usize]);
    ranked.sort_unstable_by(|a, b| {
        a.0.cmp(&b.0).then_with(|| later_ranks(a.1).cmp(later_ranks(b.1))).then(a.1.cmp(&b.1))
    });
    line.iter_mut().zip(ranked).for_each(|(slot, (_, position))| *slot = position);
}

/// A merge sort. Unlike the standard library's, it takes a comparison that may fail, or may be no order at all.
fn merge_sort(line: &mut [i64], precedes: &impl Fn(i64, i64) -> KernelResult<bool>) -> KernelResult<()> {
    if line.len() < 2 {
        return Ok(());
    }
    let (left, right) = line.split_at_mut(line.len() / 2);
    merge_sort(left, precedes)?;
    merge_sort(right, precedes)?;
    let mut runs = [left.to_vec(), right.to_vec()].map(std::collections::VecDeque::from);
    for slot in line {
        let takes_right = match (runs[0].front(), runs[1].front()) {
            (Some(&left), Some(&right)) => precedes(right, left)?,
            (left, _) => left.is_none(),
        };
        *slot = runs[usize::from(takes_right)].pop_front().expect("the runs have an item for each slot");
    }
    Ok(())
}

impl Kernel for Sort {
    const DEF: KernelDef = KernelDef::pure(
        "chainrt.Sort",
        "Sorts `N` inputs along `axis`, stably: by the keys after them, or by `body`, whose captures follow instead.",
    )
    .inputs(&[Input::of("values", DTypes::NUMBERS.or(DTypes::BOOL)).list()])
    .attributes(&["N", "axis", "descending", "body", "body_results"])
    .outputs(OUTPUTS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let order = match attrs.optional::<Vec<bool>>("descending")? {
            Some(keys) if keys.is_empty() => {
                bail!("descending must have an entry for each key, of which there is at least one")
            }
            Some(keys) => Order::Keys(keys),
            None => Order::Comparison(Body::of(attrs)?),
        };
        Ok(Self { count: tensor_count(attrs)?, axis: attrs.get("axis")?, order })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let Some((inputs, others)) = args.split_at_checked(self.count) else { bail!("it needs {} inputs", self.count) };
        let dims = common_dims(inputs)?;
        ensure!(self.axis < dims.len(), "{} has no axis {}", args[0], self.axis);
        match &self.order {
            Order::Keys(keys) => {
                ensure!(keys.len() == others.len(), "descending must have an entry for each of {} keys", others.len());
                for key in others {
                    ensure!(!DTypes::COMPLEX.contains(key.dtype()), "{key} has no order");
                    ensure!(
                        key.rank()? == 0 || Dim::merge_all(&dims, key.dims()?).is_some(),
                        "{key} must have the shape of {}",
                        args[0]
                    );
                }
            }
            Order::Comparison(body) => {
                check_scalars(others)?;
                let pairs = inputs.iter().flat_map(|input| [input; 2]);
                body.check(pairs.chain(others).map(Fact::dtype), &[DType::Bool])?;
            }
        }
        Ok(inputs.iter().map(|input| input.shaped(dims.clone())).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let shape = args[0].shape();
        let [outer, size, inner] = around(shape, self.axis);
        let inputs = || args.iter().take(self.count);
        let others = || args.iter().skip(self.count);
        let position = |line: usize, index: usize| (line / inner * size + index) * inner + line % inner;
        let mut lines = cx.allocate(DType::I64, &[outer * inner, size])?;
        for (cell, slot) in lines.values_mut::<i64>().iter_mut().enumerate() {
            *slot = position(cell / size, cell % size) as i64;
        }
        match &self.order {
            Order::Keys(descending) => {
                let keys =
                    others().zip(descending).map(|(key, &descends)| ranks(cx, &broadcast(cx, key, shape)?, descends));
                let keys = keys.collect::<KernelResult<Vec<_>>>()?;
                let keys: Vec<&[u64]> = keys.iter().map(Tensor::values).collect();
                cx.for_rows(lines.values_mut::<i64>(), size, size * 32, |_, part| {
                    part.chunks_exact_mut(size).for_each(|line| sort_by_ranks(line, &keys));
                });
            }
            Order::Comparison(body) => {
                let precedes = |left: i64, right: i64| {
                    let pairs = inputs().flat_map(|input| [left, right].map(|at| take_rows(cx, input, &[at], &[])));
                    let values = pairs.chain(others().cloned().map(Ok)).collect::<KernelResult<_>>()?;
                    Ok(body.apply(cx, values, &[])?[0].values::<bool>()[0])
                };
                lines.values_mut::<i64>().chunks_exact_mut(size).try_for_each(|line| merge_sort(line, &precedes))?;
            }
        }
        let mut sources = cx.allocate(DType::I64, shape)?;
        let slots = sources.values_mut::<i64>();
        for (cell, &source) in lines.values::<i64>().iter().enumerate() {
            slots[position(cell / size, cell % size)] = source;
        }
        inputs().map(|input| take_rows(cx, input, sources.values(), shape)).collect()
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        query.across(self.axis)
    }
}
