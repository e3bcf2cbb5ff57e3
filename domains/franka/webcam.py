"""Capturing camera images through OpenCV."""

import numpy as np

from planner.core.errors import DeepsymError, import_optional

DEFAULT_BUFFER_SIZE = 5
"""The assumed number of queued images, for a driver whose buffer size cannot be set."""


class Webcam:
    """`device` is a camera index or a video's path. `resolution` is (width, height) in pixels."""

    def __init__(self, device: int | str, resolution: tuple[int, int]) -> None:
        cv = import_optional("cv2", "markers")
        self._capture = cv.VideoCapture(device)
        if not self._capture.isOpened():
            raise DeepsymError(
                f"cannot open camera {device}: "
                'give another number, or "module:function" as its source'
            )
        self._capture.set(cv.CAP_PROP_FRAME_WIDTH, resolution[0])
        self._capture.set(cv.CAP_PROP_FRAME_HEIGHT, resolution[1])
        is_buffer_resized = self._capture.set(cv.CAP_PROP_BUFFERSIZE, 1)
        self._buffer_size = 1 if is_buffer_resized else DEFAULT_BUFFER_SIZE

    def capture_image(self) -> np.ndarray | None:
        """Return a new image, or None. Queued images may be of any age, so they are discarded."""
        for _ in range(self._buffer_size):
            self._capture.grab()
        has_image, image = self._capture.read()
        return image if has_image else None

    def close(self) -> None:
        self._capture.release()
