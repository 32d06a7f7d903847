import numpy as np
import pandas as pd
import pytest
from labelled_sets import blobs, converged_logistic, unit

from featrace.accuracy import probe
from featrace.accuracy.probe import adam_epochs


def test_the_steps_are_those_of_torch():
    torch = pytest.importorskip("torch")
    values, labels = blobs()
    batches = [(unit(values)[part].astype(np.float32), labels[part]) for part in (slice(70), slice(70, None))]
    weights = torch.zeros(4, 12, requires_grad=True)
    optimizer, epochs = torch.optim.Adam([weights], 0.1), adam_epochs(batches, 4, 0.1)
    for _ in range(20):
        for inputs, targets in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                torch.tensor(inputs) @ weights.T, torch.tensor(targets)
            ).backward()
            optimizer.step()
        assert next(epochs) == pytest.approx(weights.detach().numpy(), abs=1e-3)


@pytest.mark.parametrize("skew", [0.5, 1])
@pytest.mark.parametrize("schedule", ["fast", "reference"])
def test_the_probe_reaches_logistic_regression(schedule, skew):
    values, labels = blobs(rows=3300, gap=0.4, skew=skew)  # two batches
    test = probe.held_out_rows(labels)
    expected = converged_logistic(1e4).fit(unit(values)[~test], labels[~test])
    expected = expected.score(unit(values)[test], labels[test])
    assert 0.4 < expected < 0.95
    # The probe is another fit, and stops at its best epoch: it may differ by the test rows' sampling error.
    error = np.sqrt(expected * (1 - expected) / test.sum())
    assert probe.probe(values, labels, schedule=schedule)["accuracy"] == pytest.approx(
        expected, abs=2 * error
    )


def test_the_probe_never_trains_on_test_rows():
    values, labels = blobs(rows=300, dim=400, gap=0)  # it could learn every row by heart
    assert probe.probe(values, labels)["accuracy"] < 0.42


def test_a_third_of_each_class_is_held_out():
    labels = np.repeat(["a", "b", "c", "d"], [30, 6, 2, 1])
    test = probe.held_out_rows(labels)
    assert [test[labels == name].sum() for name in "abcd"] == [10, 2, 1, 0]
    assert not np.array_equal(test, probe.held_out_rows(labels, seed=1))


def test_measures_see_only_the_training_part():
    values, labels = blobs()
    spoiled = np.where(probe.held_out_rows(labels)[:, None], np.nan, values)
    clean, other = (probe.measure(rows, labels) for rows in (values, spoiled))
    assert all(clean[name] == other[name] for name in clean if not name.startswith("seconds"))


def test_the_probe_checks_its_inputs_as_the_estimate_does():
    values, labels = blobs()
    with pytest.raises(ValueError, match="but there are 119 labels"):
        probe.probe(values, labels[1:])
    with pytest.raises(ValueError, match="different indexes"):
        probe.probe(pd.DataFrame(values), pd.Series(labels)[::-1])
