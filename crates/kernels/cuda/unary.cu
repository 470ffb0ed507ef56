// The kernels of functions of one element.
#include "unary.cuh"
#include "walk.cuh"

template <class T> DEVICE void unary(const Map<1>& p) {
    const Share<LANES<T>, 1> share(p);
    if (share.is_empty()) return;
    const Unary op = Unary(p.op);
    const auto xs = widened(share.template read_in_order<T>(0));
    if (op >= Unary::IsNan && op <= Unary::IsFinite) {
        share.write(classify(op, xs));
    } else {
        share.write(narrowed<T>(apply(op, p.scalar, xs)));
    }
}

KERNEL(unary_f32, Map<1>) { unary<float>(p); }
KERNEL(unary_f16, Map<1>) { unary<f16>(p); }
KERNEL(unary_bf16, Map<1>) { unary<bf16>(p); }

KERNEL(unary_bool, Map<1>) {
    const Share<16, 1> share(p);
    share.write(negation(share.read_in_order<u8>(0)));
}
