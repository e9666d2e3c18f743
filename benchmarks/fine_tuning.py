"""Fine-tune e5-small-v2 on few labels: plainly, with unlabeled rows at eps = 0, and with Fast VAT."""

from copy import deepcopy
from functools import cache, partial
from itertools import product

import pandas as pd
import torch
from torch.nn.functional import cross_entropy

import lisse
from benchmarks import fine_tuning_data as texts
from benchmarks.fine_tuning_models import Classifier, WholeEncoder, load_encoder, split_encoder
from experiments.records import Records, create_parser, print_table
from lisse.training.batches import draw_rows
from lisse.training.loop import default_device, train
from lisse.training.schedules import linear_decay

MODEL = "intfloat/e5-small-v2"
DEFAULT_STEPS = {"top": 200, "all": 500}
DATA_SETS, LABEL_COUNTS = ["agnews_test", "sst2"], [40, 200]
SEEDS, TUNING_SEEDS = [0, 1, 2], [100, 101]
BATCH_SIZE, LABELED_BATCH_SIZE, WARMUP_FRACTION = 64, 8, 0.1
BALANCE_WEIGHT, VAT_WEIGHT = 2.0, 3.0
SETTINGS = ["rate", "head_rate", "logit_scale", "entropy_weight", "eps"]
TRIALS = [
    (3e-6, 1e-3, 10, 0.3, 0.1),
    (1e-5, 3e-3, 5, 1.0, 0.1),
    (1e-5, 1e-2, 10, 0.3, 0.2),
    (3e-5, 1e-2, 5, 1.0, 0.15),
    (3e-5, 1e-2, 10, 1.0, 0.2),
    (1e-4, 3e-3, 10, 0.3, 0.15),
]
#: Every method gets the same trials, with these settings switched off.
METHODS = {"plain": {"entropy_weight": 0.0, "eps": 0.0}, "eps = 0": {"eps": 0.0}, "Fast VAT": {}}
ABLATION = "Fast VAT's settings at eps = 0"


@torch.no_grad()
def predict_rows(model, split):
    batches = split.iterate_by_length(BATCH_SIZE)
    return torch.cat([model(**split.get_batch(indices)) for indices in batches])[torch.cat(batches).argsort()]


def load_data(directory, cache_directory, data_set, model_name, layers, pool_size):
    """Return the pretrained part that is trained, the splits that it takes, and its output for the pool."""
    frames = texts.read_frames(directory, data_set, pool_size)
    splits = {name: texts.tokenize_frame(frame, model_name) for name, frame in frames.items()}
    if layers == "top":
        splits = {name: texts.load_activations(splits[name], model_name, cache_directory) for name in splits}
    device = default_device()
    splits = {name: texts.Split(*(part.to(device) for part in split)) for name, split in splits.items()}
    encoder = (split_encoder if layers == "top" else WholeEncoder)(load_encoder(model_name)).eval().to(device)
    return encoder, splits, predict_rows(encoder, splits["pool"])


def create_objective(pool, labeled_indices, entropy_weight, eps):
    vat = lisse.FastVATLoss(eps=eps)

    def compute_terms(model, progress):
        indices = labeled_indices[draw_rows(labeled_indices, LABELED_BATCH_SIZE)]
        labels = pool.labels[indices]
        if not entropy_weight:
            return {"labels": cross_entropy(model(**pool.get_batch(indices)), labels)}
        indices = torch.cat([indices, draw_rows(pool.labels, BATCH_SIZE - LABELED_BATCH_SIZE)])
        embeddings = model.embed(**pool.get_batch(indices))
        logits = model.classify(embeddings)
        terms = {
            "labels": cross_entropy(logits[:LABELED_BATCH_SIZE], labels),
            "entropy": entropy_weight * lisse.entropy(logits[LABELED_BATCH_SIZE:]),
            "balance": BALANCE_WEIGHT * lisse.class_balance(logits[LABELED_BATCH_SIZE:]),
        }
        if eps:
            # r moves the embedding, so only the head runs again. The term still trains the encoder.
            terms["vat"] = VAT_WEIGHT * vat(model.classify, embeddings, clean=logits)
        return terms

    return compute_terms


def fine_tune(load, *, data_set, model_name, layers, pool_size, steps, label_count, method, seed, **settings):
    """Return the error on the validation rows for a tuning seed, and otherwise on the test rows."""
    encoder, splits, embeddings = load(data_set, model_name, layers, pool_size)
    pool, scored = splits["pool"], splits["validation" if seed in TUNING_SEEDS else "test"]
    indices = texts.draw_labeled_indices(pool.labels.cpu(), label_count, seed)
    indices = torch.tensor(indices, device=embeddings.device)
    model = Classifier(
        deepcopy(encoder),
        embeddings,
        indices,
        pool.labels[indices],
        logit_scale=settings["logit_scale"],
        head_rate_factor=settings["head_rate"] / settings["rate"],
    )
    train(
        model,
        create_objective(pool, indices, settings["entropy_weight"], settings["eps"]),
        steps=steps,
        learning_rate=settings["rate"],
        schedule=lambda progress: min((progress + 1 / steps) / WARMUP_FRACTION, linear_decay()(progress)),
        seed=seed,
    )
    is_wrong = predict_rows(model, scored).argmax(1) != scored.labels
    return {"error": round(100 * is_wrong.float().mean().item(), 2)}


def measure_method(load, trials, records, method, setup):
    """Tune `method` on the validation rows, and score its best settings."""
    choices = [dict(zip(SETTINGS, trial, strict=True)) | METHODS[method] for trial in TRIALS]
    settings = trials.choose(fine_tune, load, choices, TUNING_SEEDS, **setup, method=method)
    runs = {method: settings} | ({ABLATION: settings | {"eps": 0.0}} if settings["eps"] else {})
    for name, seed in product(runs, SEEDS):
        records.measure(fine_tune, load, **setup, method=name, seed=seed, **runs[name])


def summarize_runs(rows):
    runs = pd.DataFrame(rows).rename(columns={"label_count": "labels"})
    table = runs.groupby(["data_set", "labels", "method"], sort=False).error.agg(
        **{"error, %": "mean", "each seed": lambda errors: " ".join(f"{error:.1f}" for error in errors)}
    )
    vat_errors = table["error, %"].xs("Fast VAT", level="method").reindex(table.index.droplevel("method"))
    table["errors that Fast VAT removes, %"] = 100 * (1 - vat_errors.to_numpy() / table["error, %"])
    return table.reset_index().set_index("data_set")


def main(arguments=None):
    parser = create_parser(__doc__, __file__, takes_data=False)
    parser.add_argument("--data", required=True, help="a directory with text/NAME.csv.gz")
    parser.add_argument("--sets", nargs="+", default=DATA_SETS)
    parser.add_argument("--labels", nargs="+", type=int, default=LABEL_COUNTS)
    parser.add_argument("--model", default=MODEL, help="a BERT encoder's name or directory")
    parser.add_argument("--pool-size", type=int, default=texts.POOL_SIZE, help="the training rows")
    parser.add_argument("--steps", type=int, help=f"by default, by --layers: {DEFAULT_STEPS}")
    parser.add_argument(
        "--layers",
        choices=DEFAULT_STEPS,
        default="top" if default_device().type == "cpu" else "all",
        help="what is trained; by default the top layer on a CPU, and all layers on a GPU",
    )
    options = parser.parse_args(arguments)
    load = cache(partial(load_data, options.data, options.results / "checkpoints" / "activations"))
    trials = Records(options.results, "fine_tuning_tuning", __file__)
    records = Records(options.results, "fine_tuning", __file__, tuned_fields=SETTINGS)
    shared = {
        "model_name": options.model,
        "layers": options.layers,
        "pool_size": options.pool_size,
        "steps": options.steps or DEFAULT_STEPS[options.layers],
    }
    for data_set, label_count, method in product(options.sets, options.labels, METHODS):
        setup = shared | {"data_set": data_set, "label_count": label_count}
        measure_method(load, trials, records, method, setup)
    print_table(f"Layers trained: {options.layers}", summarize_runs(records.rows(**shared)))


if __name__ == "__main__":
    main()
