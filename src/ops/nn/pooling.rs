//! Pooling.

use chainrt_kernels::reduce::{self, Reducer};

use super::geometry::{Geometry, per_axis};
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<MaxPool>()];

struct MaxPool {
    geometry: Geometry,
    taps: [usize; 2],
    /// How many neighbouring channels are pooled. If more than one, nothing is pooled in space.
    channels: usize,
}

impl Kernel for MaxPool {
    const DEF: KernelDef = KernelDef::pure("tf.MaxPool", "The greatest value in each window.")
        .inputs(&[Input::main("input")])
        .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (sizes @ [batch, rows, columns, channels], strides) =
            (per_axis(attrs, "ksize", None)?, per_axis(attrs, "strides", None)?);
        ensure!(batch == 1 && strides[0] == 1, "ksize and strides must be 1 along the batch");
        ensure!(
            (channels == 1 && strides[3] == 1) || (sizes == strides && [rows, columns] == [1, 1]),
            "pooling over channels needs strides equal to ksize, and cannot be combined with pooling in space"
        );
        let geometry = Geometry::with_strides(attrs, [strides[1], strides[2]])?;
        for (motion, taps) in geometry.motions.iter().zip([rows, columns]) {
            let padding = motion.explicit_padding();
            ensure!(
                padding.iter().all(|&cells| cells < taps),
                "the padding {} must be smaller than the window's size {taps}",
                Bracketed(&padding)
            );
        }
        Ok(Self { geometry, taps: [rows, columns], channels })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let ([.., channels], pooled) = (self.geometry.image(args[0])?, self.channels);
        ensure!(
            channels.map(|channels| channels % pooled).may_be(0),
            "the channels of {} are not a multiple of the window's {pooled}",
            args[0]
        );
        self.geometry.result(args[0], self.taps.map(Dim::from), channels.map(|channels| channels / pooled))
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.geometry.format.compute_channels_last(cx, &args[0], |input, out| {
            with_type!(REALS, input.dtype(), T => {
                if self.channels > 1 {
                    let greatest = Reducer { identity: T::LOWEST, lift: |value: T| value, combine: T::greater_of };
                    reduce::reduce(cx.cpu, input.values(), [self.channels, 1], greatest, |value| value, out.values_mut());
                } else {
                    let add = |greatest: &mut [T], cell: &[T], _| greatest.iter_mut().zip(cell).for_each(|(a, &b)| *a = b.greater_of(*a));
                    self.geometry.window(input, self.taps).accumulate(cx.cpu, input.values(), out.values_mut(), T::LOWEST, add, |_, _| ());
                }
                Ok(())
            })
        })
    }
}
