//! Reading labels off a network that was trained with connectionist temporal classification.

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<CtcGreedyDecoder>()];

struct CtcGreedyDecoder {
    merges_repeats: bool,
    /// Negative to count from the end.
    blank: i64,
}

impl Kernel for CtcGreedyDecoder {
    const DEF: KernelDef = KernelDef::pure("tf.CTCGreedyDecoder", "The likeliest class of each step, without blanks.")
        .inputs(&[Input::main("inputs"), Input::of("sequence_length", DTypes::of(&[DType::I32]))])
        .outputs(&[
            Output::one("decoded_indices"),
            Output::one("decoded_values"),
            Output::one("decoded_shape"),
            Output::one("log_probability"),
        ])
        .dtypes(DTypes::of(&[DType::F32, DType::F64]));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { merges_repeats: attrs.get_or("merge_repeated", false)?, blank: attrs.get_or("blank_index", -1)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (inputs, lengths, [steps, batch, _]) = (args[0], args[1], args[0].of_rank()?);
        ensure!(steps.get() != Some(0), "{inputs} must have at least one step");
        let [count] = lengths.of_rank()?;
        let Some(batch) = batch.merge(count) else { bail!("{lengths} must have the batch size of {inputs}") };
        let ints = |dims: &[Dim]| TensorType::new(DType::I64, dims.iter().copied());
        let scores = inputs.shaped([batch, 1.into()]);
        Ok([ints(&[Dim::UNKNOWN, 2.into()]), ints(&[Dim::UNKNOWN]), ints(&[2.into()]), scores].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let [steps, batch, classes] = [0, 1, 2].map(|axis| args[0].shape()[axis]);
        let blank = if self.blank < 0 { self.blank + classes as i64 } else { self.blank };
        ensure!((0..classes as i64).contains(&blank), "blank_index is {}, but there are {classes} classes", self.blank);
        let (mut found, mut scores, mut longest) = (Vec::new(), cx.output(3)?, 0);
        for (row, &length) in args[1].values::<i32>().iter().enumerate() {
            ensure!(
                i64::from(length) <= steps as i64,
                "sequence_length[{row}] is {length}, but there are {steps} steps"
            );
            let (start, mut previous) = (found.len(), blank);
            with_type!(FLOATS, args[0].dtype(), T => {
                let mut score: T = 0.0;
                for step in 0..length.max(0) as usize {
                    let logits = (0..).zip(&args[0].values::<T>()[(step * batch + row) * classes..][..classes]);
                    let best = logits.reduce(|best, next| if next.1 > best.1 { next } else { best });
                    let (class, logit) = best.expect("the blank is a class");
                    if class != blank && !(self.merges_repeats && class == previous) {
                        found.push(([row as i64, (found.len() - start) as i64], class));
                    }
                    (score, previous) = (score - logit, class);
                }
                scores.values_mut()[row] = score;
                Ok(())
            })?;
            longest = longest.max(found.len() - start);
        }
        let mut indices = cx.allocate(DType::I64, &[found.len(), 2])?;
        let (mut labels, mut shape) = (cx.allocate(DType::I64, &[found.len()])?, cx.output(2)?);
        for (at, (index, label)) in found.into_iter().enumerate() {
            indices.values_mut::<i64>().as_chunks_mut().0[at] = index;
            labels.values_mut::<i64>()[at] = label;
        }
        shape.values_mut().copy_from_slice(&[batch as i64, longest as i64]);
        Ok([indices, labels, shape, scores].into())
    }
}
