"""VAT as most PyTorch code implements it: the baseline for speed and accuracy."""

from contextlib import contextmanager

import torch
from torch.nn import functional


def compute_textbook_vat(model, x, eps, xi):
    """Return the term from a clean pass, a probe pass with a full `.backward()`, and a final pass."""

    def normalize_rows(vectors):
        return functional.normalize(vectors.flatten(1)).view_as(x)

    def compute_divergence(r):
        return functional.kl_div(model(x + r).log_softmax(1), clean, reduction="batchmean")

    with _freeze_running_statistics(model):
        with torch.no_grad():
            clean = model(x).softmax(1)
        direction = normalize_rows(torch.randn_like(x)).requires_grad_()
        compute_divergence(xi * direction).backward()
        model.zero_grad()
        return compute_divergence(eps * normalize_rows(direction.grad))


@contextmanager
def _freeze_running_statistics(model):
    norms = [module for module in model.modules() if getattr(module, "track_running_stats", False)]
    for norm in norms:
        norm.track_running_stats = False
    yield
    for norm in norms:
        norm.track_running_stats = True
