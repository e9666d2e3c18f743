"""Two real processes run every case once; each test reads its own result."""

import json

import pytest
from loops import two_processes
from loops.cases import every_preset, make_batch, make_loss, make_net
from loops.launching import LOOPBACK, torchrun
from torch import distributed
from torch.nn.parallel import DistributedDataParallel


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(two_processes.__file__, folder, folder=folder)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(two_processes.RANKS)]


@every_preset
@pytest.mark.parametrize("case", two_processes.CASES)
def test_gradients_equal_one_process_after_one_all_reduce(results, case, preset):
    all_reduces = 0 if case.startswith("fsdp") else 1  # FSDP scatters instead
    if case == "static_graph-accumulating":  # which syncs at every backward
        all_reduces = {"FGM": 2, "FGSM": 2, "FreeLB": 3}.get(preset, 1)
    expected = {"error": pytest.approx(0, abs=1e-10), "all_reduces": [all_reduces] * two_processes.UPDATES}
    assert [rank[f"{case} {preset}"] for rank in results] == [expected] * two_processes.RANKS


@pytest.mark.parametrize("preset", two_processes.WEIGHT_PRESETS)
@pytest.mark.parametrize("case", two_processes.CASES)
def test_weight_perturbation_equals_one_process_and_refuses_fsdp(results, case, preset):
    for result in (rank[f"{case} {preset}"] for rank in results):
        if case.startswith("fsdp"):
            assert "under FSDP" in result["raised"]
        else:
            assert result == {
                "error": pytest.approx(0, abs=1e-10),
                "all_reduces": [1] * two_processes.UPDATES,
            }


@pytest.mark.parametrize("wrapper", ["default", "fsdp"])
def test_the_processes_share_one_automatic_radius(results, wrapper):
    first, second = (rank[f"auto {wrapper}"] for rank in results)
    assert first == second and len(set(first)) == 3


def test_a_static_graph_hidden_in_a_function_is_refused(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        model = DistributedDataParallel(make_net(), static_graph=True)
        with pytest.raises(ValueError, match="Pass the wrapper itself"):
            make_loss("VAT")(lambda x: model(x), make_batch()[0])
        assert model.module.block[1].num_batches_tracked == 0
        assert model.require_backward_grad_sync
    finally:
        distributed.destroy_process_group()
