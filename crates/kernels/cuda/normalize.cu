// Batch normalisation by given moments. It rounds as the arithmetic does that the optimiser expands it into.
#include "walk.cuh"

template <class T> DEVICE void normalize(const Map<5>& p) {
    const Share<LANES<T>, 5> share(p);
    if (share.is_empty()) return;
    const auto xs = share.template read_in_order<T>(0);
    const auto channel = [&](u32 input) { return share.template read<float>(input); };
    const auto normalized = [epsilon = p.scalar](T x, float scale, float offset, float mean, float variance) {
        return narrow<T>(plus(times(minus(widen(x), mean), scale / sqrtf(variance + epsilon)), offset));
    };
    share.write(each(normalized, xs, channel(1), channel(2), channel(3), channel(4)));
}

KERNEL(normalize_f32, Map<5>) { normalize<float>(p); }
KERNEL(normalize_f16, Map<5>) { normalize<f16>(p); }
KERNEL(normalize_bf16, Map<5>) { normalize<bf16>(p); }
