//! The kernels of a layer that has an epilogue.

use super::expressions::{float, statements};
use super::{NUMBER, Unit};
use crate::cuda::modules::Code;
use crate::cuda::{Element, Gpu};
use crate::formula::Term;
use crate::gemm::ColumnOp;

/// What a layer does to its sums, in the order of the fields.
pub struct EpilogueTerms<'a> {
    pub column_ops: &'a [ColumnOp],
    pub has_residual: bool,
    pub clamp: Option<[f32; 2]>,
    /// A formula that maps each `f32` of its one input to an `f32`.
    pub activation: Option<&'a [(Term, Element)]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayerKind {
    /// The layer is a convolution that runs as matrix products.
    Dense,
    /// The layer is a matmul of one group. It needs no kernel if cuBLASLt has its epilogue.
    Matmul,
    Depthwise,
}

/// The kernels of one epilogue in a [`Unit`]. There is one for each way in which the sizes may have the layer run.
pub struct EpilogueKernels {
    unit: Unit,
    /// `None` if no kernel is needed.
    number: Option<String>,
    is_depthwise: bool,
    pub(in crate::cuda) vector_count: usize,
    pub(in crate::cuda) has_residual: bool,
    /// Whether the epilogue has no more than a bias and a residual.
    pub(in crate::cuda) only_adds: bool,
}

impl EpilogueTerms<'_> {
    /// The definition of the epilogue's type.
    fn definition(&self) -> Option<String> {
        let mut lines = Vec::new();
        for (index, op) in self.column_ops.iter().enumerate() {
            let op = match op {
                ColumnOp::Add => "Add",
                ColumnOp::Multiply => "Mul",
                ColumnOp::Divide => "Div",
            };
            lines.push(format!("x = ::apply(Binary::{op}, x, cells.vector({index}));"));
        }
        lines.extend(self.has_residual.then(|| "x = ::apply(Binary::Add, x, cells.residual());".into()));
        lines.extend(self.clamp.map(|[low, high]| format!("x = clamp(x, {}, {});", float(low), float(high))));
        let mut text = String::new();
        if let Some(terms) = self.activation {
            let body = statements(terms, |_| "x".into())?;
            text = format!(
                "template <u32 N> DEVICE Pack<float, N> activation_{NUMBER}(Pack<float, N> x) {{\n{}    return {};\n}}\n",
                body.text, body.result
            );
            lines.push(format!("x = activation_{NUMBER}(x);"));
        }
        text += &format!(
            "struct Epilogue{NUMBER} {{\n    \
                 template <u32 N> DEVICE static Pack<float, N> apply(Pack<float, N> x, const Cells<N>& cells) {{\n        \
                     {}\n        \
                     return x;\n    \
                 }}\n\
             }};\n",
            lines.join("\n        ")
        );
        Some(text)
    }
}

const DENSE_KERNELS: &str = "\
KERNEL(large_$, Convolution, 2) { convolve<float, 2, Epilogue$>(p); }
KERNEL(small_$, Convolution) { convolve<float, 1, Epilogue$>(p); }
KERNEL(finish_$, Finishing) { finish_in_place<Epilogue$>(p); }
";

const DEPTHWISE_KERNELS: &str = "\
KERNEL(depthwise_$, Depthwise, 2) { depthwise<float, 1, Epilogue$>(p); }
KERNEL(packed_depthwise_$, Depthwise, 2) { depthwise<float, 4, Epilogue$>(p); }
";

impl Unit {
    /// Gives `None` if no GPU kernel has a function of the activation.
    pub fn add_epilogue(&self, terms: &EpilogueTerms<'_>, kind: LayerKind) -> Option<EpilogueKernels> {
        let only_adds =
            matches!(terms.column_ops, [] | [ColumnOp::Add]) && terms.clamp.is_none() && terms.activation.is_none();
        let number = match kind {
            LayerKind::Matmul if only_adds => None,
            LayerKind::Matmul | LayerKind::Dense => Some(self.define(terms.definition()? + DENSE_KERNELS)),
            LayerKind::Depthwise => Some(self.define(terms.definition()? + DEPTHWISE_KERNELS)),
        };
        Some(EpilogueKernels {
            unit: self.clone(),
            number,
            is_depthwise: kind == LayerKind::Depthwise,
            vector_count: terms.column_ops.len(),
            has_residual: terms.has_residual,
            only_adds,
        })
    }
}

impl EpilogueKernels {
    /// The module, and the number in which the names of the kernels end.
    pub(in crate::cuda) fn code(&self, gpu: &Gpu, kind: LayerKind) -> (Code<'_>, &str) {
        let number = self.number.as_deref().filter(|_| self.is_depthwise == (kind == LayerKind::Depthwise));
        (self.unit.code(gpu), number.expect("the epilogue was made for another kind of layer"))
    }
}
