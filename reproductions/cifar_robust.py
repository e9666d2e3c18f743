"""CIFAR-10 at L∞ 8/255 in minutes: ResNet-18, no extra data, then `evaluate` against AutoAttack. Needs a GPU.

With `--beta 0` it is PGD training. Otherwise the loss is that of TRADES, at PGD's perturbation.
A `--gamma` above 0 takes either loss at adversarially perturbed weights (AWP).
"""

from functools import partial

import torch
from safetensors.torch import load_file, save
from torch.nn.functional import cross_entropy, kl_div

import lisse
from experiments.images import load_cifar10
from experiments.records import Records, create_parser, print_table
from experiments.timing import measure_time
from lisse.io.atomic import write_atomically
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device
from reproductions import fast_training, peer_attacks
from reproductions.colour import augmented
from reproductions.networks import create_resnet18
from reproductions.robust_parts import PIXELS, attacked_rows
from reproductions.runs import Runs, accuracy, percent

RADII = {"linf": 8 / 255, "l2": 0.5}
BATCH_SIZE, SEARCH_STEPS, TRIAL_EFFORT = 512, 2, 0.1


def run(data, checkpoint, beta, gamma, rate, steps, seed):
    """Train a network, and save its weights to `checkpoint`."""
    torch.manual_seed(seed)
    model, eps = create_resnet18().to(data.x.device), RADII["linf"]
    pgd = lisse.PGDLoss(eps=eps, steps=SEARCH_STEPS, step_size=1.5 * eps / SEARCH_STEPS, bounds=PIXELS)

    def compute_trades_loss(logits, y):
        """`logits` are those of the clean rows, then those of the perturbed ones."""
        log_p, log_q = logits.log_softmax(1).chunk(2)
        return cross_entropy(log_p, y) + beta * kl_div(log_q, log_p, reduction="batchmean", log_target=True)

    awp = lisse.AWPLoss(gamma=gamma, **({"criterion": compute_trades_loss} if beta else {"inner": pgd}))

    @fast_training.autocast(data.x.device)
    def objective(model, progress):
        rows = draw_rows(data.x, BATCH_SIZE)
        x, y = augmented(data.x[rows], flip=True, shift=4), data.y[rows]
        if not beta:
            return {"PGD": (awp if gamma else pgd)(model, x, y)}
        both = torch.cat([x, x + pgd.perturbation(model, x, y)])
        return {"TRADES": awp(model, both, y) if gamma else compute_trades_loss(model(both), y)}

    seconds = fast_training.train_network(model, objective, steps, rate, seed)
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(
        checkpoint, save({name: value.contiguous() for name, value in model.state_dict().items()})
    )
    return {"clean": accuracy(model, data.test_x, data.test_y), "seconds": seconds}


def run_evaluate(model, x, y, eps, norm, batch_size, effort=1.0):
    settings = {"eps": eps, "norm": norm, "bounds": PIXELS, "batch_size": batch_size, "effort": effort}
    return lisse.evaluate(model, (x, y), **settings).robust


ATTACKS = {
    "evaluate": run_evaluate,
    "AutoAttack": peer_attacks.pyautoattack,
    "brief": lambda *arguments: run_evaluate(*arguments, effort=TRIAL_EFFORT),
}


def measure_attack(data, checkpoint, attack, norm, rows, **_):
    model = create_resnet18().to(data.x.device, memory_format=torch.channels_last).eval()
    model.load_state_dict(load_file(checkpoint))
    x, y = attacked_rows(data, rows)
    robust, seconds = measure_time(
        ATTACKS[attack], model.requires_grad_(False), x, y, RADII[norm], norm, 1000
    )
    return {"robust": percent(robust.cpu().double().mean()), "attack seconds": round(seconds, 1)}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--beta", type=float, default=6.0)
    parser.add_argument("--gamma", type=float, default=0.0, help="of AWP, such as 0.005")
    parser.add_argument("--rate", type=float, default=0.04)
    parser.add_argument(
        "--seconds", type=float, default=180, help="of training, which sets the number of steps"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--attacks", nargs="+", choices=ATTACKS, default=["evaluate", "AutoAttack"])
    parser.add_argument("--norms", nargs="+", choices=RADII, default=list(RADII))
    parser.add_argument("--rows", type=int, default=1000, help="how many images are attacked")
    parser.add_argument("--trials", action="store_true", help="score on held-out training rows")
    options = parser.parse_args()
    data, name = load_cifar10(options.data).to(default_device()), "cifar_robust" + "_trials" * options.trials
    data = data.split_validation(5000) if options.trials else data
    runs, attacks = (
        Runs(options.results, name, __file__),
        Records(options.results, f"{name}_attacks", __file__),
    )
    key = {"beta": options.beta, "gamma": options.gamma, "rate": options.rate, "seed": options.seed}
    paces = Runs(options.results, "cifar_robust_pace", __file__)
    key["steps"] = fast_training.fit_step_count(paces, partial(run, data), options.seconds, **key)
    runs.measure(run, data, **key)

    def attack_network(**attack_key):
        if not (checkpoint := runs.checkpoint(**key)).exists():  # a record may come without its weights
            run(data, checkpoint, **key)
        return measure_attack(data, checkpoint, **attack_key)

    for norm in options.norms:
        for attack in options.attacks:
            attacks.measure(attack_network, attack=attack, norm=norm, rows=options.rows, **key)
    print_table("Accuracy, %", runs.frame().merge(attacks.frame()).set_index("attack"), 2)
