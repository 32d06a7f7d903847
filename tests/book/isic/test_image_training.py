import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from scipy.optimize import minimize

from featrace_book.isic import image_training
from featrace_book.isic.backbones import WeightsError, classifier
from featrace_book.isic.course import Course
from featrace_book.isic.image_training import augment, class_weights, low_weights, weighted_loss
from featrace_book.isic.plan import Plan
from featrace_book.shown_code import book_function

SMALL = "test_resnet"


def test_class_weights_for_the_papers_counts():
    np.testing.assert_allclose(class_weights(np.array([5598, 27878])), [1.746, 0.254], atol=5e-4)
    with pytest.raises(ValueError, match="Every class needs a training image"):
        class_weights(np.array([3, 0]))


@pytest.mark.parametrize("penalty", [0.1, 0.002])
def test_low_weights_solve_the_quadratic_programme(penalty):
    logits = torch.tensor(np.random.default_rng(0).normal(0, 2, (8, 2)), requires_grad=True)
    labels = torch.arange(8) % 2
    (gradient,) = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels), logits)
    steepness = gradient.square().sum(dim=1).numpy()
    solution = minimize(
        lambda w: (penalty * ((w - 1) ** 2).sum() - w @ steepness) / penalty,
        np.ones(8),
        bounds=[(0, None)] * 8,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 8},
        tol=1e-12,
    )
    np.testing.assert_allclose(low_weights(logits, labels, penalty), solution.x, atol=1e-4)


def test_the_loss_weighs_classes():
    # Every sample's gradient is nearly 0 or the same, and the batch is large, so LOW hardly matters.
    logits, labels = torch.tensor([[30.0, 0]]).repeat(200, 1), np.arange(200) % 2
    assert weighted_loss(logits, labels, np.array([0.5, 1.5])) == pytest.approx(30 * 0.75, rel=1e-3)


def test_augmentation_turns_images_but_keeps_their_content():
    image = np.full((24, 24, 3), 100, np.uint8)
    image[5:8, 5:8] = 200
    changed = augment(np.array([image] * 60), np.random.default_rng(0))[..., 0].cpu().numpy()
    spots = changed > 1.5 * changed.min(axis=(1, 2), keepdims=True)
    assert (spots.sum(axis=(1, 2)) == 9).all()
    assert len({tuple(np.argwhere(spot)[0] // 12) for spot in spots}) == 4
    assert 80 <= changed.min() < 95


@pytest.mark.parametrize("suffix", ["pth", "safetensors"])
def test_a_weights_file_fills_all_but_the_last_layer(tmp_path, suffix):
    source, path = classifier(SMALL, size=32, classes=7, seed=1), tmp_path / f"weights.{suffix}"
    (torch.save if suffix == "pth" else save_file)(source.state_dict(), path)
    loaded = classifier(SMALL, str(path), size=32).state_dict()
    assert loaded["fc.bias"].shape == (2,)
    assert all(
        torch.equal(loaded[name], value) for name, value in source.state_dict().items() if name[:2] != "fc"
    )


def test_weights_that_cannot_be_had_are_an_error(tmp_path, monkeypatch):
    path = tmp_path / "weights.pth"
    with pytest.raises(WeightsError, match="cannot be read"):
        classifier(SMALL, str(path), size=32)
    torch.save(classifier("test_efficientnet", size=32).state_dict(), path)
    with pytest.raises(WeightsError, match="does not fit"):
        classifier(SMALL, str(path), size=32)
    with pytest.raises(ValueError, match="timm has no architecture 'resnet19'"):
        classifier("resnet19", size=32)

    def unreachable(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", unreachable)
    with pytest.raises(WeightsError, match=r"could not be had \(no network\)"):
        classifier(SMALL, "imagenet", size=32)


def train(architecture=SMALL, checkpoint=None, **settings):
    """The logits that the chapter's own loop records."""
    labels = (np.arange(48) % 4 == 0).astype(int)
    images = np.random.default_rng(0).integers(100, 200, (48, 32, 32, 3), np.uint8)
    images[labels == 1, 8:24, 8:24] //= 4
    rows = np.arange(48)
    plan = Plan(architecture, "none", batch_size=12, size=32, **settings)
    loop = book_function("isic", "train_classifier")
    return np.stack(loop(plan, images, labels, rows[:36], images[36:], checkpoint, rows[36:]).logits)


def test_a_rare_class_is_learned():
    logits = train(batches=40, schedule="final", learning_rate=0.01)
    assert logits.shape == (1, 12, 2)
    assert logits[-1].argmax(axis=1).tolist() == [1, 0, 0, 0] * 3


@pytest.mark.parametrize("architecture", ["test_efficientnet", "test_vit"])
def test_recording_does_not_change_the_training(architecture):
    every, final = (train(architecture, batches=3, schedule=schedule) for schedule in ("every", "final"))
    assert len(every) == 4
    np.testing.assert_array_equal(every[-1], final[0])
    assert not np.array_equal(every[-1], train(architecture, batches=3, schedule="final", seed=1)[0])


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    whole, calls = train(batches=6), []

    def fail_once(images, rng):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return augment(images, rng)

    monkeypatch.setattr(image_training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(image_training, "augment", fail_once)
    with pytest.raises(KeyboardInterrupt):
        train(batches=6, checkpoint=tmp_path / "checkpoint.pt")
    np.testing.assert_array_equal(train(batches=6, checkpoint=tmp_path / "checkpoint.pt"), whole)
    assert len(calls) == 5 + 2


def test_divergence_is_an_error():
    with pytest.raises(FloatingPointError, match="Lower the learning rate"):
        train(batches=9, learning_rate=1e30)


def test_a_learning_rate_from_numpy_can_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(image_training, "CHECKPOINT_SECONDS", 0)
    first, again = (
        train(batches=2, learning_rate=np.float64(0.01), checkpoint=tmp_path / "c.pt") for _ in range(2)
    )
    np.testing.assert_array_equal(first, again)


def test_a_run_ends_once_it_has_stopped_rising_and_not_before_its_least_length():
    course = Course(Plan(batches=0, batch_size=10, epochs=8), images=100)
    rising = [0.5 + 0.01 * epoch for epoch in range(20)]
    assert not course.has_converged(rising) and course.rate(200, rising) == 0.001
    flat = [rising + [rising[-1]] * more for more in range(9)]
    assert [course.has_converged(each) for each in flat] == [False] * 7 + [True] * 2  # the mean of three lags
    assert [course.rate(999, each) for each in flat[3:7]] == pytest.approx([1e-3, 3e-4, 3e-4, 9e-5])
    assert not Course(Plan(batches=0, epochs=40), 100).has_converged([0.5] * 39)
    assert [step for step in range(31) if course.records(step, [])] == [0, 1, 2, 3, 4, 6, 8, 10, 20, 30]


def test_a_run_to_convergence_resumes_to_the_same_end(tmp_path, monkeypatch):
    monkeypatch.setattr(image_training, "CHECKPOINT_SECONDS", 0)
    settings = {"batches": 0, "epochs": 2, "schedule": "final", "checkpoint": tmp_path / "c.pt"}
    whole = train(**settings)
    assert len(whole) == 1
    np.testing.assert_array_equal(train(**settings), whole)  # from the checkpoint before the last batch


@pytest.mark.parametrize(
    ("architecture", "saved_at"),
    [
        ("deit_tiny_distilled_patch16_224", 64),
        ("levit_128s", 224),
        ("crossvit_tiny_240", 240),
        ("test_vit", 160),
    ],
)
def test_a_weights_file_of_each_family_loads_in_bfloat16_and_at_another_size(
    tmp_path, architecture, saved_at
):
    source = classifier(architecture, size=saved_at, classes=7, seed=1).bfloat16()
    save_file(source.state_dict(), tmp_path / "weights.safetensors")
    model = classifier(architecture, str(tmp_path / "weights.safetensors"), size=64)
    name, weight = max(source.named_parameters(), key=lambda pair: pair[1].numel())
    assert torch.equal(model.get_parameter(name), weight.float())
    assert image_training.forward(model, np.zeros((2, 64, 64, 3), np.uint8)).shape == (2, 2)
