"""A fast recipe for MNIST at L∞ 0.3, judged by `evaluate` and by AutoAttack (the `peers` extra)."""

import time

import torch
from torch import nn
from torch.nn.functional import softsign

import lisse
from experiments.images import load_mnist
from experiments.records import Records, create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from reproductions.peer_attacks import pyautoattack
from reproductions.robust_parts import PIXELS, attacked_rows, ramp, small_cnn
from reproductions.runs import Runs, accuracy, percent

EPS, TRAINING_EPS, RAMP_STEPS = 0.3, 0.33, 300
ATTACKED, PART = 1000, 250


class Contrast(nn.Module):
    """One S-curve for all pixels, whose steepness and centre are learned. Its slope is nowhere 0."""

    def __init__(self):
        super().__init__()
        self.log_gain, self.centre = nn.Parameter(torch.tensor(2.0)), nn.Parameter(torch.tensor(0.5))

    def forward(self, x):
        return (softsign((x - self.centre) * self.log_gain.exp()) + 1) / 2

    def reach(self, x, eps):
        """The middle and half-width of what each pixel can become. A search there meets no flat part."""
        low, high = (self((x + change).clamp(*PIXELS)) for change in (-eps, eps))
        return (low + high) / 2, (high - low) / 2


def trained(data, checkpoint, steps, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(curve := Contrast(), body := small_cnn()).to(data.x.device)
    pgd = lisse.PGDLoss(eps=1, steps=2)

    def objective(model, progress):
        rows = draw_rows(data.x, 64)
        middle, half = curve.reach(data.x[rows], TRAINING_EPS * ramp(progress, until=RAMP_STEPS / steps))

        def within_reach(shares):
            return body(middle + half * shares)

        return {"PGD": pgd(within_reach, torch.zeros_like(middle), data.y[rows])}

    settings = {"steps": steps, "learning_rate": 0.003, "average": 1 - 10 / steps, "seed": seed}
    return model, train(model, objective, **settings, checkpoint=checkpoint)


def timed(data, checkpoint, **key):
    model, history = trained(data, checkpoint, **key)
    return {
        "clean": accuracy(model, data.test_x, data.test_y),
        "seconds": round(history["cpu_seconds"][-1], 1),
        "gain": round(model[0].log_gain.exp().item(), 1),
    }


@torch.no_grad()
def behind_the_curve(model, x, y):
    middle, half = model[0].reach(x, EPS)
    return lisse.evaluate(model[1], (middle, y), eps=1, norm=lisse.Linf(scale=half)).robust


ATTACKS = {
    "AutoAttack": lambda model, x, y: pyautoattack(model, x, y, EPS),
    "evaluate": lambda model, x, y: lisse.evaluate(model, (x, y), eps=EPS, bounds=PIXELS).robust,
    "evaluate, behind the curve": behind_the_curve,
}


def attacked(data, checkpoint, attack, part, **key):
    model, _ = trained(data, checkpoint, **key)
    x, y = (values.split(PART)[part] for values in attacked_rows(data, ATTACKED))
    start = time.process_time()
    broken = (~ATTACKS[attack](model, x, y)).nonzero()[:, 0] + part * PART
    return {"broken": broken, "seconds": round(time.process_time() - start, 1)}


def table(runs, attacks):
    parts = attacks.frame().groupby(["steps", "seed", "attack"])["broken"]
    found = parts.sum()[parts.size() == ATTACKED // PART].unstack()
    found["worst of all"] = found.apply(lambda lists: list(set().union(*lists.dropna())), axis=1)
    shares = found.map(lambda rows: percent(1 - len(rows) / ATTACKED), na_action="ignore")
    return runs.frame().join(shares, on=["steps", "seed"]).set_index("steps")


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--parts", type=int, nargs="+", default=range(ATTACKED // PART))
    parser.add_argument("--attacks", nargs="*", choices=ATTACKS, default=list(ATTACKS))
    options = parser.parse_args()
    data = load_mnist(options.data).to(default_device())
    runs = Runs(options.results, "robust_mnist", __file__)
    attacks = Records(options.results, "robust_mnist_attacks", __file__)
    for key in ({"steps": options.steps, "seed": seed} for seed in options.seeds):
        runs.measure(timed, data, **key)
        for attack in options.attacks:
            for part in options.parts:
                attacks.measure(attacked, data, runs.checkpoint(**key), attack=attack, part=part, **key)
    if len(attacks.rows()) >= ATTACKED // PART:
        print_table("Accuracy, %", table(runs, attacks).astype(object).fillna(""))
