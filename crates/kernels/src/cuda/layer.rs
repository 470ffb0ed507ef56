//! Epilogues: what a layer does to its sums, in the kernel that makes them or in one that follows it.

use super::launch::{Divisor, narrow};
use super::modules::Code;
use super::product::Addends;
use super::{Array, Cuda, Element, EpilogueKernels, Error, LayerKind, Module};

/// An epilogue with its operands, all of which are `f32`.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub kernels: &'a EpilogueKernels,
    /// For each column op in turn, a value for each column.
    pub vectors: Array<'a>,
    pub residual: Option<Array<'a>>,
}

#[repr(C)]
pub(super) struct EpilogueOperands {
    vectors: u64,
    residual: u64,
    columns: u32,
    packed: u32,
}

#[repr(C)]
struct Finishing {
    sums: u64,
    operands: EpilogueOperands,
    quads: Divisor,
    count: u32,
}

impl<'a> Epilogue<'a> {
    /// The epilogue as cuBLASLt's own, if it only adds.
    ///
    /// The library's activations are not used. Its GELU is an approximation, and it does not say that its ReLU keeps a NaN.
    pub(super) fn as_addends(self) -> Option<Addends<'a>> {
        let bias = (self.vectors.len() > 0).then_some(self.vectors);
        self.kernels.only_adds.then_some(Addends { bias, residual: self.residual })
    }

    /// The arrays that are read along with the sums.
    pub(super) fn arrays(self) -> impl Iterator<Item = Array<'a>> {
        [self.vectors].into_iter().chain(self.residual)
    }
}

impl Cuda<'_> {
    /// The operands of a kernel that writes rows of `columns` to `out`. A thread takes `lanes` cells together, from runs
    /// of `run` columns.
    pub(super) fn epilogue_operands(
        self,
        epilogue: Option<Epilogue<'_>>,
        out: Array<'_>,
        columns: usize,
        [lanes, run]: [usize; 2],
    ) -> Result<EpilogueOperands, Error> {
        if let Some(Epilogue { kernels, vectors, residual }) = epilogue {
            assert!(out.element == Element::F32 && residual.is_some() == kernels.has_residual);
            vectors.check(Element::F32, &[kernels.vector_count, columns]);
            residual.inspect(|residual| residual.check(Element::F32, &[out.len()]));
        }
        let mut arrays = epilogue.into_iter().flat_map(Epilogue::arrays).chain([out]);
        let packed = run.is_multiple_of(lanes) && arrays.all(|array| array.is_aligned(lanes));
        Ok(EpilogueOperands {
            vectors: epilogue.map_or(0, |epilogue| self.address(epilogue.vectors.span)),
            residual: epilogue.and_then(|epilogue| epilogue.residual).map_or(0, |residual| self.address(residual.span)),
            columns: narrow(columns, "the number of filters")?,
            packed: packed.into(),
        })
    }

    /// The module of a layer's kernel, and how its name ends. Without an epilogue, the kernel is `plain`'s for `element`.
    pub(super) fn layer_kernel<'a>(
        self,
        kind: LayerKind,
        epilogue: Option<Epilogue<'a>>,
        plain: Module,
        element: Element,
    ) -> (Code<'a>, &'a str) {
        match epilogue {
            Some(Epilogue { kernels, .. }) => kernels.code(self.gpu, kind),
            None => (self.gpu.modules.written(plain), element.suffix()),
        }
    }

    /// Applies an epilogue to sums that have been stored, in rows of `columns`.
    pub(super) fn finish(self, epilogue: Epilogue<'_>, columns: usize, sums: Array<'_>) -> Result<(), Error> {
        let quads = columns.div_ceil(4);
        let count = sums.len() / columns * quads;
        let finishing = Finishing {
            sums: self.address(sums.span),
            operands: self.epilogue_operands(Some(epilogue), sums, columns, [4, columns])?,
            quads: Divisor::new(quads)?,
            count: narrow(count, "the size of the result")?,
        };
        let (code, suffix) = epilogue.kernels.code(self.gpu, LayerKind::Dense);
        // SAFETY: the operands have been checked against the sums.
        unsafe { self.launch_from(code, ["finish", suffix], count, &finishing) }
    }
}
