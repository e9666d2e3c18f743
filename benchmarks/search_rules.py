"""Which probe length and which rival train best? One plain network per label draw, with no class prior.

This picks defaults, so it sees only the tuning rows.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

import lisse
from benchmarks import datasets
from experiments.records import Records, create_parser, print_table
from lisse.core.heads import OutputGradient
from lisse.preprocessing.preprocessor import Preprocessor
from lisse.training.batches import RowGroups, draw_rows
from lisse.training.loop import seeded, train
from lisse.training.networks import BatchedMLPEnsemble

SETS = ["pendigits", "optdigits", "usps", "mnist", "drybean", "spambase"]
DRAWS, MOST_ROWS, STEPS, LABELED, UNLABELED = 3, 10_000, 800, 32, 128


@dataclass(frozen=True)
class ProbableRival(lisse.Categorical):
    def draw_target_class_gradient(self, scores, noise):
        top = scores.argmax(-1, keepdim=True)
        gumbel = -noise.draw(torch.rand, scores.shape, scores).log().neg().log()
        rival = (scores + gumbel).scatter(-1, top, -torch.inf).argmax(-1, keepdim=True)
        return OutputGradient(torch.zeros_like(scores).scatter_(-1, rival, 1).scatter_(-1, top, -1))


RULES = {
    "no term": lambda eps: None,
    "RPT": lambda eps: lisse.RPTLoss(eps=eps),
    "VAT, xi = eps / 100": lambda eps: lisse.VATLoss(eps=eps, xi=eps / 100),
    "VAT, xi = eps": lambda eps: lisse.VATLoss(eps=eps, xi=eps),
    "VAT, xi = 10": lambda eps: lisse.VATLoss(eps=eps, xi=10.0),
    "VAT, default xi": lambda eps: lisse.VATLoss(eps=eps),
    "Fast VAT, probable rival": lambda eps: lisse.FastVATLoss(eps=eps, head=ProbableRival()),
    "Fast VAT, uniform rival (default)": lambda eps: lisse.FastVATLoss(eps=eps),
}


def errors(folder, table, rule):
    data = datasets.mnist(folder) if table == "mnist" else datasets.table(table, folder)
    rows = min(data.split, MOST_ROWS)
    data = datasets.Table(data.X[:rows], data.y[:rows], rows)
    parsed, indices = datasets.parse_features(data.X), np.arange(rows)
    features = Preprocessor.fit(parsed, indices, linear_range=1).transform(parsed, indices)
    x, y = torch.tensor(features).float().contiguous(), torch.tensor(data.y)
    draws = [
        datasets.draw_labels(data, datasets.label_count(data.y), 1000 + d, balanced=False)
        for d in range(DRAWS)
    ]
    labeled, term = (
        RowGroups([torch.tensor(draw) for draw in draws]),
        RULES[rule](lisse.suggest_eps(x, fraction=0.3)),
    )

    def objective(network, progress):
        known = labeled.draw(LABELED)
        batch = x[torch.cat([known, draw_rows(x, DRAWS, UNLABELED)], 1).flatten()].requires_grad_()
        output = network(batch)
        on_known = output.unflatten(0, (DRAWS, -1))[:, :LABELED].flatten(0, 1)
        terms = {"labels": functional.cross_entropy(on_known, y[known].flatten())}
        return terms | ({"term": term(network, batch, clean=output)} if term else {})

    with seeded(0, x.device):
        network = BatchedMLPEnsemble(DRAWS, [x.shape[1], 128, 128], [int(y.max()) + 1])
    train(network, objective, steps=STEPS, learning_rate=0.01, seed=1)
    with torch.no_grad():
        wrong = (network(x.repeat(DRAWS, 1)).argmax(1).view(DRAWS, -1) != y).numpy()
    return {
        "errors": [
            round(100 * np.delete(row, draw).mean(), 2) for row, draw in zip(wrong, draws, strict=True)
        ]
    }


if __name__ == "__main__":
    options = create_parser(__doc__, __file__).parse_args()
    records = Records(options.results, "search_rules", __file__, device="cpu")
    for name in SETS:
        for rule in RULES:
            records.measure(errors, options.data, table=name, rule=rule)
    frame = records.frame()
    means = frame.assign(error=frame["errors"].map(np.mean)).pivot_table("error", "rule", "table", sort=False)
    print_table("Error, %", means.assign(**{"geometric mean": np.exp(np.log(means).mean(axis=1))}))
