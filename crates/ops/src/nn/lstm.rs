//! An LSTM as one op, for one step or over a whole sequence.

use chainrt_kernels::gemm::Epilogue;
use chainrt_kernels::math::{sigmoid, tanh};

use crate::matmul::product::{Batch, Products, clear};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<BlockLstm<false>>(), entry::<BlockLstm<true>>(), entry::<LstmBlockCell>()];

const INPUTS: &[Input] = &[
    Input::of("seq_len_max", DTypes::of(&[DType::I64])),
    Input::main("x"),
    Input::main("cs_prev"),
    Input::main("h_prev"),
    Input::main("w"),
    Input::main("wci"),
    Input::main("wcf"),
    Input::main("wco"),
    Input::main("b"),
];
const OUTPUTS: &[Output] = &[
    Output::one("i"),
    Output::one("cs"),
    Output::one("f"),
    Output::one("o"),
    Output::one("ci"),
    Output::one("co"),
    Output::one("h"),
];

/// The second version has its gates in the order of Keras, and no bias of its own for forgetting.
struct BlockLstm<const V2: bool> {
    forget_bias: f32,
    /// The state is not clipped unless this is positive.
    clip: f32,
    has_peepholes: bool,
}

impl<const V2: bool> BlockLstm<V2> {
    /// For one cell, from its four gates before their activations: the op's results, in their order.
    fn step(&self, [input, second, third, output]: [f32; 4], state: f32, peepholes: [f32; 3]) -> [f32; 7] {
        let (candidate, forget) = if V2 { (tanh(third), second) } else { (tanh(second), third + self.forget_bias) };
        let (input, forget) = (sigmoid(input + state * peepholes[0]), sigmoid(forget + state * peepholes[1]));
        let state = input * candidate + forget * state;
        let state = if self.clip > 0.0 { state.clamp(-self.clip, self.clip) } else { state };
        let (output, squashed) = (sigmoid(output + state * peepholes[2]), tanh(state));
        [input, state, forget, output, candidate, squashed, output * squashed]
    }

    /// The results of the first `length` steps, and zeros for the rest. The operands are those from `x` on.
    fn run(&self, cx: &Context<'_>, operands: &[&Tensor], length: usize) -> Tensors {
        let &[x, states, hidden, weights, .., bias] = operands else { unreachable!("the arity is checked") };
        let [rows, cells] = [0, 1].map(|axis| states.shape()[axis]);
        let features = weights.shape()[0] - cells;
        let mut results = (0..7).map(|index| cx.output(index)).collect::<KernelResult<Vec<_>>>()?;
        results.iter_mut().for_each(|result| clear(cx, result));
        let (mut states, mut hidden) = (cx.copy(states)?, cx.copy(hidden)?);
        let peepholes = [4, 5, 6].map(|index| operands[index].values::<f32>());
        for step in 0..length {
            let gates = dense_of_joined(cx, &x.values()[step * rows * features..], &hidden, weights, bias)?;
            let (gates, states, hidden) = (gates.values::<f32>(), states.values_mut(), hidden.values_mut());
            let mut slots: Vec<&mut [f32]> =
                results.iter_mut().map(|out| &mut out.values_mut()[step * rows * cells..]).collect();
            for at in 0..rows * cells {
                let (row, cell) = (at / cells, at % cells);
                let gates = [0, 1, 2, 3].map(|gate| gates[(row * 4 + gate) * cells + cell]);
                let peepholes = peepholes.map(|weights| if self.has_peepholes { weights[cell] } else { 0.0 });
                let values = self.step(gates, states[at], peepholes);
                (states[at], hidden[at]) = (values[1], values[6]);
                slots.iter_mut().zip(values).for_each(|(slots, value)| slots[at] = value);
            }
        }
        Ok(results.into_iter().collect())
    }
}

impl<const V2: bool> Kernel for BlockLstm<V2> {
    const DEF: KernelDef =
        KernelDef::pure(if V2 { "tf.BlockLSTMV2" } else { "tf.BlockLSTM" }, "Every gate and state of an LSTM.")
            .inputs(INPUTS)
            .outputs(OUTPUTS)
            .computes(DTypes::of(&[DType::F32, DType::F16]));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            forget_bias: attrs.get_or("forget_bias", 1.0)?,
            clip: attrs.get_or("cell_clip", if V2 { 0.0 } else { 3.0 })?,
            has_peepholes: attrs.get_or("use_peephole", false)?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<0>()?;
        let [steps, batch, features] = args[1].of_rank()?;
        let cells = checked_cells(batch, features, &args[2..])?;
        Ok((0..7).map(|_| args[1].shaped([steps, batch, cells])).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (length, steps) = (args[0].values::<i64>()[0], args[1].shape()[0]);
        ensure!((0..=steps as i64).contains(&length), "seq_len_max is {length}, but there are {steps} steps");
        self.run(cx, &args.iter().skip(1).collect::<Vec<_>>(), length as usize)
    }
}

/// The first version, for one step.
struct LstmBlockCell(BlockLstm<false>);

impl Kernel for LstmBlockCell {
    const DEF: KernelDef = KernelDef::pure("tf.LSTMBlockCell", "Every gate and state of one step of an LSTM.")
        .inputs(INPUTS.split_at(1).1)
        .outputs(OUTPUTS)
        .computes(DTypes::of(&[DType::F32, DType::F16]));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        BlockLstm::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [batch, features] = args[0].of_rank()?;
        let cells = checked_cells(batch, features, &args[1..])?;
        Ok((0..7).map(|_| args[0].shaped([batch, cells])).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.0.run(cx, &args.iter().collect::<Vec<_>>(), 1)
    }
}

pub(super) fn check_shapes(operands: &[Fact<'_>], shapes: &[&[Dim]]) -> KernelResult<()> {
    for (operand, dims) in operands.iter().zip(shapes) {
        ensure!(Dim::merge_all(operand.dims()?, dims).is_some(), "{operand} must have the shape {}", Bracketed(dims));
    }
    Ok(())
}

/// Checks the states and the weights, and gives the number of cells.
fn checked_cells(batch: Dim, features: Dim, operands: &[Fact<'_>]) -> KernelResult<Dim> {
    let [_, cells] = operands[0].of_rank()?;
    let (state, peephole): (&[Dim], &[Dim]) = (&[batch, cells], &[cells]);
    check_shapes(
        operands,
        &[state, state, &[features + cells, cells * 4], peephole, peephole, peephole, &[cells * 4]],
    )?;
    Ok(cells)
}

/// `[x, state] weights + bias`. `x` starts with a row for each of the state's, which is not empty.
pub(super) fn dense_of_joined(
    cx: &Context<'_>,
    x: &[f32],
    state: &Tensor,
    weights: &Tensor,
    bias: &Tensor,
) -> KernelResult<Tensor> {
    let [rows, cells, depth, columns] = [state.shape()[0], state.shape()[1], weights.shape()[0], weights.shape()[1]];
    let features = depth - cells;
    let mut joined = cx.allocate(DType::F32, &[rows, depth])?;
    for (row, joined) in joined.values_mut::<f32>().chunks_exact_mut(depth).enumerate() {
        joined[..features].copy_from_slice(&x[row * features..][..features]);
        joined[features..].copy_from_slice(&state.values()[row * cells..][..cells]);
    }
    let product = Products {
        batch: Batch::new(),
        rows,
        depth,
        columns,
        left_stride: depth,
        right_strides: [columns, 1],
        out_stride: columns,
    };
    let mut out = cx.allocate(DType::F32, &[rows, columns])?;
    product.compute(cx, [&joined, weights], Some(Epilogue::with_bias(bias.values())), &mut out)?;
    Ok(out)
}
