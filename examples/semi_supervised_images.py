"""Semi-supervised images: Fast VAT on augmented, unlabeled digits, with a ramp on its weight."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample

import lisse

digits = load_digits()
x, y = torch.tensor(digits.images[:, None] / 16).float(), torch.tensor(digits.target)
labeled_indices = torch.cat([(y == digit).nonzero()[:3, 0] for digit in range(10)])
STEP_COUNT, TRAIN_COUNT = 300, 1400


def augment(images):
    """Apply a small random affine map to each image."""
    transforms = torch.eye(2, 3) + 0.06 * torch.randn(len(images), 2, 3)
    return grid_sample(
        images, affine_grid(transforms, images.shape, align_corners=False), align_corners=False
    )


def measure_accuracy(alpha):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(576, 64), nn.ReLU(), nn.Linear(64, 10)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    vat = lisse.FastVATLoss(eps=0.8)
    for step in range(STEP_COUNT):
        loss = cross_entropy(model(augment(x[labeled_indices])), y[labeled_indices])
        # Augment first: r is specific to the image that the model receives.
        unlabeled = augment(x[torch.randint(TRAIN_COUNT, (64,))]).requires_grad_()
        logits = model(unlabeled)
        ramp = min(1, 3 * step / STEP_COUNT)  # early predictions are poor targets
        loss += alpha * ramp * (vat(model, unlabeled, clean=logits) + lisse.class_balance(logits))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (model(x[TRAIN_COUNT:]).argmax(1) == y[TRAIN_COUNT:]).float().mean().item()


supervised, semi_supervised = measure_accuracy(alpha=0), measure_accuracy(alpha=1)
print(f"Accuracy: {supervised:.1%} from 30 augmented labels, {semi_supervised:.1%} with unlabeled images")
assert semi_supervised > supervised + 0.05
