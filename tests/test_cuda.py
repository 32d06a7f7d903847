"""What featrace says of CUDA, on a real card. Without one, all of this is skipped."""

import numpy as np
import pandas as pd
import pytest
import torch

import featrace as ft
from featrace.devices import best_device, seeded
from featrace_book import training
from featrace_book.isic.image_training import augment
from featrace_book.jobs import on_device

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
GPU = "cuda"


@pytest.fixture
def study():
    """A stamp, logits that follow it, and the labels."""
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    stamp = labels ^ (rng.random(400) < 0.2)
    logits = np.c_[np.zeros(400), 2 * labels + 2 * stamp - 2 + rng.normal(size=400)].astype(np.float32)
    return stamp, logits, labels


def on_gpu(*arrays):
    return [torch.tensor(array, device=GPU) for array in arrays]


def test_the_card_is_the_default_and_its_generator_is_seeded_and_restored():
    assert best_device().type == GPU
    before = torch.cuda.get_rng_state()
    draws = []
    for seed in (1, 1, 2):
        with seeded(seed):
            draws.append(torch.rand(3, device=GPU).tolist())
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize("call", ["feature_usage", "reliance"])
def test_tensors_on_the_card_give_what_arrays_give(study, call):
    results = [getattr(ft, call)({"stamp": stamp}, *rest) for stamp, *rest in (study, on_gpu(*study))]
    pd.testing.assert_frame_equal(*(result.to_frame() for result in results))


def test_the_tracker_takes_batches_with_gradients(study, tmp_path):
    stamp, logits, labels = study
    tracker = ft.Tracker({"stamp": stamp}, labels, tmp_path / "run")
    tracker.log(0, list(on_gpu(logits)[0].requires_grad_().split(64)))
    expected = ft.feature_usage({"stamp": stamp}, logits, labels)
    np.testing.assert_allclose(tracker.usage().data["effect"], expected.data["effect"])
    tracker.close()


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16])
def test_the_penalty_and_its_gradient_are_those_of_the_cpu(study, precision):
    stamp, logits, labels = study
    found = []
    for device in ("cpu", GPU):
        penalty = ft.DependencePenalty({"stamp": stamp}, labels)
        outputs = torch.tensor(logits, device=device).to(precision).requires_grad_()
        with torch.autocast(device, torch.bfloat16):
            value = penalty(outputs, torch.arange(400, device=device))
        value.backward()
        found.append(np.r_[value.item(), outputs.grad.float().cpu().numpy().ravel()])
    assert found[0][0] > 0.01
    np.testing.assert_allclose(*found, rtol=0.02, atol=1e-5)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_the_books_loop_learns_and_resumes(tmp_path, monkeypatch, mixed_precision):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    inputs = np.random.default_rng(0).standard_normal((256, 3))
    labels = (inputs[:, 0] > 0).astype(int)

    def logits(epochs, checkpoint=None):
        model = torch.nn.Sequential(training.mlp(3, [16], 16), torch.nn.Dropout(0.1), training.mlp(16, []))
        options = {"learning_rate": 0.1, "mixed_precision": mixed_precision, "checkpoint": checkpoint}
        return training.train(
            model, inputs, labels, watch=inputs, epochs=epochs, device=GPU, **options
        ).logits

    logits(2, tmp_path / "checkpoint.pt")
    resumed = logits(6, tmp_path / "checkpoint.pt")
    np.testing.assert_allclose(resumed, logits(6), atol=1e-4)
    assert np.mean(resumed[-1].argmax(axis=1) == labels) > 0.9


def test_images_are_augmented_alike_on_either_device():
    images, found = np.random.default_rng(0).integers(256, size=(8, 24, 24, 3), dtype=np.uint8), []
    for device in ("cpu", GPU):
        with on_device(device):
            found.append(augment(images, np.random.default_rng(1)))
    assert found[1].device.type == GPU
    np.testing.assert_allclose(found[0], found[1].cpu(), rtol=1e-6)
