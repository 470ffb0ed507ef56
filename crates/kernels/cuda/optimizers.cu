// The update steps of optimizers, each in one pass over its variables.
#include "common.cuh"

enum class Optimizer : u32 { GradientDescent, Momentum, Adam };

struct Step {
    void* variables[3];
    const void* scalars[6];
    const void* gradient;
    Optimizer optimizer;
    u32 nesterov, count;
};

template <class T> DEVICE void step(const Step& p) {
    const u32 at = thread_index();
    if (at >= p.count) return;
    const auto scalar = [&](u32 index) { return widen(load<T>(p.scalars[index])); };
    const auto read = [&](u32 variable) { return widen(load<T>(p.variables[variable], at)); };
    const auto write = [&](u32 variable, float value) { store(p.variables[variable], at, narrow<T>(value)); };
    const float value = read(0), gradient = widen(load<T>(p.gradient, at));
    if (p.optimizer == Optimizer::GradientDescent) {
        write(0, value - scalar(0) * gradient);
    } else if (p.optimizer == Optimizer::Momentum) {
        const float rate = scalar(0), momentum = scalar(1), velocity = read(1) * momentum - gradient * rate;
        write(1, velocity);
        write(0, value + (p.nesterov ? velocity * momentum - gradient * rate : velocity));
    } else {
        const float rate = scalar(2) * sqrtf(1 - scalar(1)) / (1 - scalar(0));
        const auto toward = [](float old, float target, float beta) { return old + (target - old) * (1 - beta); };
        const float m = toward(read(1), gradient, scalar(3)), v = toward(read(2), gradient * gradient, scalar(4));
        write(1, m);
        write(2, v);
        write(0, value - rate * (p.nesterov ? toward(m, gradient, scalar(3)) : m) / (sqrtf(v) + scalar(5)));
    }
}

KERNEL(step_f32, Step) { step<float>(p); }
KERNEL(step_f16, Step) { step<f16>(p); }
KERNEL(step_bf16, Step) { step<bf16>(p); }
