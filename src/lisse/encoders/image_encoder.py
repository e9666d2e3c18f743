"""Image files to vectors."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lisse.arrays import Array
from lisse.encoders.directory import EncoderDirectory
from lisse.encoders.image_files import UnreadableError, read_pixels
from lisse.encoders.networks import guard_loading, load_network

_DINO_TRAINING_SIZE = 224
_PIXELS_PER_BATCH = {"cpu": 4 * 224**2}
_DEFAULT_PIXELS_PER_BATCH = 64 * 224**2


class ImageEncoder:
    def __init__(self, directory: EncoderDirectory, device: torch.device, image_size: int) -> None:
        network = load_network(directory, device)
        self.network = getattr(network, "vision_model", network)  # of a model such as CLIP
        self.device, self.image_size = device, image_size
        preprocessing = directory.read_config("preprocessor_config.json")
        self.is_dino = self.network.config.model_type == "dinov2"
        with guard_loading(directory):
            if self.is_dino and image_size < _DINO_TRAINING_SIZE:
                _downsample_position_embeddings(
                    self.network.embeddings, image_size // self.network.config.patch_size
                )
            self.rescale_factor = (
                preprocessing.get("rescale_factor", 1 / 255) if preprocessing.get("do_rescale", True) else 1
            )
            self.mean, self.std = (
                torch.tensor(
                    preprocessing.get(key, 0.5) if preprocessing.get("do_normalize", True) else identity
                )
                for key, identity in (("image_mean", 0.0), ("image_std", 1.0))
            )
            self._encode_pixels([np.zeros((image_size, image_size, 3), np.uint8)])

    def encode_batches(
        self, paths: Sequence[str], unreadable: dict[str, str]
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Indices into `paths`, and their vectors. Each unreadable path is added to `unreadable`."""
        batch_size = max(
            1, _PIXELS_PER_BATCH.get(self.device.type, _DEFAULT_PIXELS_PER_BATCH) // self.image_size**2
        )
        for start in range(0, len(paths), batch_size):
            pixels = {}
            for index, path in enumerate(paths[start : start + batch_size], start):
                try:
                    pixels[index] = read_pixels(path, self.image_size)
                except UnreadableError as error:
                    unreadable[path] = str(error)
            if pixels:
                yield list(pixels), self._encode_pixels(list(pixels.values()))

    @torch.inference_mode()
    def _encode_pixels(self, pixels: list[Array]) -> Tensor:
        x = (torch.from_numpy(np.stack(pixels)) * self.rescale_factor - self.mean) / self.std
        output = self.network(pixel_values=x.permute(0, 3, 1, 2).to(self.device, torch.float32))
        if self.is_dino:  # the input of DINOv2's own classifier
            tokens = output.last_hidden_state
            return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        pooled: Tensor | None = getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


def _downsample_position_embeddings(embeddings: Any, grid_size: int) -> None:
    """transformers interpolates without antialiasing, which degrades the vectors of small images."""
    class_embedding, grid = embeddings.position_embeddings[:, :1], embeddings.position_embeddings[:, 1:]
    grid = grid.mT.unflatten(2, (round(grid.shape[1] ** 0.5), -1))
    grid = nn.functional.interpolate(grid, grid_size, mode="bicubic", antialias=True)
    embeddings.position_embeddings = nn.Parameter(
        torch.cat([class_embedding, grid.flatten(2).mT], 1), requires_grad=False
    )
