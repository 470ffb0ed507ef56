//! Following one entry closely, with given types for its arguments, and keeping what is known of every value.

use std::rc::Rc;

use chainrt_core::ir::signature::{Role, Signature};
use chainrt_core::kernel::{Dim, TensorType};
use chainrt_dialect::views::FuncOp;
use chainrt_dialect::{Module, Op};

use super::known::{Known, Place};
use super::walk::{self, Reached};
use super::{Analyzer, Summary};
use crate::Device;
use crate::analysis::shapes::{Broadcasting, Names, Sizes};
use crate::program::Kernels;

/// What is taken for granted of the sizes that an entry's inputs leave open.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OpenSizes {
    /// The first size of every input is the same, and nothing else is assumed.
    ShareRows,
    /// Two that an op combines are equal, as they are unless one of them is broadcast.
    AreNotBroadcast,
}

/// What holds in every call of an entry that succeeds.
pub(crate) struct EntryFacts {
    /// The entry's summary. It and those of its callees have their values and their kernels.
    pub summary: Rc<Summary>,
    pub sizes: Sizes,
    /// The types of the entry's inputs.
    pub inputs: Vec<Option<TensorType>>,
    /// The first size of the first input that leaves it open.
    pub batch: Option<Dim>,
}

impl EntryFacts {
    /// Names for the sizes that the inputs leave open: `batch`, and then `s1`, `s2` and so on.
    pub fn names(&self) -> Names {
        let mut names = Names::default();
        if let Some(batch) = self.batch.map(|batch| self.sizes.resolve(batch)) {
            names.assign(&self.sizes.table(), batch, "batch");
        }
        for &dim in self.inputs.iter().flatten().filter_map(TensorType::dims).flatten() {
            let resolved = self.sizes.resolve(dim);
            names.spell(&self.sizes.table(), resolved);
        }
        names
    }
}

/// An analysis of a whole program, which has learned what its initializers and its other functions store.
pub(crate) struct Entries<'a>(Analyzer<'a>);

impl<'a> Entries<'a> {
    /// `device` has the inputs, and takes the ops that are placed on the host.
    pub fn new(module: &'a Module, kernels: &'a Kernels, device: Device) -> Self {
        let (mut analyzer, _) = Analyzer::run(module, module.root, kernels, device, |_| false);
        analyzer.settle_variable_types();
        analyzer.keeps_values = true;
        Self(analyzer)
    }

    /// Follows a function whose inputs have the types of its signature, or the shapes that `given` has for them.
    pub fn follow(
        &mut self,
        function: Op,
        signature: &Signature,
        given: &[Option<Vec<usize>>],
        open_sizes: OpenSizes,
    ) -> Option<EntryFacts> {
        let analyzer = &mut self.0;
        let module = analyzer.module;
        let body = FuncOp::of(module, function)?.runnable_body()?;
        analyzer.begin_pass();
        analyzer.named_sizes.clear();
        analyzer.sizes = Sizes::default();
        if open_sizes == OpenSizes::AreNotBroadcast {
            analyzer.sizes.broadcasting.set(Broadcasting::NotOfSymbols);
        }

        let mut batch = None;
        let mut inputs = Vec::new();
        for (index, input) in signature.inputs().iter().enumerate() {
            let mut ty = input.ty().cloned();
            if let (Some(ty), Some(Some(shape))) = (&mut ty, given.get(index)) {
                ty.dims = Some(Dim::from_sizes(shape).into());
            }
            for (axis, dim) in ty.iter_mut().filter_map(|ty| ty.dims.as_mut()).flatten().enumerate() {
                if dim.get().is_none() {
                    *dim = batch
                        .filter(|_| axis == 0 && open_sizes == OpenSizes::ShareRows)
                        .unwrap_or_else(|| analyzer.sizes.fresh());
                    batch = batch.or((axis == 0).then_some(*dim));
                }
            }
            inputs.push(ty);
        }
        let mut types = inputs.iter().cloned();
        let mut arguments = Vec::new();
        for (&argument, role) in module[body].arguments.iter().zip(&signature.argument_roles) {
            let ty = if *role == Role::Tensor { types.next().flatten() } else { None };
            let place = Some(Place::computed_on(analyzer.policy.default));
            arguments.push(Known { ty, place, ..analyzer.opaque(argument) });
        }
        analyzer.root = function;
        let summary = Rc::new(walk::summarize(analyzer, body, arguments, Reached::AsRoot));
        Some(EntryFacts { summary, sizes: std::mem::take(&mut analyzer.sizes), inputs, batch })
    }
}
