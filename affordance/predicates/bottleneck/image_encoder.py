"""The convolutional encoder that turns an image into further inputs of the linear predicates."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

IMAGE_SIZE_PIXELS = 32
EMBEDDING_SIZE = 10
MIN_SILHOUETTE_CONTRAST = 0.15
"""The difference from the background, in pixel stds, at which the silhouette starts."""
LOG_OFFSET = 0.01


def preprocess_images(
    flat_images: np.ndarray, shape: tuple[int, ...], pixel_mean: float, pixel_std: float
) -> Tensor:
    """Standardize and resize images, and append a channel for the silhouette.

    Args:
        flat_images: Shape (image, pixel).
        shape: One image's (height, width) or (height, width, channel).
        pixel_mean: The mean of the training pixels.
        pixel_std: Their standard deviation.

    Returns:
        Shape (image, channel + 1, IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS). The silhouette is
        whatever differs from the mean of the four corners.
    """
    images = ((torch.from_numpy(flat_images) - pixel_mean) / pixel_std).nan_to_num()
    images = images.view(len(flat_images), shape[0], shape[1], -1).permute(0, 3, 1, 2)
    if shape[:2] != (IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS):
        images = nn.functional.adaptive_avg_pool2d(images, IMAGE_SIZE_PIXELS)
    corners = images[:, :, :: IMAGE_SIZE_PIXELS - 1, :: IMAGE_SIZE_PIXELS - 1]
    background = corners.mean(dim=(2, 3), keepdim=True)
    contrast = (images - background).abs().amax(dim=1, keepdim=True)
    silhouette = (contrast / MIN_SILHOUETTE_CONTRAST - 1).clamp(0, 1)
    return torch.cat([images, 2 * silhouette], dim=1)


class ImageEncoder(nn.Module):
    """Average-pools each layer, so that an object's position in its crop does not matter.

    Args:
        channel_count: The channels of a preprocessed image.
        has_area: Whether the embedding ends in the silhouette's area. Some stored encoders lack it.
    """

    def __init__(self, channel_count: int, has_area: bool = True) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(channel_count, 12, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(12, 16, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 24, 3, stride=2, padding=1),
            nn.ReLU(),
        )
        pooled_size = 12 + 16 + 24
        self.head = nn.Sequential(
            nn.BatchNorm1d(pooled_size),
            nn.Linear(pooled_size, EMBEDDING_SIZE),
            nn.BatchNorm1d(EMBEDDING_SIZE, affine=False),
        )
        # Few transitions depend on size, so a learned embedding would encode it only roughly.
        self.area = nn.BatchNorm1d(1, affine=False) if has_area else None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ImageEncoder":
        """Restore an encoder in evaluation mode, leaving torch's random state unchanged."""
        channel_count = arrays["layers.0.weight"].shape[1]
        with torch.random.fork_rng(devices=[]):
            encoder = cls(channel_count, has_area="area.running_mean" in arrays)
        encoder.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return encoder.eval()

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}

    def forward(self, images: Tensor) -> Tensor:
        """Map the result of `preprocess_images` to embeddings of shape (image, component)."""
        area = images[:, -1:].mean(dim=(2, 3))
        activations = images.contiguous(memory_format=torch.channels_last)
        pooled = []
        for layer in self.layers:
            activations = layer(activations)
            if isinstance(layer, nn.ReLU):
                pooled.append(activations.mean(dim=(2, 3)))
        # On a log scale a ratio of sizes is a difference, whatever the shapes.
        embeddings = self.head((torch.cat(pooled, dim=1) + LOG_OFFSET).log())
        if self.area is None:
            return embeddings
        return torch.cat([embeddings, self.area((area + LOG_OFFSET).log())], dim=1)

    @torch.no_grad()
    def encode(self, images: Tensor) -> np.ndarray:
        """Return the embeddings as an array, without gradients."""
        return self(images).numpy()
