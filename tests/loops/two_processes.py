"""Run under torchrun: train through each wrapper, and write down how it compares with one process."""

import json
import sys
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from itertools import product
from pathlib import Path

import torch
from loops.cases import (
    PRESETS,
    SITES,
    Net,
    accumulating,
    make_batch,
    make_loss,
    make_net,
    reusing_clean,
    term_first,
    usual,
)
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

import lisse

RANKS, UPDATES = 2, 3
WEIGHT_PRESETS = ["AWP-PGD", "AWP-VAT"]
DEVICE = "cuda" if torch.cuda.device_count() >= RANKS else "cpu"


class Branching(Net):
    """One layer never runs, and another only where the caller asks for it."""

    def __init__(self, *layers):
        super().__init__(*layers)
        self.never, self.sometimes = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x, longer=False):
        return self.sometimes(super().forward(x)) if longer else super().forward(x)


def longer_clean_pass(model, loss_fn, x, y):
    (cross_entropy(model(x, longer=True), y) + loss_fn(model, x, y)).backward()


def through_function(model, loss_fn, x, y):
    usual(lambda x: 2 * model(x), loss_fn, x, y)


def branching_apart(model, loss_fn, x, y):
    """Passes that use different parameters each need a backward of their own."""
    with model.no_sync() if isinstance(model, DistributedDataParallel) else nullcontext():
        cross_entropy(model(x, longer=True), y).backward()
    loss_fn(model, x, y).backward()


def in_eval_mode(model, loss_fn, x, y):
    usual(model.eval(), loss_fn, x, y)


def checked_first(model, loss_fn, x, y):
    weights = list(model.parameters())
    problems = lisse.check(model, x, loss_fn, y)
    assert not {"error", "no_weight_gradient"} & {problem.kind for problem in problems}, problems
    assert all(now is before for now, before in zip(model.parameters(), weights, strict=True))
    with torch.no_grad():
        loss_fn(model, x, y)
    loss_fn.perturbation(model, x, y)
    usual(model, loss_fn, x, y)


def sharded(net):
    mesh = init_device_mesh(DEVICE, (RANKS,))
    for module in (net.block, net):
        fully_shard(module, mesh=mesh)
    return net


WRAPPERS = {
    "default": DistributedDataParallel,
    "static_graph": partial(DistributedDataParallel, static_graph=True),
    "find_unused": partial(DistributedDataParallel, find_unused_parameters=True),
    "fsdp": sharded,
}
compiled = partial(torch.compile, backend="aot_eager")

# Fast VAT redoes a clean pass that it cannot revisit, with a new dropout mask, so that case has no dropout.
USES = {
    "usual": {},
    "reusing_clean": {"step": reusing_clean, "noisy": False},
    "accumulating": {"step": accumulating},
    "checked_first": {"step": checked_first},
    "checkpointed_layer": {"site": "layer", "through": partial(checkpoint, use_reentrant=False)},
    "no_sync": {"parts": 2},
    "no_sync_accumulating": {"parts": 2, "step": accumulating},
}
CASES = {
    f"{wrapper}-{use}": {"wrap": WRAPPERS[wrapper], **USES[use]}
    for wrapper, use in product(WRAPPERS, USES)
    if not (wrapper == "static_graph" and "no_sync" in use)  # torch itself fails there
}
CASES |= {
    "default-term_first": {"wrap": DistributedDataParallel, "step": term_first},
    "default-function": {"wrap": DistributedDataParallel, "step": through_function},
    "default-frozen_statistics": {"wrap": DistributedDataParallel, "step": in_eval_mode},
    "find_unused-branch": {"wrap": WRAPPERS["find_unused"], "kind": Branching, "step": branching_apart},
    "static_graph-branch": {"wrap": WRAPPERS["static_graph"], "kind": Branching, "step": longer_clean_pass},
    "bucket_view-accumulating": {
        "wrap": partial(DistributedDataParallel, gradient_as_bucket_view=True),
        "step": accumulating,
    },
    "compiled-inside": {"wrap": lambda net: DistributedDataParallel(compiled(net))},
    "compiled-outside": {"wrap": lambda net: compiled(DistributedDataParallel(net))},
}
if DEVICE == "cuda":
    CASES["sync_batch_norm"] = {"wrap": DistributedDataParallel, "shares_statistics": True}


@contextmanager
def without_sync(model):
    if isinstance(model, DistributedDataParallel):
        with model.no_sync():
            yield
    else:
        model.set_requires_gradient_sync(False)
        yield
        model.set_requires_gradient_sync(True)


def difference(found, expected):
    if isinstance(found, DTensor):
        return found.to_local() - expected.chunk(RANKS)[distributed.get_rank()]
    return found - expected


def compare(preset, wrap, step=usual, site="input", parts=1, shares_statistics=False, **options):
    """The largest error of any gradient over a few updates, and the all-reduces of each update."""
    loss_fn = make_loss(preset, at=SITES[site])
    alone, net = make_net(DEVICE, **options), make_net(DEVICE, **options)
    if shares_statistics:
        alone, net = (nn.SyncBatchNorm.convert_sync_batchnorm(each) for each in (alone, net))
    model, all_reduces, errors = wrap(net), [], []

    def count(group, bucket):
        all_reduces[-1] += 1
        return allreduce_hook(group, bucket)

    if hasattr(model, "register_comm_hook"):
        model.register_comm_hook(None, count)

    def run(model, *place):
        torch.manual_seed(seed := hash(place) % 2**31)
        step(model, loss_fn, *make_batch(seed, DEVICE))

    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (alone, net)]
    for update in range(UPDATES):
        all_reduces.append(0)
        for part in range(parts):
            with without_sync(model) if part < parts - 1 else nullcontext():
                run(model, update, part, distributed.get_rank())
            # Shared statistics tie the ranks together, so there the gradients are averaged by hand.
            for rank in [distributed.get_rank()] if shares_statistics else range(RANKS):
                run(alone, update, part, rank)
        for expected, found in zip(alone.parameters(), net.parameters(), strict=True):
            assert (expected.grad is None) == (found.grad is None)
            if expected.grad is not None:
                if shares_statistics:
                    distributed.all_reduce(expected.grad)
                errors.append(difference(found.grad, expected.grad.div_(RANKS)).abs().max())
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return {"error": float(torch.stack(errors).max()), "all_reduces": all_reduces}


def train_auto_radius(wrap):
    """Return the state after each call. The second process's last batch has a single row."""
    loss_fn, model, states = make_loss("VAT", eps="auto"), wrap(make_net(DEVICE, noisy=False)), []
    rank = distributed.get_rank()
    for update, row_count in enumerate([8, 8, 1 if rank else 8]):
        usual(model, loss_fn, *make_batch(RANKS * update + rank, DEVICE, rows=row_count))
        states.append(next(loss_fn.buffers()).item())
    return states


def main(folder):
    distributed.init_process_group("nccl" if DEVICE == "cuda" else "gloo", timeout=timedelta(seconds=60))
    if DEVICE == "cuda":
        torch.cuda.set_device(distributed.get_rank())
    results = {f"auto {name}": train_auto_radius(WRAPPERS[name]) for name in ("default", "fsdp")}
    for case, preset in product(CASES, [*PRESETS, *WEIGHT_PRESETS]):
        try:
            results[f"{case} {preset}"] = compare(preset, **CASES[case])
        except Exception as error:
            results[f"{case} {preset}"] = {"raised": repr(error)}
    Path(folder, f"{distributed.get_rank()}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
