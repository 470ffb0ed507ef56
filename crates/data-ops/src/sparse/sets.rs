//! Sets that lie along the last axis of dense or sparse tensors.

use std::collections::{BTreeMap, BTreeSet};

use chainrt_ops::prelude::*;

use crate::strings::string;

pub(super) const KERNELS: &[Entry] =
    &[entry::<Combine<0>>(), entry::<Combine<1>>(), entry::<Combine<2>>(), entry::<SetSize>()];

const MEMBERS: DTypes =
    DTypes::of(&[DType::I8, DType::I16, DType::I32, DType::I64, DType::U8, DType::U16, DType::String]);
const I64: DTypes = DTypes::of(&[DType::I64]);

const DENSE: [Input; 2] = [Input::main("set1"), Input::main("set2")];
const FIRST: [Input; 3] = [Input::of("set1_indices", I64), Input::main("set1_values"), Input::of("set1_shape", I64)];
const SECOND: [Input; 3] = [Input::of("set2_indices", I64), Input::main("set2_values"), Input::of("set2_shape", I64)];

const OPERANDS: [&[Input]; 3] = [
    &DENSE,
    &[DENSE[0], SECOND[0], SECOND[1], SECOND[2]],
    &[FIRST[0], FIRST[1], FIRST[2], SECOND[0], SECOND[1], SECOND[2]],
];
const RESULTS: &[Output] = &[Output::one("result_indices"), Output::one("result_values"), Output::one("result_shape")];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Member {
    Number(i64),
    Text(Vec<u8>),
}

struct Sets {
    /// The sizes of all axes but the last.
    shape: Vec<i64>,
    /// The sets that are not empty, by their places.
    members: BTreeMap<Vec<i64>, BTreeSet<Member>>,
}

impl Sets {
    /// `operands` are one dense tensor, or the indices, values and shape of a sparse one.
    fn read(cx: &Context<'_>, operands: &[&Tensor], must_be_in_order: bool) -> KernelResult<Self> {
        let values = operands[operands.len() / 2];
        let mut shape: Vec<i64> = match operands {
            [_, _, shape] => shape.values().to_vec(),
            _ => values.shape().iter().map(|&size| size as i64).collect(),
        };
        let rank = shape.len();
        ensure!(rank >= 2 && shape.iter().all(|&size| size >= 0), "sets need two or more axes, but have {shape:?}");
        let indices: Vec<i64> = match operands {
            [indices, _, _] => {
                let fits = indices.shape() == [values.len(), rank] && values.rank() == 1;
                ensure!(fits, "the indices of sets must have a row for each value, and a column for each axis");
                indices.values().to_vec()
            }
            _ => {
                let place = |flat: i64, axis: usize| flat / shape[axis + 1..].iter().product::<i64>() % shape[axis];
                (0..values.len() as i64).flat_map(|flat| (0..rank).map(move |axis| place(flat, axis))).collect()
            }
        };
        let places = indices.chunks_exact(rank);
        let is_inside = |place: &[i64]| place.iter().zip(&shape).all(|(at, &size)| (0..size).contains(at));
        ensure!(places.clone().all(is_inside), "an index is outside the shape {shape:?}");
        ensure!(
            !must_be_in_order || places.clone().is_sorted_by(|a, b| a < b),
            "the indices are repeated or not in order"
        );
        let all: Vec<Member> = match values.as_slice::<ByteString>() {
            Some(strings) => strings.iter().map(|text| Member::Text(text.to_vec())).collect(),
            None => cx.cast(values, DType::I64)?.values().iter().copied().map(Member::Number).collect(),
        };
        let mut members = BTreeMap::<_, BTreeSet<_>>::new();
        for (place, member) in places.zip(all) {
            members.entry(place[..rank - 1].to_vec()).or_default().insert(member);
        }
        shape.pop();
        Ok(Self { shape, members })
    }
}

/// `SPARSE` says how many of the two operands are sparse. A dense one comes first.
struct Combine<const SPARSE: usize> {
    /// Whether a member is kept, by whether each set has it.
    keeps: fn(bool, bool) -> bool,
    checks_order: bool,
}

impl<const SPARSE: usize> Kernel for Combine<SPARSE> {
    const DEF: KernelDef = KernelDef::pure(
        ["tf.DenseToDenseSetOperation", "tf.DenseToSparseSetOperation", "tf.SparseToSparseSetOperation"][SPARSE],
        "The union, intersection or difference of the sets along the last axis.",
    )
    .inputs(OPERANDS[SPARSE])
    .outputs(RESULTS)
    .dtypes(MEMBERS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let keeps = match &*attrs.get::<String>("set_operation")?.to_lowercase() {
            "a-b" => |a: bool, b: bool| a && !b,
            "b-a" => |a: bool, b: bool| b && !a,
            "intersection" => |a, b| a && b,
            "union" => |a, b| a || b,
            other => bail!("set_operation is {other:?}, but must be a-b, b-a, intersection or union"),
        };
        Ok(Self { keeps, checks_order: attrs.get_or("validate_indices", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let integers = |rank| TensorType::new(DType::I64, std::iter::repeat_n(Dim::UNKNOWN, rank));
        Ok([integers(2), args[SPARSE / 2].shaped([Dim::UNKNOWN]), integers(1)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let operands: Vec<&Tensor> = args.iter().collect();
        let (first, second) = operands.split_at(if SPARSE == 2 { 3 } else { 1 });
        let (a, b) = (Sets::read(cx, first, self.checks_order)?, Sets::read(cx, second, self.checks_order)?);
        ensure!(a.shape == b.shape, "the sets lie in different shapes, {:?} and {:?}", a.shape, b.shape);
        let (empty, mut indices, mut kept, mut largest) = (BTreeSet::new(), Vec::new(), Vec::new(), 0);
        for place in a.members.keys().chain(b.members.keys()).collect::<BTreeSet<_>>() {
            let [a, b] = [&a, &b].map(|sets| sets.members.get(place).unwrap_or(&empty));
            for (at, member) in (0..).zip(a.union(b).filter(|it| (self.keeps)(a.contains(it), b.contains(it)))) {
                indices.extend(place.iter().copied().chain([at]));
                kept.push(member);
                largest = largest.max(at + 1);
            }
        }
        let (dtype, shape) = (args[SPARSE / 2].dtype(), [&a.shape[..], &[largest]].concat());
        let mut values = cx.allocate(if dtype == DType::String { dtype } else { DType::I64 }, &[kept.len()])?;
        for (at, member) in kept.iter().enumerate() {
            match member {
                Member::Number(number) => values.values_mut()[at] = *number,
                Member::Text(text) => values.values_mut()[at] = string(text)?,
            }
        }
        let integers = |shape: &[usize], all: &[i64]| {
            let mut out = cx.allocate(DType::I64, shape)?;
            out.values_mut().copy_from_slice(all);
            KernelResult::Ok(out)
        };
        Ok([
            integers(&[kept.len(), shape.len()], &indices)?,
            cx.cast(&values, dtype)?,
            integers(&[shape.len()], &shape)?,
        ]
        .into())
    }
}

struct SetSize {
    checks_order: bool,
}

impl Kernel for SetSize {
    const DEF: KernelDef = KernelDef::pure("tf.SetSize", "The number of different values along the last axis.")
        .inputs(&[Input::of("set_indices", I64), Input::main("set_values"), Input::of("set_shape", I64)])
        .dtypes(MEMBERS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { checks_order: attrs.get_or("validate_indices", true)? })
    }

    fn shapes(&self, _: &[Fact<'_>]) -> Types {
        Ok(TensorType::unranked(DType::I32).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let Sets { shape, members } = Sets::read(cx, &[&args[0], &args[1], &args[2]], self.checks_order)?;
        let mut out = cx.allocate(DType::I32, &shape.iter().map(|&size| size as usize).collect::<Shape>())?;
        out.values_mut::<i32>().fill(0);
        for (place, set) in members {
            let flat = place.iter().zip(&shape).fold(0, |flat, (at, size)| flat * size + at);
            out.values_mut::<i32>()[flat as usize] = set.len() as i32;
        }
        Ok(out.into())
    }
}
