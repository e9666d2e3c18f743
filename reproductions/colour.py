"""Whitening and augmentation for CIFAR-10 and SVHN."""

import torch
from torch.nn import functional

from lisse.geometry import compute_principal_components

CUTOUT_RADIUS = 7  # pixels


def whitened(data, floor=1e-5):
    """ZCA, fitted to the training images. `floor` is added to each variance."""
    mean, flat = data.x.mean(0), data.x.flatten(1)
    # In float32, rounding would exceed CIFAR-10's smallest variances.
    variances, axes = compute_principal_components(flat.cpu().double(), flat.shape[1])
    matrix = ((axes * (variances + floor).rsqrt()) @ axes.T).to(flat)
    x, test_x = (((part - mean).flatten(1) @ matrix).view_as(part) for part in (data.x, data.test_x))
    return data._replace(x=x, test_x=test_x)


def augmented(x, *, flip, shift=2):
    """Each image moved by up to `shift` pixels each way, and with `flip` mirrored half the time."""
    count, size = len(x), torch.arange(x.shape[-1], device=x.device)
    rows, columns = torch.randint(2 * shift + 1, (2, count, 1), device=x.device) + size
    if flip:
        columns = torch.where(torch.rand(count, 1, device=x.device) < 0.5, columns, columns.flip(1))
    padded, each = functional.pad(x, [shift] * 4, "reflect"), torch.arange(count, device=x.device)
    # Indexing puts the channels last, the layout in which convolutions run fastest.
    return padded[each[:, None, None], :, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


def augment_whitened(x):
    """A random shift, flip, gain and zeroed square for each image. Pixels have mean 0."""
    count, size = len(x), x.shape[-1]
    centers = size * torch.rand(2, count, 1, device=x.device)
    in_rows, in_columns = (torch.arange(size, device=x.device) - centers).abs() < CUTOUT_RADIUS
    gain = (torch.rand(count, 1, 1, 1, device=x.device) - 0.5).exp()
    is_covered = in_rows[:, None, :, None] & in_columns[:, None, None, :]
    return augmented(x, flip=True, shift=3).mul_(gain).masked_fill_(is_covered, 0)


def augment_strongly(x):
    """A random affine map, flip, change of color and gray square for each image. Pixels lie in [0, 1]."""
    count, size = len(x), x.shape[-1]

    def draw_uniform(limit, *shape):
        return limit * (2 * torch.rand(count, *(shape or (1, 1, 1)), device=x.device) - 1)

    with torch.autocast(x.device.type, enabled=False):
        positions = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=x.device)
        columns, rows = positions.view(1, 1, size, 1), positions.view(1, size, 1, 1)
        # The matrix is the identity plus noise, which covers rotation, shear and scale.
        identity, strength = torch.eye(2, device=x.device), draw_uniform(1).abs()
        first, second = (identity[axis] + strength * draw_uniform(0.35, 1, 1, 2) for axis in (0, 1))
        grid = draw_uniform(1).sign() * columns * first + rows * second + draw_uniform(0.25, 1, 1, 2)
        x = functional.grid_sample(x, grid, padding_mode="reflection", align_corners=False)

        gray = x.mean(1, keepdim=True)
        x = gray.lerp(x, 1 + draw_uniform(0.9))
        x = gray.mean((2, 3), keepdim=True).lerp(x, draw_uniform(0.7).exp())
        x = (x * (draw_uniform(0.5) + draw_uniform(0.1, 3, 1, 1)).exp()).clamp(0, 1)
        x = torch.where(x > 4 + draw_uniform(4), 1 - x, x)  # solarizes one image in eight

        radius = draw_uniform(0.5).abs()
        is_covered = ((columns - draw_uniform(1)).abs() < radius) & ((rows - draw_uniform(1)).abs() < radius)
        return x.masked_fill(is_covered.movedim(3, 1), 0.5).contiguous(memory_format=torch.channels_last)
