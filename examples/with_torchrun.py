"""VAT in several processes. Start it with: torchrun --nproc-per-node=2 examples/with_torchrun.py"""

import torch
from sklearn.datasets import load_digits
from torch import distributed, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

import lisse

distributed.init_process_group("gloo")
torch.manual_seed(distributed.get_rank())  # each process draws its own batches and random starts

pixels, digits = load_digits(return_X_y=True)
x, y = torch.tensor(pixels / 16).float(), torch.tensor(digits)
model = DistributedDataParallel(nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10)))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
vat = lisse.VATLoss(eps=lisse.suggest_eps(x))

for _ in range(200):
    labeled, unlabeled = torch.randint(100, (32,)), torch.randint(len(x), (128,))
    loss = cross_entropy(model(x[labeled]), y[labeled]) + vat(model, x[unlabeled])  # pass the wrapper
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

weights = nn.utils.parameters_to_vector(model.parameters()).detach()
distributed.broadcast(first := weights.clone(), src=0)
assert torch.equal(weights, first), "the processes drifted apart"
if distributed.get_rank() == 0:
    accuracy = (model.module(x[100:]).argmax(1) == y[100:]).float().mean()
    print(f"Accuracy from 100 labels: {accuracy:.1%}")
    assert accuracy > 0.8
distributed.destroy_process_group()
