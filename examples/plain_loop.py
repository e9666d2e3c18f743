"""VAT in a plain loop: six labels and 1,000 unlabeled points tell two moons apart."""

import torch
from sklearn.datasets import make_moons
from torch import nn
from torch.nn.functional import cross_entropy

import lisse

points, classes = make_moons(1000, noise=0.06, random_state=0)
x, y = torch.tensor(points).float(), torch.tensor(classes)
labeled = torch.cat([(y == each).nonzero()[:3, 0] for each in (0, 1)])


def accuracy(alpha):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    vat = lisse.VATLoss(eps=0.2)
    assert not lisse.check(model, x, vat)
    for _ in range(500):
        unlabeled = x[torch.randint(len(x), (256,))]
        loss = cross_entropy(model(x[labeled]), y[labeled]) + alpha * vat(model, unlabeled)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (model(x).argmax(1) == y).float().mean().item()


plain, smooth = accuracy(alpha=0), accuracy(alpha=1)
print(f"Accuracy: {plain:.1%} from the labels alone, {smooth:.1%} with VAT")
assert smooth > max(0.97, plain + 0.05)
