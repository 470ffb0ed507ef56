//! The rewrites that apply as each op is added to a graph, before there is a node for it.

use std::sync::Arc;

use chainrt_core::kernel::{Cut, Dim, Primitive, TensorType};
use chainrt_kernels::scalar::{Binary, Unary};

use crate::plan::graph::{Graph, Use, is_one};
use crate::plan::{Region, Rewrite, Site, Source};

impl Rewrite {
    pub(crate) const FOLD_CONSTANTS: Self = Self::new(
        "fold-constants",
        "An op on constants or on `get_resource` values becomes its result, unless that is far larger than its operands.",
    );
    pub(crate) const FOLD_SHAPES: Self = Self::new(
        "fold-shapes",
        "Arithmetic on shapes becomes symbolic sizes, and what it decides is computed once for each shape.",
    );
    pub(crate) const CSE: Self = Self::new("cse", "The same op on the same operands runs once.");
    pub(crate) const DROP_VIEWS: Self = Self::new(
        "drop-views",
        "A reshape, an identity, or a transpose, slice, pad or cast that changes nothing needs no kernel.",
    );
    pub(crate) const DROP_ONES: Self = Self::new("drop-ones", "`x * 1` and `x / 1` become `x`.");
    pub(crate) const LOG_SOFTMAX: Self =
        Self::new("log-softmax", "`Log` of `Softmax` becomes `LogSoftmax`, as in TensorFlow's optimiser.");
}

/// An op that has passed its shape rule. Its operands and its first result have shapes.
pub(super) struct Candidate<'a> {
    pub primitive: &'a Primitive,
    pub operands: &'a [Use],
    pub result: &'a TensorType,
}

impl Candidate<'_> {
    fn dims(&self) -> &[Dim] {
        self.result.dims().unwrap_or_default()
    }

    /// The operand in the shape of the result. A constant keeps a constant shape, so that it can be read.
    fn viewed(&self, graph: &Graph, operand: usize) -> Option<Use> {
        let value = &graph.values[self.operands[operand].value];
        let is_known = value.constant.is_some() || value.ints.is_some();
        (!is_known || self.result.sizes().is_ok()).then(|| self.operands[operand].reshaped(self.dims()))
    }

    /// `op(x, steering...) => view(x)`, if the op gives just the elements of `x` in their order.
    pub fn as_view(&self, graph: &Graph) -> Option<Use> {
        let x = self.operands.first()?;
        let keeps_count = || {
            let counts = [x.dims(), self.dims()].map(|dims| graph.sizes().resolve(graph.count(dims)));
            counts[0] == counts[1] && counts[0] != Dim::UNKNOWN && counts[0] != 0.into()
        };
        let keeps_elements = match self.primitive {
            Primitive::View => true,
            Primitive::Convert => graph.dtype(x.value) == Some(self.result.dtype()),
            Primitive::Transpose { order } => order.iter().filter(|&&axis| !is_one(x.dims()[axis])).is_sorted(),
            Primitive::Slice(cuts) => !cuts.contains(&Cut::Other) && keeps_count(),
            Primitive::Broadcast { operand: 0 }
            | Primitive::Tile
            | Primitive::Pad(_)
            | Primitive::Concatenate { .. } => keeps_count(),
            _ => false,
        };
        // The shape rule checks the other operands only if it has their values.
        let is_checked = |operand: &Use| {
            let value = &graph.values[operand.value];
            value.constant.is_some() || (value.is_per_shape && value.ints.is_some())
        };
        (keeps_elements && self.operands[1..].iter().all(is_checked)).then(|| self.viewed(graph, 0))?
    }

    /// `x * 1 => x`, `1 * x => x` and `x / 1 => x`, as in TensorFlow's swish with its usual beta.
    pub fn without_one(&self, graph: &Graph) -> Option<Use> {
        let is_one = |side: usize| matches!(graph.floats(&self.operands[side]), Some([1.0]));
        match self.primitive {
            Primitive::Binary(Binary::Mul | Binary::Div) if is_one(1) => self.viewed(graph, 0),
            Primitive::Binary(Binary::Mul) if is_one(0) => self.viewed(graph, 1),
            _ => None,
        }
    }
}

/// `log(identity(...softmax(x))) => log_softmax(x)`.
///
/// Models rely on this rewrite, because a probability can underflow to zero where its logarithm is finite.
pub(super) fn log_softmax(region: &Region, log: &Site) -> Option<Site> {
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
