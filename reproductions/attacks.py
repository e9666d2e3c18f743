"""`evaluate` against AutoAttack, and `PGDLoss` against torchattacks' PGD, on robust_methods' networks."""

from itertools import product

import torch
import torchattacks

import lisse
from experiments.images import load_mnist
from experiments.records import Records, create_parser, get_results_directory, print_table
from experiments.timing import measure_peak_tensor_bytes, measure_time_and_memory, time_interleaved
from lisse.training.loop import default_device
from reproductions import peer_attacks
from reproductions.robust_methods import network
from reproductions.robust_parts import PIXELS, attacked_rows
from reproductions.runs import percent

PGD_ROUNDS = 12
# The network, eps and the number of images. At 0.15 a weak network keeps some rows, so attacks can differ.
CASES = [("PGD", 0.3, 200), ("plain", 0.15, 200), ("FGSM", 0.3, 200), ("FGSM", 0.15, 200), ("PGD", 0.3, 20)]


def evaluate(model, x, y, eps):
    return lisse.evaluate(model, (x, y), eps=eps, bounds=PIXELS).robust


ATTACKS = {
    "evaluate": evaluate,
    "torchattacks": peer_attacks.torchattacks_autoattack,
    "pyautoattack": peer_attacks.pyautoattack,
}


def measure_attack(data, training, eps, rows, attack):
    model, (x, y) = network(get_results_directory(__file__), data, training), attacked_rows(data, rows)
    robust, seconds, gigabytes = measure_time_and_memory(ATTACKS[attack], model, x, y, eps)
    return {
        "robust": percent(robust.double().mean()),
        "seconds": round(seconds, 1),
        "GB": gigabytes,
        "each row": "".join(map(str, robust.int().tolist())),
    }


def create_pgd_attacks(model, x, y):
    loss = lisse.PGDLoss(eps=0.3, steps=10, step_size=0.04, random_start=False, bounds=PIXELS)
    peer = torchattacks.PGD(model, 0.3, 0.04, 10, random_start=False)
    return {"lisse": lambda: x + loss.perturbation(model, x, y), "torchattacks": lambda: peer(x, y)}


def compute_identical_percentage(attacks):
    actual, expected = (attack() for attack in attacks.values())
    return percent(((actual - expected).abs() < 1e-6).flatten(1).all(1).double().mean())


def compare_pgd(data, training, rows):
    model, (x, y) = network(get_results_directory(__file__), data, training), attacked_rows(data, rows)
    attacks = create_pgd_attacks(model, x, y)
    seconds = time_interleaved(attacks, PGD_ROUNDS)
    lisse_bytes, peer_bytes = map(measure_peak_tensor_bytes, attacks.values())
    return {
        "speed": round((seconds["torchattacks"] / seconds["lisse"]).median(), 3),
        "memory": round(lisse_bytes / peer_bytes, 3),
        "same images, %": compute_identical_percentage(attacks),
        # In float32, the cross-entropy of a confident prediction loses the label's own part of its gradient.
        "in float64": compute_identical_percentage(create_pgd_attacks(model.double(), x.double(), y)),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--races", nargs="+", choices=["evaluate", "PGD"], default=["evaluate", "PGD"])
    options = parser.parse_args()
    data = load_mnist(options.data).to(default_device())
    if "evaluate" in options.races:
        records = Records(options.results, "evaluate_race", __file__)
        for (training, eps, rows), attack in product(CASES, ATTACKS):
            records.measure(measure_attack, data, training=training, eps=eps, rows=rows, attack=attack)
        table = records.frame()
        table["case"] = table.apply("{0.training}, eps {0.eps}, {0.rows} images".format, axis=1)
        table["cell"] = table.apply("{0.robust}%, {0.seconds} s, {0.GB} GB".format, axis=1)
        print_table(
            "Robust accuracy", table.pivot(index="case", columns="attack", values="cell")[list(ATTACKS)]
        )
    if "PGD" in options.races:
        records = Records(options.results, "pgd_race", __file__)
        for training, rows in product(["plain", "PGD"], [16, 200]):
            records.measure(compare_pgd, data, training=training, rows=rows)
        print_table("As multiples of torchattacks'", records.frame().set_index("training"), 2)
