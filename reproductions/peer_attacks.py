"""AutoAttack's standard version, from two packages. Each function returns the mask of robust rows."""

import torch


def torchattacks_autoattack(model, x, y, eps):
    import torchattacks

    return _is_robust(model, torchattacks.AutoAttack(model, "Linf", eps, seed=0)(x, y), y)


def pyautoattack(model, x, y, eps, norm="linf", batch_size=250):
    from pyautoattack import AutoAttack

    attack = AutoAttack(model, norm=norm.capitalize(), eps=eps, seed=0, device=x.device)
    return _is_robust(model, attack.run_standard_evaluation(x, y, batch_size=batch_size)[0], y)


@torch.no_grad()
def _is_robust(model, examples, y):
    return model(examples).argmax(1) == y
