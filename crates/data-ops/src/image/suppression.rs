//! Non-maximum suppression for one class of one image. Each version adds an operand or a result to the last.

use chainrt_ops::prelude::*;

use super::I32;
use super::selection::{Criteria, box_limit};

pub(super) const KERNELS: &[Entry] = &[
    entry::<NonMaxSuppression<1>>(),
    entry::<NonMaxSuppression<2>>(),
    entry::<NonMaxSuppression<3>>(),
    entry::<NonMaxSuppression<4>>(),
    entry::<NonMaxSuppression<5>>(),
];

const DTYPES: DTypes = DTypes::of(&[DType::F32, DType::F16]);
const INPUTS: &[Input] = &[
    Input::main("boxes"),
    Input::main("scores"),
    Input::of("max_output_size", I32),
    Input::of("iou_threshold", DTYPES),
    Input::of("score_threshold", DTYPES),
    Input::main("soft_nms_sigma"),
];

struct NonMaxSuppression<const VERSION: u8> {
    pads: bool,
    /// The first version has its threshold as an attribute.
    iou_threshold: f32,
}

impl<const VERSION: u8> NonMaxSuppression<VERSION> {
    /// Picks the results that this version of the op returns.
    fn results<T>(indices: T, scores: T, count: T) -> List<T> {
        match VERSION {
            1..=3 => indices.into(),
            4 => [indices, count].into(),
            _ => [indices, scores, count].into(),
        }
    }
}

impl<const VERSION: u8> Kernel for NonMaxSuppression<VERSION> {
    const DEF: KernelDef = {
        let (name, operands, summary) = match VERSION {
            1 => ("tf.NonMaxSuppression", 3, "As NonMaxSuppressionV2, with the threshold as an attribute."),
            2 => ("tf.NonMaxSuppressionV2", 4, "Picks boxes by score, skipping those that overlap a better one."),
            3 => ("tf.NonMaxSuppressionV3", 5, "Picks boxes above a score, skipping those that overlap a better one."),
            4 => ("tf.NonMaxSuppressionV4", 5, "As NonMaxSuppressionV3, with a count and optional padding."),
            _ => ("tf.NonMaxSuppressionV5", 6, "As NonMaxSuppressionV4, with scores that overlaps may lower."),
        };
        const INDICES: Output = Output::one("selected_indices");
        const COUNT: Output = Output::one("valid_outputs");
        let outputs: &[Output] = match VERSION {
            1..=3 => &[INDICES],
            4 => &[INDICES, COUNT],
            _ => const { &[INDICES, Output::one("selected_scores"), COUNT] },
        };
        KernelDef::pure(name, summary).inputs(INPUTS.split_at(operands).0).outputs(outputs).computes(DTYPES)
    };

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let pads = VERSION >= 4 && attrs.get_or("pad_to_max_output_size", false)?;
        Ok(Self { pads, iou_threshold: attrs.get_or("iou_threshold", 0.5)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let limit = checked_limit(args)?;
        let len = if self.pads { limit } else { Dim::UNKNOWN };
        Ok(Self::results(TensorType::new(DType::I32, [len]), args[1].shaped([len]), TensorType::new(DType::I32, [])))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (indices, scores, count) = suppress(cx, &args, self.pads, self.iou_threshold)?;
        Ok(Self::results(indices, scores, count))
    }
}

/// Checks all the operands' shapes, and gives `max_output_size`.
fn checked_limit(args: &[Fact<'_>]) -> KernelResult<Dim> {
    let boxes = args[0];
    let scores = args[1];
    let [count, corners] = boxes.of_rank()?;
    let [score_count] = scores.of_rank()?;
    ensure!(corners.may_be(4), "{boxes} must have 4 columns");
    ensure!(count.may_be(score_count), "{scores} must have a score for each of {boxes}");
    for threshold in &args[3..] {
        threshold.of_rank::<0>()?;
    }
    box_limit(args[2], 0)
}

/// The indices of the boxes that are kept, their scores and their number.
fn suppress(
    cx: &Context<'_>,
    args: &Args<'_>,
    pads: bool,
    iou_threshold: f32,
) -> KernelResult<(Tensor, Tensor, Tensor)> {
    let scalar = |index| args.iter().nth(index).map(|operand| operand.values::<f32>()[0]);
    let boxes = args[0].values::<f32>().as_chunks().0;
    let limit = args[2].values::<i32>()[0] as usize;
    let criteria = Criteria::new(
        limit,
        scalar(3).unwrap_or(iou_threshold),
        scalar(4).unwrap_or(f32::MIN),
        scalar(5).unwrap_or(0.0),
    )?;
    let selected = criteria.select(cx, args[1].values().iter().copied(), &|index| boxes[index]);

    let shape = [if pads { limit } else { selected.len() }];
    let mut indices = cx.allocate(DType::I32, &shape)?;
    let mut scores = cx.allocate(DType::F32, &shape)?;
    for (rank, (index, score)) in indices.values_mut::<i32>().iter_mut().zip(scores.values_mut::<f32>()).enumerate() {
        (*index, *score) = selected.get(rank).map_or((0, 0.0), |kept| (kept.index as i32, kept.score));
    }
    Ok((indices, scores, cx.scalar(selected.len() as i32)?))
}
