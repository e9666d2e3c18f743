"""FGSM on both inputs of a two-tower retriever, which matches the top half of a digit to its bottom half."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import normalize

import lisse

queries, documents = torch.tensor(load_digits().data / 16).float().chunk(2, dim=1)
BATCH_SIZE, TRAIN_COUNT = 32, 1477
targets = torch.arange(BATCH_SIZE)  # a query matches its own document; the batch's others are negatives
settings = {"eps": 0.1, "bounds": (0, 1), "at": lisse.Input([0, 1])}


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.query_tower, self.document_tower = (
            nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 16)) for _ in range(2)
        )

    def forward(self, queries, documents):
        return 10 * normalize(self.query_tower(queries)) @ normalize(self.document_tower(documents)).T


def measure_robust_recall(alpha):
    torch.manual_seed(0)
    model = TwoTowers()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    fgsm, attack = lisse.FGSMLoss(**settings), lisse.PGDLoss(**settings)
    for indices in torch.randint(TRAIN_COUNT, (300, BATCH_SIZE)):
        optimizer.zero_grad()
        # The clean loss plus alpha times the term.
        fgsm.accumulate(model, (queries[indices], documents[indices]), targets, alpha=alpha)
        optimizer.step()
    ranked = []
    for batch in zip(*(half[TRAIN_COUNT:].split(BATCH_SIZE) for half in (queries, documents)), strict=True):
        query_delta, document_delta = attack.perturbation(model, batch, targets)
        ranked.append(model(batch[0] + query_delta, batch[1] + document_delta).topk(5).indices)
    return (torch.stack(ranked) == targets[:, None]).any(-1).float().mean().item()


plain, robust = measure_robust_recall(alpha=0), measure_robust_recall(alpha=1)
print(f"Recall@5 among 32 under PGD: {plain:.1%} after plain training, {robust:.1%} with FGSM")
assert robust > plain + 0.1
