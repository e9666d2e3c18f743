"""VAT on a graph convolutional network: a sparse adjacency matrix, and labels for 30 of 1,797 nodes."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

import lisse

digits = load_digits()
features, y = torch.tensor(digits.data / 16 - 0.3).float(), torch.tensor(digits.target)
is_labeled = torch.arange(len(y)) < 30
# Each node averages over itself and its three nearest neighbors.
neighbors = torch.cdist(features, features).topk(4, largest=False).indices
adjacency = torch.zeros(len(y), len(y)).scatter(1, neighbors, 1 / 4).to_sparse()


class GCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.output = nn.Linear(64, 32), nn.Linear(32, 10)

    def forward(self, features, adjacency):
        return adjacency @ self.output((adjacency @ self.hidden(features)).relu())


def measure_accuracy(alpha):
    torch.manual_seed(0)
    model = GCN()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    vat = lisse.VATLoss(eps=0.5, at=lisse.Input(0))  # each node's features move by eps; the edges are fixed
    for _ in range(100):
        logits = model(features, adjacency)
        loss = cross_entropy(logits[is_labeled], y[is_labeled])
        loss += alpha * vat(model, (features, adjacency), clean=logits)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return (model(features, adjacency).argmax(1) == y)[~is_labeled].float().mean().item()


supervised, semi_supervised = measure_accuracy(alpha=0), measure_accuracy(alpha=1)
print(
    f"Accuracy on the unlabeled nodes: {supervised:.1%} from the labels alone, {semi_supervised:.1%} with VAT"
)
assert semi_supervised > supervised + 0.03
