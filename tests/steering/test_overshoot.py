"""On a real census, full weights turn the gap between the sexes around. The other remedies must not."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

import featrace as ft
from featrace.steering.held_out import encoder_for
from featrace_book.adult.runs import adult_run
from featrace_book.recording import unpacked

TREES = HistGradientBoostingClassifier(
    max_iter=25, learning_rate=0.3, max_leaf_nodes=12, early_stopping=False
)


@pytest.fixture(scope="module")
def census():
    """The recorded test table, which needs no download."""
    table = unpacked(adult_run(rounds=128, seed=0), "test")
    inputs = table.drop(columns=["sex", "income", "native-country"])
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    return inputs, 1 * (table["income"] == ">50K").to_numpy(), (table["sex"] == "Male").to_numpy()


def mean_gaps(census, predict):
    """Men's rates of true and of false positives less women's, on each half after training on the other."""
    inputs, high, men = census
    said, first = np.zeros(len(high)), np.arange(len(high)) % 2 == 0
    for half in (first, ~first):
        said[~half] = predict(inputs[half], high[half], {"sex": men[half]}, inputs[~half])
    return np.array([said[men & (high == k)].mean() - said[~men & (high == k)].mean() for k in (1, 0)])


def test_tried_weights_and_the_repair_stop_where_the_first_gap_closes(census):
    def weighted(weigh):
        return mean_gaps(census, lambda x, y, sex, new: TREES.fit(x, y, weigh(x, y, sex)).predict(new))

    plain, full = weighted(lambda *_: None), weighted(lambda x, y, sex: ft.balancing_weights(sex, y))
    tried = weighted(lambda x, y, sex: ft.balancing_weights(sex, y, inputs=x, estimator=TREES))
    repaired = mean_gaps(census, lambda x, y, sex, new: ft.repair(x, y, sex, estimator=TREES).predict(new))
    assert plain[0] > 0.05 and full[0] < -0.06
    for gaps in (tried, repaired):
        assert abs(gaps[0]) < 0.045 and 0 < gaps[1] < plain[1]


def test_the_penalty_does_not_reverse_the_small_classs_gap(census):
    def predict(x, y, sex, new):
        encoder, penalty = encoder_for(x).fit(x), ft.DependencePenalty(sex, y)
        x, new = (torch.tensor(encoder.transform(each), dtype=torch.float32) for each in (x, new))
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(x.shape[1], 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
        optimizer = torch.optim.Adam(model.parameters(), 0.005)
        for rows in torch.randint(len(y), (350, 256)):
            logits = model(x[rows])
            optimizer.zero_grad()
            (
                torch.nn.functional.cross_entropy(logits, torch.tensor(y)[rows]) + penalty(logits, rows)
            ).backward()
            optimizer.step()
        return model(new).argmax(1).numpy()

    true_positives, false_positives = mean_gaps(census, predict)
    assert abs(true_positives) < 0.07 and 0 < false_positives < 0.06
