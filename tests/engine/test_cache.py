import shutil

import pytest
import torch

from fsdet.engine import store as store_module
from fsdet.engine.store import TensorStore
from fsdet.modeling.meta_arch import FewShotRCNN
from tests.tiny import fsdet, same_weights


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_memory_fills_first_then_disk_and_no_file_shows(tmp_path, dtype):
    tensors = [torch.randn(10, 10).to(dtype) for _ in range(6)]
    size = tensors[0].nbytes
    store = TensorStore(2.5 * size, 2 * size, tmp_path)
    assert [store.put(key, tensor) for key, tensor in enumerate(tensors)] == [True] * 4 + [
        False
    ] * 2
    assert (store.memory_used, store.disk_used) == (2 * size, 2 * size)
    assert all(torch.equal(store.get(key), tensors[key]) for key in (3, 0, 2, 1))
    assert list(tmp_path.iterdir()) == []
    store.close()


def test_a_nearly_full_disk_is_left_for_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_SPARE_DISK", shutil.disk_usage(tmp_path).total)
    assert not TensorStore(0, 1e9, tmp_path).put("key", torch.zeros(4))


@pytest.mark.parametrize("method", ["hald", "tfa_cos"])
def test_weights_do_not_depend_on_where_features_were_kept(
    scenes, base_model, tmp_path, monkeypatch, method
):
    calls, precompute = [], FewShotRCNN.precompute
    monkeypatch.setattr(
        FewShotRCNN, "precompute", lambda *args: calls.append(1) or precompute(*args)
    )
    budgets = {"memory": (1, 0), "disk": (0, 1), "nowhere": (0, 0)}
    computed = {}
    for name, (memory, disk) in budgets.items():
        calls.clear()
        command = f"adapt --model {base_model} --data {scenes} --shots 1 --config-file {method}"
        command += " SOLVER.MAX_ITER 8 INPUT.RANDOM_FLIP horizontal"
        options = f"CACHE.MEMORY_GB {memory} CACHE.DISK_GB {disk}"
        assert fsdet(f"{command} --out {tmp_path / name} {options}") == 0
        assert same_weights(tmp_path / "memory" / "model.pth", tmp_path / name / "model.pth")
        computed[name] = len(calls)
    assert computed["memory"] == computed["disk"] <= 10
    assert computed["nowhere"] == 32
    kept = {path.name for path in (tmp_path / "disk").iterdir()} - {
        "class_weights.png",
        "tensorboard",
    }
    assert kept - {".run.lock"} == {
        "model.pth",
        "config.yaml",
        "metrics.json",
        "log.txt",
        "shots.json",
        "run.json",
    }


def test_a_worker_on_a_machine_without_the_folder_keeps_nothing_on_disk(tmp_path):
    assert not TensorStore(0, 1e9, tmp_path / "elsewhere").put("key", torch.zeros(4))
