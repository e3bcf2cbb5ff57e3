"""OpenCV opens a video file as it does a camera, so a video replaces the device."""

from contextlib import closing

import cv2
import numpy as np
import pytest

from domains.franka.webcam import Webcam
from planner.core.errors import DeepsymError

WIDTH, HEIGHT = 64, 48


@pytest.fixture
def video_path(tmp_path):
    """The image at each index has the gray level 10 * index."""
    path = str(tmp_path / "video.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter_fourcc(*"MJPG"), 30, (WIDTH, HEIGHT))
    for index in range(14):
        writer.write(np.full((HEIGHT, WIDTH, 3), 10 * index, np.uint8))
    writer.release()
    return path


def test_queued_images_are_skipped_and_there_is_none_when_the_source_ends(video_path):
    with closing(Webcam(video_path, (WIDTH, HEIGHT))) as webcam:
        first, second, third = (webcam.capture_image() for _ in range(3))
    assert (first.shape, first.dtype) == ((HEIGHT, WIDTH, 3), np.uint8)
    assert [round(image.mean() / 10) for image in (first, second)] == [5, 11]
    assert third is None


def test_closing_releases_the_source(video_path):
    webcam = Webcam(video_path, (WIDTH, HEIGHT))
    webcam.close()
    assert webcam.capture_image() is None


def test_a_source_that_does_not_open_raises_with_its_name(tmp_path):
    with pytest.raises(DeepsymError, match=r"cannot open camera .*absent\.avi"):
        Webcam(str(tmp_path / "absent.avi"), (WIDTH, HEIGHT))
