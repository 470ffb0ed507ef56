//! Fourier transforms and sound.

mod audio;
mod fourier;
mod transforms;

use chainrt_ops::elementwise::{PARTS, ResultDType};
use chainrt_ops::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] = &[audio::KERNELS, fourier::KERNELS];
