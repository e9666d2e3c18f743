"""CIFAR-10 with 4,000 labels and SVHN with 1,000: the VAT paper's Conv-Large recipe. It needs a GPU."""

import torch
from torch.nn.functional import cross_entropy

import lisse
from experiments import images
from experiments.records import create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from lisse.training.optimizer import Adam
from lisse.training.schedules import linear_decay
from reproductions.colour import augmented, whitened
from reproductions.networks import conv_large
from reproductions.runs import Runs, outcome

RECIPES = {
    "cifar10": {"labels": 4000, "eps": 8.0, "steps": 200_000, "decay_from": 184 / 200, "flip": True},
    "svhn": {"labels": 1000, "eps": 3.5, "steps": 48_000, "decay_from": 32 / 48, "flip": False},
}
PAPER = {"cifar10": {"VAT": 11.36, "VAT+EntMin": 10.55}, "svhn": {"VAT": 5.42, "VAT+EntMin": 3.86}}


def load(name, folder):
    data = getattr(images, f"load_{name}")(folder).to(default_device())
    if name == "cifar10":
        return whitened(data, floor=0)
    return data._replace(x=data.x - 0.5, test_x=data.test_x - 0.5)


def run(data, checkpoint, name, method, steps, seed):
    torch.manual_seed(seed)
    model = conv_large(normalize_logits=name == "svhn").to(data.x.device, memory_format=torch.channels_last)
    recipe, optimizer = RECIPES[name], Adam(model.parameters())
    known, vat = data.draw_labels(recipe["labels"], seed), lisse.VATLoss(eps=recipe["eps"], xi=1e-6)

    def objective(model, progress):
        optimizer.beta1 = 0.9 if progress < recipe["decay_from"] else 0.5
        rows = known[draw_rows(known, 32)]
        x = augmented(data.x[torch.cat([rows, draw_rows(data.x, 128)])], flip=recipe["flip"])
        terms = {"labels": cross_entropy(model(x[:32]), data.y[rows]), "VAT": vat(model, x[32:])}
        if method == "VAT+EntMin":  # on copies of the statistics, which only the labeled pass may update
            statistics = {key: value.clone() for key, value in model.named_buffers()}
            terms["entropy"] = lisse.entropy(torch.func.functional_call(model, statistics, x[32:]))
        return terms

    history = train(
        model,
        objective,
        steps=steps,
        learning_rate=0.001,
        schedule=linear_decay(recipe["decay_from"]),
        seed=seed,
        optimizer=optimizer,
        capture=True,
        phases=[recipe["decay_from"]],
        checkpoint=checkpoint,
    )
    return outcome(model, data, history)


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("--steps", type=int, help="by default, the paper's")
    options = parser.parse_args()
    # The authors computed in float32. In TF32, VATLoss would lengthen their probe of 1e-6 far more.
    torch.backends.cudnn.allow_tf32 = False
    name, runs = options.name, Runs(options.results, "conv_large", __file__)
    data, steps = load(name, options.data), options.steps or RECIPES[name]["steps"]
    for method in PAPER[name]:
        runs.measure(run, data, name=name, method=method, steps=steps, seed=0)
    table = runs.frame().assign(paper=lambda t: [PAPER[n][m] for n, m in zip(t.name, t.method, strict=True)])
    print_table("Test error, %", table.set_index("name")[["method", "steps", "error", "paper"]], 2)
