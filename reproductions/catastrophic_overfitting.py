"""FGSM training at a growing radius, until it collapses, with and without the loop's guard."""

import torch

import lisse
from experiments.images import load_mnist
from experiments.records import Records, create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from reproductions.robust_parts import PIXELS, attacked_rows, ramp, small_cnn
from reproductions.runs import accuracy

EPS, LAST_EPS, STEPS = 0.2, 0.5, 1000


def run(data, guarded, seed):
    torch.manual_seed(seed)
    model, training = small_cnn().to(data.x.device), data.split_validation(64)
    fgsm = lisse.FGSMLoss(eps=LAST_EPS, bounds=PIXELS)
    pgd = lisse.PGDLoss(eps=EPS, steps=5, random_start=False, bounds=PIXELS)

    def objective(model, progress):
        rows, fgsm.eps = draw_rows(training.x, 64), LAST_EPS * ramp(progress, until=0.7)
        return {"FGSM": fgsm(model, training.x[rows], training.y[rows])}

    def score(model):
        return accuracy(model, training.test_x, training.test_y, pgd) / 100

    history = train(
        model, objective, steps=STEPS, learning_rate=0.003, seed=seed, score=score if guarded else None
    )
    x, y = attacked_rows(data, 500)
    return {
        "steps": history["step"][-1],
        "clean": accuracy(model, x, y),
        f"PGD-20 at {EPS}": accuracy(model, x, y, lisse.PGDLoss(eps=EPS, steps=20, bounds=PIXELS)),
        "scores": history.get("score"),
    }


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    records = Records(options.results, "catastrophic_overfitting", __file__)
    for guarded in (True, False):
        records.measure(run, load_mnist(options.data).to(default_device()), guarded=guarded, seed=0)
    print_table("Accuracy, %", records.frame().set_index("guarded").drop(columns="scores"))
