// Converting one element, exactly as the CPU does.
#pragma once
#include "common.cuh"

template <class T> constexpr bool IS_FLOATING = false;
template <> constexpr bool IS_FLOATING<float> = true;
template <> constexpr bool IS_FLOATING<double> = true;

// Rounds a float toward zero. A NaN gives 0, and a float outside the integer's range gives the nearer end of it.
//
// C++ leaves those cases undefined, and a GPU's own instruction differs for NaN and for short integers.
template <class To, class From> DEVICE To saturated(From x) {
    constexpr bool IS_SIGNED = To(-1) < To(1);
    constexpr To GREATEST = To(~u64(0) >> (64 - 8 * sizeof(To) + IS_SIGNED));
    constexpr To LEAST = To(~GREATEST);
    // If `From` cannot hold the greatest integer, it rounds it up to the first float that is out of range.
    return x != x ? To(0) : x <= From(LEAST) ? LEAST : x >= From(GREATEST) ? GREATEST : To(x);
}

// Integers keep their low bits. Halves are reached by way of f32, as in TensorFlow, which rounds a double twice.
template <class To, class From> DEVICE To converted(From x) {
    if constexpr (IS_FLOATING<Wide<From>> && !IS_FLOATING<Wide<To>>) {
        return saturated<To>(widen(x));
    } else {
        return narrow<To>(Wide<To>(widen(x)));
    }
}
