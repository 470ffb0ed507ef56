//! Non-maximum suppression for every class of every image at once.

use chainrt_ops::prelude::*;

use super::selection::{Candidate, Criteria, box_limit};
use super::{F32, I32, axes};

pub(super) const KERNELS: &[Entry] = &[entry::<CombinedNonMaxSuppression>()];

/// Roughly the simple operations in considering one box for one class.
const BOX_COST: usize = 8;

struct CombinedNonMaxSuppression {
    pad_per_class: bool,
    clip_boxes: bool,
}

impl Kernel for CombinedNonMaxSuppression {
    const DEF: KernelDef = KernelDef::pure(
        "tf.CombinedNonMaxSuppression",
        "Suppresses overlapping boxes within each class, and keeps the best of each image.",
    )
    .inputs(&[
        Input::of("boxes", F32),
        Input::of("scores", F32),
        Input::of("max_output_size_per_class", I32),
        Input::of("max_total_size", I32),
        Input::of("iou_threshold", F32),
        Input::of("score_threshold", F32),
    ])
    .dtypes(F32)
    .outputs(&[
        Output::one("nmsed_boxes"),
        Output::one("nmsed_scores"),
        Output::one("nmsed_classes"),
        Output::one("valid_detections"),
    ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { pad_per_class: attrs.get_or("pad_per_class", false)?, clip_boxes: attrs.get_or("clip_boxes", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let boxes = args[0];
        let scores = args[1];
        let [batch, count, variants, corners] = boxes.of_rank()?;
        let [score_batch, score_count, classes] = scores.of_rank()?;
        ensure!(corners.may_be(4), "the last size of {boxes} must be 4");
        ensure!(variants.may_be(1) || variants.may_be(classes), "axis 2 of {boxes} must be 1 or as that of {scores}");
        let (Some(batch), true) = (batch.merge(score_batch), count.may_be(score_count)) else {
            bail!("{boxes} and {scores} must agree in their first two sizes")
        };
        args[4].of_rank::<0>()?;
        args[5].of_rank::<0>()?;
        let per_class = box_limit(args[2], 1)?;
        let total = box_limit(args[3], 1)?;
        let len = match total.get() {
            Some(total) if self.pad_per_class => (per_class * classes).map(|len| len.min(total)),
            _ => total,
        };
        let floats = |dims: &[Dim]| TensorType::new(DType::F32, dims.iter().copied());
        let counts = TensorType::new(DType::I32, [batch]);
        Ok([floats(&[batch, len, 4.into()]), floats(&[batch, len]), floats(&[batch, len]), counts].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let criteria =
            Criteria::new(args[2].values::<i32>()[0] as usize, args[4].values()[0], args[5].values()[0], 0.0)?;
        let mut boxes = cx.output(0)?;
        let mut scores = cx.output(1)?;
        let mut classes = cx.output(2)?;
        let mut counts = cx.output(3)?;
        for padded in [&mut boxes, &mut scores, &mut classes] {
            padded.values_mut::<f32>().fill(0.0);
        }
        let len = scores.shape()[1];
        for (image, count) in counts.values_mut::<i32>().iter_mut().enumerate() {
            let found = detections(cx, &args[0], &args[1], image, &criteria);
            *count = found.len().min(len) as i32;
            for (slot, detection) in (image * len..).zip(found.iter().take(len)) {
                let clip = |at: f32| if self.clip_boxes { at.clamp(0.0, 1.0) } else { at };
                boxes.values_mut::<f32>().as_chunks_mut().0[slot] = detection.corners.map(clip);
                scores.values_mut()[slot] = detection.score;
                classes.values_mut()[slot] = detection.class as f32;
            }
        }
        Ok([boxes, scores, classes, counts].into())
    }
}

struct Detection {
    corners: [f32; 4],
    score: f32,
    class: usize,
}

/// What each class keeps of one image's boxes, best first. Ties go to the lower class.
fn detections(cx: &Context<'_>, boxes: &Tensor, scores: &Tensor, image: usize, criteria: &Criteria) -> Vec<Detection> {
    if scores.is_empty() {
        return Vec::new();
    }
    let [_, count, variants, _] = axes(boxes.shape());
    let classes = scores.shape()[2];
    let boxes = &boxes.values::<f32>().as_chunks::<4>().0[image * count * variants..];
    let scores = &scores.values::<f32>()[image * count * classes..][..count * classes];
    let corners = |index: usize, class: usize| boxes[index * variants + class.min(variants - 1)];

    let mut kept: Vec<Vec<Candidate>> = vec![Vec::new(); classes];
    cx.for_rows(&mut kept, 1, count * BOX_COST, |first, part| {
        for (class, kept) in (first..).zip(part) {
            *kept =
                criteria.select(cx, scores[class..].iter().step_by(classes).copied(), &|index| corners(index, class));
        }
    });
    let mut found = Vec::new();
    for (class, kept) in kept.iter().enumerate() {
        found.extend(kept.iter().map(|one| Detection { corners: corners(one.index, class), score: one.score, class }));
    }
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    found
}
