//! Many separate copies in few launches.

use super::launch::{BLOCK, Divisor, unit_suffix, widest_unit};
use super::{Cuda, Error, Module, Span};

/// The most copies that one launch makes. Their addresses must fit a kernel's parameter.
const MAX_COPIES: usize = 128;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Copy {
    from: u64,
    to: u64,
    units: u64,
}

#[repr(C)]
struct Copies {
    copies: [Copy; MAX_COPIES],
    blocks: Divisor,
}

impl Cuda<'_> {
    /// Copies the first span of each pair to the second, which overlaps no other span.
    pub fn copy_all(self, pairs: &[[Span<'_>; 2]]) -> Result<(), Error> {
        pairs.chunks(MAX_COPIES).try_for_each(|pairs| {
            let numbers = |[from, to]: &[Span<'_>; 2]| [from.address() as usize, to.address() as usize, to.len()];
            let unit = widest_unit(pairs.iter().flat_map(numbers));
            let mut copies = [Copy::default(); MAX_COPIES];
            for (copy, &[from, to]) in copies.iter_mut().zip(pairs) {
                assert_eq!(from.len(), to.len());
                *copy = Copy { from: self.address(from), to: self.address(to), units: (to.len() / unit) as u64 };
            }
            let longest = copies.iter().map(|copy| copy.units as usize).max().unwrap_or(0);
            let blocks = longest.min(self.full_load()).div_ceil(BLOCK);
            let copies = Copies { copies, blocks: Divisor::new(blocks)? };
            // SAFETY: the kernel touches only the spans, in aligned units, and there are blocks only for these pairs.
            unsafe { self.launch(Module::Copies, ["copies", unit_suffix(unit)], pairs.len() * blocks * BLOCK, copies) }
        })
    }
}
