"""How soon can permutation-invariant MNIST be learned from 100 labels? Our recipe against textbook VAT.

Both get the same features. Every time includes the work on the features.
"""

import time
from itertools import product

import torch
from torch.nn.functional import cross_entropy, normalize

import lisse
from experiments.images import load_mnist
from experiments.records import Records, create_parser, print_table
from experiments.textbook_vat import compute_textbook_vat
from lisse.geometry import compute_principal_components, find_nearest_neighbors
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from lisse.training.tangents import Tangents, TangentScales, learn_tangents
from reproductions import mnist_few_labels as paper
from reproductions.networks import perceptron
from reproductions.runs import Runs, error

LENGTH, LABELED, UNLABELED, TEMPERATURE, SEEDS = 9.2, 32, 448, 0.5, range(5)
LABEL_WEIGHT = 0.4  # less learns sooner, but at 0.1 the classes collapse


def sizes(steps):
    """The network's, from principal components to classes. Short runs are better spent on a small one."""
    return (64, 256, 128, 10) if steps < 700 else (96, 256 if steps < 4000 else 512, 256, 10)


def features(data, components):
    """Rows of one length, on their first principal axes."""
    axes = compute_principal_components(normalize(data.x[:20_000]), components)[1]
    x, test_x = (LENGTH * (part @ axes) / part.norm(dim=1, keepdim=True) for part in (data.x, data.test_x))
    return data._replace(x=x - x.mean(0), test_x=test_x - x.mean(0))


def find_cosine_neighbors(x, query_count):
    """Return the indices of the 5 nearest other rows for each of the first `query_count` rows."""
    directions = normalize(x[:, :50])  # the leading principal components
    return find_nearest_neighbors(directions[:query_count], directions, 1 + 5)[1][:, 1:]


def ours(data, known, steps, seed, eps, along):
    """Fast VAT's step, and another along the data's tangents. Only the perturbed pass trains the weights."""
    width, lessons = data.x.shape[1], min(400, steps // 5)
    tangents = Tangents(width, width // 8, TangentScales()).to(data.x)
    near = find_cosine_neighbors(data.x, 60 * lessons)
    learn_tangents(tangents, data.x, near, steps=lessons, learning_rate=0.004, seed=seed)
    vat = lisse.FastVATLoss(eps=eps)

    def objective(model, progress):
        rows = known[draw_rows(known, LABELED)]
        x = data.x[torch.cat([rows, draw_rows(data.x, UNLABELED)])]
        clean = model(x.requires_grad_())
        r = vat.perturbation(model, x, clean=clean)
        logits = model(x.detach() + r + along * tangents.compute_step(x, r))
        return {
            "labels": LABEL_WEIGHT * cross_entropy(logits[:LABELED], data.y[rows]),
            "consistency": cross_entropy(logits, (clean.detach() / TEMPERATURE).softmax(1)),
            "balance": lisse.class_balance(logits[LABELED:]),
        }

    return objective


def textbook(data, known, steps, seed, eps, xi):
    def objective(model, progress):
        rows = known[draw_rows(known, paper.LABELED)]
        term = compute_textbook_vat(
            model, data.x[draw_rows(data.x, paper.UNLABELED)], eps, xi
        )  # zeroes .grad
        return {"labels": cross_entropy(model(data.x[rows]), data.y[rows]), "VAT": term}

    return objective


def grid(**choices):
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


METHODS = {"lisse": ours, "textbook": textbook}
# For each number of steps, the settings that are tried on held-out training rows.
BUDGETS = {
    "lisse": {
        580: grid(eps=[0.8, 1.0], along=[1.0, 1.3], rate=[0.01, 0.02]),
        700: grid(eps=[0.8, 1.0], along=[1.0, 1.3], rate=[0.01, 0.02]),
        1000: grid(eps=[0.8, 1.0], along=[1.2], rate=[0.01]),
        4600: grid(eps=[0.9, 1.2], along=[1.4], rate=[0.006]),
    },
    "textbook": {
        1500: grid(eps=[1.6, 2.0], xi=[14.0, 20.0], rate=[0.0025, 0.005]),
        2800: grid(eps=[1.6, 2.0], xi=[20.0], rate=[0.005]),
        3900: grid(eps=[1.6], xi=[14.0, 20.0], rate=[0.005]),
    },
}
# The textbook collapses on some label draws, which a trial on a single one would not show.
TRIAL_SEEDS = {"lisse": [1000], "textbook": [1000, 1001, 1002]}


def run(data, checkpoint, method, steps, seed, rate, **settings):
    torch.manual_seed(seed)
    start = time.process_time()
    data, known = features(data, sizes(steps)[0]), data.draw_labels(100, seed)
    objective = METHODS[method](data, known, steps, seed, **settings)
    model, prepared = perceptron(sizes(steps)).to(data.x.device), time.process_time()
    history = train(model, objective, steps=steps, learning_rate=rate, seed=seed, checkpoint=checkpoint)
    torch.optim.swa_utils.update_bn([data.x[:5000]], model)
    seconds = prepared - start + history["cpu_seconds"][-1]
    return {"error": error(model, data), "cpu_seconds": round(seconds, 1)}


def paper_time(data, timed_steps):
    """The paper's recipe in a plain loop with textbook VAT, extrapolated to its full length."""
    model = perceptron(noise=paper.NOISE).to(data.x.device)
    objective = textbook(data, data.draw_labels(100, 0), timed_steps, 0, eps=5.0, xi=1e-6)
    optimizer, start = torch.optim.Adam(model.parameters()), time.process_time()
    for _ in range(timed_steps):
        sum(objective(model, 0).values()).backward()
        optimizer.step()
    return {"cpu_seconds": round((time.process_time() - start) * paper.FULL_LENGTH / timed_steps)}


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    data = load_mnist(options.data).flat().to(default_device())
    trials = Runs(options.results, "mnist_record_trials", __file__)
    runs = Runs(options.results, "mnist_record", __file__, tuned_fields=["eps", "along", "xi", "rate"])
    theirs = Records(options.results, "mnist_record_paper", __file__).measure(
        paper_time, data, timed_steps=200
    )
    for method in options.methods:
        for steps, choices in BUDGETS[method].items():
            key = {"method": method, "steps": steps}
            settings = trials.choose(run, data.split_validation(), choices, TRIAL_SEEDS[method], **key)
            for seed in SEEDS:
                runs.measure(run, data, **key, seed=seed, **settings)
    groups = runs.frame().groupby(["method", "steps"])
    table = groups[["error", "cpu_seconds"]].mean().assign(draws=groups["error"].agg(list))
    table["times sooner than the paper"] = theirs["cpu_seconds"] / table["cpu_seconds"]
    print_table("Test error, %", table.reset_index("steps"), 2)
