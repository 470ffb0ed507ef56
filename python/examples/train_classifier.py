"""Trains a small network to tell three interleaved spirals apart, and prints its accuracy on points it has not seen."""

import numpy as np
from numpy.typing import NDArray

import chainrt
from chainrt import ops

CLASSES, HIDDEN, STEPS = 3, 32, 600
random = np.random.default_rng(0)


def spirals(count: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    labels, radius = random.integers(CLASSES, size=count, dtype=np.int32), random.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 5 * radius + random.normal(0, 0.2, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype(np.float32), labels


def layer(inputs: int, outputs: int) -> list[chainrt.Variable]:
    weights = random.normal(0, inputs**-0.5, (inputs, outputs))
    return [chainrt.Variable(weights, dtype=np.float32), chainrt.Variable([0.0] * outputs)]


layers = [layer(2, HIDDEN), layer(HIDDEN, HIDDEN), layer(HIDDEN, CLASSES)]


def logits(points: NDArray[np.float32]) -> chainrt.Tensor:
    x = chainrt.constant(points)
    for weights, bias in layers[:-1]:
        x = ops.Relu(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


variables = [variable for pair in layers for variable in pair]
velocities = [ops.ZerosLike(variable) for variable in variables]
for _ in range(STEPS):
    points, labels = spirals(128)
    with chainrt.GradientTape() as tape:
        loss = ops.Mean(ops.SparseSoftmaxCrossEntropyWithLogits(logits(points), labels)[0], 0)
    velocities = [0.9 * old + new for old, new in zip(velocities, tape.gradient(loss, variables), strict=True)]
    for variable, velocity in zip(variables, velocities, strict=True):
        variable.assign_sub(0.05 * velocity)

points, labels = spirals(2000)
print(f"accuracy {np.mean(np.asarray(ops.ArgMax(logits(points), 1)) == labels):.3f}")
