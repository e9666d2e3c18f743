"""FGSM for segmentation: the classes lie on axis 1, and pixels marked -100 have no label."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

import lisse

torch.manual_seed(0)
ink = torch.tensor(load_digits().images / 16).float()
segments = (ink > 0.5).long()
# The second channel gives the answer away, but so faintly that a small change can forge it.
images = torch.stack([ink + 0.3 * torch.randn_like(ink), 0.1 * segments], dim=1)
scribbles = torch.where(torch.rand_like(ink) < 0.3, segments, -100)
fgsm = lisse.FGSMLoss(eps=0.06, head=lisse.Categorical(dim=1))


def accuracy_under_fgsm(alpha):
    model = nn.Sequential(nn.Conv2d(2, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 2, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for rows in torch.randint(1500, (200, 32)):
        x, y = images[rows], scribbles[rows]
        loss = (1 - alpha) * cross_entropy(model(x), y) + alpha * fgsm(model, x, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    x, y = images[1500:], segments[1500:]
    return (model(x + fgsm.perturbation(model, x, y)).argmax(1) == y).float().mean().item()


plain, robust = accuracy_under_fgsm(alpha=0), accuracy_under_fgsm(alpha=0.5)
print(f"Pixels right under FGSM: {plain:.1%} after plain training, {robust:.1%} after FGSM training")
assert robust > plain + 0.15
