"""A GPU is a stand-in here, since the tests must run without one."""

import numpy as np
import pytest
import torch

from featrace import devices
from featrace.devices import best_device, seeded
from featrace_book import training
from featrace_book.jobs import on_device


@pytest.fixture
def machine(monkeypatch):
    def fitted_with(*, cuda, mps, broken=()):
        monkeypatch.delenv("FEATRACE_DEVICE", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(devices, "_problem", lambda name: "no kernel image." * (name in broken))

    return fitted_with


def test_the_first_device_that_works_is_the_default(machine):
    machine(cuda=False, mps=True)
    assert best_device().type == "mps"
    with on_device("CPU"):
        assert (best_device().type, best_device("mps").type) == ("cpu", "mps")
    machine(cuda=True, mps=False, broken=["cuda"])
    with pytest.warns(UserWarning, match="'cuda' is not used: no kernel image"):
        assert best_device().type == "cpu"


@pytest.mark.parametrize("name", ["gpu", "cuda:99"])
def test_a_device_that_cannot_be_used_is_refused(name):
    with pytest.raises(ValueError, match=f"'{name}' cannot be used"):
        best_device(name)


def test_cudas_generators_are_seeded_and_restored(monkeypatch):
    state = ["before"]
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: state[-1])
    for name in ("manual_seed_all", "set_rng_state_all"):
        monkeypatch.setattr(torch.cuda, name, state.append)
    with seeded(7):
        assert state[-1] == 7
    assert state[-1] == "before"


def test_a_resumed_run_with_dropout_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    inputs, labels = np.random.default_rng(0).standard_normal((64, 3)), np.arange(64) % 2

    def logits(epochs, checkpoint=None):
        model = torch.nn.Sequential(torch.nn.Dropout(0.5), training.mlp(3, [4]))
        options = {"learning_rate": np.float64(0.1), "checkpoint": checkpoint, "device": "cpu"}
        return training.train(model, inputs, labels, watch=inputs, epochs=epochs, **options).logits

    logits(2, tmp_path / "checkpoint.pt")
    np.testing.assert_array_equal(logits(4, tmp_path / "checkpoint.pt"), logits(4))
