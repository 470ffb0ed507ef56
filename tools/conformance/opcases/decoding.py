"""Image files, written by Pillow (which TensorFlow brings with it) or, where it lacks a variant, byte by byte.

The bound is zero for every format: the JPEG crate does libjpeg-turbo's integer arithmetic, as TensorFlow does.
"""

from __future__ import annotations

import io
import struct
import zlib
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from ..case import F32, INDICES, U8, U16, Case, Results, i32, invalid, op, text

ImageFile.MAXBLOCK = 1 << 20  # an optimized JPEG must fit in one block, and noise outgrows the default

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
PNG_SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
# The first row and column of each interlaced pass, and the steps between its rows and its columns.
ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))


def size(c: Case) -> tuple[int, int]:
    low, high = (100, 200) if c.large else (1, 35)
    return c.between(low, high), c.between(low, high)


def picture(c: Case, mode: str) -> Any:
    """Noise, or noise enlarged until it is smooth."""
    rows, columns = size(c)
    grain = c.pick(1, 4, 16)
    shape = [rows // grain + 1, columns // grain + 1]
    noise = c.data([*shape, Image.getmodebands(mode)], U8, (0, 255))
    return Image.frombytes(mode, shape[::-1], noise.tobytes()).resize((columns, rows))


def saved(image: Any, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def jpeg(c: Case, channels: int) -> bytes:
    mode = c.pick("RGB", "RGB", "RGB", "L", "RGB" if channels == 1 else "CMYK")
    options = {"quality": c.pick(30, 75, 90, 95, 100), "progressive": c.chance(0.3), "optimize": c.chance()}
    if mode == "RGB":
        options["subsampling"] = c.pick("4:4:4", "4:2:2", "4:2:0", "4:2:0")
    return saved(picture(c, mode), "JPEG", restart_marker_blocks=c.pick(0, 0, 2), **options)


def chunk(kind: bytes, body: bytes = b"") -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_file(header: tuple[int, ...], extras: bytes, lines: bytes) -> bytes:
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", *header))
    return start + extras + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND")


def png_line(samples: np.ndarray, depth: int) -> bytes:
    bits = samples.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
    return b"\0" + np.packbits(bits.astype(U8)).tobytes()


def png(c: Case) -> bytes:
    (rows, columns), colour, interlaced = size(c), c.pick(RGB, *PNG_SAMPLES), c.chance(0.3)
    depth = c.pick(8, *{GREY: (1, 2, 4, 16), PALETTE: (1, 2, 4)}.get(colour, (16,)))
    samples = c.data([rows, columns, PNG_SAMPLES[colour]], U16, (0, 2**depth - 1))
    # At 16 bits libpng only approximates the gamma curves, so that it gives no reference.
    extras = c.pick(b"", chunk(b"gAMA", struct.pack(">I", 45455)), chunk(b"sRGB", b"\0")) if depth < 16 else b""
    if colour == PALETTE:
        extras += chunk(b"PLTE", c.rng.bytes(3 * 2**depth))
    if colour in (GREY, RGB, PALETTE) and c.chance(0.4):
        extras += chunk(b"tRNS", c.rng.bytes(2) if colour == PALETTE else samples[0, 0].astype(">u2").tobytes())
    passes = [samples[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [samples]
    lines = b"".join(png_line(line, depth) for part in passes if part.size for line in part)
    return png_file((columns, rows, depth, colour, 0, 0, interlaced), extras, lines)


def gif(c: Case, count: int) -> bytes:
    """Each frame changes a part of the last, and Pillow stores only that part."""
    frames = [picture(c, "RGB")]
    for _ in range(count - 1):
        frames.append(frames[-1].copy())
        frames[-1].paste(picture(c, "RGB"), tuple(c.between(0, side - 1) for side in frames[0].size))
    first, *rest = (frame.quantize(c.pick(2, 16, 256)) for frame in frames)
    options = {"transparency": 0} if c.chance(0.3) else {}
    return saved(first, "GIF", save_all=True, append_images=rest, interlace=c.chance(), **options)


def bmp(c: Case) -> bytes:
    file = bytearray(saved(picture(c, c.pick("L", "RGB", "RGBA")), "BMP"))
    if c.dtype == U8 and c.chance():  # the top row first, on which TensorFlow aborts for any other dtype
        struct.pack_into("<i", file, 22, -struct.unpack_from("<i", file, 22)[0])
    file[-1] |= 1  # an .npy file cannot hold a string that ends in NUL
    return bytes(file)


def any_file(c: Case, kind: str, frames: int = 1) -> tuple[np.ndarray, int]:
    """A file, and a number of channels that it can be asked for."""
    channels = c.pick(0, 3, *{"jpeg": (1,), "png": (1, 4), "gif": (), "bmp": (4,)}[kind])
    writers = {
        "jpeg": lambda: jpeg(c, channels),
        "png": lambda: png(c),
        "gif": lambda: gif(c, frames),
        "bmp": lambda: bmp(c),
    }
    return text(writers[kind]()), channels


@op("DecodeJpeg", [U8], weight=4)
def decode_jpeg(c: Case) -> Results:
    file, channels = any_file(c, c.pick(*["jpeg"] * 8, "png", "gif"))
    method = c.pick("", "INTEGER_FAST", "INTEGER_ACCURATE")
    return c.op(
        file, channels=channels, ratio=c.pick(1, 1, 1, 2, 4, 8), fancy_upscaling=c.chance(0.7), dct_method=method
    )


@op("ExtractJpegShape", INDICES)
def jpeg_shape(c: Case) -> Results:
    return c.op(any_file(c, "jpeg")[0], output_type=c.dtype)


@op("DecodeAndCropJpeg", [U8], weight=2)
def decode_and_crop_jpeg(c: Case) -> Results:
    file, channels = any_file(c, "jpeg")
    width, height = Image.open(io.BytesIO(file.item())).size
    top, left = c.between(0, height - 1), c.between(0, width - 1)
    rows, columns = c.between(1, height - top), c.between(1, width - left)
    contents, attrs = c.argument(file, "contents"), {"channels": channels, "fancy_upscaling": c.chance()}
    result = c.op(contents, i32([top, left, rows, columns]), **attrs)
    if not attrs["fancy_upscaling"]:
        return result
    # TensorFlow smooths the colours as if the image ended with the window, which docs/conformance.md lists.
    return c.answered_by(result, c.raw("DecodeJpeg", contents, **attrs)[top : top + rows, left : left + columns])


@op("DecodePng", (U8, U16), weight=4)
def decode_png(c: Case) -> Results:
    file, channels = any_file(c, c.pick(*["png"] * 8, "jpeg", "gif"))
    return c.op(file, channels=channels, dtype=c.dtype)


@op("DecodeGif", [U8], weight=2)
def decode_gif(c: Case) -> Results:
    return c.op(any_file(c, c.pick(*["gif"] * 4, "jpeg", "png"), c.between(1, 4))[0])


@op("DecodeImage", (U8, U16, F32), weight=3)
def decode_image(c: Case) -> Results:
    file, channels = any_file(c, c.pick("jpeg", "png", "gif", "bmp"), c.between(1, 3))
    return c.op(file, channels=channels, dtype=c.dtype, expand_animations=c.chance())


def sample(kind: str, **options: Any) -> bytes:
    return saved(Image.radial_gradient("L").resize((24, 24)).convert("RGB"), kind, **options)


def cut(kind: str, length: int) -> np.ndarray:
    return text(sample(kind)[:length].rstrip(b"\0"))


def huge_jpeg() -> bytes:
    file = bytearray(sample("JPEG"))
    struct.pack_into(">HH", file, file.index(b"\xff\xc0") + 5, 60_000, 60_000)
    return bytes(file)


invalid(
    "DecodeJpeg DecodePng DecodeGif DecodeImage",
    empty=lambda c: c.op(text(b"")),
    unknown=lambda c: c.op(text(b"no image")),
    vector=lambda c: c.op(text([sample("PNG")])),
    cut_jpeg=lambda c: c.op(cut("JPEG", -30)),
    cut_png=lambda c: c.op(cut("PNG", -30)),
    cut_gif=lambda c: c.op(cut("GIF", -30)),
    cut_bmp=lambda c: c.op(cut("BMP", -30)),
    huge_jpeg=lambda c: c.op(text(huge_jpeg())),
    huge_png=lambda c: c.op(text(png_file((100_000, 100_000, 8, RGB, 0, 0, 0), b"", b""))),
)
invalid(
    "DecodeJpeg DecodePng DecodeImage",
    channels=lambda c: c.op(text(sample("PNG")), channels=2),
    jpeg_alpha=lambda c: c.op(text(sample("JPEG")), channels=4),
    grey_gif=lambda c: c.op(text(sample("GIF")), channels=1),
)
invalid(
    "DecodeJpeg DecodePng",
    animation=lambda c: c.op(text(sample("GIF", save_all=True, append_images=[Image.new("RGB", (24, 24))]))),
)
invalid("DecodeJpeg", ratio=lambda c: c.op(text(sample("JPEG")), ratio=3))
invalid("ExtractJpegShape", png=lambda c: c.op(text(sample("PNG"))))
invalid("DecodeAndCropJpeg", outside=lambda c: c.op(text(sample("JPEG")), i32([20, 0, 5, 5])))
