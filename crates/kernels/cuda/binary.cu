// The kernels of functions of two elements, with broadcasting.
#include "binary.cuh"
#include "walk.cuh"

template <class T> DEVICE void binary(const Map<2>& p) {
    const Share<LANES<T>, 2> share(p);
    if (share.is_empty()) return;
    const Binary op = Binary(p.op);
    const auto xs = share.template read<T>(0), ys = share.template read<T>(1);
    if (op >= Binary::Equal) {
        share.write(compare(op, widened(xs), widened(ys)));
    } else {
        share.write(narrowed<T>(apply(op, widened(xs), widened(ys))));
    }
}

KERNEL(binary_f32, Map<2>) { binary<float>(p); }
KERNEL(binary_f16, Map<2>) { binary<f16>(p); }
KERNEL(binary_bf16, Map<2>) { binary<bf16>(p); }
KERNEL(binary_i32, Map<2>) { binary<i32>(p); }
KERNEL(binary_i64, Map<2>) { binary<i64>(p); }
KERNEL(binary_bool, Map<2>) { binary<u8>(p); }
