"""VAT for regression: with a Gaussian head, unlabeled rows keep a network from fitting the noise."""

import torch
from torch import nn
from torch.nn.functional import mse_loss

import lisse

# Thirty noisy sensors along a line, each answering to what is near it. The target is the position.
torch.manual_seed(0)
y = 2 * torch.rand(1000, 1) - 1
x = torch.exp(-(((y - torch.linspace(-1, 1, 30)) / 0.3) ** 2)) + 0.2 * torch.randn(1000, 30)
vat = lisse.VATLoss(eps=lisse.suggest_eps(x), head=lisse.Gaussian())


def error(alpha):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(30, 64), nn.ReLU(), nn.Linear(64, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(300):
        loss = mse_loss(model(x[:30]), y[:30]) + alpha * vat(model, x[torch.randint(1000, (128,))])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return mse_loss(model(x[30:]), y[30:]).item()


plain, smooth = error(alpha=0), error(alpha=1)
print(f"Squared error on the unlabeled rows: {plain:.4f} from 30 labels alone, {smooth:.4f} with VAT")
assert smooth < 0.5 * plain
