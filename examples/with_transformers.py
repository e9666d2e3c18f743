"""One more argument to Hugging Face's Trainer, and a small ViT reads digits that an attacker has changed."""

from tempfile import TemporaryDirectory

import torch
from sklearn.datasets import load_digits
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification

import lisse
from lisse.integrations.transformers import AdversarialTrainer

digits = load_digits(n_class=5)
x, y = torch.tensor(digits.images[:, None] / 8 - 1).float(), torch.tensor(digits.target)
rows = [{"pixel_values": x[row], "labels": y[row]} for row in range(600)]
# A stand-in that needs no download. Yours comes from_pretrained, and may as well read text.
sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 32}
config = ViTConfig(image_size=8, patch_size=4, num_channels=1, num_labels=5, initializer_range=0.1, **sizes)


def accuracy_under_attack(kind, **extras):
    torch.manual_seed(0)
    model = ViTForImageClassification(config)
    with TemporaryDirectory() as folder:
        args = TrainingArguments(folder, max_steps=80, learning_rate=0.01, per_device_train_batch_size=32)
        kind(model, args, train_dataset=rows, **extras).train()
    r = lisse.PGDLoss(eps=0.3).perturbation(model.cpu().eval(), x[600:], y[600:])
    return (model(x[600:] + r).logits.argmax(1) == y[600:]).float().mean().item()


plain = accuracy_under_attack(Trainer)
robust = accuracy_under_attack(AdversarialTrainer, adversarial=lisse.FGSMLoss(eps=0.3))
print(f"Accuracy under attack: {plain:.1%} after plain training, {robust:.1%} with FGSM")
assert robust > plain + 0.1
