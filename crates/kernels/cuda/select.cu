// Choosing between two elements, with broadcasting.
#include "walk.cuh"

template <class T> DEVICE void choose(const Map<3>& p) {
    const Share<LANES<T>, 3> share(p);
    if (share.is_empty()) return;
    const auto conditions = share.template read<u8>(0);
    const auto xs = share.template read<T>(1), ys = share.template read<T>(2);
    share.write(each([](u8 condition, T x, T y) { return condition ? x : y; }, conditions, xs, ys));
}

KERNEL(select_1, Map<3>) { choose<u8>(p); }
KERNEL(select_2, Map<3>) { choose<u16>(p); }
KERNEL(select_4, Map<3>) { choose<u32>(p); }
KERNEL(select_8, Map<3>) { choose<u64>(p); }
KERNEL(select_16, Map<3>) { choose<u128>(p); }
