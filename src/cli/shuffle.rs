//! `run --shuffle-runs`: what differs between runs in several orders.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use chainrt::{DType, SessionOptions, Tensor};
use indexmap::IndexMap;

use super::{Failure, Outcome, note};

/// The outcome of one run: its results, variables and printed lines, each under a name.
pub(super) type Observed = IndexMap<String, Part>;

pub(super) enum Part {
    Tensor(Tensor),
    Lines(Vec<String>),
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            // No two handles are equal, so they are left out of it.
            (Self::Tensor(a), Self::Tensor(b)) => a == b || [DType::Resource, DType::Variant].contains(&a.dtype()),
            (Self::Lines(a), Self::Lines(b)) => a == b,
            _ => false,
        }
    }
}

impl Part {
    /// The lines of a list of errors. They are sorted, since ops that nothing orders may fail in any order.
    pub fn lines(text: &str) -> Self {
        let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
        lines.sort();
        Self::Lines(lines)
    }
}

#[derive(Clone, Default)]
struct Printed(Arc<Mutex<Vec<u8>>>);

impl Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs once for each of `count` seeds, from that of `options` on, and fails if any two runs differ.
pub(super) fn compare_orders(
    options: &SessionOptions,
    count: u32,
    run: impl Fn(SessionOptions) -> Outcome<Observed>,
) -> Outcome {
    let observe = |seed: u64| {
        let (mut options, printed) = (options.clone(), Printed::default());
        (options.shuffle, options.trace) = (Some(seed), None);
        options.print_to(printed.clone()).log_to(io::sink());
        let mut observed = run(options)?;
        let text = std::mem::take(&mut *printed.0.lock().unwrap_or_else(PoisonError::into_inner));
        let lines = String::from_utf8_lossy(&text).lines().map(str::to_owned).collect();
        observed.insert("the printed output".to_owned(), Part::Lines(lines));
        Outcome::Ok(observed)
    };
    let first_seed = options.shuffle.unwrap_or(0);
    let (first, again) = (observe(first_seed)?, observe(first_seed)?);
    let mut done: Vec<String> = differing(&first, &again).cloned().collect();
    for name in &done {
        note(format_args!("warning: {name} differs between two runs in one order, and is not compared"));
    }
    let unsteady = done.len();
    for seed in (1..count).map(|step| first_seed.wrapping_add(step.into())) {
        let other = observe(seed)?;
        for name in differing(&first, &other).filter(|name| !done.contains(name)).collect::<Vec<_>>() {
            let [one, another] =
                [[&first, &other], [&other, &first]].map(|[own, theirs]| show(own.get(name), theirs.get(name)));
            note(format_args!(
                "error: {name} differs between orders\n  --shuffle {first_seed}: {one}\n  --shuffle {seed}: {another}"
            ));
            done.push(name.clone());
        }
    }
    if done.len() > unsteady {
        note("note: `chainrt check` finds the ops that race");
        return Err(Failure::Reported);
    }
    note(format_args!("{count} orders gave the same results"));
    Ok(())
}

fn differing<'a>(a: &'a Observed, b: &'a Observed) -> impl Iterator<Item = &'a String> {
    a.keys().chain(b.keys().filter(|name| !a.contains_key(*name))).filter(|name| a.get(*name) != b.get(*name))
}

/// Describes a part for a message. For a list of lines, it shows the first that differs from the other run.
fn show(own: Option<&Part>, theirs: Option<&Part>) -> String {
    match (own, theirs) {
        (Some(Part::Tensor(tensor)), _) => format!("{tensor:?}"),
        (Some(Part::Lines(own)), theirs) => {
            let theirs = if let Some(Part::Lines(theirs)) = theirs { &theirs[..] } else { &[] };
            let same = own.iter().zip(theirs).take_while(|(own, theirs)| own == theirs).count();
            match own.get(same) {
                Some(line) => format!("line {} is {line:?}", same + 1),
                None => format!("there is no line {}", same + 1),
            }
        }
        (None, _) => "none".to_owned(),
    }
}
