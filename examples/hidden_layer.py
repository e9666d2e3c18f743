"""VAT at a hidden layer, for inputs that cannot move: here, pixels given as 17 whole-number shades."""

from collections import OrderedDict

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

import lisse

x, y = (torch.tensor(values).long() for values in load_digits(return_X_y=True))


class Encoder(nn.Linear):
    def forward(self, shades):
        return nn.functional.normalize(super().forward(shades / 16 - 0.3))  # so it cannot outgrow eps


def accuracy(alpha):
    torch.manual_seed(0)
    head = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    model = nn.Sequential(OrderedDict(encoder=Encoder(64, 64), head=head))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    vat = lisse.VATLoss(eps=lisse.suggest_eps(model.encoder(x)), at=lisse.Layer("encoder"))
    for rows in torch.randint(len(x), (400, 128)):
        loss = cross_entropy(model(x[:50]), y[:50]) + alpha * vat(model, x[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (model(x[50:]).argmax(1) == y[50:]).float().mean().item()


plain, smooth = accuracy(alpha=0), accuracy(alpha=1)
print(f"Accuracy: {plain:.1%} from 50 labels alone, {smooth:.1%} with VAT at the encoder's output")
assert smooth > plain + 0.05
