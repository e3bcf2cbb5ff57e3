"""Encoding a log's images as data URLs, which keep the page in one file."""

import base64
import struct
import zlib

import numpy as np

MAX_SIDE_PIXELS = 96
MAX_RANGE_SAMPLE_COUNT = 200
COLORMAP = np.array([(18, 16, 50), (44, 62, 140), (42, 132, 178), (140, 205, 205), (250, 250, 244)])
"""RGB control points, from the lowest value to the highest."""
MAX_COLORMAP_LEVEL = 63
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def compute_value_range(images: np.ndarray) -> tuple[float, float]:
    """Return the values that the colormap spans, for [row, pixel] `images`."""
    sample = images[:: len(images) // MAX_RANGE_SAMPLE_COUNT + 1]
    observed = sample[~np.isnan(sample)]
    if not observed.size:
        return 0.0, 1.0
    low, high = np.quantile(observed, [0.001, 0.999]).tolist()
    return low, high if high > low else low + 1


def encode_data_url(image: np.ndarray, low: float, high: float) -> str:
    """Return `image` as a PNG data URL, with its values scaled from `low` to `high`.

    Three or four channels are RGB or RGBA. Any other image is drawn with `COLORMAP`.
    """
    stride = (max(image.shape[:2]) - 1) // MAX_SIDE_PIXELS + 1
    normalized = np.atleast_3d((image[::stride, ::stride] - low) / (high - low)).clip(0, 1)
    if normalized.shape[2] in (3, 4):
        pixels = 255 * normalized[..., :3]
    else:
        levels = (normalized.mean(axis=2) * MAX_COLORMAP_LEVEL).round() / MAX_COLORMAP_LEVEL
        control_levels = np.linspace(0, 1, len(COLORMAP))
        channels = [np.interp(levels, control_levels, channel) for channel in COLORMAP.T]
        pixels = np.stack(channels, axis=-1)
    png = _encode_png(pixels.round().astype(np.uint8))
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _encode_png(pixels: np.ndarray) -> bytes:
    """Encode [height, width, 3] bytes as an 8-bit RGB image without scanline filters."""
    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    scanlines = b"".join(b"\0" + row.tobytes() for row in pixels)
    return (
        PNG_SIGNATURE
        + _encode_chunk(b"IHDR", header)
        + _encode_chunk(b"IDAT", zlib.compress(scanlines))
        + _encode_chunk(b"IEND", b"")
    )


def _encode_chunk(chunk_type: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(chunk_type + data)
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)
