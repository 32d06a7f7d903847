import io

import numpy as np
import pandas as pd
import pytest
import shortcuts
import torch
from sklearn.datasets import load_digits
from torch.nn import functional

import featrace as ft

LABELS = np.arange(3000) % 2
FEATURES, LOGITS, _ = shortcuts.two(np.random.default_rng(0), LABELS, LABELS)


def train(inputs, labels, penalty=None, *, batch=32, steps=600, hidden=0, seed=0):
    torch.manual_seed(seed)
    x, y = torch.tensor(inputs, dtype=torch.float32), torch.tensor(labels)
    outputs = 1 if y.is_floating_point() else int(y.max()) + 1
    layers = [torch.nn.Linear(x.shape[1], hidden), torch.nn.ReLU()] if hidden else []
    model = torch.nn.Sequential(*layers, torch.nn.Linear(hidden or x.shape[1], outputs))
    optimizer = torch.optim.Adam(model.parameters(), 0.03 if not hidden else 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for rows in torch.randint(len(x), (steps, batch)):
        out = model(x[rows])
        loss = (
            functional.mse_loss(out[:, 0], y[rows].float())
            if outputs == 1
            else functional.cross_entropy(out, y[rows])
        )
        optimizer.zero_grad()
        (loss + (penalty(out, rows) if penalty else 0)).backward()
        optimizer.step()
        schedule.step()
    return lambda rows: model(torch.tensor(rows, dtype=torch.float32)).detach().numpy().squeeze()


def leak(world, rng, y, follows):
    """The features, and a model's inputs: honest content, and the features in forms that a line can use."""
    features = world(rng, y, follows)[0]
    content = y + 0.7 * rng.standard_normal(len(y))
    columns = pd.get_dummies(pd.DataFrame(features)).astype(float)
    shortcut = pd.concat([columns.isna(), columns.fillna(0), columns.abs().fillna(0)], axis=1).to_numpy(float)
    return features, np.column_stack([2 * content - 1, shortcut])


@pytest.mark.parametrize(
    ("world", "positives"),
    [
        ("flag", 0.5),
        ("flag", 0.08),
        ("number", 0.5),
        ("u_shape", 0.5),
        ("gaps", 0.5),
        ("category", 0.5),
        ("two", 0.5),
        ("regression", 0),
    ],
)
def test_the_default_recovers_what_a_shortcut_loses_with_batches_of_32(world, positives):
    world, rng = getattr(shortcuts, world), np.random.default_rng(0)
    y, test_y = (shortcuts.labels_for(world, rng, n, positives) for n in (4000, 20_000))
    (features, inputs), (_, clean) = (leak(world, rng, y, follows) for follows in (y, rng.permutation(y)))
    test_inputs = leak(world, rng, test_y, rng.permutation(test_y))[1]
    models = train(clean, y), train(inputs, y), train(inputs, y, ft.DependencePenalty(features, y))
    metric = "squared_error" if world is shortcuts.regression else "roc_auc"
    best, plain, steered = (shortcuts.measure(metric, test_y, model(test_inputs)) for model in models)
    assert best - plain > 0.02
    assert (steered - plain) / (best - plain) > 0.85


def test_ten_classes_of_real_digits():
    pixels, y = load_digits(return_X_y=True)
    pixels, y, recovered = np.tile(pixels / 16, (4, 1, 1)), np.tile(y, (4, 1)), []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        noisy = pixels + 0.4 * rng.standard_normal(pixels.shape)
        (x, labels), (test_x, test_y) = (
            (noisy[:, part].reshape(-1, 64), y[:, part].ravel())
            for part in (slice(0, None, 2), slice(1, None, 2))
        )
        mark = np.where(rng.random(len(x)) < 0.8, labels, rng.integers(10, size=len(x)))
        marked, clean, test = (
            np.hstack([a, np.eye(10)[m]])
            for a, m in [(x, mark), (x, rng.permutation(mark)), (test_x, rng.permutation(test_y))]
        )
        runs = [
            (clean, None),
            (marked, None),
            (marked, ft.DependencePenalty({"mark": mark.astype(str)}, labels)),
        ]
        best, plain, steered = (
            (train(a, labels, p, seed=seed)(test).argmax(1) == test_y).mean() for a, p in runs
        )
        recovered.append((steered - plain) / (best - plain))
    assert np.mean(recovered) > 0.65  # each wrong mark has eight rows to learn from


@pytest.mark.parametrize("names", [[0, 1], ["b", "a"]])
def test_toward_follows_a_feature_the_way_that_it_goes_with_the_label(names):
    rng, labels = np.random.default_rng(0), np.array(names)[LABELS]
    columns = np.unique(labels, return_inverse=True)[1]
    wanted, stamp = 0.3 * LABELS + rng.standard_normal(3000), FEATURES["a"]
    inputs = np.column_stack([shortcuts.content(rng, LABELS), wanted, stamp])
    features = {"wanted": np.where(rng.random(3000) < 0.2, np.nan, wanted), "stamp": stamp}
    found = []
    for penalty in (None, ft.DependencePenalty(features, labels, toward="wanted")):
        logits = train(inputs, columns, penalty)(inputs)
        odds = (logits[:, columns[1]] - logits[:, columns[0]])[LABELS == 1]
        found.append([np.corrcoef(odds, x[LABELS == 1])[0, 1] for x in (wanted, stamp)])
    (plain, leaning), (pulled, pushed) = found
    assert pulled > plain + 0.15 > 0.15 and abs(pushed) < leaning / 3


def test_toward_works_for_a_regression_and_where_the_feature_tells_nothing():
    rng = np.random.default_rng(0)
    y, x = rng.standard_normal(3000), np.repeat(rng.standard_normal(1500), 2)
    for labels, feature in [(y, x + 0.2 * y), (LABELS, x)]:
        inputs = np.column_stack([labels + rng.standard_normal(3000), feature])
        effects = [
            ft.feature_usage({"x": feature}, train(inputs, labels, penalty)(inputs), labels, tests=["rcot"])
            .data["effect"]
            .item()
            for penalty in (None, ft.DependencePenalty({"x": feature}, labels, toward="x"))
        ]
        assert effects[1] > effects[0] + 0.04


@pytest.mark.parametrize("options", [{}, {"away": [], "toward": "b"}])
def test_on_a_first_batch_the_gradient_is_that_of_the_value(options):
    logits = torch.tensor(LOGITS[:24], requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda s: ft.DependencePenalty(FEATURES, LABELS, **options)(s, range(24)), logits
    )


def test_the_value_tells_dependence_given_the_label_from_following_the_label():
    penalty, rows = ft.DependencePenalty(FEATURES, LABELS), torch.arange(3000)
    honest = torch.tensor(3 * shortcuts.content(np.random.default_rng(1), LABELS))
    assert penalty(torch.tensor(LOGITS), rows) > 20 * penalty(honest, rows) > 0
    assert penalty(honest, rows) == penalty(torch.stack([0 * honest, honest], 1), rows.numpy())
    assert not penalty.state_dict()  # nothing needed a gradient


def gradient(penalty, values, rows, dtype=torch.float32):
    logits = torch.tensor(values, dtype=dtype, requires_grad=True)
    penalty(logits, rows).backward()
    return logits.grad.float()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_gives_the_same_gradient_and_an_overflow_leaves_no_trace(dtype):
    rows, (full, mixed) = np.arange(32), (ft.DependencePenalty(FEATURES, LABELS, toward="b") for _ in "ab")
    gradient(mixed, np.where(rows == 3, np.inf, LOGITS[rows]), rows)
    with torch.autocast("cpu", dtype):
        found = gradient(mixed, LOGITS[rows], rows, dtype)
    assert found == pytest.approx(gradient(full, LOGITS[rows], rows), abs=0.01) and found.abs().max() > 0.05


@pytest.mark.parametrize("rows", [[0], [0, 2, 4], [1, 1]])
def test_a_batch_may_lack_a_class(rows):
    penalty = ft.DependencePenalty(FEATURES, LABELS, toward="b")
    assert all(gradient(penalty, LOGITS[rows], rows).isfinite().all() for _ in range(2))


@pytest.mark.parametrize("device", ["meta", *["cuda"] * torch.cuda.is_available()])
def test_it_follows_the_outputs_to_their_device_and_reads_no_value_back(device):
    penalty = ft.DependencePenalty(FEATURES, LABELS, toward="b")
    gradient(penalty, LOGITS[:8], range(8))
    logits = torch.zeros(8, 2, device=device, requires_grad=True)
    for rows in (range(8), torch.arange(8, device=device)):
        penalty(logits, rows).backward()
    assert logits.grad.device.type == device


def test_a_checkpoint_resumes_exactly():
    whole, resumed, file = *(ft.DependencePenalty(FEATURES, LABELS, toward="b") for _ in "ab"), io.BytesIO()
    gradient(whole, LOGITS[:64], range(64))
    torch.save(whole.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert torch.equal(*(gradient(each, LOGITS[64:96], range(64, 96)) for each in (whole, resumed)))


@pytest.mark.parametrize(
    ("options", "outputs", "rows", "message"),
    [
        ({"away": "c"}, None, None, "away names 'c'"),
        ({"away": "a", "toward": "a"}, None, None, "both name 'a'"),
        ({"away": []}, None, None, "nothing to steer"),
        ({"strength": -1}, None, None, "strength must be"),
        ({}, np.zeros(4), range(4), "tensor of floats"),
        ({}, torch.zeros(4), range(3), "a position for each of the 4"),
        ({}, torch.zeros(4), torch.zeros(4), "a position for each"),
        ({}, torch.zeros(2), [-1, 3000], "from 0 to 2999"),
        ({"labels": np.arange(3000) % 3}, torch.zeros(2), [0, 1], "a logit per class"),
    ],
)
def test_a_mistake_is_named(options, outputs, rows, message):
    with pytest.raises(ValueError, match=message):
        ft.DependencePenalty(FEATURES, **{"labels": LABELS, **options})(outputs, rows)


def test_a_feature_that_is_the_label_is_warned_of():
    with pytest.warns(ft.OverlapWarning, match="cannot act on 'copy'"):
        penalty = ft.DependencePenalty({"copy": LABELS}, LABELS)
    assert penalty(torch.tensor(LOGITS), range(3000)) == 0
