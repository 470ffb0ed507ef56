//! From a region and its inputs to a graph, without the ops that shapes and constants decide or that repeat another.

use std::borrow::Cow;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, Environment, Fact, List, Locality, TensorType};
use chainrt_core::tensor::{DType, Tensor};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::graph::{Action, Graph, Hint, Use};
use super::{Region, Site, Source, Variation, meaning};

/// A fold may always make this many elements. Beyond it, one that makes more than it reads is left to each call.
const ALWAYS_FOLDED: usize = 1 << 18;

/// By site, the results that weights alone decide. All the plans of a session share them.
pub(super) type Folded = HashMap<usize, List<Tensor>>;

/// `None` if an op is sure to fail.
pub(super) fn build(
    region: &Region,
    inputs: &[&Tensor],
    environment: Environment<'_>,
    folded: &mut Folded,
) -> Option<Graph> {
    let mut builder =
        Builder { graph: Graph::default(), environment, folded, is_static: Vec::new(), constants: HashMap::default() };
    let input = |(tensor, variation): (&&Tensor, &Variation)| {
        builder.graph.add_value(
            Some(TensorType::of(tensor)),
            variation.fixes_value(tensor).then(|| (*tensor).clone()),
            None,
        )
    };
    let inputs: Vec<Use> = inputs.iter().zip(&region.inputs).map(input).collect();
    let mut results: Vec<Vec<Use>> = Vec::with_capacity(region.sites.len());
    let mut earlier = HashMap::<(usize, bool, SmallVec<[Use; 2]>), usize>::default();
    let is_read = read_results(region);
    for (index, site) in region.sites.iter().enumerate() {
        let stable = meaning::log_softmax(region, site);
        let site = stable.as_ref().unwrap_or(site);
        let operands: SmallVec<[Use; 2]> =
            site.operands.iter().map(|source| builder.resolve(source, &inputs, &results)).collect();
        let is_static = site.operands.iter().all(|source| match *source {
            Source::Input(input) => region.inputs[input] == Variation::None,
            Source::Constant(_) => true,
            Source::Result(site, _) => builder.is_static[site],
        });
        builder.is_static.push(is_static);
        let written = Arc::as_ptr(&region.sites[index].kernel).addr();
        let first = *earlier.entry((written, stable.is_some(), operands.clone())).or_insert(index);
        results.push(match results.get(first).filter(|same| same.len() == site.result_count) {
            Some(same) => same.clone(),
            None => builder.site(index, site, &operands, is_read[index])?,
        });
    }
    builder.graph.outputs = region.outputs.iter().map(|source| builder.resolve(source, &inputs, &results)).collect();
    Some(builder.graph)
}

/// For each site, how many of its results come up to the last that is read.
fn read_results(region: &Region) -> Vec<usize> {
    let mut counts = vec![0; region.sites.len()];
    for source in region.sites.iter().flat_map(|site| &site.operands).chain(&region.outputs) {
        if let Source::Result(site, index) = *source {
            counts[site] = counts[site].max(index + 1);
        }
    }
    counts
}

struct Builder<'a> {
    graph: Graph,
    environment: Environment<'a>,
    folded: &'a mut Folded,
    /// For each site so far, whether it is the same whatever the shapes.
    is_static: Vec<bool>,
    /// By the dtype and the bytes, so that equal scalars are one value and their users can be shared.
    constants: HashMap<(DType, SmallVec<[u8; 16]>), Use>,
}

impl Builder<'_> {
    fn resolve(&mut self, source: &Source, inputs: &[Use], results: &[Vec<Use>]) -> Use {
        match source {
            Source::Input(index) => inputs[*index].clone(),
            Source::Result(site, index) => results[*site][*index].clone(),
            Source::Constant(tensor) if (1..=16).contains(&tensor.bytes().len()) => {
                let known = self.constants.entry((tensor.dtype(), tensor.bytes().into()));
                known.or_insert_with(|| self.graph.add_constant(tensor.clone())).reshaped(tensor.shape())
            }
            Source::Constant(tensor) => self.graph.add_constant(tensor.clone()),
        }
    }

    /// At least the first `read` results.
    fn site(&mut self, index: usize, site: &Site, operands: &[Use], read: usize) -> Option<Vec<Use>> {
        let constants: SmallVec<[_; 4]> = operands.iter().map(|operand| self.graph.constant(operand)).collect();
        let types = self.result_types(site, operands, &constants)?;
        // It wraps every function that has a custom gradient, swish among them.
        if site.kernel.def.name() == "tf.IdentityN" && operands.len() == site.result_count {
            return Some(operands.to_vec());
        }
        let sized: Option<Vec<&[usize]>> = types.iter().map(|ty| ty.as_ref()?.sizes().ok()).collect();
        if let Some(shapes) = sized.filter(|_| operands.iter().all(|operand| operand.shape.is_some())) {
            let total = shapes
                .iter()
                .map(|shape| Dim::product(Dim::from_sizes(shape)))
                .fold(Dim::from(0), |sum, len| sum + len);
            let len = total.get().filter(|&len| len < isize::MAX as usize / 16)?;
            if meaning::is_view(&site.kernel) {
                return Some(vec![operands[0].reshaped(shapes[0])]);
            }
            if let Some(tensors) = self.fold(index, site, operands, constants, len) {
                let results: Vec<Use> = tensors.iter().map(|tensor| self.graph.add_constant(tensor.clone())).collect();
                results.iter().for_each(|result| self.graph.values[result.value].is_shared = self.is_static[index]);
                return Some(results);
            }
            let is_f32 = types.first().is_some_and(|ty| ty.as_ref().is_some_and(|ty| ty.dtype() == DType::F32));
            if is_f32 && read <= 1 && !shapes[0].contains(&0) && operands.iter().all(|operand| operand.len() > 0) {
                let subject = meaning::Subject { site: index, kernel: &site.kernel, operands, shape: shapes[0] };
                if let Some(result) = meaning::add(&mut self.graph, &subject) {
                    return Some(vec![result]);
                }
            }
        }
        Some(self.graph.add_node(index, Action::Kernel(Arc::clone(&site.kernel), Hint::None), operands, types))
    }

    /// One for each result. `None` if the op is sure to fail.
    fn result_types(
        &self,
        site: &Site,
        operands: &[Use],
        constants: &[Option<Tensor>],
    ) -> Option<Vec<Option<TensorType>>> {
        let operand_type = |operand: &Use| match (self.graph.values[operand.value].ty.clone()?, &operand.shape) {
            (ty, Some(shape)) => Some(TensorType::new(ty.dtype(), Dim::from_sizes(shape).iter().copied())),
            (ty, None) => Some(ty),
        };
        let unknown = || Some(vec![None; site.result_count]);
        let Some(types) = operands.iter().map(operand_type).collect::<Option<SmallVec<[_; 4]>>>() else {
            return unknown();
        };
        let mut facts: SmallVec<[_; 4]> = types
            .iter()
            .zip(constants)
            .map(|(ty, constant)| constant.as_ref().map_or(Fact::of_type(ty), Fact::of))
            .collect();
        match site.kernel.result_types(&mut facts) {
            Ok(types) => (types.len() == site.result_count).then(|| types.iter().cloned().map(Some).collect()),
            Err(error) if error.is_unknown() => unknown(),
            Err(_) => None,
        }
    }

    /// `len` counts the elements of the results. An op that fails here is left to fail when it runs.
    fn fold(
        &mut self,
        index: usize,
        site: &Site,
        operands: &[Use],
        constants: SmallVec<[Option<Tensor>; 4]>,
        len: usize,
    ) -> Option<List<Tensor>> {
        if let Some(known) = self.folded.get(&index) {
            return Some(known.iter().cloned().collect());
        }
        let tensors: SmallVec<[Tensor; 4]> = if site.kernel.def.locality == Locality::ShapesOnly {
            let hollow = |operand: &Use| {
                Tensor::without_elements(self.graph.values[operand.value].ty.as_ref()?.dtype(), operand.sizes())
            };
            operands.iter().map(hollow).collect::<Option<_>>()?
        } else {
            constants.into_iter().collect::<Option<_>>()?
        };
        if len > ALWAYS_FOLDED.max(tensors.iter().map(Tensor::len).sum()) {
            return None;
        }
        let results = site.kernel.run(self.environment, tensors.iter().map(Cow::Borrowed).collect()).ok()?;
        results.iter().for_each(Tensor::mark_as_weight);
        tensors.iter().for_each(Tensor::release_pages);
        if self.is_static[index] {
            self.folded.insert(index, results.iter().cloned().collect());
        }
        Some(results)
    }
}
