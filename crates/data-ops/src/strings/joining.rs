//! Joining strings, across operands or along axes.

use chainrt_ops::arrays::transposed;
use chainrt_ops::prelude::*;

use super::{Buffer, WRITE, check_room_for_strings, generate, join, total_bytes};

pub(super) const KERNELS: &[Entry] = &[entry::<ReduceJoin>(), entry::<StringJoin>(), entry::<UnsortedSegmentJoin>()];

struct StringJoin {
    separator: ByteString,
}

impl Kernel for StringJoin {
    const DEF: KernelDef =
        KernelDef::pure("tf.StringJoin", "Joins the operands element by element. A scalar goes with every element.")
            .inputs(&[Input::of("inputs", DTypes::STRING).list()])
            .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { separator: attrs.get_or("separator", ByteString::default())? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let mut joined = Dims::new();
        for (input, dims) in args.iter().filter_map(|input| Some((input, input.dims().ok()?))) {
            if joined.is_empty() {
                joined = Dims::from_slice(dims);
            } else if !dims.is_empty() {
                let Some(merged) = Dim::merge_all(&joined, dims) else {
                    bail!("{input} must be a scalar or have the shape {}, as those before it do", Bracketed(&joined))
                };
                joined = merged;
            }
        }
        if joined.is_empty() && args.iter().any(|input| input.dims().is_err()) {
            return Ok(TensorType::unranked(DType::String).into());
        }
        Ok(TensorType::new(DType::String, joined).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (inputs, shape): (Vec<&[ByteString]>, _) = (args.iter().map(Tensor::values).collect(), cx.output_shape(0)?);
        let count: usize = shape.iter().product();
        let bytes = inputs.iter().map(|input| total_bytes(input).saturating_mul(count / input.len()));
        check_room_for_strings(
            count,
            bytes.fold(self.separator.len().saturating_mul(count * inputs.len()), usize::saturating_add),
        )?;
        let joined = |index: usize, buffer: &mut Buffer| {
            join(buffer, inputs.iter().map(|input| input.get(index).unwrap_or(&input[0])), &self.separator)
        };
        Ok(generate(cx, shape, WRITE, &joined)?.into())
    }
}

struct ReduceJoin {
    separator: ByteString,
    keep_dims: bool,
}

/// The axes to join, in the order in which `indices` gives them.
fn joined_axes(input: Fact<'_>, indices: Fact<'_>) -> KernelResult<Shape> {
    let listed = indices.ints()?;
    let mut axes = Shape::new();
    for &axis in &listed {
        let axis = input.axis(axis)?;
        ensure!(!axes.contains(&axis), "the axes {} name axis {axis} twice", Bracketed(&listed));
        axes.push(axis);
    }
    Ok(axes)
}

impl Kernel for ReduceJoin {
    const DEF: KernelDef =
        KernelDef::pure("tf.ReduceJoin", "Joins the strings along axes, of which the first varies fastest.")
            .inputs(&[Input::of("inputs", DTypes::STRING), Input::of("reduction_indices", DTypes::of(&[DType::I32]))]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            separator: attrs.get_or("separator", ByteString::default())?,
            keep_dims: attrs.get_or("keep_dims", false)?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let axes = joined_axes(args[0], args[1])?;
        let joined = self.keep_dims.then_some(Dim::from(1));
        let dims = args[0].dims()?.iter().enumerate();
        Ok(args[0].shaped(dims.filter_map(|(axis, &dim)| if axes.contains(&axis) { joined } else { Some(dim) })).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let input = &args[0];
        let axes = joined_axes(args.fact(0), args.fact(1))?;
        if input.is_empty() {
            return Ok(cx.output(0)?.into());
        }
        let kept = (0..input.rank()).filter(|axis| !axes.contains(axis));
        let order: Shape = kept.chain(axes.iter().rev().copied()).collect();
        let ordered = if order.is_sorted() { input.clone() } else { transposed(cx, input, &order)? };
        let strings = ordered.values();
        let run = axes.iter().map(|&axis| input.shape()[axis]).product::<usize>();
        let separators = self.separator.len().saturating_mul(strings.len());
        check_room_for_strings(strings.len() / run, total_bytes(strings).saturating_add(separators))?;
        let joined =
            |index: usize, buffer: &mut Buffer| join(buffer, strings[index * run..][..run].iter(), &self.separator);
        Ok(generate(cx, cx.output_shape(0)?, WRITE + 8 * run, &joined)?.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        let joined = joined_axes(args[0], args[1]).ok()?;
        let removed = if self.keep_dims { 0 } else { joined.iter().filter(|&&axis| axis < query.axis).count() };
        (!joined.contains(&query.of(0)?.axis)).then_some(query.axis - removed)
    }
}

struct UnsortedSegmentJoin {
    separator: ByteString,
}

impl Kernel for UnsortedSegmentJoin {
    const DEF: KernelDef =
        KernelDef::pure("tf.UnsortedSegmentJoin", "Joins the strings of each segment, in their order.").inputs(&[
            Input::of("inputs", DTypes::STRING),
            Input::of("segment_ids", DTypes::INDICES),
            Input::index("num_segments"),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { separator: attrs.get_or("separator", ByteString::default())? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[2].check_scalar()?;
        let (outer, inner) = args[0].of_rank_at_least(args[1].rank()?)?.split_at(args[1].rank()?);
        ensure!(
            Dim::merge_all(outer, args[1].dims()?).is_some(),
            "the shape of {} must start with that of {}",
            args[0],
            args[1]
        );
        Ok(args[0].shaped([&[args[2].size()?], inner].concat()).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let shape = cx.output_shape(0)?;
        let ids = cx.cast(&args[1], DType::I64)?;
        let ids = ids.values::<i64>();
        if let Some(id) = ids.iter().find(|&&id| !(0..shape[0] as i64).contains(&id)) {
            bail!("the segment {id} is not in [0, {})", shape[0]);
        }
        let mut rows: Vec<usize> = (0..ids.len()).collect();
        rows.sort_by_key(|&row| ids[row]);
        let row_len: usize = shape[1..].iter().product();
        let strings = args[0].values::<ByteString>();
        let joined = generate(cx, shape, WRITE, &|index, buffer| {
            let start_of = |segment: usize| rows.partition_point(|&row| ids[row] < segment as i64);
            let own = &rows[start_of(index / row_len)..start_of(index / row_len + 1)];
            join(buffer, own.iter().map(|row| &strings[row * row_len + index % row_len]), &self.separator)
        });
        Ok(joined?.into())
    }
}
