import numpy as np
import pytest
import torch

from featrace_book import training
from featrace_book.toy.data import toy_problem
from featrace_book.training import mlp

X, Y = toy_problem(500, 2)


def run(epochs, seed=0, **options):
    return training.train(
        mlp(2, seed=seed), X, Y, watch=X, epochs=epochs, seed=seed, learning_rate=0.05, **options
    ).logits


def test_training_learns_and_records_the_untrained_network_too():
    logits = run(15)
    np.testing.assert_array_equal(logits[0], training.predict(mlp(2), X))
    assert logits.shape == (16, 500, 2)
    assert (logits[-1].argmax(axis=1) == Y).mean() > 0.9


def test_only_the_seed_decides_a_run():
    before = torch.get_rng_state()
    assert np.array_equal(run(1), run(1))
    assert not np.array_equal(run(1), run(1, seed=1))
    assert torch.equal(before, torch.get_rng_state())


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    run(2, checkpoint=tmp_path / "checkpoint.pt")
    other_start = training.train(
        mlp(2, seed=9), X, Y, watch=X, epochs=4, learning_rate=0.05, checkpoint=tmp_path / "checkpoint.pt"
    )
    np.testing.assert_array_equal(other_start.logits, run(4))


@pytest.mark.parametrize("options", [{"epochs": -1}, {"epochs": 1, "batch_size": 0}])
def test_impossible_sizes_are_named(options):
    with pytest.raises(ValueError, match=f"{list(options)[-1]} must be"):
        run(**options)
