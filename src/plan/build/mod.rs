//! Making the graph of a region, with constants and shapes folded and common subexpressions shared.

mod inputs;
mod intermediates;
mod simplify;
mod types;

use std::borrow::Cow;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, Dims, Environment, Instance, List, PartialInts, Primitive, TensorType};
use chainrt_core::tensor::{DType, Tensor};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

pub(super) use inputs::on_host;
use intermediates::Intermediates;
use simplify::{Candidate, log_softmax};
use types::{Fails, Types};

use super::graph::{Action, Graph, Node, Use, Value, ValueId};
use super::{Region, Rewrite, Site, Source, Variation};
use crate::analysis::shapes::Inference;

/// Folding may always make this many elements. Beyond that, an op that makes more than it reads is left to each call.
const ALWAYS_FOLDED: usize = 1 << 18;

/// A smaller result of a fold is kept even if only other folds read it.
const MIN_LET_GO: usize = 1 << 16;

/// Equal constants of up to this many bytes become one value, so that their users can be shared too.
const MAX_SHARED_BYTES: usize = 256;

/// The results that weights alone decide, by site. All the graphs of a region in one session share them.
pub(super) type Folded = Mutex<HashMap<usize, List<Tensor>>>;

/// For each site, the dtype of each of its results, where that is known.
pub(super) type ResultDTypes = Vec<SmallVec<[Option<DType>; 4]>>;

/// Adds the region's ops to a graph that has its inputs. It gives `None` if an op is sure to fail on such inputs.
pub(super) fn build(
    region: &Region,
    graph: &mut Graph,
    environment: Environment<'_>,
    folded: &Folded,
) -> Option<ResultDTypes> {
    let mut builder = Builder {
        region,
        environment,
        folded,
        graph,
        types: Types::default(),
        results: Vec::with_capacity(region.sites.len()),
        is_static: Vec::with_capacity(region.sites.len()),
        small_constants: HashMap::default(),
        sizes: HashMap::default(),
        expressions: HashMap::default(),
        intermediates: Intermediates::new(region),
        spent: HashSet::default(),
        largest_fold: 0,
    };
    for (index, read_count) in read_counts(region).into_iter().enumerate() {
        builder.add_site(index, read_count).ok()?;
    }
    builder.graph.outputs = region.outputs.iter().map(|source| builder.resolve(source)).collect();
    let Builder { graph, results, .. } = builder;
    settle_sizes(graph);
    Some(results.iter().map(|results| results.iter().map(|result| graph.dtype(result.value)).collect()).collect())
}

/// Runs a pure op ahead of the calls, unless its results, of `len` elements in all, are far larger than its operands.
///
/// An op that fails here is left to fail when it runs.
pub(super) fn evaluate(
    kernel: &Instance,
    environment: Environment<'_>,
    operands: &[Tensor],
    len: usize,
) -> Option<List<Tensor>> {
    if len > ALWAYS_FOLDED.max(operands.iter().map(Tensor::len).sum()) {
        return None;
    }
    let mut borrowed: SmallVec<[_; 4]> = operands.iter().map(Cow::Borrowed).collect();
    let results = kernel.run(environment, &mut borrowed).ok()?;
    results.iter().for_each(Tensor::mark_as_weight);
    Some(results)
}

/// What runs in the place of a site, if that is another op.
fn rewritten(region: &Region, site: &Site) -> Option<Site> {
    log_softmax(region, site).filter(|_| region.allows(Rewrite::LOG_SOFTMAX))
}

/// For each site, the number of its results up to the last that anything reads.
fn read_counts(region: &Region) -> Vec<usize> {
    let mut counts = vec![0; region.sites.len()];
    for source in region.sites.iter().flat_map(|site| &site.operands).chain(&region.outputs) {
        if let Source::Result { site, index } = *source {
            counts[site] = counts[site].max(index + 1);
        }
    }
    counts
}

/// Puts every size in the terms that the equations have left, so that equal sizes compare equal. An op keeps its
/// primitive only if the counts of its elements can be told apart too.
fn settle_sizes(graph: &mut Graph) {
    let Graph { values, nodes, outputs, assumptions, .. } = graph;
    let sizes = &assumptions.sizes;
    let settle = |used: &mut Use| used.shape.iter_mut().flatten().for_each(|dim| *dim = sizes.resolve(*dim));
    values.iter_mut().filter_map(|value| value.ty.as_mut()).for_each(|ty| sizes.resolve_type(ty));
    outputs.iter_mut().for_each(settle);
    let is_counted =
        |dims: Option<&[Dim]>| dims.is_some_and(|it| ![Dim::UNKNOWN, 0.into()].contains(&sizes.product(it)));
    for Node { action, inputs, outputs, .. } in nodes {
        inputs.iter_mut().for_each(settle);
        if let Action::Op { primitive, .. } = action {
            let result = outputs.first().and_then(|&result| values[result].dims());
            let shapes = inputs.iter().map(|input| input.shape.as_deref()).chain([result]);
            primitive.take_if(|_| !shapes.into_iter().all(is_counted));
        }
    }
}

/// What makes two sites compute the same.
#[derive(PartialEq, Eq, Hash)]
struct Expression {
    /// The address of the kernel, which ops with equal names and attributes share.
    kernel: usize,
    is_log_softmax: bool,
    operands: SmallVec<[Use; 2]>,
    result_count: usize,
    /// A rewritten op has only its first result, so it cannot stand for one whose other results are read.
    reads_later_results: bool,
}

type Results = SmallVec<[Use; 1]>;

struct Builder<'a> {
    region: &'a Region,
    environment: Environment<'a>,
    folded: &'a Folded,
    graph: &'a mut Graph,
    types: Types,
    /// The results of each site so far.
    results: Vec<Results>,
    /// Whether each site so far gives the same results whatever the shapes of the inputs are.
    is_static: Vec<bool>,
    small_constants: HashMap<(DType, SmallVec<[u8; 16]>), Use>,
    /// Equal tensors of symbolic sizes are one value too.
    sizes: HashMap<(Option<TensorType>, Option<PartialInts>), Use>,
    /// The first site that computes each expression.
    expressions: HashMap<Expression, usize>,
    intermediates: Intermediates,
    /// The folded values that have been let go.
    spent: HashSet<ValueId>,
    /// The most elements that a fold has made so far.
    largest_fold: usize,
}

impl Builder<'_> {
    fn resolve(&mut self, source: &Source) -> Use {
        match *source {
            Source::Input(value) => Use { value, shape: self.graph.values[value].dims().map(Dims::from_slice) },
            Source::Result { site, index } => self.results[site][index].clone(),
            Source::Constant(ref tensor) => self.constant(tensor),
        }
    }

    fn constant(&mut self, tensor: &Tensor) -> Use {
        if !(1..=MAX_SHARED_BYTES).contains(&tensor.bytes().len()) {
            return self.graph.add_constant(tensor.clone());
        }
        let shared = self.small_constants.entry((tensor.dtype(), tensor.bytes().into()));
        shared.or_insert_with(|| self.graph.add_constant(tensor.clone())).reshaped(Dim::from_sizes(tensor.shape()))
    }

    fn add_site(&mut self, index: usize, read_count: usize) -> Result<(), Fails> {
        let region = self.region;
        let written = &region.sites[index];
        let rewritten = rewritten(region, written);
        let site = rewritten.as_ref().unwrap_or(written);
        let operands: SmallVec<[Use; 2]> = site.operands.iter().map(|source| self.resolve(source)).collect();
        self.is_static.push(site.operands.iter().all(|source| match *source {
            Source::Input(input) => region.inputs[input] == Variation::None,
            Source::Constant(_) => true,
            Source::Result { site, .. } => self.is_static[site],
        }));
        let expression = Expression {
            kernel: Arc::as_ptr(&written.kernel).addr(),
            is_log_softmax: rewritten.is_some(),
            operands: operands.clone(),
            result_count: site.result_count,
            reads_later_results: read_count > 1,
        };
        let first = *self.expressions.entry(expression).or_insert(index);
        let are_kept = |results: &&Results| results.iter().all(|result| !self.spent.contains(&result.value));
        let results = match self.results.get(first).filter(|_| region.allows(Rewrite::CSE)).filter(are_kept) {
            Some(same) => same.clone(),
            None => self.results_of(index, site, &operands, read_count)?,
        };
        for (value, maker) in self.intermediates.pass(index, &operands, &results) {
            self.graph.values[value].constant = None;
            self.spent.insert(value);
            self.folded.lock().remove(&maker);
        }
        self.results.push(results);
        Ok(())
    }

    /// Adds what computes a site, and gives at least its first `read_count` results.
    fn results_of(&mut self, index: usize, site: &Site, operands: &[Use], read_count: usize) -> Result<Results, Fails> {
        let Some(mut inference) = self.types.infer(self.graph, self.environment, &site.kernel, operands)? else {
            let results = (0..site.result_count).map(|_| Value::of_type(None)).collect();
            return Ok(self.add_op(index, site, operands, None, results));
        };
        if inference.results.len() != site.result_count {
            return Err(Fails);
        }
        if let Some(results) =
            self.simplify(&inference, operands).or_else(|| self.fold(index, site, operands, &inference))
        {
            return Ok(results);
        }
        let folds_shapes = self.region.allows(Rewrite::FOLD_SHAPES);
        let mut results: Vec<Value> =
            inference.results.drain(..).map(|it| Value::with_ints(it.ty, it.ints.filter(|_| folds_shapes))).collect();
        if !results.is_empty() && results.iter().all(Value::is_fixed) {
            return Ok(results.into_iter().map(|result| self.add_without_node(result)).collect());
        }
        let values = || operands.iter().map(|operand| &self.graph.values[operand.value]);
        let is_per_shape = values().all(Value::is_fixed)
            && values().any(|value| value.is_per_shape)
            && results.iter().all(|result| result.dims().is_some());
        for result in &mut results {
            *result =
                Value { constant: None, is_per_shape, ints: result.ints.take(), ..Value::of_type(result.ty.take()) };
        }
        let primitive = inference.primitive.filter(|_| read_count <= 1 && !is_per_shape);
        Ok(self.add_op(index, site, operands, primitive, results))
    }

    fn add_without_node(&mut self, value: Value) -> Use {
        if let Some(constant) = &value.constant {
            return self.constant(constant);
        }
        let shared = self.sizes.entry((value.ty.clone(), value.ints.clone()));
        shared.or_insert_with(|| self.graph.add_value(value)).clone()
    }

    fn add_op(
        &mut self,
        index: usize,
        site: &Site,
        operands: &[Use],
        primitive: Option<Primitive>,
        results: Vec<Value>,
    ) -> Results {
        self.intermediates.note_node(operands);
        let results: Results = results.into_iter().map(|result| self.graph.add_value(result)).collect();
        self.graph.push(Node {
            action: Action::Op { kernel: Arc::clone(&site.kernel), primitive: primitive.map(Box::new) },
            inputs: operands.into(),
            outputs: results.iter().map(|result| result.value).collect(),
            sites: smallvec![index],
        });
        results
    }

    /// The results of an op that needs no node, because they are among its operands.
    fn simplify(&self, inference: &Inference, operands: &[Use]) -> Option<Results> {
        let primitive = inference.primitive.as_ref()?;
        let drops_views = self.region.allows(Rewrite::DROP_VIEWS);
        if matches!(primitive, Primitive::Identity) {
            return drops_views.then(|| operands.into());
        }
        let [result] = &inference.results[..] else { return None };
        if result.ty.dims()?.contains(&Dim::UNKNOWN) || operands.iter().any(|operand| operand.shape.is_none()) {
            return None;
        }
        let candidate = Candidate { primitive, operands, result: &result.ty };
        let view = candidate.as_view(self.graph).filter(|_| drops_views);
        let without_one = || candidate.without_one(self.graph).filter(|_| self.region.allows(Rewrite::DROP_ONES));
        Some(smallvec![view.or_else(without_one)?])
    }

    /// The results of an op on constants, as constants.
    fn fold(&mut self, index: usize, site: &Site, operands: &[Use], inference: &Inference) -> Option<Results> {
        if !self.region.allows(Rewrite::FOLD_CONSTANTS) {
            return None;
        }
        let tensors: SmallVec<[Tensor; 4]> =
            operands.iter().map(|it| self.graph.constant(it)).collect::<Option<_>>()?;
        let len =
            inference.results.iter().map(|result| Dim::product(result.ty.dims()?).get()).sum::<Option<usize>>()?;
        let known = self.folded.lock().get(&index).map(|results| results.iter().cloned().collect());
        // The scales of a weight's groups are gathered to its own size.
        let allowance =
            if matches!(inference.primitive, Some(Primitive::Gather { .. })) { 2 * self.largest_fold } else { 0 };
        let compute = || evaluate(&site.kernel, self.environment, &tensors, if len <= allowance { 0 } else { len });
        let mut results: List<Tensor> = known.or_else(compute)?;
        self.largest_fold = self.largest_fold.max(len.min(tensors.iter().map(Tensor::len).sum()));
        tensors.iter().for_each(Tensor::release_pages);
        if self.is_static[index] {
            results = self.folded.lock().entry(index).or_insert(results).iter().cloned().collect();
        }
        let results: Results = results.iter().map(|tensor| self.constant(tensor)).collect();
        if let [only] = &results[..]
            && len >= MIN_LET_GO
        {
            self.intermediates.note_fold(index, only.value);
        }
        Some(results)
    }
}
