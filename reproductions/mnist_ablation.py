"""MNIST with 100 labels: what the noise, the probe's length and batch norm's statistics each contribute.

It runs the recipe of `mnist_few_labels` at the paper's eps, by default narrower and shorter to suit a CPU.
"""

import torch

from experiments.images import load_mnist
from experiments.records import create_parser, print_table
from experiments.textbook_vat import compute_textbook_vat
from lisse.training.batches import RowGroups
from lisse.training.loop import default_device, seeded
from reproductions import mnist_few_labels, side_by_side
from reproductions.runs import Runs

EPS, XI, LABEL_COUNT = 5.0, 1e-6, 100
VARIANTS = ["shared, raw xi", "shared", "fresh"]


class SharedNoise(torch.nn.Module):
    """Runs `model` with the same noise sample in every pass."""

    def __init__(self, model):
        super().__init__()
        self.model, self.seed = model, int(torch.randint(2**31, ()))

    def forward(self, x):
        with seeded(self.seed, x.device):
            return self.model(x)


def compute_raw_xi_term(model, x):
    """VAT with shared noise at exactly `XI`, which `VATLoss` would raise above the rounding error."""
    return compute_textbook_vat(SharedNoise(model), x, eps=EPS, xi=XI)


def run(data, checkpoint, variant, draw, width_factor, steps):
    torch.manual_seed(draw)
    model = side_by_side.create_network(data, 1, mnist_few_labels.NOISE, width_factor)
    labeled_rows = RowGroups([data.draw_labels(LABEL_COUNT, draw)])
    if variant == "shared, raw xi":
        term = compute_raw_xi_term
    else:
        term = mnist_few_labels.create_term("VAT", variant, [EPS], data.x.device)
    mnist_few_labels.train_members(model, data, labeled_rows, term, steps, draw, checkpoint, capture=False)
    errors = mnist_few_labels.compute_errors_by_statistics(model, data, labeled_rows)
    return {statistics: error for statistics, (error,) in errors.items()}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--draws", nargs="+", type=int, default=[0], help="seeds of the label draw")
    parser.add_argument("--width-factor", type=float, default=0.5, help="multiplies the hidden layers' sizes")
    parser.add_argument("--steps", type=int, default=7000)
    options = parser.parse_args()
    data = load_mnist(options.data).flat().to(default_device())
    runs = Runs(options.results, "mnist_ablation", __file__)
    key = {"width_factor": options.width_factor, "steps": options.steps}
    for draw in options.draws:
        for variant in options.variants:
            runs.measure(run, data, variant=variant, draw=draw, **key)
    print_table("Test error, %, by the source of statistics", runs.frame().set_index("variant"), 2)
