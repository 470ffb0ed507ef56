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
    &a[..shared.map(|pair| pair.0.len()).sum()]
}

/// At most `limit` runs that cover `names`, and one more for each op that `is_alone`.
pub(super) fn runs(names: &[&str], limit: usize, is_alone: impl Fn(&str) -> bool) -> Vec<Range<usize>> {
    let closeness = |pair: &[&str]| common_scope(pair[0], pair[1]).split_inclusive(SEPARATORS).count();
    let closeness: Vec<usize> = names.windows(2).map(closeness).collect();
    let weakest = |run: &Range<usize>| -> Vec<usize> {
        let least = closeness[run.start..run.end - 1].iter().min();
        (run.start + 1..run.end).filter(|&cut| Some(&closeness[cut - 1]) == least).collect()
    };
    let mut cuts = vec![0, names.len()];
    // By size. Runs of one size are mostly copies of one block, and open together or not at all.
    let mut closed = BTreeMap::from([(names.len(), vec![0..names.len(); 1])]);
    while let Some((size, same_size)) = closed.pop_last().filter(|largest| largest.0 > 1) {
        let mut inner: Vec<Vec<usize>> = same_size.iter().map(weakest).collect();
        let room = (limit + 1).saturating_sub(cuts.len());
        if inner.iter().map(Vec::len).sum::<usize>() > room {
            // One box for most of the program would show nothing, so that is cut evenly.
            if 2 * size <= names.len() {
                continue;
            }
            inner[0] = (1..=room).map(|part| inner[0][part * inner[0].len() / (room + 1)]).collect();
        }
        for (run, inner) in same_size.iter().zip(inner).filter(|found| !found.1.is_empty()) {
            for piece in [&[run.start][..], &inner, &[run.end]].concat().windows(2) {
                closed.entry(piece[1] - piece[0]).or_default().push(piece[0]..piece[1]);
            }
            cuts.extend(inner);
        }
    }
    cuts.extend((0..names.len()).filter(|&index| is_alone(names[index])).flat_map(|index| [index, index + 1]));
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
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
