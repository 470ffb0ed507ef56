//! The smallest edits that mend a text's faults, and making all of them in rounds.

mod chains;
mod names;
mod writer;

use std::collections::BTreeMap;

use chainrt_core::error::{Diagnostic, Diagnostics, Severity};
use chainrt_syntax::spans::{Edit, Span};
use foldhash::HashSet;

use super::{Document, Part};

/// Mending one fault can show the next, as a misspelt name hides a race. Real files need a few rounds.
const MAX_ROUNDS: usize = 100;

/// The kinds of fix, in the order in which they are made, since each changes what the later ones find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Spelling,
    MissingChain,
    MissingOrder,
}

/// A change to the text that mends one fault.
#[derive(Clone, Debug)]
pub struct Fix {
    title: String,
    edits: Vec<Edit>,
    subjects: Vec<Span>,
    stage: Stage,
    /// Text that no other fix of the same round may touch, besides that of the edits.
    claim: Option<Span>,
}

impl Fix {
    fn new(stage: Stage, title: String, subject: Span, mut edits: Vec<Edit>) -> Self {
        edits.sort_by_key(|edit| (edit.span.start, edit.span.end));
        edits.dedup();
        Self { title, edits, subjects: vec![subject], stage, claim: None }
    }

    /// What the fix does, such as `wait for %written`.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// The edits, which are in the order of the text and do not overlap.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    /// The text that the fix is about: first what it changes, and then any other op at which the fault is reported.
    pub fn subjects(&self) -> &[Span] {
        &self.subjects
    }
}

impl Document {
    /// A fix for each misspelt name, forgotten chain and race that has a certain one. Each can be made alone.
    pub fn fixes(&self) -> Vec<Fix> {
        let mut fixes = Vec::new();
        for part in self.parts() {
            fixes.extend(names::fixes(self, part));
            if part.is_verified() {
                fixes.extend(chains::fixes(self, part));
            }
        }
        fixes
    }

    /// The document with every fix made, and a note for each at its place in the new text.
    pub fn fixed(self) -> (Self, Diagnostics) {
        let mut document = self;
        let mut made = Vec::<(usize, String)>::new();
        for _ in 0..MAX_ROUNDS {
            let (fixes, edits) = one_round(document.fixes());
            let next = Self::new(&document.name, apply(&document.text, &edits), &document.options);
            let count_verified =
                |document: &Self| document.parts().iter().filter(|part| Part::is_verified(part)).count();
            // No round is kept that turns a valid program into an invalid one.
            if edits.is_empty() || count_verified(&next) < count_verified(&document) {
                break;
            }
            made.extend(fixes.into_iter().map(|fix| (fix.subjects[0].start, fix.title)));
            made.sort_by_key(|(offset, _)| *offset);
            shift(made.iter_mut().map(|(offset, _)| offset), &edits);
            document = next;
        }
        let note = |(offset, title)| {
            Diagnostic::new(Severity::Note, &document.name, document.position_of(offset), format!("fixed: {title}"))
        };
        let notes = made.into_iter().map(note).collect();
        (document, notes)
    }
}

/// The fixes of the first stage that has any, as far as they do not touch each other, and their edits in order.
fn one_round(fixes: Vec<Fix>) -> (Vec<Fix>, Vec<Edit>) {
    let stage = fixes.iter().map(|fix| fix.stage).min();
    let mut chosen = Vec::new();
    // Two fixes may need the very same edit, such as a name for a result.
    let mut edits = HashSet::<Edit>::default();
    let mut claimed = BTreeMap::<usize, usize>::new();
    for fix in fixes.into_iter().filter(|fix| Some(fix.stage) == stage) {
        let new_edits = fix.edits.iter().filter(|edit| !edits.contains(edit));
        let mut claims: Vec<Span> = new_edits.map(|edit| edit.span.clone()).chain(fix.claim.clone()).collect();
        let is_taken =
            |claim: &Span| claimed.range(..=claim.end).next_back().is_some_and(|(_, &end)| end >= claim.start);
        if claims.iter().any(is_taken) {
            continue;
        }
        // A claim within another adds nothing, and would hide the end of the outer one.
        claims.retain(|claim| fix.claim.as_ref().is_none_or(|outer| outer == claim || !outer.contains(&claim.start)));
        for claim in claims {
            claimed.entry(claim.start).and_modify(|end| *end = claim.end.max(*end)).or_insert(claim.end);
        }
        edits.extend(fix.edits.iter().cloned());
        chosen.push(fix);
    }
    let mut ordered: Vec<Edit> = chosen.iter().flat_map(|fix| &fix.edits).filter_map(|edit| edits.take(edit)).collect();
    ordered.sort_by_key(|edit| (edit.span.start, edit.span.end));
    (chosen, ordered)
}

/// The text with the edits made. They are in the order of the text.
pub(super) fn apply(text: &str, edits: &[Edit]) -> String {
    let mut out = String::with_capacity(text.len());
    let mut end = 0;
    for edit in edits {
        out.push_str(&text[end..edit.span.start]);
        out.push_str(&edit.text);
        end = edit.span.end;
    }
    out + &text[end..]
}

/// Moves offsets, which are in ascending order, to where the edits put the text at them.
fn shift<'a>(offsets: impl Iterator<Item = &'a mut usize>, edits: &[Edit]) {
    let mut edits = edits.iter().peekable();
    let mut growth = 0;
    for offset in offsets {
        while let Some(edit) = edits.next_if(|edit| edit.span.end <= *offset) {
            growth += edit.text.len() as isize - edit.span.len() as isize;
        }
        *offset = offset.saturating_add_signed(growth);
    }
}
