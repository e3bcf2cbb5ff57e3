"""Torch's devices, threads and random state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from planner.core.errors import DeepsymError


def check_device(device: str) -> None:
    """Raise DeepsymError unless `device` is "cpu" or an available CUDA device."""
    available_devices = ["cpu"]
    if device != "cpu" and torch.cuda.is_available():
        available_devices.append("cuda")
        available_devices += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if device not in available_devices:
        choices = ", ".join(available_devices)
        raise DeepsymError(f"cannot train on the device {device!r}. The choices are: {choices}")


@contextmanager
def isolate_torch_state(seed: int, device: str) -> Iterator[None]:
    """Seed torch, enable gradients and use one thread, then restore the caller's settings.

    One thread is the fastest for networks of this size.
    """
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    cuda_devices = [device] if device.startswith("cuda") else []
    try:
        with torch.random.fork_rng(devices=cuda_devices), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(thread_count)
