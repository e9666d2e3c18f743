import threading
from concurrent.futures import ThreadPoolExecutor

import torch

import lisse

TIMEOUT_SECONDS = 30


def test_overlapping_calls_in_two_threads_restore_the_global_settings():
    """The first call to enter is the first to exit, so that the second would restore the first's override."""
    torch.compiler.reset()
    first_entered, second_entered, first_exited = (threading.Event() for _ in range(3))

    def run_loss(on_entry, resume):
        def model(x):
            on_entry.set()
            assert resume.wait(TIMEOUT_SECONDS)
            return x

        lisse.RPTLoss(eps=0.5)(model, torch.ones(2, 3), clean=torch.ones(2, 3))

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(run_loss, first_entered, second_entered)
        assert first_entered.wait(TIMEOUT_SECONDS)
        second = pool.submit(run_loss, second_entered, first_exited)
        first.result()
        first_exited.set()
        second.result()
    graphs = []
    torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(graph) or graph)(torch.ones(1))
    assert len(graphs) == 1 and torch.backends.mha.get_fastpath_enabled()
