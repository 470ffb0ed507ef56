// Changing the type of elements. Each passes through a type that holds it exactly, so four kernels serve all pairs.
#include "cast.cuh"
#include "walk.cuh"

using CastShare = Share<4, 1>;

// The bytes of `op` are the two types, and the number of low bits that a float loses before it is converted.
DEVICE Element source(const CastShare& share) { return Element(share.map.op & 0xff); }
DEVICE Element target(const CastShare& share) { return Element(share.map.op >> 8 & 0xff); }
DEVICE u32 lost_bits(const CastShare& share) { return share.map.op >> 16; }

// NVRTC has `__builtin_bit_cast` only from release 12.3 on.
DEVICE float masked(float x, u64 mask) { return __uint_as_float(__float_as_uint(x) & u32(mask)); }
DEVICE double masked(double x, u64 mask) { return __longlong_as_double(__double_as_longlong(x) & i64(mask)); }

// A NaN is left whole, since it could become an infinity.
template <class T> DEVICE Pack<T, 4> truncated(const CastShare& share, Pack<T, 4> xs) {
    return each([mask = ~u64(0) << lost_bits(share)](T x) { return x == x ? masked(x, mask) : x; }, xs);
}

template <class T, class Via> DEVICE Pack<Via, 4> read_as(const CastShare& share) {
    return each([](T x) { return Via(widen(x)); }, share.read_in_order<T>(0));
}

template <class T, class Via> DEVICE void write_as(const CastShare& share, Pack<Via, 4> xs) {
    share.write(each([](Via x) { return converted<T>(x); }, xs));
}

template <class Via> DEVICE void convert(const CastShare& share, Pack<Via, 4> xs) {
    switch (target(share)) {
        case Element::F32: return write_as<float>(share, xs);
        case Element::F16: return write_as<f16>(share, xs);
        case Element::BF16: return write_as<bf16>(share, xs);
        case Element::F64: return write_as<double>(share, xs);
        case Element::I8: return write_as<i8>(share, xs);
        case Element::U8: return write_as<u8>(share, xs);
        case Element::I16: return write_as<i16>(share, xs);
        case Element::U16: return write_as<u16>(share, xs);
        case Element::I32: return write_as<i32>(share, xs);
        case Element::U32: return write_as<u32>(share, xs);
        case Element::I64: return write_as<i64>(share, xs);
        case Element::U64: return write_as<u64>(share, xs);
        case Element::Bool: return share.write(each([](Via x) { return u8(x != Via(0)); }, xs));
    }
}

DEVICE Pack<float, 4> read_floats(const CastShare& share) {
    switch (source(share)) {
        case Element::F16: return read_as<f16, float>(share);
        case Element::BF16: return read_as<bf16, float>(share);
        default: return read_as<float, float>(share);
    }
}

DEVICE Pack<i64, 4> read_integers(const CastShare& share) {
    switch (source(share)) {
        case Element::I8: return read_as<i8, i64>(share);
        case Element::I16: return read_as<i16, i64>(share);
        case Element::U16: return read_as<u16, i64>(share);
        case Element::I32: return read_as<i32, i64>(share);
        case Element::U32: return read_as<u32, i64>(share);
        case Element::I64: return read_as<i64, i64>(share);
        default: return read_as<u8, i64>(share);
    }
}

KERNEL(cast_f32, Map<1>) {
    const CastShare share(p);
    convert(share, truncated(share, read_floats(share)));
}
KERNEL(cast_f64, Map<1>) {
    const CastShare share(p);
    convert(share, truncated(share, share.read_in_order<double>(0)));
}
KERNEL(cast_i64, Map<1>) {
    const CastShare share(p);
    convert(share, read_integers(share));
}
KERNEL(cast_u64, Map<1>) {
    const CastShare share(p);
    convert(share, share.read_in_order<u64>(0));
}
