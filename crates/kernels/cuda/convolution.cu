// The convolutions that have no epilogue.
#include "convolution.cuh"

KERNEL(large_f32, Convolution, 2) { convolve<float, 2, Plain>(p); }
KERNEL(small_f32, Convolution) { convolve<float, 1, Plain>(p); }
KERNEL(small_f16, Convolution) { convolve<f16, 1, Plain>(p); }
KERNEL(small_bf16, Convolution) { convolve<bf16, 1, Plain>(p); }
