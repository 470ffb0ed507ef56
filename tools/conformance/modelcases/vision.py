"""Models that take pictures."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from .workshop import Arrays, Export, Tensors, Workshop, batches, signature, spec, strings


def unet(shop: Workshop) -> Export:
    """Keras 2's `save`: segmentation with transposed convolutions, for pictures of any size."""
    layers, width, side = tf_keras.layers, shop.size(3, 32), shop.size(8, 128)

    def block(x: Any, filters: int) -> Any:
        return layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(filters, 3, padding="same")(x)))

    x = image = tf_keras.Input((None, None, 3), name="image")
    skips = []
    for level in range(shop.size(2, 4)):
        skips.append(block(x, width << level))
        x = layers.MaxPool2D()(skips[-1])
    x = layers.Dropout(0.2)(layers.SeparableConv2D(x.shape[-1], 3, padding="same", dilation_rate=2)(x))
    for skip in reversed(skips):
        up = layers.Conv2DTranspose(skip.shape[-1], 3, 2, padding="same")(x)
        x = block(layers.concatenate([up, layers.UpSampling2D(interpolation="bilinear")(x), skip]), skip.shape[-1])
    shop.perturb(tf_keras.Model(image, layers.Conv2D(4, 1, activation="softmax", name="mask")(x))).save(shop.path)
    return Export(batches(lambda batch: {"image": shop.normal(batch, side, side + 16 * (batch == 1), 3)}))


def detector(shop: Workshop) -> Export:
    """Anchors, three kinds of non-maximum suppression, and crops of what was found."""
    side, width, classes, most = shop.size(16, 320), shop.size(4, 64), shop.size(3, 20), shop.size(5, 100)
    stem, head = shop.weight(4, 4, 3, width), shop.weight(3, 3, width, 4 + classes)

    def detect(image: Any) -> Tensors:
        features = tf.nn.relu6(tf.nn.conv2d(tf.cast(image, tf.float32) / 128 - 1, stem, 4, "SAME"))
        raw = tf.reshape(tf.nn.conv2d(features, head, 1, "SAME"), [-1, (side // 4) ** 2, 4 + classes])
        grid = tf.linspace(0.1, 0.9, side // 4)
        centres = tf.reshape(tf.stack(tf.meshgrid(grid, grid, indexing="ij"), -1), [-1, 2]) + 0.1 * raw[..., :2]
        halves, scores = 0.2 * tf.exp(0.3 * raw[..., 2:4]), tf.sigmoid(raw[..., 4:])
        boxes = tf.clip_by_value(tf.concat([centres - halves, centres + halves], -1), 0, 1)
        found = tf.image.combined_non_max_suppression(boxes[:, :, None], scores, most, most, 0.5, 0.3)
        best = tf.reduce_max(scores, -1)
        padded, counts = tf.image.non_max_suppression_padded(boxes, best, most, 0.4, pad_to_max_output_size=True)
        kept, softened = tf.image.non_max_suppression_with_scores(boxes[0], best[0], most, soft_nms_sigma=0.5)
        crops = tf.image.crop_and_resize(features, tf.gather(boxes[0], kept), tf.zeros_like(kept), [2, 2])
        return {**found._asdict(), "padded": padded, "counts": counts, "softened": softened, "crops": crops}

    shop.save([stem, head], serving_default=signature(detect, spec("image", None, side, side, 3, dtype=tf.uint8)))
    return Export(batches(lambda n: {"image": shop.rng.integers(0, 256, (n, side, side, 3), np.uint8)}, empty=False))


def jpeg_classifier(shop: Workshop) -> Export:
    """Encoded files in, labels out, around a Keras 3 network."""
    # `resize_with_pad` rounds a quotient down. Unless the side is a power of 2, the size then depends on whether
    # TensorFlow's optimiser has turned the division into a product.
    layers, side, width = keras.layers, shop.size(16, 256), shop.size(4, 64)
    stack = [keras.Input((side, side, 3)), layers.Rescaling(1 / 64, -2), layers.Conv2D(width, 3, 2)]
    stack += [layers.GroupNormalization(2), layers.DepthwiseConv2D(3, activation="hard_swish")]
    net = shop.perturb(keras.Sequential([*stack, layers.GlobalAveragePooling2D(), layers.Dense(5, "softmax")]))

    def prepare(file: Any) -> Any:
        picture = tf.io.decode_jpeg(file, channels=3)
        return tf.image.resize_with_pad(tf.image.central_crop(picture, 0.875), side, side)

    def classify(files: Any) -> Tensors:
        scores, ids = tf.math.top_k(net(tf.map_fn(prepare, files, fn_output_signature=spec("x", side, side, 3))), 3)
        return {"scores": scores, "labels": tf.gather(["ant", "bee", "cat", "dog", "eel"], ids)}

    def photograph() -> bytes:
        picture = tf.image.resize(shop.rng.uniform(0, 255, (3, 3, 3)), shop.rng.integers(side, 2 * side, 2))
        return bytes(tf.io.encode_jpeg(tf.cast(picture, tf.uint8)).numpy())

    archive = keras.export.ExportArchive()
    archive.track(net)
    archive.add_endpoint("serve", classify, [spec("files", None, dtype=tf.string)])
    archive.write_out(shop.path, verbose=False)
    return Export(batches(lambda batch: {"files": strings([photograph() for _ in range(batch)])}))


def retoucher(shop: Workshop) -> Export:
    """The colour and geometry ops that augmentation layers leave in a model."""
    side, element = shop.size(7, 256), shop.weight(3, 3, 3)

    def retouch(image: Any, transforms: Any) -> Tensors:
        warped = tf.raw_ops.ImageProjectiveTransformV3(
            images=image,
            transforms=transforms,
            output_shape=[side, side],
            fill_value=0.0,
            interpolation="BILINEAR",
            fill_mode="REFLECT",
        )
        graded = tf.image.adjust_hue(tf.image.adjust_saturation(tf.image.adjust_contrast(image, 0.8), 1.3), 0.1)
        return {
            "warped": warped,
            "graded": tf.image.per_image_standardization(graded),
            "faded": tf.image.hsv_to_rgb(tf.image.rgb_to_hsv(image) * [1, 0.5, 0.9]),
            "edges": tf.image.sobel_edges(tf.image.rgb_to_grayscale(image)),
            "eroded": tf.nn.erosion2d(image, element, [1, 2, 2, 1], "SAME", "NHWC", [1, 1, 1, 1]),
        }

    def feed(batch: int) -> Arrays:
        transforms = np.eye(3).ravel()[:8] + shop.normal(batch, 8) * [0.2, 0.2, 1, 0.2, 0.2, 1, 0, 0]
        return {"image": shop.rng.random((batch, side, side, 3), np.float32), "transforms": transforms.astype("f")}

    specs = spec("image", None, side, side, 3), spec("transforms", None, 8)
    shop.save(element, serving_default=signature(retouch, *specs))
    return Export(batches(feed, empty=False))


MODELS = [unet, detector, jpeg_classifier, retoucher]
