//! What the analysis of shapes shows of an entry: its symbolic types, and whether its rows are independent.

use chainrt_core::error::{Diagnostic, Error, Result};
use chainrt_core::ir::signature::{Role, Signature};
use chainrt_core::kernel::{Dim, TensorType};
use chainrt_dialect::conventions::defined_functions;
use chainrt_dialect::names::{kernel_name, node_name};

use super::fetch::function_named;
use super::{Kernels, Module, Program};
use crate::analysis::flow::{Entries, EntryFacts, OpenSizes};
use crate::analysis::rows::{Obstacle, prove_independent};
use crate::analysis::shapes::Names;

/// The types of an entry's inputs and outputs as text, such as `f32[batch, 384]`.
///
/// Sizes that have one name are equal, unless the program broadcasts one of them. A type is `None` if not even its dtype
/// is known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SymbolicTypes {
    /// The types of [`Signature::inputs`].
    pub inputs: Vec<Option<String>>,
    /// The types of [`Signature::outputs`].
    pub outputs: Vec<Option<String>>,
}

impl Program {
    /// The types of each of [`Self::entries`], with names for the sizes that are left open.
    pub fn symbolic_types(&self) -> Vec<SymbolicTypes> {
        let ir = &self.module.ir;
        let mut entries = Entries::new(ir, &self.options.kernels, crate::Device::HOST);
        let functions = super::entry_functions(ir);
        let signatures =
            defined_functions(ir).zip(self.functions()).filter(|(function, _)| functions.contains(function));
        signatures
            .map(|(function, signature)| {
                spell_types(signature, entries.follow(function, signature, &[], OpenSizes::AreNotBroadcast))
            })
            .collect()
    }
}

fn spell_types(signature: &Signature, facts: Option<EntryFacts>) -> SymbolicTypes {
    let Some(facts) = facts else {
        let stated =
            |parameters: &[crate::Parameter]| parameters.iter().map(|it| it.ty().map(ToString::to_string)).collect();
        return SymbolicTypes { inputs: stated(signature.inputs()), outputs: stated(signature.outputs()) };
    };
    let mut names = facts.names();
    let inputs = facts.inputs.iter().map(|ty| Some(spell(ty.as_ref()?, &facts, &mut names))).collect();
    let results = facts.summary.results.iter().zip(&signature.result_roles).filter(|(_, role)| **role == Role::Tensor);
    let mut outputs = Vec::new();
    for ((result, _), output) in results.zip(signature.outputs()) {
        let merged = |(inferred, stated): (&TensorType, &TensorType)| {
            Some(TensorType::new(inferred.dtype(), Dim::merge_all(inferred.dims()?, stated.dims()?)?))
        };
        let ranked =
            [result.ty.as_ref(), output.ty()].into_iter().flatten().max_by_key(|ty| ty.dims().is_some()).cloned();
        let ty = result.ty.as_ref().zip(output.ty()).and_then(merged).or(ranked);
        outputs.push(ty.map(|ty| spell(&ty, &facts, &mut names)));
    }
    SymbolicTypes { inputs, outputs }
}

pub(crate) fn spell(ty: &TensorType, facts: &EntryFacts, names: &mut Names) -> String {
    let Some(dims) = ty.dims() else { return ty.to_string() };
    let dims: Vec<Dim> = dims.iter().map(|&dim| facts.sizes.resolve(dim)).collect();
    let sizes: Vec<String> = dims.into_iter().map(|dim| names.spell(&facts.sizes.table(), dim)).collect();
    format!("{}[{}]", ty.dtype(), sizes.join(", "))
}

impl Module {
    /// Proves that each row of a function's results depends on just the same row of its inputs, so that calls can be
    /// joined into a batch. The error is located at the op that stands in the way.
    ///
    /// ```
    /// use chainrt::{Module, ParseOptions, kernel::Kernels};
    ///
    /// let module = Module::read("examples/race.mlir", &ParseOptions::default())?;
    /// assert!(module.prove_independent_rows("deposit", &Kernels::default()).is_err());
    /// # Ok::<(), chainrt::Error>(())
    /// ```
    pub fn prove_independent_rows(&self, function: &str, kernels: &Kernels) -> Result<()> {
        let ir = &self.ir;
        let function = function_named(ir, function)?;
        let signature = Signature::of(ir, function, kernels);
        let Obstacle { op, reason } = match Entries::new(ir, kernels, crate::Device::HOST).follow(
            function,
            &signature,
            &[],
            OpenSizes::ShareRows,
        ) {
            Some(facts) => match prove_independent(ir, function, &facts) {
                Ok(()) => return Ok(()),
                Err(obstacle) => obstacle,
            },
            None => Obstacle { op: function, reason: "cannot run" },
        };
        let name = match (ir.symbol_name(op), node_name(ir, op)) {
            (Some(function), _) => format!("@{}", ir.text(function).escape_debug()),
            (None, Some(node)) => format!("{} {node:?}", kernel_name(ir, op).escape_debug()),
            (None, None) => kernel_name(ir, op).escape_debug().to_string(),
        };
        let obstacle = Diagnostic::error(&ir.source_name, ir[op].location.position, format!("{name} {reason}"));
        Err(Error::Program(self.text.annotate(vec![obstacle])))
    }
}

#[cfg(feature = "score")]
impl Program {
    /// Why the records of an entry cannot be joined into batches, if they cannot.
    pub(crate) fn obstacle_to_batching(&self, entry: &str) -> Result<Option<String>> {
        if self.has_effects(entry)? {
            return Ok(Some("it has effects".to_owned()));
        }
        let error = self.module.prove_independent_rows(entry, &self.options.kernels).err();
        Ok(error.map(|error| match error.diagnostics().and_then(|all| all.first()) {
            Some(obstacle) => obstacle.message().to_owned(),
            None => error.to_string(),
        }))
    }

    /// The names and dtypes of the features that an entry parses out of `tf.Example`s.
    pub(crate) fn example_features(&self, entry: &Signature) -> Result<Vec<(String, crate::DType)>> {
        let ir = &self.module.ir;
        let mut entries = Entries::new(ir, &self.options.kernels, crate::Device::HOST);
        let facts = entries.follow(function_named(ir, entry.name())?, entry, &[], OpenSizes::AreNotBroadcast);
        Ok(facts.map(|facts| crate::analysis::examples::features(ir, &facts.summary)).unwrap_or_default())
    }
}
