//! The likeliest labellings of a network that was trained with connectionist temporal classification.
//!
//! The beam is pruned in TensorFlow's order, since another order would keep other prefixes.

use foldhash::HashMap;

use crate::arrays::index_tensor;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<BeamSearchDecoder>()];

const NEVER: f64 = f64::NEG_INFINITY;

/// The logarithms of the chances of a prefix: in all, ending in a blank, and ending in its label.
#[derive(Clone, Copy)]
struct Chance {
    total: f64,
    blank: f64,
    label: f64,
}

const NO_CHANCE: Chance = Chance { total: NEVER, blank: NEVER, label: NEVER };

fn log_sum(a: f64, b: f64) -> f64 {
    if a.min(b) == NEVER { a.max(b) } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() }
}

struct Prefix {
    /// The prefix that is one label shorter, and that label.
    origin: Option<(usize, usize)>,
    before: Chance,
    now: Chance,
}

impl Prefix {
    /// The chance from which `label` can follow. A repeat needs a blank between.
    fn chance_before(&self, label: usize) -> f64 {
        if self.origin.is_some_and(|origin| origin.1 == label) { self.before.blank } else { self.before.total }
    }
}

struct Search {
    prefixes: Vec<Prefix>,
    by_origin: HashMap<(usize, usize), usize>,
    /// The prefixes that are kept, the likeliest first.
    beam: Vec<usize>,
    width: usize,
}

impl Search {
    fn new(width: usize) -> Self {
        let empty = Prefix { origin: None, before: NO_CHANCE, now: Chance { total: 0.0, blank: 0.0, label: NEVER } };
        Self { prefixes: vec![empty], by_origin: HashMap::default(), beam: vec![0], width }
    }

    fn would_keep(&self, total: f64) -> bool {
        total > self.beam.get(self.width - 1).map_or(NEVER, |&last| self.prefixes[last].now.total)
    }

    fn keep(&mut self, prefix: usize) {
        let total = self.prefixes[prefix].now.total;
        self.beam.insert(self.beam.partition_point(|&kept| self.prefixes[kept].now.total >= total), prefix);
        for dropped in self.beam.drain(self.width.min(self.beam.len())..) {
            self.prefixes[dropped].now = NO_CHANCE;
        }
    }

    /// The last logit is that of the blank.
    fn step(&mut self, logits: &[f64]) {
        let (norm, blank) = (logits.iter().copied().fold(NEVER, log_sum), logits.len() - 1);
        let branches = std::mem::take(&mut self.beam);
        branches.iter().for_each(|&at| self.prefixes[at].before = self.prefixes[at].now);
        for &at in &branches {
            let Prefix { origin, before, now: Chance { mut label, .. } } = self.prefixes[at];
            if let Some((parent, last)) = origin {
                let parent = &self.prefixes[parent];
                let entering = if parent.now.total == NEVER { NEVER } else { parent.chance_before(last) };
                label = log_sum(label, entering) + logits[last] - norm;
            }
            let blank = before.total + logits[blank] - norm;
            self.prefixes[at].now = Chance { total: log_sum(blank, label), blank, label };
            self.keep(at);
        }
        for at in branches {
            if self.would_keep(self.prefixes[at].before.total) {
                (0..blank).for_each(|label| self.extend(at, label, logits[label] - norm));
            }
        }
    }

    fn extend(&mut self, parent: usize, label: usize, chance: f64) {
        let known = self.by_origin.get(&(parent, label)).copied();
        if known.is_some_and(|child| self.prefixes[child].now.total != NEVER) {
            return;
        }
        let total = chance + self.prefixes[parent].chance_before(label);
        if !self.would_keep(total) {
            return known.into_iter().for_each(|child| self.prefixes[child].before = NO_CHANCE);
        }
        let child = known.unwrap_or(self.prefixes.len());
        if known.is_none() {
            self.prefixes.push(Prefix { origin: Some((parent, label)), before: NO_CHANCE, now: NO_CHANCE });
            self.by_origin.insert((parent, label), child);
        }
        self.prefixes[child].now = Chance { total, blank: NEVER, label: total };
        self.keep(child);
    }

    fn labels(&self, prefix: usize) -> Vec<i64> {
        let origins = std::iter::successors(self.prefixes[prefix].origin, |&(parent, _)| self.prefixes[parent].origin);
        let mut labels: Vec<i64> = origins.map(|(_, label)| label as i64).collect();
        labels.reverse();
        labels
    }
}

struct BeamSearchDecoder {
    width: usize,
    paths: usize,
    merges_repeats: bool,
}

impl Kernel for BeamSearchDecoder {
    const DEF: KernelDef =
        KernelDef::pure("tf.CTCBeamSearchDecoder", "The likeliest labellings that a beam search finds.")
            .inputs(&[Input::main("inputs"), Input::of("sequence_length", DTypes::of(&[DType::I32]))])
            .outputs(&[
                Output::list("decoded_indices", "top_paths"),
                Output::list("decoded_values", "top_paths"),
                Output::list("decoded_shape", "top_paths"),
                Output::one("log_probability"),
            ])
            .dtypes(DTypes::of(&[DType::F32, DType::F64]));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        const MAX_PATHS: usize = 1 << 16;
        let (width, paths): (usize, usize) = (attrs.get("beam_width")?, attrs.get("top_paths")?);
        ensure!(
            (1..=width.min(MAX_PATHS)).contains(&paths),
            "top_paths must be from 1 to beam_width, and at most {MAX_PATHS}"
        );
        Ok(Self { width, paths, merges_repeats: attrs.get_or("merge_repeated", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (inputs, lengths, [steps, batch, classes]) = (args[0], args[1], args[0].of_rank()?);
        ensure!((steps * classes).get() != Some(0), "{inputs} must have at least one step and one class");
        let [count] = lengths.of_rank()?;
        let Some(batch) = batch.merge(count) else { bail!("{lengths} must have the batch size of {inputs}") };
        let parts: [&[Dim]; 3] = [&[Dim::UNKNOWN, 2.into()], &[Dim::UNKNOWN], &[2.into()]];
        let of_paths =
            |dims: &[Dim]| std::iter::repeat_n(TensorType::new(DType::I64, dims.iter().copied()), self.paths);
        Ok(parts.into_iter().flat_map(of_paths).chain([inputs.shaped([batch, self.paths.into()])]).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let [steps, batch, classes] = [0, 1, 2].map(|axis| args[0].shape()[axis]);
        let (logits, mut scores) = (cx.cast(&args[0], DType::F64)?, cx.allocate(DType::F64, &[batch, self.paths])?);
        let mut found = vec![Vec::new(); self.paths];
        for (row, &length) in args[1].values::<i32>().iter().enumerate() {
            ensure!(
                i64::from(length) <= steps as i64,
                "sequence_length[{row}] is {length}, but there are {steps} steps"
            );
            let mut search = Search::new(self.width);
            for step in 0..length.max(0) as usize {
                cx.cpu.check_interrupt();
                search.step(&logits.values()[(step * batch + row) * classes..][..classes]);
            }
            ensure!(search.beam.len() >= self.paths, "row {row} has fewer labellings than top_paths");
            for (path, (&prefix, rows)) in search.beam.iter().zip(&mut found).enumerate() {
                let mut labels = search.labels(prefix);
                labels.dedup_by(|a, b| self.merges_repeats && a == b);
                rows.push(labels);
                scores.values_mut()[row * self.paths + path] = search.prefixes[prefix].now.total;
            }
        }
        let mut parts = [Vec::new(), Vec::new(), Vec::new()];
        for rows in found {
            let (labels, longest) = (rows.concat(), rows.iter().map(Vec::len).max().unwrap_or(0));
            let places =
                (0..).zip(&rows).flat_map(|(row, labels)| (0..labels.len() as i64).flat_map(move |at| [row, at]));
            parts[0].push(index_tensor(cx, &[labels.len(), 2], places)?);
            parts[1].push(index_tensor(cx, &[labels.len()], labels.iter().copied())?);
            parts[2].push(index_tensor(cx, &[2], [batch as i64, longest as i64])?);
        }
        Ok(parts.into_iter().flatten().chain([cx.cast(&scores, args[0].dtype())?]).collect())
    }
}
