//! Gathering and scattering windows whose corners are data.
//!
//! Both relate an operand to a *spread* tensor, which is a gather's result or a scatter's updates. Some of its axes run
//! over a window. The others run over the indices, whose last axis holds the coordinates of a window's corner.

use std::collections::HashMap;

use super::body::Body;
use super::{OUTPUTS, check_same_dtypes, check_scalars, common_dims, tensor_count};
use crate::arrays::{NOWHERE, index_tensor, put_rows, strides, take_rows, unravel};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Gather>(), entry::<Scatter>()];

const INDICES: Input = Input::of("indices", DTypes::INDICES);

struct Indexing {
    /// The axes of the spread tensor that run over a window, in ascending order.
    window_dims: Vec<usize>,
    /// The operand's axes along which a window has one cell, and the spread tensor no axis.
    collapsed_dims: Vec<usize>,
    /// The operand's axes that go with an axis of the indices, each with that axis.
    batching_dims: Vec<(usize, usize)>,
    /// The operand's axis for each coordinate.
    index_map: Vec<usize>,
}

/// Rows of an operand, in the order of the spread tensor.
struct Rows {
    /// The number of each row, or [`NOWHERE`].
    numbers: Tensor,
    len: usize,
}

impl Indexing {
    fn of(attrs: &Attrs) -> KernelResult<Self> {
        let list = |name| attrs.get_or(name, Vec::<usize>::new());
        let [own, paired] = [list("batching_dims")?, list("indices_batching_dims")?];
        ensure!(own.len() == paired.len(), "batching_dims and indices_batching_dims must be equally long");
        Ok(Self {
            window_dims: list("window_dims")?,
            collapsed_dims: list("collapsed_dims")?,
            batching_dims: own.into_iter().zip(paired).collect(),
            index_map: list("index_map")?,
        })
    }

    /// The operand's axes that the window's run along.
    fn window_axes(&self, rank: usize) -> Vec<usize> {
        let is_batching = |axis| self.batching_dims.iter().any(|pair| pair.0 == axis);
        (0..rank).filter(|&axis| !self.collapsed_dims.contains(&axis) && !is_batching(axis)).collect()
    }

    /// The spread tensor's axes that run over the indices.
    fn index_axes(&self, indices_rank: usize) -> Vec<usize> {
        (0..indices_rank - 1 + self.window_dims.len()).filter(|axis| !self.window_dims.contains(axis)).collect()
    }

    /// Checks the axes against the operands, and gives the rank of the spread tensor.
    fn check(&self, operand: Fact<'_>, indices: Fact<'_>) -> KernelResult<usize> {
        let dims = operand.dims()?;
        let (&coordinates, places) = indices.of_rank_at_least(1)?.split_last().expect("the rank is checked");
        let rank = places.len() + self.window_dims.len();
        let (own, paired): (Vec<usize>, Vec<usize>) = self.batching_dims.iter().copied().unzip();
        let lists = [
            ("window_dims", self.window_dims.clone(), rank),
            ("collapsed_dims and batching_dims", [&self.collapsed_dims[..], &own].concat(), dims.len()),
            ("index_map and batching_dims", [&self.index_map[..], &own].concat(), dims.len()),
            ("indices_batching_dims", paired, places.len()),
        ];
        for (name, axes, count) in lists {
            let is_new = |(index, axis): (usize, &usize)| *axis < count && !axes[..index].contains(axis);
            ensure!(axes.iter().enumerate().all(is_new), "{name} must name different axes, of {count}");
        }
        ensure!(self.window_dims.is_sorted(), "window_dims must ascend");
        let count = self.window_axes(dims.len()).len();
        ensure!(
            self.window_dims.len() == count,
            "window_dims must have an entry for each of {count} axes of {operand}"
        );
        ensure!(coordinates.may_be(self.index_map.len()), "the last axis of {indices} must be as long as index_map");
        for &(own, paired) in &self.batching_dims {
            ensure!(dims[own].may_be(places[paired]), "axis {own} of {operand} and axis {paired} of {indices} differ");
        }
        Ok(rank)
    }

    /// The rows that a spread tensor of the shape `spread`, which is not empty, stands for. `place` gives a corner's
    /// coordinate from its index and the highest that keeps the window inside, or else drops the window.
    fn rows(
        &self,
        cx: &Context<'_>,
        shape: &[usize],
        indices: &Tensor,
        spread: &[usize],
        place: fn(i64, i64) -> Option<i64>,
    ) -> KernelResult<Rows> {
        let window_axes = self.window_axes(shape.len());
        let mut window = Shape::from_elem(1, shape.len());
        window_axes.iter().zip(&self.window_dims).for_each(|(&axis, &dim)| window[axis] = spread[dim]);
        // The last axes make up a row, as far as they are the same in both tensors.
        let is_in_row = |&(back, (&axis, &dim)): &(usize, (&usize, &usize))| {
            axis + back == shape.len() && dim + back == spread.len() && window[axis] == shape[axis]
        };
        let row_rank = (1..).zip(window_axes.iter().zip(&self.window_dims).rev()).take_while(is_in_row).count();
        let (outer, row) = spread.split_at(spread.len() - row_rank);
        let mut steps = strides(&shape[..shape.len() - row_rank]);
        steps.resize(shape.len(), 0);

        let places = &indices.shape()[..indices.rank() - 1];
        let indices = cx.cast(indices, DType::I64)?;
        let mut cell = vec![0; places.len()];
        let corner = |number: usize| {
            unravel(number, places, &mut cell);
            let batch: i64 = self.batching_dims.iter().map(|&(own, paired)| cell[paired] * steps[own] as i64).sum();
            let mut coordinates = self.index_map.iter().zip(&indices.values::<i64>()[number * self.index_map.len()..]);
            let corner = coordinates.try_fold(batch, |row, (&axis, &index)| {
                Some(row + place(index, (shape[axis] - window[axis]) as i64)? * steps[axis] as i64)
            });
            corner.unwrap_or(NOWHERE)
        };
        let corners = index_tensor(cx, places, (0..places.iter().product()).map(corner))?;

        // A step along an axis of the spread tensor moves among the corners, or within a window.
        let mut moves = vec![[0, 0]; spread.len()];
        self.index_axes(indices.rank()).into_iter().zip(strides(places)).for_each(|(dim, step)| moves[dim][0] = step);
        window_axes.iter().zip(&self.window_dims).for_each(|(&axis, &dim)| moves[dim][1] = steps[axis]);
        let mut cell = vec![0; outer.len()];
        let number = |index: usize| {
            unravel(index, outer, &mut cell);
            let moved =
                |side: usize| cell.iter().zip(&moves).map(|(&at, steps)| at as usize * steps[side]).sum::<usize>();
            let corner = corners.values::<i64>()[moved(0)];
            if corner == NOWHERE { NOWHERE } else { corner + moved(1) as i64 }
        };
        Ok(Rows {
            numbers: index_tensor(cx, outer, (0..outer.iter().product()).map(number))?,
            len: row.iter().product(),
        })
    }
}

fn is_within(size: Dim, limit: Dim) -> bool {
    size.get().zip(limit.get()).is_none_or(|(size, limit)| size <= limit)
}

struct Gather(Indexing);

impl Kernel for Gather {
    const DEF: KernelDef =
        KernelDef::pure("chainrt.Gather", "The windows at some corners, each moved so that it fits.")
            .inputs(&[Input::main("operand"), INDICES, Input::index("slice_sizes")])
            .attributes(&["window_dims", "collapsed_dims", "batching_dims", "indices_batching_dims", "index_map"])
            .cost(Cost::Gather);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Indexing::of(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let mut result = Dims::from_elem(Dim::UNKNOWN, self.0.check(args[0], args[1])?);
        let (dims, sizes) = (args[0].dims()?, args[2].as_shape()?);
        let fits = sizes.len() == dims.len() && sizes.iter().zip(dims).all(|(&size, &dim)| is_within(size, dim));
        ensure!(fits, "a window of the shape {} does not fit {}", Bracketed(&sizes), args[0]);
        ensure!(
            self.0.collapsed_dims.iter().all(|&axis| sizes[axis].may_be(1)),
            "a collapsed axis must have the size 1"
        );
        self.0.index_axes(args[1].rank()?).into_iter().zip(args[1].dims()?).for_each(|(dim, &size)| result[dim] = size);
        self.0
            .window_axes(dims.len())
            .into_iter()
            .zip(&self.0.window_dims)
            .for_each(|(axis, &dim)| result[dim] = sizes[axis]);
        Ok(args[0].shaped(result).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let shape = cx.output_shape(0)?;
        let rows = self.0.rows(cx, args[0].shape(), &args[1], shape, |index, highest| Some(index.clamp(0, highest)))?;
        Ok(take_rows(cx, &args[0], rows.numbers.values(), shape)?.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        let of_indices = match query.operand {
            0 => self.0.batching_dims.iter().find(|pair| pair.0 == query.axis)?.1,
            _ => query.of(1)?.axis,
        };
        self.0.index_axes(args[1].rank().ok()?).get(of_indices).copied()
    }
}

struct Scatter {
    indexing: Indexing,
    count: usize,
    body: Body,
}

/// The positions of the targets, in rounds. No target is twice in a round, and its turns keep their order.
fn rounds(targets: &[i64]) -> Vec<Vec<i64>> {
    let mut rounds = Vec::<Vec<i64>>::new();
    let mut turns = HashMap::new();
    for (position, &target) in (0..).zip(targets).filter(|pair| *pair.1 != NOWHERE) {
        let turn = turns.entry(target).or_insert(0);
        if *turn == rounds.len() {
            rounds.push(Vec::new());
        }
        rounds[*turn].push(position);
        *turn += 1;
    }
    rounds
}

impl Kernel for Scatter {
    const DEF: KernelDef = KernelDef::pure(
        "chainrt.Scatter",
        "Combines `N` inputs by `body` with the updates after them, which its captures follow. A window that does not fit \
         is dropped.",
    )
    .inputs(&[Input::of("values", DTypes::NUMBERS.or(DTypes::BOOL)).list(), INDICES])
    .attributes(&[
        "N", "body", "body_results", "window_dims", "collapsed_dims", "batching_dims", "indices_batching_dims", "index_map",
    ])
    .outputs(OUTPUTS)
    .updates_in_place();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { indexing: Indexing::of(attrs)?, count: tensor_count(attrs)?, body: Body::of(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (&indices, values) = args.split_last().expect("the arity is checked");
        ensure!(values.len() >= 2 * self.count, "it needs {} inputs and updates for each", self.count);
        let (inputs, updates) = (&values[..self.count], &values[self.count..2 * self.count]);
        check_scalars(&values[2 * self.count..])?;
        check_same_dtypes(inputs, updates)?;
        let dtypes: Vec<DType> = inputs.iter().map(Fact::dtype).collect();
        self.body.check(values.iter().map(Fact::dtype), &dtypes)?;
        let (dims, spread) = (common_dims(inputs)?, common_dims(updates)?);
        let Indexing { window_dims, .. } = &self.indexing;
        let suits = self.indexing.check(inputs[0], indices)? == spread.len()
            && self
                .indexing
                .index_axes(indices.rank()?)
                .iter()
                .zip(indices.dims()?)
                .all(|(&dim, &size)| spread[dim].may_be(size))
            && self
                .indexing
                .window_axes(dims.len())
                .iter()
                .zip(window_dims)
                .all(|(&axis, &dim)| is_within(spread[dim], dims[axis]));
        ensure!(
            suits,
            "the updates {} do not suit the input {} and {indices}",
            updates[0].to_type(),
            inputs[0].to_type()
        );
        Ok(inputs.iter().map(|input| input.shaped(dims.clone())).collect())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut results: List<Tensor> =
            (0..self.count).map(|index| cx.writable(args.take(index))).collect::<KernelResult<_>>()?;
        let updates = || args.iter().skip(self.count).take(self.count);
        let captures = || args.iter().take(args.len() - 1).skip(2 * self.count).cloned().map(Ok);
        let (indices, spread) = (&args[args.len() - 1], args[self.count].shape());
        if spread.contains(&0) {
            return Ok(results);
        }
        let inside = |index, highest| (0..=highest).contains(&index).then_some(index);
        let rows = self.indexing.rows(cx, cx.output_shape(0)?, indices, spread, inside)?;
        let targets = rows.numbers.values::<i64>();
        if self.body.gives_arguments(self.count..2 * self.count) {
            updates()
                .zip(results.iter_mut())
                .for_each(|(update, result)| put_rows(cx, update, targets, rows.len, result));
            return Ok(results);
        }
        for positions in rounds(targets) {
            let targets: Vec<i64> = positions.iter().map(|&position| targets[position as usize]).collect();
            let shape = [positions.len(), rows.len];
            let current = results.iter().map(|result| take_rows(cx, result, &targets, &shape));
            let new = updates().map(|update| take_rows(cx, update, &positions, &shape));
            let combined =
                self.body.apply(cx, current.chain(new).chain(captures()).collect::<KernelResult<_>>()?, &shape)?;
            combined
                .iter()
                .zip(results.iter_mut())
                .for_each(|(values, result)| put_rows(cx, values, &targets, rows.len, result));
        }
        Ok(results)
    }
}
