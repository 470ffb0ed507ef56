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

DEVICE unsigned __ballot_sync(unsigned mask, int vote, CALLER) { return cuda_double_runtime->ballot(mask, vote, site); }
DEVICE int __any_sync(unsigned mask, int vote, CALLER) { return __ballot_sync(mask, vote, site) != 0; }
DEVICE int __all_sync(unsigned mask, int vote, CALLER) { return __ballot_sync(mask, vote, site) == mask; }

#undef CALLER

// Threads take turns, so every operation is atomic and every write is seen at once.
DEVICE void __threadfence() {}

namespace cuda_double {

template <class T> DEVICE T replace(T* cell, T value) {
    const T old = *cell;
    return *cell = value, old;
}

}  // namespace cuda_double

#define ORDER_FUNCTIONS(T)                                                                   \
    DEVICE T min(T a, T b) { return a < b ? a : b; }                                         \
    DEVICE T max(T a, T b) { return a > b ? a : b; }                                         \
    DEVICE T atomicMin(T* cell, T x) { return cuda_double::replace(cell, min(*cell, x)); }   \
    DEVICE T atomicMax(T* cell, T x) { return cuda_double::replace(cell, max(*cell, x)); }
ORDER_FUNCTIONS(int)
ORDER_FUNCTIONS(unsigned)
ORDER_FUNCTIONS(long long)
ORDER_FUNCTIONS(unsigned long long)
#undef ORDER_FUNCTIONS

// CUDA has none of these for a signed integer of 64 bits.
#define ATOMIC_FUNCTIONS(T)                                                                                   \
    DEVICE T atomicAdd(T* cell, T x) { return cuda_double::replace<T>(cell, 0ull + *cell + x); }              \
    DEVICE T atomicOr(T* cell, T x) { return cuda_double::replace(cell, *cell | x); }                         \
    DEVICE T atomicExch(T* cell, T x) { return cuda_double::replace(cell, x); }                               \
    DEVICE T atomicCAS(T* cell, T old, T x) { return cuda_double::replace(cell, *cell == old ? x : *cell); }
ATOMIC_FUNCTIONS(int)
ATOMIC_FUNCTIONS(unsigned)
ATOMIC_FUNCTIONS(unsigned long long)
#undef ATOMIC_FUNCTIONS

DEVICE float atomicAdd(float* cell, float x) { return cuda_double::replace(cell, *cell + x); }
DEVICE double atomicAdd(double* cell, double x) { return cuda_double::replace(cell, *cell + x); }

DEVICE int __popc(unsigned bits) { return __builtin_popcount(bits); }
DEVICE int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
DEVICE int __clz(int bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
DEVICE int __ffs(int bits) { return __builtin_ffs(bits); }
DEVICE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
DEVICE float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
DEVICE unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
DEVICE float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
DEVICE int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
DEVICE double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
DEVICE long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

namespace cuda_double {

// The compiler cannot see through this, and so cannot fuse the operations on its two sides.
DEVICE float rounded(float value) {
    asm("" : "+x"(value));
    return value;
}

}  // namespace cuda_double

DEVICE float __fadd_rn(float a, float b) { return cuda_double::rounded(a) + cuda_double::rounded(b); }
DEVICE float __fsub_rn(float a, float b) { return cuda_double::rounded(a) - cuda_double::rounded(b); }
DEVICE float __fmul_rn(float a, float b) { return cuda_double::rounded(a * b); }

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
