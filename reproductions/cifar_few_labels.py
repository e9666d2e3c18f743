"""CIFAR-10 with 4,000 labels, from scratch, in minutes. It needs a GPU.

The objective is that of `reproductions.consistency`. `--eps 0` gives the recipe without the perturbation.
"""

from functools import partial

import torch

from experiments.images import load_cifar10
from experiments.records import Records, create_parser, print_table
from lisse.training.loop import default_device
from reproductions import consistency, fast_training
from reproductions.colour import augment_strongly, augmented
from reproductions.networks import create_patch_whitening, create_pooling_network
from reproductions.runs import error

WIDTHS = (128, 256, 512)
BATCH_SIZES = {"consistency": (128, 896), "supervised": (128, 0)}


def run(data, method, eps, rate, steps, seed=0):
    torch.manual_seed(seed)
    whitening = create_patch_whitening(data.x[:5000])
    model = create_pooling_network(whitening.out_channels, WIDTHS).to(data.x.device)
    objective = consistency.create_objective(
        data,
        weak_view=lambda x: whitening(augmented(x, flip=True)),
        strong_view=lambda x: whitening(augment_strongly(x)),
        batch_sizes=BATCH_SIZES[method],
        eps=eps,
        seed=seed,
    )
    objective, phases = fast_training.autocast(data.x.device)(objective), [consistency.SUPERVISED_FRACTION]
    seconds = fast_training.train_network(model, objective, steps, rate, seed, phases=phases)
    classifier = torch.nn.Sequential(whitening, model)
    torch.optim.swa_utils.update_bn(data.x[:10_000].split(1000), classifier)
    return {"error": error(classifier.eval(), data), "seconds": seconds}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--method", choices=BATCH_SIZES, default="consistency")
    parser.add_argument("--eps", type=float, default=2.0, help="in the units of the whitened patches")
    parser.add_argument("--rate", type=float, default=0.04)
    parser.add_argument(
        "--seconds", type=float, default=60, help="of training, which sets the number of steps"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--trials", action="store_true", help="score on held-out training rows")
    options = parser.parse_args()
    data = load_cifar10(options.data).to(default_device())
    records = Records(options.results, "cifar_few_labels" + "_trials" * options.trials, __file__)
    data = data.split_validation(5000) if options.trials else data
    paces = Records(options.results, "cifar_few_labels_pace", __file__)
    eps = 0.0 if options.method == "supervised" else options.eps
    key = {"method": options.method, "eps": eps, "rate": options.rate}
    steps = fast_training.fit_step_count(paces, partial(run, data), options.seconds, **key)
    for seed in options.seeds:
        records.measure(run, data, **key, steps=steps, seed=seed)
    print_table("Error, %", records.frame().set_index("method"), 2)
