// What every module shares. Each struct that a kernel takes has a twin in src/cuda, with the same name.
//
// The sources are also compiled for the host, by tests/cuda_double, which supplies KERNEL and `checked`.
#pragma once

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

// The threads of every block.
constexpr u32 BLOCK = 256;
constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

#ifdef __CUDACC__
// Where it is known, this lets a kernel take the address of its parameters without copying them to local memory.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif

// Starts a kernel, whose parameters are `p`. A further argument is how many blocks must fit on a multiprocessor.
#define KERNEL(name, Parameters, ...) \
    extern "C" __global__ void __launch_bounds__(BLOCK, ##__VA_ARGS__) name(const IN_PLACE Parameters p)
#define DEVICE __device__ __forceinline__

template <class T> DEVICE T* checked(T* address) { return address; }

// `blockIdx.x`, read in such a way that the compiler reuses nothing that it has computed from an earlier read.
DEVICE u32 block_index_anew() {
    u32 index;
    asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(index));
    return index;
}
#else
DEVICE u32 block_index_anew() { return blockIdx.x; }
#endif

// All global memory is reached through these two.
template <class T> DEVICE T load(const void* base, i64 index = 0) {
    return *checked(static_cast<const T*>(base) + index);
}
template <class T> DEVICE void store(void* base, i64 index, T value) {
    *checked(static_cast<T*>(base) + index) = value;
}

// Neighbouring elements that move in one instruction, or in several of 16 bytes.
template <class T, u32 N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T lanes[N];
    DEVICE T& operator[](u32 lane) { return lanes[lane]; }
    DEVICE const T& operator[](u32 lane) const { return lanes[lane]; }
};

template <class T> constexpr u32 LANES = 16 / sizeof(T);
using u128 = Pack<u32, 4>;

// Defines a kernel for each size of unit, from a function template.
#define FOR_EACH_UNIT(name, Parameters)            \
    KERNEL(name##_1, Parameters) { name<u8>(p); }  \
    KERNEL(name##_2, Parameters) { name<u16>(p); } \
    KERNEL(name##_4, Parameters) { name<u32>(p); } \
    KERNEL(name##_8, Parameters) { name<u64>(p); } \
    KERNEL(name##_16, Parameters) { name<u128>(p); }

// The index counts elements, not packs.
template <class T, u32 N> DEVICE Pack<T, N> load_pack(const void* base, i64 index) {
    return load<Pack<T, N>>(static_cast<const T*>(base) + index);
}
template <class T, u32 N> DEVICE void store_pack(void* base, i64 index, const Pack<T, N>& pack) {
    store(static_cast<T*>(base) + index, 0, pack);
}

template <u32 N, class T> DEVICE Pack<T, N> splat(T value) {
    Pack<T, N> pack;
#pragma unroll
    for (u32 lane = 0; lane < N; ++lane) pack[lane] = value;
    return pack;
}

// Applies a function to each lane of some packs.
template <class F, class T, u32 N, class... Rest>
DEVICE auto each(F function, const Pack<T, N>& first, const Rest&... rest) {
    Pack<decltype(function(first[0], rest[0]...)), N> result;
#pragma unroll
    for (u32 lane = 0; lane < N; ++lane) result[lane] = function(first[lane], rest[lane]...);
    return result;
}

// Halves are only stored. They are widened to be computed with, and narrowed once.
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

template <class T> DEVICE T widen(T value) { return value; }
DEVICE float widen(bf16 value) { return __uint_as_float(u32(value.bits) << 16); }
DEVICE float widen(f16 value) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
#else
    return __builtin_bit_cast(_Float16, value);
#endif
}

template <class T> using Wide = decltype(widen(T()));

template <class T> DEVICE T narrow(Wide<T> value) { return value; }
template <> DEVICE f16 narrow<f16>(float value) {
#ifdef __CUDA_ARCH__
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return {bits};
#else
    return __builtin_bit_cast(f16, _Float16(value));
#endif
}
template <> DEVICE bf16 narrow<bf16>(float value) {
#if __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return {bits};
#else
    const u32 bits = __float_as_uint(value);
    return {u16(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

template <class T, u32 N> DEVICE Pack<Wide<T>, N> widened(const Pack<T, N>& pack) {
    return each([](T value) { return widen(value); }, pack);
}
template <class T, u32 N> DEVICE Pack<T, N> narrowed(const Pack<Wide<T>, N>& pack) {
    return each([](Wide<T> value) { return narrow<T>(value); }, pack);
}

enum class Element : u32 { F32, F16, BF16, F64, I8, U8, I16, U16, I32, U32, I64, U64, Bool };

DEVICE float infinity() { return __uint_as_float(0x7f800000); }

// Unlike fmaxf and fminf, these propagate NaN.
template <class T> DEVICE T greater_of(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T lesser_of(T a, T b) { return a < b || a != a ? a : b; }

// The type in which sums and products wrap around instead of being undefined.
template <class T> DEVICE T wrapping(T value) { return value; }
DEVICE u32 wrapping(i32 value) { return value; }
DEVICE u64 wrapping(i64 value) { return value; }

template <class T> DEVICE T plus(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> DEVICE T minus(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> DEVICE T times(T a, T b) { return T(wrapping(a) * wrapping(b)); }

// These are rounded on their own, and never fused with one another.
DEVICE float plus(float a, float b) { return __fadd_rn(a, b); }
DEVICE float minus(float a, float b) { return __fsub_rn(a, b); }
DEVICE float times(float a, float b) { return __fmul_rn(a, b); }

// Divides numbers below 2^31 by multiplying, since a GPU has no instruction for it.
struct Divisor {
    u32 value, multiplier, shift;

    DEVICE u32 quotient(u32 number) const { return (__umulhi(number, multiplier) + number) >> shift; }

    // Takes the innermost coordinate off an index, and leaves the rest.
    DEVICE u32 peel(u32& index) const {
        const u32 rest = quotient(index), coordinate = index - rest * value;
        index = rest;
        return coordinate;
    }
};

DEVICE u32 thread_index() { return blockIdx.x * BLOCK + threadIdx.x; }

DEVICE float shuffle_xor(float value, u32 mask) { return __shfl_xor_sync(ALL_LANES, value, mask); }
DEVICE i32 shuffle_xor(i32 value, u32 mask) { return __shfl_xor_sync(ALL_LANES, value, mask); }
DEVICE i64 shuffle_xor(i64 value, u32 mask) { return __shfl_xor_sync(ALL_LANES, value, mask); }
DEVICE u8 shuffle_xor(u8 value, u32 mask) { return u8(shuffle_xor(i32(value), mask)); }

// Combines the values of each team of `width` neighbouring threads, a power of two, and gives every member the result.
// The whole block must call it.
template <class T, class F> DEVICE T across_team(T value, u32 width, F combine) {
    for (u32 mask = min(width, WARP) / 2; mask > 0; mask /= 2) value = combine(value, shuffle_xor(value, mask));
    if (width > WARP) {
        __shared__ T of_warp[BLOCK / WARP];
        if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
        __syncthreads();
        const u32 first = (threadIdx.x & ~(width - 1)) / WARP;
        value = of_warp[first];
        for (u32 warp = 1; warp < width / WARP; ++warp) value = combine(value, of_warp[first + warp]);
        __syncthreads();
    }
    return value;
}
