"""PGD training in Lightning. The same loss validates, although Lightning turns gradients off there."""

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import lisse


class Digits(lightning.LightningModule):
    def __init__(self, adversarial):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
        self.pgd = lisse.PGDLoss(eps=0.15, steps=5, bounds=(0, 1))
        self.adversarial = adversarial

    def training_step(self, batch):
        x, y = batch
        return self.pgd(self.net, x, y) if self.adversarial else cross_entropy(self.net(x), y)

    def validation_step(self, batch):
        x, y = batch
        attacked = x + self.pgd.perturbation(self.net, x, y)
        self.log("accuracy_under_pgd", (self.net(attacked).argmax(1) == y).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


def accuracy_under_pgd(adversarial):
    lightning.seed_everything(0)
    pixels, digits = load_digits(return_X_y=True)
    x, y = torch.tensor(pixels / 16).float(), torch.tensor(digits)
    train, held_out = (DataLoader(TensorDataset(x[half::2], y[half::2]), 64) for half in (0, 1))
    no_files = {"logger": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(max_epochs=12, check_val_every_n_epoch=12, devices=1, **no_files)
    trainer.fit(Digits(adversarial), train, held_out)
    return trainer.callback_metrics["accuracy_under_pgd"].item()


plain, robust = accuracy_under_pgd(False), accuracy_under_pgd(True)
print(f"Accuracy under PGD: {plain:.1%} after plain training, {robust:.1%} after PGD training")
assert robust > plain + 0.15
