"""Why small perturbations work: a network's logits are nearly linear along the gradient's sign.

Writes docs/pictures/near-linearity.png, from two networks of robust_methods, and prints its figures.
"""

import torch
from matplotlib.figure import Figure

from experiments.images import load_mnist
from experiments.records import create_parser
from lisse.training.loop import default_device
from reproductions.robust_methods import network
from reproductions.robust_parts import PIXELS, attacked_rows
from reproductions.runs import PICTURES

SHOWN_EPS, ROWS = 0.2, 500
RADII = torch.linspace(0, 0.3, 13)


def directions(model, x, y):
    """The label's lead over the runner-up as a function, its gradient, and two sets of signs."""
    rival = model(x).scatter(1, y[:, None], -torch.inf).argmax(1, keepdim=True)

    def lead(x):
        logits = model(x)
        return (logits.gather(1, y[:, None]) - logits.gather(1, rival))[:, 0]

    (gradient,) = torch.autograd.grad(lead(leaf := x.clone().requires_grad_()).sum(), leaf)
    chance = torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    return lead, gradient, {"random signs": chance.sign(), "chosen signs": -gradient.sign()}


def draw_digit(row, model, x, y):
    """The first image that the chosen signs turn into a confident mistake."""
    _, _, signs = directions(model, x, y)
    images = {"a test image": x} | {
        f"+ {SHOWN_EPS} × {name}": (x + SHOWN_EPS * sign).clamp(*PIXELS) for name, sign in signs.items()
    }
    with torch.no_grad():
        answers = [model(batch).softmax(1).max(1) for batch in images.values()]
    first = ((answers[-1].indices != y) & (answers[-1].values > 0.9)).nonzero()[0, 0]
    for axes, (title, batch), (shares, digits) in zip(row, images.items(), answers, strict=True):
        axes.imshow(batch[first, 0].numpy(), cmap="gray", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[], title=title, xlabel=f"read as {digits[first]}, at {shares[first]:.0%}")
        print(f"{title}: {(digits == y).double().mean():.1%} right")


def draw_leads(axes, name, model, x, y):
    lead, gradient, signs = directions(model, x, y)
    paths = {name: [(x + eps * sign).clamp(*PIXELS) for eps in RADII] for name, sign in signs.items()}
    with torch.no_grad():
        curves = {name: [lead(point).mean() for point in path] for name, path in paths.items()}
        tangent = [lead(x) + (gradient * (point - x)).sum((1, 2, 3)) for point in list(paths.values())[-1]]
    curves["chosen signs, if the network were linear"] = [values.mean() for values in tangent]
    for (label, curve), style in zip(curves.items(), ["C0", "C3", "C3:"], strict=True):
        axes.plot(RADII, curve, style, label=label)
        print(f"{name}, {label}: lead {curve[0]:.1f} at 0, {curve[4]:.1f} at 0.1, {curve[-1]:.1f} at 0.3")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(title=name, xlabel="eps")
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    data = load_mnist(options.data)
    x, y = attacked_rows(data, ROWS)
    data = data.to(default_device())  # checkpoints are keyed by the default device
    models = {f"{name} training": network(options.results, data, name).cpu() for name in ("plain", "PGD")}
    figure = Figure((8.5, 6.6), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[4, 5])
    draw_digit(top.subplots(1, 3), models["plain training"], x, y)
    panels = bottom.subplots(1, 2, sharey=True)
    for axes, (name, model) in zip(panels, models.items(), strict=True):
        draw_leads(axes, name, model, x, y)
    panels[0].set_ylabel("the label's logit minus the runner-up's")
    panels[1].legend(frameon=False, loc="lower left")
    figure.savefig(PICTURES / "near-linearity.png", dpi=90)
