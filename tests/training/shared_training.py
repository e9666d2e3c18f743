"""Run by torchrun: each process trains on its own batches, and saves its weights and its batches."""

import torch
import torch.distributed as dist
from torch import nn

import lisse
from lisse.training.batches import draw_rows
from lisse.training.loop import train

STEPS = 5
X = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()


def new_model(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))


def terms(model, rows):
    # With two classes the rival is certain, so a single process can repeat the search.
    x = X[rows].requires_grad_()
    output = model(x)
    return {
        "labels": nn.functional.cross_entropy(output, Y[rows]),
        "VAT": lisse.FastVATLoss(eps=0.5)(model, x, clean=output),
    }


if __name__ == "__main__":
    dist.init_process_group("gloo")
    model, batches = new_model(dist.get_rank()), []

    def objective(runner, progress):
        batches.append(draw_rows(X, 8))
        return terms(runner, batches[-1])

    train(model, objective, steps=STEPS, learning_rate=0.05, distributed=True)
    torch.save((model.state_dict(), torch.stack(batches)), f"{dist.get_rank()}.pt")
    dist.destroy_process_group()
