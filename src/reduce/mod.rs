//! Shrinking a program while it still shows a fault, by delta debugging.
//!
//! Each kind of change is tried on all its places at once, then on halves of them, and so on down to single places. A
//! candidate is offered to the test only if it verifies and is smaller, so the search ends.

mod changes;
mod removal;

use chainrt_core::error::Result;
use chainrt_dialect as ir;
use chainrt_dialect::ops::Effects;
use chainrt_syntax::verify;

use self::removal::Substitute;
use crate::Module;

/// What makes one program simpler than another. The fields are compared in order.
#[derive(PartialEq, PartialOrd)]
struct Size {
    /// The ops that run other blocks. Putting a body in the place of one is progress, although the text grows.
    control_ops: usize,
    /// The ops that have operands, or are no constants.
    working_ops: usize,
    ops: usize,
    bytes: usize,
}

impl Size {
    fn of(module: &Module) -> Self {
        let ir = &module.ir;
        let count = |accepts: &dyn Fn(ir::Op) -> bool| ir.walk(ir.root).filter(|&op| accepts(op)).count();
        let has_effects = |op: ir::Op, effects| ir[op].def.is_some_and(|def| def.effects == effects);
        Self {
            control_ops: count(&|op| has_effects(op, Effects::RunsBodies)),
            working_ops: count(&|op| !has_effects(op, Effects::Constant) && !ir.is(op, "tfrt.new.chain")),
            ops: count(&|_| true),
            bytes: module.to_string().len(),
        }
    }
}

struct Reducer<'a> {
    best: Module,
    size: Size,
    /// Whether the original passes the verifier's checks of programs that are to run, which candidates then must too.
    checks_kernels: bool,
    shows_fault: &'a mut dyn FnMut(&Module) -> Result<bool>,
    has_shrunk: bool,
}

impl Module {
    /// The smallest program that could be made from this one, and of which `shows_fault` still says `true`.
    ///
    /// Functions, ops, operands, arguments and results are removed, and loops and branches give way to their bodies. Every
    /// candidate verifies, and each that `shows_fault` accepts is the best so far. An error of its ends the search.
    ///
    /// ```
    /// use chainrt::{Lint, LintOptions, Module, ParseOptions};
    ///
    /// let races = |module: &Module| module.lint(&LintOptions::default()).iter().any(|it| Lint::of(it) == Some(Lint::Race));
    /// let reduced = Module::read("examples/race.mlir", &ParseOptions::default())?.reduce(|module| Ok(races(module)))?;
    /// assert_eq!(reduced.op_counts()["tfrt_fallback_async.executeop.seq"], 2);
    /// # Ok::<(), chainrt::Error>(())
    /// ```
    pub fn reduce(self, mut shows_fault: impl FnMut(&Module) -> Result<bool>) -> Result<Self> {
        let checks_kernels = verify(&self.ir, true, true).is_ok();
        let size = Size::of(&self);
        let mut reducer = Reducer { best: self, size, checks_kernels, shows_fault: &mut shows_fault, has_shrunk: true };
        while std::mem::take(&mut reducer.has_shrunk) {
            reducer.shrink(changes::unreferenced_symbols, changes::remove_symbols)?;
            reducer.shrink(changes::results, changes::drop_results)?;
            reducer.shrink(removal::removable_ops, |module, ops| removal::remove(module, ops, Substitute::Operand))?;
            reducer.shrink(removal::removable_ops, |module, ops| removal::remove(module, ops, Substitute::Constant))?;
            reducer.shrink(changes::merged_values, changes::drop_merged_values)?;
            reducer.shrink(changes::unused_arguments, changes::drop_arguments)?;
            reducer.shrink(changes::bodies, changes::take_bodies)?;
        }
        Ok(reducer.best)
    }
}

impl Reducer<'_> {
    /// Tries one kind of change. The places are taken from the last to the first, since users go before what they use.
    fn shrink<Place>(
        &mut self,
        places_in: fn(&ir::Module) -> Vec<Place>,
        change: fn(&mut ir::Module, &[Place]),
    ) -> Result<()> {
        let mut places = places_in(&self.best.ir);
        let mut run_len = places.len();
        while run_len > 0 {
            let mut end = places.len();
            while end > 0 {
                let start = end.saturating_sub(run_len);
                let mut candidate = self.best.clone();
                change(&mut candidate.ir, &places[start..end]);
                if self.offer(candidate)? {
                    places = places_in(&self.best.ir);
                }
                end = start.min(places.len());
            }
            run_len = if run_len == 1 { 0 } else { run_len.min(places.len()).div_ceil(2) };
        }
        Ok(())
    }

    /// Says whether the candidate has become the best.
    fn offer(&mut self, candidate: Module) -> Result<bool> {
        if verify(&candidate.ir, true, self.checks_kernels).is_err() {
            return Ok(false);
        }
        let size = Size::of(&candidate);
        let is_better = size < self.size && (self.shows_fault)(&candidate)?;
        if is_better {
            self.best = candidate;
            self.size = size;
            self.has_shrunk = true;
        }
        Ok(is_better)
    }
}
