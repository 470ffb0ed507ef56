//! Running a matmul or a convolution whose weights are narrower than `f32`, for the ops and for plans alike.

use chainrt_kernels::gemm;
use chainrt_kernels::quantized::{self, Epilogue, Filters, Format, Images, Output, Residual};
use chainrt_kernels::window::Window;

use super::{convolve_packed, pack_groups};
use crate::matmul::product::touch_huge_pages;
use crate::prelude::{Context, DType, KernelResult, Tensor};

/// Weights as a program has them, seen as a matrix with a column for each filter.
#[derive(Clone, Copy)]
pub struct NarrowWeights<'a> {
    pub tensor: &'a Tensor,
    pub format: Format,
    pub filters: usize,
    pub groups: usize,
    pub strides: [usize; 2],
}

impl NarrowWeights<'_> {
    fn pack(&self, cx: &Context<'_>, filters: Filters) -> KernelResult<Tensor> {
        let level = cx.cpu.level();
        let mut key = [0; 9];
        key[..7].copy_from_slice(&filters.key(level));
        key[7..].copy_from_slice(&self.strides);
        cx.derived(self.tensor, "narrow panels", &key, |cx| {
            let is_half = matches!(self.format, Format::Widened(_)) && self.tensor.dtype() != DType::F32;
            let source = if is_half { cx.cast(self.tensor, DType::F32)? } else { self.tensor.clone() };
            let mut packed = cx.allocate(DType::F32, &[filters.packed_len(level) / size_of::<f32>()])?;
            touch_huge_pages(cx, packed.values_mut());
            filters.pack(cx.cpu, source.bytes(), self.strides, packed.bytes_mut());
            self.tensor.release_pages();
            Ok(packed)
        })
    }

    /// Computes a result that is not empty, from sums that are not. The weights are packed in `packing`.
    pub fn apply(
        &self,
        [cx, packing]: [&Context<'_>; 2],
        window: &Window,
        images: Images<'_>,
        epilogue: Epilogue<'_>,
        out: Output<'_>,
    ) -> KernelResult<()> {
        let out = match (images, out) {
            (Images::Rounded(values), Output::Floats(out))
                if !(cx.cpu.level().has_bf16() && (window.channels / self.groups).is_multiple_of(2)) =>
            {
                return self.emulate_bf16([cx, packing], window, values, epilogue, out);
            }
            (_, out) => out,
        };
        let filters = Filters::new(self.format, window, self.filters, self.groups);
        let packed = self.pack(packing, filters)?;
        let layer = quantized::Layer { window, images, filters, packed: packed.bytes(), epilogue };
        // Words align the workspace for every cell.
        let mut workspace = cx.allocate(DType::U64, &[layer.workspace_len(cx.cpu).div_ceil(8)])?;
        layer.write(cx.cpu, workspace.bytes_mut(), out);
        Ok(())
    }

    /// The product of two `bf16` is exact in `f32`, so the kernel of `f32` sums the same terms.
    fn emulate_bf16(
        &self,
        [cx, packing]: [&Context<'_>; 2],
        window: &Window,
        values: &[f32],
        Epilogue { column_ops, residual, clamp, activation, .. }: Epilogue<'_>,
        out: &mut [f32],
    ) -> KernelResult<()> {
        let mut rounded = cx.allocate(DType::F32, &[values.len()])?;
        quantized::round_to_bf16(cx.cpu, values, rounded.values_mut());
        let shape = [self.tensor.len() / self.filters, self.filters];
        let key = [shape[0], self.groups, self.strides[0], self.strides[1], cx.cpu.level().lanes()];
        let packed = packing.derived(self.tensor, "widened panels", &key, |cx| {
            pack_groups(cx, &cx.cast(self.tensor, DType::F32)?, shape, self.strides, self.groups)
        })?;
        let residual = residual.map(|residual| match residual {
            Residual::Floats(values) => values,
            Residual::Quantized(..) => unreachable!("only a layer of integers reads bytes"),
        });
        let epilogue = gemm::Epilogue { column_ops, residual, clamp, activation };
        convolve_packed(cx, *window, rounded.values(), (packed.values(), self.groups), epilogue, out)
    }
}
