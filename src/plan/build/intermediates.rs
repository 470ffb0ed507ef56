//! Finding the folded values that only other folds read, such as the steps that unpack a weight of 4 bits.
//!
//! Each can be as large as the weight, so it is let go as soon as its last reader has been folded.

use foldhash::HashMap;

use crate::plan::graph::{Use, ValueId};
use crate::plan::{Region, Source};

pub(super) struct Intermediates {
    /// How often each result of each site is read.
    reads: HashMap<(usize, usize), usize>,
    /// For each large value that a fold has made, that fold's site, and how many reads of the value are still to come.
    /// A value that a node reads is not among them.
    pending: HashMap<ValueId, (usize, usize)>,
}

impl Intermediates {
    pub fn new(region: &Region) -> Self {
        let mut reads = HashMap::default();
        let mut count = |sources: &[Source]| {
            for source in sources {
                if let Source::Result { site, index } = *source {
                    *reads.entry((site, index)).or_default() += 1;
                }
            }
        };
        for site in &region.sites {
            count(&super::rewritten(region, site).as_ref().unwrap_or(site).operands);
        }
        count(&region.outputs);
        Self { reads, pending: HashMap::default() }
    }

    pub fn note_fold(&mut self, site: usize, value: ValueId) {
        self.pending.insert(value, (site, 0));
    }

    pub fn note_node(&mut self, operands: &[Use]) {
        operands.iter().for_each(|operand| _ = self.pending.remove(&operand.value));
    }

    /// Notes a site's results, which may be views of earlier values. Gives the values that nothing will read any more,
    /// each with the site that made it.
    pub fn pass(&mut self, site: usize, operands: &[Use], results: &[Use]) -> Vec<(ValueId, usize)> {
        for (index, result) in results.iter().enumerate() {
            if let Some((_, reads)) = self.pending.get_mut(&result.value) {
                *reads += self.reads.get(&(site, index)).unwrap_or(&0);
            }
        }
        let spend = |operand: &Use| {
            let (maker, reads) = self.pending.get_mut(&operand.value)?;
            *reads -= 1;
            (*reads == 0).then_some((operand.value, *maker))
        };
        operands.iter().filter_map(spend).collect()
    }
}
