// As much of CUDA C++ as the kernels use, for the host's compiler. It comes before the source of every module.
#include "runtime.h"

#pragma GCC visibility push(default)
extern "C" {
// Kept out of .bss, which then holds the shared memory and nothing else.
[[gnu::section(".data")]] cuda_double::Runtime* cuda_double_runtime;

[[gnu::visibility("hidden")]] extern char __bss_start[], _end[];
extern char* const cuda_double_shared[2] = {__bss_start, _end};
}
#pragma GCC visibility pop

#define __device__
#define __noinline__ __attribute__((noinline))
#define __forceinline__ inline __attribute__((always_inline))
#define __shared__ static
#define DEVICE __forceinline__

#define threadIdx (cuda_double_runtime->thread)
#define blockIdx (cuda_double_runtime->block)
#define blockDim (cuda_double_runtime->block_size)
#define gridDim (cuda_double_runtime->grid_size)

#define KERNEL(name, Parameters, ...)                                                                          \
    static_assert(sizeof(Parameters) <= 4096, "a kernel's parameters are limited to 4096 bytes");              \
    static void thread_of_##name(const Parameters& p);                                                         \
    extern "C" [[gnu::visibility("default")]] const cuda_double::Kernel cuda_double_kernel_##name = {          \
        [](const void* p) { thread_of_##name(*static_cast<const Parameters*>(p)); }, sizeof(Parameters), BLOCK \
    };                                                                                                         \
    static void thread_of_##name([[maybe_unused]] const Parameters& p)

// Turns a device address into one that the host can use.
template <class T> DEVICE T* checked(T* pointer) {
    using namespace cuda_double;
    const Runtime& runtime = *cuda_double_runtime;
    const Address address = Address(pointer), slot = slot_of(address), offset = offset_of(address);
    if (__builtin_expect(slot < runtime.region_count && address % alignof(T) == 0, true)) {
        const Region& region = runtime.regions[slot];
        if (offset < region.size && offset + sizeof(T) <= region.size) return (T*)(region.bytes + offset);
    }
    return static_cast<T*>(runtime.resolve(address, sizeof(T), alignof(T)));
}

// The compiler calls this for an index outside an array, be it shared, local or a parameter.
extern "C" void __ubsan_handle_out_of_bounds_abort(void* report, void* index) {
    cuda_double_runtime->bad_index(*static_cast<const cuda_double::Site*>(report), (long long)index);
    __builtin_unreachable();
}

#define CALLER cuda_double::Site site = {__builtin_FILE(), __builtin_LINE()}

DEVICE void __syncthreads(CALLER) { cuda_double_runtime->barrier(site); }

namespace cuda_double {

DEVICE unsigned lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T> DEVICE T shuffle(unsigned mask, T value, unsigned source, Site site) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a shuffle moves 4 or 8 bytes");
    Address bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = cuda_double_runtime->shuffle(mask, bits, source, site);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

}  // namespace cuda_double

template <class T> DEVICE T __shfl_sync(unsigned mask, T value, unsigned source, unsigned width = 32, CALLER) {
    return cuda_double::shuffle(mask, value, cuda_double::lane() / width * width + source % width, site);
}
template <class T> DEVICE T __shfl_up_sync(unsigned mask, T value, unsigned distance, unsigned width = 32, CALLER) {
    const unsigned lane = cuda_double::lane();
    return cuda_double::shuffle(mask, value, lane % width >= distance ? lane - distance : lane, site);
}
template <class T> DEVICE T __shfl_down_sync(unsigned mask, T value, unsigned distance, unsigned width = 32, CALLER) {
    const unsigned lane = cuda_double::lane();
    return cuda_double::shuffle(mask, value, lane % width + distance < width ? lane + distance : lane, site);
}
template <class T> DEVICE T __shfl_xor_sync(unsigned mask, T value, unsigned bits, unsigned width = 32, CALLER) {
    const unsigned lane = cuda_double::lane(), partner = lane ^ bits % 32;
    return cuda_double::shuffle(mask, value, partner / width <= lane / width ? partner : lane, site);
}
DEVICE void __syncwarp(unsigned mask = 0xffffffff, CALLER) { cuda_double::shuffle(mask, 0, cuda_double::lane(), site); }

#undef CALLER

// Threads take turns, so every operation is atomic.
#define INTEGER_FUNCTIONS(T)                           \
    DEVICE T min(T a, T b) { return a < b ? a : b; }   \
    DEVICE T max(T a, T b) { return a > b ? a : b; }   \
    DEVICE T atomicMin(T* cell, T value) {             \
        const T old = *cell;                           \
        return *cell = min(old, value), old;           \
    }
INTEGER_FUNCTIONS(int)
INTEGER_FUNCTIONS(unsigned)
INTEGER_FUNCTIONS(long long)
INTEGER_FUNCTIONS(unsigned long long)
#undef INTEGER_FUNCTIONS

template <class T> DEVICE T atomicAdd(T* cell, T value) {
    const T old = *cell;
    return *cell = old + value, old;
}

DEVICE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
DEVICE float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
DEVICE unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
DEVICE double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
DEVICE long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

// Never fused with an addition.
DEVICE float __fmul_rn(float a, float b) {
    float product = a * b;
    asm("" : "+x"(product));
    return product;
}

extern "C" {
float acosf(float), acoshf(float), asinf(float), asinhf(float), atanf(float), atanhf(float), ceilf(float), cosf(float),
    coshf(float), erfcf(float), erff(float), expf(float), expm1f(float), fabsf(float), floorf(float), log1pf(float),
    logf(float), rintf(float), roundf(float), sinf(float), sinhf(float), sqrtf(float), tanf(float), tanhf(float),
    truncf(float);
float atan2f(float, float), copysignf(float, float), fmaxf(float, float), fminf(float, float), fmodf(float, float),
    powf(float, float);
float fmaf(float, float, float);
}

DEVICE float rsqrtf(float x) { return 1 / sqrtf(x); }
