// Indices that are data, of any of three types.
#pragma once
#include "common.cuh"

struct Indices {
    const void* values;
    Element element;
    u32 count;

    DEVICE i64 operator[](u32 position) const {
        if (element == Element::I64) return load<i64>(values, position);
        return element == Element::I32 ? load<i32>(values, position) : load<u8>(values, position);
    }
};
