"""The objective of the CIFAR-10 recipes for few labels.

A strongly augmented image, moved by VAT's perturbation, is trained toward the sharpened prediction for a
weakly augmented one, where that is confident.
"""

import torch
from torch.nn.functional import cross_entropy

import lisse
from lisse.training.batches import draw_rows

LABEL_COUNT = 4000
TEMPERATURE, MIN_CONFIDENCE, SUPERVISED_FRACTION = 0.3, 0.6, 0.1


def create_objective(data, *, weak_view, strong_view, batch_sizes, eps, seed):
    """Return an objective for `train`, which changes at `SUPERVISED_FRACTION`.

    Args:
        batch_sizes: the labeled and the unlabeled row count. Training is supervised if the second is 0.
        eps: the radius of the perturbation, or 0 for none.
        seed: of the label draw.
    """
    labeled_indices, (labeled_count, unlabeled_count) = data.draw_labels(LABEL_COUNT, seed), batch_sizes
    vat = lisse.VATLoss(eps=eps, xi=eps or None)

    def objective(model, progress):
        rows = labeled_indices[draw_rows(labeled_indices, labeled_count)]
        labeled = strong_view(data.x[rows])
        if not unlabeled_count or progress < SUPERVISED_FRACTION:
            labels = cross_entropy(model(labeled), data.y[rows])
            return {"labels": labels} | dict.fromkeys(["consistency", "balance"], labels.new_zeros(()))
        images = data.x[draw_rows(data.x, unlabeled_count)]
        with torch.no_grad():
            teacher = model(weak_view(images)).float()
        is_confident, target = teacher.softmax(1).amax(1) >= MIN_CONFIDENCE, teacher / TEMPERATURE
        x = strong_view(images)
        if eps:
            x = x + vat.perturbation(model, x, clean=target)
        labeled_logits, logits = model(torch.cat([labeled, x])).float().split([len(labeled), len(x)])
        return {
            "labels": cross_entropy(labeled_logits, data.y[rows]),
            "consistency": (is_confident * cross_entropy(logits, target.softmax(1), reduction="none")).mean(),
            "balance": lisse.class_balance(logits),
        }

    return objective
