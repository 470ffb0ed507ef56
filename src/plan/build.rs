//! Making the graph of a region for some inputs, with constants folded and common subexpressions shared.

use std::borrow::Cow;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, Environment, List, Locality, Primitive, TensorType};
use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::scalar::Unary;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::graph::{Action, Graph, Hint, Known, Use};
use super::translate::{Subject, translate};
use super::{Region, Site, Source, Variation};

/// Folding may always make this many elements. Beyond that, an op that makes more than it reads is left to each call.
const ALWAYS_FOLDED: usize = 1 << 18;

/// Equal constants of up to this many bytes become one value, so that their users can be shared too.
const MAX_SHARED_BYTES: usize = 16;

/// No tensor can have more elements than this, and sums of a few such counts do not overflow.
const MAX_LEN: usize = isize::MAX as usize / 16;

/// The results that weights alone decide, by site. All the plans of a session share them.
pub(super) type Folded = HashMap<usize, List<Tensor>>;

/// Builds the graph, or gives `None` if an op is sure to fail on such inputs.
pub(super) fn build(
    region: &Region,
    inputs: &[&Tensor],
    environment: Environment<'_>,
    folded: &mut Folded,
) -> Option<Graph> {
    let mut builder = Builder {
        region,
        environment,
        folded,
        graph: Graph::default(),
        inputs: Vec::with_capacity(inputs.len()),
        results: Vec::with_capacity(region.sites.len()),
        is_static: Vec::with_capacity(region.sites.len()),
        small_constants: HashMap::default(),
        expressions: HashMap::default(),
    };
    for (&tensor, variation) in inputs.iter().zip(&region.inputs) {
        let constant = variation.fixes_value(tensor).then(|| tensor.clone());
        builder.inputs.push(builder.graph.add_value(Some(TensorType::of(tensor)), constant, None));
    }
    for (index, read_count) in read_counts(region).into_iter().enumerate() {
        builder.add_site(index, read_count)?;
    }
    builder.graph.outputs = region.outputs.iter().map(|source| builder.resolve(source)).collect();
    Some(builder.graph)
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

/// For the logarithm of a softmax, one op that stands for both, as in TensorFlow's own optimiser.
///
/// Models rely on this rewrite, because a probability can underflow to zero where its logarithm is finite.
fn log_softmax(region: &Region, log: &Site) -> Option<Site> {
    let primitive = |site: &Site| site.kernel.fixed_primitive(site.operands.len());
    let Primitive::Unary(Unary::Log) = primitive(log)? else { return None };
    let mut source = &log.operands[0];
    loop {
        let Source::Result { site, index } = *source else { return None };
        let producer = &region.sites[site];
        match primitive(producer)? {
            Primitive::Identity => source = producer.operands.get(index)?,
            Primitive::Softmax { logarithm } => {
                let kernel = Arc::new(logarithm.instantiate(&log.kernel.attrs).ok()?);
                return Some(Site { kernel, operands: producer.operands.clone(), ..*log });
            }
            _ => return None,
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
    /// A translated op has only its first result, so it cannot stand for one whose other results are read.
    reads_later_results: bool,
}

struct Builder<'a> {
    region: &'a Region,
    environment: Environment<'a>,
    folded: &'a mut Folded,
    graph: Graph,
    inputs: Vec<Use>,
    /// The results of each site so far.
    results: Vec<Vec<Use>>,
    /// Whether each site so far gives the same results whatever the shapes of the inputs are.
    is_static: Vec<bool>,
    small_constants: HashMap<(DType, SmallVec<[u8; MAX_SHARED_BYTES]>), Use>,
    /// The first site that computes each expression.
    expressions: HashMap<Expression, usize>,
}

impl Builder<'_> {
    fn resolve(&mut self, source: &Source) -> Use {
        match *source {
            Source::Input(index) => self.inputs[index].clone(),
            Source::Result { site, index } => self.results[site][index].clone(),
            Source::Constant(ref tensor) if (1..=MAX_SHARED_BYTES).contains(&tensor.bytes().len()) => {
                let shared = self.small_constants.entry((tensor.dtype(), tensor.bytes().into()));
                shared.or_insert_with(|| self.graph.add_constant(tensor.clone())).reshaped(tensor.shape())
            }
            Source::Constant(ref tensor) => self.graph.add_constant(tensor.clone()),
        }
    }

    fn add_site(&mut self, index: usize, read_count: usize) -> Option<()> {
        let written = &self.region.sites[index];
        let rewritten = log_softmax(self.region, written);
        let site = rewritten.as_ref().unwrap_or(written);
        let operands: SmallVec<[Use; 2]> = site.operands.iter().map(|source| self.resolve(source)).collect();
        self.is_static.push(site.operands.iter().all(|source| match *source {
            Source::Input(input) => self.region.inputs[input] == Variation::None,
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
        let results = match self.results.get(first) {
            Some(same) => same.clone(),
            None => self.results_of(index, site, &operands, read_count)?,
        };
        self.results.push(results);
        Some(())
    }

    /// Adds what computes a site, and gives at least its first `read_count` results.
    fn results_of(&mut self, index: usize, site: &Site, operands: &[Use], read_count: usize) -> Option<Vec<Use>> {
        let known: Option<SmallVec<[Known; 4]>> = operands.iter().map(|operand| self.graph.known(operand)).collect();
        let (types, primitive) = match &known {
            Some(known) => infer(site, known)?,
            None => (vec![None; site.result_count], None),
        };
        if let Some(Primitive::Identity) = primitive {
            return Some(operands.to_vec());
        }
        let shapes: Option<Vec<&[usize]>> = types.iter().map(|ty| ty.as_ref()?.sizes().ok()).collect();
        if let Some(shapes) = shapes
            && operands.iter().all(|operand| operand.shape.is_some())
        {
            let len = total_len(&shapes)?;
            // The shape rule has checked the other operands only if it had their values.
            if matches!(primitive, Some(Primitive::View)) && self.graph.are_constant(&operands[1..]) {
                return Some(vec![operands[0].reshaped(shapes[0])]);
            }
            if let Some(results) = self.fold(index, site, operands, len) {
                return Some(results);
            }
            let gives_f32 = matches!(types.first(), Some(Some(ty)) if ty.dtype() == DType::F32);
            if let Some(primitive) = primitive
                && gives_f32
                && read_count <= 1
            {
                let subject = Subject { site: index, kernel: &site.kernel, operands, shape: shapes[0] };
                if let Some(result) = translate(&mut self.graph, subject, primitive) {
                    return Some(vec![result]);
                }
            }
        }
        Some(self.graph.add_node(index, Action::Kernel(Arc::clone(&site.kernel), Hint::None), operands, types))
    }

    /// Runs an op now if it can, and gives its results as constants. They have `len` elements in all.
    ///
    /// An op that fails here is left to fail when it runs.
    fn fold(&mut self, index: usize, site: &Site, operands: &[Use], len: usize) -> Option<Vec<Use>> {
        let is_static = self.is_static[index];
        let tensors: List<Tensor> = match self.folded.get(&index) {
            Some(tensors) => tensors.iter().cloned().collect(),
            None => self.evaluate(site, operands, len)?,
        };
        if is_static {
            self.folded.entry(index).or_insert_with(|| tensors.iter().cloned().collect());
        }
        let results: Vec<Use> = tensors.0.into_iter().map(|tensor| self.graph.add_constant(tensor)).collect();
        for result in &results {
            self.graph.values[result.value].is_shared = is_static;
        }
        Some(results)
    }

    fn evaluate(&self, site: &Site, operands: &[Use], len: usize) -> Option<List<Tensor>> {
        let tensor = |operand: &Use| match site.kernel.def.locality {
            Locality::ShapesOnly => Tensor::without_elements(self.graph.dtype(operand)?, operand.sizes()),
            _ => self.graph.constant(operand),
        };
        let tensors: SmallVec<[Tensor; 4]> = operands.iter().map(tensor).collect::<Option<_>>()?;
        if len > ALWAYS_FOLDED.max(tensors.iter().map(Tensor::len).sum()) {
            return None;
        }
        let mut borrowed: SmallVec<[_; 4]> = tensors.iter().map(Cow::Borrowed).collect();
        let results = site.kernel.run(self.environment, &mut borrowed).ok()?;
        results.iter().for_each(Tensor::mark_as_weight);
        tensors.iter().for_each(Tensor::release_pages);
        Some(results)
    }
}

/// The type of each result where it is known, and the op's primitive. Gives `None` if the op is sure to fail.
fn infer(site: &Site, operands: &[Known]) -> Option<(Vec<Option<TensorType>>, Option<Primitive>)> {
    let mut facts: SmallVec<[_; 4]> = operands.iter().map(Known::fact).collect();
    match site.kernel.result_types(&mut facts) {
        Ok(types) if types.len() == site.result_count => {
            Some((types.iter().cloned().map(Some).collect(), site.kernel.primitive(&facts)))
        }
        Err(error) if error.is_unknown() => Some((vec![None; site.result_count], None)),
        _ => None,
    }
}

/// The elements of all the shapes together, or `None` if no memory could hold them.
fn total_len(shapes: &[&[usize]]) -> Option<usize> {
    let lens = shapes.iter().map(|shape| Dim::product(Dim::from_sizes(shape)));
    lens.fold(Dim::from(0), |sum, len| sum + len).get().filter(|&len| len < MAX_LEN)
}
