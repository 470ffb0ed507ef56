//! The greedy choice of boxes that every kind of non-maximum suppression makes.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use chainrt_ops::prelude::*;

/// A box with its corners in order.
#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
    area: f32,
}

impl Rectangle {
    fn new([y1, x1, y2, x2]: [f32; 4]) -> Self {
        let low = [y1.min(y2), x1.min(x2)];
        let high = [y1.max(y2), x1.max(x2)];
        Self { low, high, area: (high[0] - low[0]) * (high[1] - low[1]) }
    }

    /// The intersection over union of two boxes.
    fn overlap(&self, other: &Self) -> f32 {
        if self.area <= 0.0 || other.area <= 0.0 {
            return 0.0;
        }
        let side = |axis: usize| (self.high[axis].min(other.high[axis]) - self.low[axis].max(other.low[axis])).max(0.0);
        let shared = side(0) * side(1);
        shared / (self.area + other.area - shared)
    }
}

/// The greatest has the highest score, and among those the lowest index. No score is NaN.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub index: usize,
    pub score: f32,
    /// How many of the selected boxes the score already accounts for.
    compared: usize,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal).then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Candidate {}

pub(super) struct Criteria {
    limit: usize,
    iou_threshold: f32,
    score_threshold: f32,
    /// The sigma of soft suppression. If it is positive, overlaps lower a box's score and do not remove the box.
    sigma: f32,
}

impl Criteria {
    pub fn new(limit: usize, iou_threshold: f32, score_threshold: f32, sigma: f32) -> KernelResult<Self> {
        ensure!((0.0..=1.0).contains(&iou_threshold), "iou_threshold is {iou_threshold}, but must be from 0 to 1");
        ensure!(sigma >= 0.0, "soft_nms_sigma is {sigma}, but must be at least 0");
        Ok(Self { limit, iou_threshold, score_threshold, sigma })
    }

    /// The boxes that are kept, best first. `corners` gives the box that goes with a score's index.
    pub fn select(
        &self,
        cx: &Context<'_>,
        scores: impl Iterator<Item = f32>,
        corners: &dyn Fn(usize) -> [f32; 4],
    ) -> Vec<Candidate> {
        // A heap, because the limit is usually reached long before all the candidates are in order.
        let mut queue: BinaryHeap<Candidate> = scores
            .enumerate()
            .filter(|&(_, score)| score > self.score_threshold)
            .map(|(index, score)| Candidate { index, score, compared: 0 })
            .collect();
        let mut selected = Vec::new();
        let mut rectangles = Vec::new();
        while selected.len() < self.limit
            && let Some(best) = queue.pop()
        {
            cx.cpu.check_interrupt();
            let rectangle = Rectangle::new(corners(best.index));
            match self.score_beside(&rectangles[best.compared..], &rectangle, best.score) {
                Some(score) if score == best.score => {
                    selected.push(best);
                    rectangles.push(rectangle);
                }
                Some(score) => queue.push(Candidate { score, compared: selected.len(), ..best }),
                None => {}
            }
        }
        selected
    }

    /// What is left of a box's score once `others` are selected, or `None` if they suppress it.
    fn score_beside(&self, others: &[Rectangle], rectangle: &Rectangle, score: f32) -> Option<f32> {
        // Boxes of one object score alike, so the latest are the likeliest to overlap.
        let mut overlaps = others.iter().rev().map(|other| rectangle.overlap(other));
        if self.sigma == 0.0 {
            return overlaps.all(|overlap| overlap <= self.iou_threshold).then_some(score);
        }
        let decay = -0.5 / self.sigma;
        overlaps.try_fold(score, |score, overlap| {
            Some(score * (decay * overlap * overlap).exp()).filter(|&score| score > self.score_threshold)
        })
    }
}

/// A scalar operand that limits how many boxes are kept.
pub(super) fn box_limit(limit: Fact<'_>, least: i64) -> KernelResult<Dim> {
    limit.of_rank::<0>()?;
    let Ok(count) = limit.int() else { return Ok(Dim::UNKNOWN) };
    ensure!(count >= least, "{limit} is {count}, but must be at least {least}");
    Ok(Dim::from(count as usize))
}
