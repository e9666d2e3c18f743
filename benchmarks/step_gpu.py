"""A training step on a GPU: lisse's captured loop against textbook VAT, in a plain loop and like for like."""

from functools import partial

import torch

import lisse
from benchmarks.step_models import MODELS
from benchmarks.step_speed import EPS, XI, create_training_batch, model_and_batch, own_loop, plain_loop
from experiments.records import Records, create_parser, print_table
from experiments.textbook_vat import compute_textbook_vat
from experiments.timing import time_interleaved

STEP_COUNT, ROUND_COUNT = 150, 3
TERMS = {
    "textbook": partial(compute_textbook_vat, eps=EPS, xi=XI),
    "VATLoss": lisse.VATLoss(eps=EPS),
    "FastVATLoss": lisse.FastVATLoss(eps=EPS),
}
LOOPS = {"plain": plain_loop, "captured": partial(own_loop, capture=True)}


def measure_steps(model, steps):
    """Return the median milliseconds per step of each term in each loop. They include the capture."""
    network, x = model_and_batch(model)
    batch = create_training_batch(x)

    def create_runs(step_count):
        return {
            f"{term}, {loop}": partial(LOOPS[loop], network, lambda: batch, step_count, TERMS[term])
            for loop in LOOPS
            for term in TERMS
        }

    for warm_up in create_runs(4).values():
        warm_up()
    seconds = time_interleaved(create_runs(steps), ROUND_COUNT, warmup_count=0)
    return (1000 * seconds.median() / steps).round(3).to_dict()


if __name__ == "__main__":
    parser = create_parser(__doc__, __file__, takes_data=False)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA device. For the CPU, run benchmarks.step_speed.")
    records = Records(options.results, "step_gpu", __file__)
    for name in MODELS:
        records.measure(measure_steps, model=name, steps=STEP_COUNT)
    table = records.frame().set_index("model").drop(columns="steps")
    print_table("Milliseconds per step", table, 2)
    print_table(
        "Speed, as a multiple of the textbook's in a plain loop", table.rdiv(table.iloc[:, 0], axis=0), 2
    )
