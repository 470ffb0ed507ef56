//! One step of a GRU, as one op.

use chainrt_kernels::math::{sigmoid, tanh};

use super::lstm::{check_shapes, dense_of_joined};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<GruBlockCell>()];

struct GruBlockCell;

impl Kernel for GruBlockCell {
    const DEF: KernelDef = KernelDef::pure("tf.GRUBlockCell", "The gates, the candidate and the new state of a GRU.")
        .inputs(&[
            Input::main("x"),
            Input::main("h_prev"),
            Input::main("w_ru"),
            Input::main("w_c"),
            Input::main("b_ru"),
            Input::main("b_c"),
        ])
        .outputs(&[Output::one("r"), Output::one("u"), Output::one("c"), Output::one("h")])
        .dtypes(DTypes::of(&[DType::F32]));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [batch, features] = args[0].of_rank()?;
        let [_, cells] = args[1].of_rank()?;
        let depth = features + cells;
        check_shapes(&args[1..], &[&[batch, cells], &[depth, cells * 2], &[depth, cells], &[cells * 2], &[cells]])?;
        Ok((0..4).map(|_| args[0].shaped([batch, cells])).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (x, previous) = (args[0].values::<f32>(), args[1].values::<f32>());
        let cells = args[1].shape()[1];
        let gates = dense_of_joined(cx, x, &args[1], &args[2], &args[4])?;
        let filled = |index: usize, value: &dyn Fn(usize) -> f32| {
            let mut out = cx.output(index)?;
            out.values_mut::<f32>().iter_mut().enumerate().for_each(|(at, slot)| *slot = value(at));
            KernelResult::Ok(out)
        };
        let gate = |number: usize| {
            filled(number, &|at| sigmoid(gates.values()[(at / cells * 2 + number) * cells + at % cells]))
        };
        let (reset, update) = (gate(0)?, gate(1)?);
        let remembered = filled(3, &|at| reset.values::<f32>()[at] * previous[at])?;
        let mut candidate = dense_of_joined(cx, x, &remembered, &args[3], &args[5])?;
        candidate.values_mut::<f32>().iter_mut().for_each(|value| *value = tanh(*value));
        let [kept, new] = [update.values::<f32>(), candidate.values()];
        let state = filled(3, &|at| kept[at] * (previous[at] - new[at]) + new[at])?;
        Ok([reset, update, candidate, state].into())
    }
}
