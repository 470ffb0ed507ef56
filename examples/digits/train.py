"""Trains the digit classifier, and writes model.mlir and seven.json beside this script.

    pip install scikit-learn && python examples/digits/train.py

The data is the copy in scikit-learn of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository, 1998, CC BY 4.0): 1,797 images of 8 x 8 cells, each from 0 to 16.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent
BRIGHTEST = 16


def constant(name: str, values: NDArray[np.float64]) -> str:
    data = values.astype("<f4").tobytes().hex().upper()
    shape = "x".join(map(str, values.shape))
    return f'  %{name} = tfrt_fallback_async.const_dense_tensor dense<"0x{data}"> : tensor<{shape}xf32>'


def program(model: MLPClassifier, accuracy: float, held_out: int) -> str:
    steps = [
        ("flat", "Reshape", "%image, %rows_of_64", "T = f32"),
        ("scaled", "RealDiv", "%flat, %brightest", "T = f32"),
        ("product0", "MatMul", "%scaled, %weights0", "T = f32"),
        ("sum0", "BiasAdd", "%product0, %bias0", "T = f32"),
        ("hidden", "Relu", "%sum0", "T = f32"),
        ("product1", "MatMul", "%hidden, %weights1", "T = f32"),
        ("logits", "BiasAdd", "%product1, %bias1", "T = f32"),
        ("probabilities", "Softmax", "%logits", "T = f32"),
        ("digit", "ArgMax", "%probabilities, %last_axis", "T = f32, output_type = i32"),
        ("confidence", "Max", "%probabilities, %last_axis", "T = f32"),
    ]
    results = [f'!tensor {{tf_saved_model.index_path = ["{name}"]}}' for name in ("digit", "confidence")]
    lines = [
        "// Reads handwritten digits: images of 8 x 8 cells from 0 to 16. Written by train.py, which credits the data.",
        f"// It gets {accuracy:.1%} of {held_out} held-out images right.",
        "",
        "!tensor = !tfrt_fallback.tf_tensor",
        "",
        "func.func @classify(%image: !tensor)",
        f"    -> ({', '.join(results)}) {{",
        "  %rows_of_64 = tfrt_fallback_async.const_dense_tensor dense<[-1, 64]> : tensor<2xi32>",
        f"  %brightest = tfrt_fallback_async.const_dense_tensor dense<{BRIGHTEST}.0> : tensor<f32>",
        "  %last_axis = tfrt_fallback_async.const_dense_tensor dense<-1> : tensor<i32>",
        *(constant(f"weights{layer}", weights) for layer, weights in enumerate(model.coefs_)),
        *(constant(f"bias{layer}", bias) for layer, bias in enumerate(model.intercepts_)),
        *(
            f'  %{name} = tfrt_fallback_async.executeop key({key}) cost(64) device("CPU:0") '
            f'"tf.{op}"({operands}) {{{attributes}}} : 1'
            for key, (name, op, operands, attributes) in enumerate(steps)
        ),
        "  tfrt.return %digit, %confidence : !tensor, !tensor",
        "}",
    ]
    return "\n".join(lines) + "\n"


def sample(image: NDArray[np.float64]) -> str:
    rows = ("  [" + ", ".join(f"{int(cell):2}" for cell in row) + "]" for row in image.reshape(8, 8))
    return '{"image": [\n' + ",\n".join(rows) + "\n]}\n"


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(images, labels, stratify=labels, random_state=0)
    model = MLPClassifier(hidden_layer_sizes=(48,), max_iter=1000, random_state=0)
    model.fit(train / BRIGHTEST, train_labels)
    accuracy = model.score(test / BRIGHTEST, test_labels)
    seven = test[test_labels == 7][0]
    (HERE / "model.mlir").write_text(program(model, accuracy, len(test)))
    (HERE / "seven.json").write_text(sample(seven))
    confidence = model.predict_proba([seven / BRIGHTEST]).max()
    print(f"held-out accuracy {accuracy:.1%}; confidence in the held-out seven {confidence:.6f}")


if __name__ == "__main__":
    main()
