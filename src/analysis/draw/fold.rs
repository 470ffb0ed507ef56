//! Which ops share a box.
//!
//! A box is a run of ops that follow each other in the text, so the boxes have no cycle between them. A run is cut
//! where the names on both sides have the fewest leading words in common.

use std::collections::BTreeMap;
use std::ops::Range;

const SEPARATORS: [char; 3] = ['/', '_', '.'];

/// The leading words that two names share, each with its separator.
pub(super) fn common_scope<'a>(a: &'a str, b: &str) -> &'a str {
    let shared = a.split_inclusive(SEPARATORS).zip(b.split_inclusive(SEPARATORS)).take_while(|(a, b)| a == b);
    &a[..shared.map(|(word, _)| word.len()).sum()]
}

/// Divides `names` into at most `limit` runs, and then cuts out each name that `is_alone` as a run of its own.
pub(super) fn runs(names: &[&str], limit: usize, is_alone: impl Fn(&str) -> bool) -> Vec<Range<usize>> {
    let mut cuts = cuts_at_scopes(names, limit);
    for (index, name) in names.iter().enumerate() {
        if is_alone(name) {
            cuts.extend([index, index + 1]);
        }
    }
    cuts.sort_unstable();
    cuts.dedup();
    between(&cuts).collect()
}

/// Splits the longest runs first, as long as there are at most `limit`. A cut at `i` lies before the name `i`, and both
/// ends count as cuts.
fn cuts_at_scopes(names: &[&str], limit: usize) -> Vec<usize> {
    let shared_words: Vec<usize> =
        names.windows(2).map(|pair| common_scope(pair[0], pair[1]).split_inclusive(SEPARATORS).count()).collect();
    let mut cuts = vec![0, names.len()];
    // Runs of one length are mostly copies of one block of the model, so they are split together or not at all.
    let mut unsplit_by_len = BTreeMap::<usize, Vec<Range<usize>>>::new();
    unsplit_by_len.entry(names.len()).or_default().push(0..names.len());
    while let Some((len, runs)) = unsplit_by_len.pop_last()
        && len > 1
    {
        let mut cuts_by_run: Vec<Vec<usize>> = runs.iter().map(|run| weakest_cuts(run, &shared_words)).collect();
        let cuts_left = (limit + 1).saturating_sub(cuts.len());
        if cuts_by_run.iter().map(Vec::len).sum::<usize>() > cuts_left {
            if 2 * len <= names.len() {
                continue;
            }
            // This one run is most of the program. As a box it would show nothing, so it gets the cuts that are left.
            cuts_by_run[0] = evenly_spaced(&cuts_by_run[0], cuts_left);
        }
        for (run, new_cuts) in runs.iter().zip(cuts_by_run) {
            if new_cuts.is_empty() {
                continue;
            }
            let bounds = [&[run.start][..], &new_cuts, &[run.end]].concat();
            for piece in between(&bounds) {
                unsplit_by_len.entry(piece.len()).or_default().push(piece);
            }
            cuts.extend(new_cuts);
        }
    }
    cuts
}

/// The cuts within `run` at which neighbours share the fewest words. `shared_words[i]` is for the names `i` and `i + 1`.
fn weakest_cuts(run: &Range<usize>, shared_words: &[usize]) -> Vec<usize> {
    let fewest = shared_words[run.start..run.end - 1].iter().min();
    (run.start + 1..run.end).filter(|&cut| Some(&shared_words[cut - 1]) == fewest).collect()
}

fn evenly_spaced(candidates: &[usize], count: usize) -> Vec<usize> {
    (1..=count).map(|part| candidates[part * candidates.len() / (count + 1)]).collect()
}

/// The runs between sorted cuts.
fn between(cuts: &[usize]) -> impl Iterator<Item = Range<usize>> {
    cuts.windows(2).map(|pair| pair[0]..pair[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 7] = ["m/a_1/x", "m/a_1/y", "m/a_2/x", "m/a_2/y", "m/b/x", "m/b/y", "m/b/z"];

    #[test]
    fn opens_the_largest_scopes_that_fit() {
        assert_eq!(runs(&NAMES, 2, |_| false), [0..4, 4..7]);
        assert_eq!(runs(&NAMES, 4, |_| false), [0..2, 2..4, 4..7]);
        assert_eq!(runs(&NAMES, 7, |_| false).len(), 7);
        assert_eq!(runs(&NAMES, 2, |name| name.contains("a_2")), [0..2, 2..3, 3..4, 4..7]);
    }

    #[test]
    fn cuts_evenly_without_names() {
        assert_eq!(runs(&[""; 100], 4, |_| false), [0..25, 25..50, 50..75, 75..100]);
        assert!(runs(&[], 4, |_| false).is_empty());
    }
}
