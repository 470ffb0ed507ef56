// Converting one element.
#pragma once
#include "common.cuh"

template <class To, class From> DEVICE To converted(From x) { return narrow<To>(Wide<To>(widen(x))); }
