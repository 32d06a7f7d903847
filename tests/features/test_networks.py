import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from labelled_sets import write_folder

torch = pytest.importorskip("torch")

from featrace.accuracy.extractors import Sampling, embed_dataset  # noqa: E402
from featrace.features import networks  # noqa: E402
from featrace.features.networks import embed, load_network  # noqa: E402
from featrace_book.training import mlp  # noqa: E402

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), dtype=np.uint8)


def test_layers_from_one_pass_equal_the_modules_outputs(monkeypatch):
    network = load_network("torchvision", "resnet18", pretrained=False, size=32)
    quick = embed(network, IMAGES, ["layer1", None])
    monkeypatch.setattr(networks, "has_fast_bfloat16", lambda device: False)
    exact = embed(network, IMAGES, ["layer1", None])
    model, inputs = network.module.cpu(), (IMAGES / 255 - network.mean) / network.deviation
    with torch.no_grad():
        inputs = torch.tensor(inputs, dtype=torch.float32).permute(0, 3, 1, 2)
        expected = [torch.nn.Sequential(*list(model.children())[:5])(inputs).mean((2, 3)), model(inputs)]
    for rounded, found, wanted in zip(quick, exact, expected, strict=True):
        assert found == pytest.approx(wanted.numpy(), abs=1e-2)
        assert np.linalg.norm(rounded - found) < 0.02 * np.linalg.norm(found)


@pytest.mark.parametrize(
    ("library", "name", "dim"),
    [
        ("timm", "mobilenetv3_small_050", 1024),
        ("timm", "vit_tiny_patch16_224", 192),
        ("torchvision", "squeezenet1_1", 512),
    ],
)
def test_untrained_networks_are_seeded(library, name, dim):
    seeded = (load_network(library, name, pretrained=False, size=32, seed=seed) for seed in (0, 0, 1))
    first, again, other = (embed(network, IMAGES)[0] for network in seeded)
    assert first.shape == (5, dim)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_clip_checkpoint_is_loaded_quietly_and_a_partial_one_is_refused(tmp_path, capfd):
    transformers = pytest.importorskip("transformers")
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=tower, vision_config=tower))
    model.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3})
    )
    capfd.readouterr()
    network = load_network("transformers", str(tmp_path), pretrained=True, size=70)
    assert capfd.readouterr().err == ""
    assert network.size == 64 and embed(network, IMAGES)[0].shape == (5, 16)
    assert torch.equal(
        network.module.embeddings.class_embedding.cpu(), model.vision_model.embeddings.class_embedding
    )
    model.save_pretrained(
        tmp_path, state_dict={k: v for k, v in model.state_dict().items() if "mlp" not in k}
    )
    with pytest.raises(RuntimeError, match="checkpoint lacks 8 tensors"):
        load_network("transformers", str(tmp_path), pretrained=True)


@pytest.mark.parametrize("kind", ["vit", "vit_mae", "ijepa"])
def test_a_transformer_without_a_pooler_gives_its_class_token_or_its_mean(tmp_path, monkeypatch, kind):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr(networks, "has_fast_bfloat16", lambda device: False)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": 0, "image_std": 1}))
    network = load_network("transformers", str(tmp_path), pretrained=True, size=32)
    inputs = torch.tensor(IMAGES / 255, dtype=torch.float32).permute(0, 3, 1, 2)
    found = embed(network, IMAGES)[0]
    tokens = network.module.cpu()(inputs, interpolate_pos_encoding=True).last_hidden_state.detach().numpy()
    assert tokens.shape[1] == 4 + (kind != "ijepa")
    assert found == pytest.approx(tokens.mean(axis=1) if kind == "ijepa" else tokens[:, 0], abs=1e-3)


def test_a_layer_that_runs_twice_gives_one_embedding_in_any_company():
    network = load_network("torchvision", "resnet18", pretrained=False, size=32)
    alone, together = (embed(network, IMAGES, ["layer1.0.relu", *others])[0] for others in ([], [None]))
    assert np.array_equal(alone, together)


def test_threads_change_no_weight_and_no_embedding():
    network = load_network("torchvision", "resnet18", pretrained=False, size=32)

    def weights(seed):
        return mlp(500, (500, 500), seed=seed)[-1].weight.detach().numpy()

    def embeddings(shift):
        return embed(network, np.roll(IMAGES, shift, 0), ["layer2"])[0]

    with ThreadPoolExecutor(4) as pool:
        for job in (weights, embeddings):
            assert np.array_equal(list(pool.map(job, range(8))), list(map(job, range(8))))


def test_an_unknown_model_is_named():
    with pytest.raises(RuntimeError, match="torchvision could not load resnet17"):
        load_network("torchvision", "resnet17", pretrained=False)


@pytest.mark.parametrize(("library", "name"), [("torchvision", "maxvit_t"), ("timm", "crossvit_tiny_240")])
def test_a_network_that_needs_its_own_size_gets_it(library, name):
    first, second = embed(load_network(library, name, pretrained=False), IMAGES[:2])[0]
    assert np.isfinite(first).all() and (first != second).any()


@pytest.mark.parametrize(
    ("processor", "settings"),
    [("MobileViTImageProcessor", {}), ("ViTImageProcessor", {"do_normalize": False})],
)
def test_a_bfloat16_checkpoint_sees_the_pixels_that_its_processor_makes(
    tmp_path, monkeypatch, processor, settings
):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr(networks, "has_fast_bfloat16", lambda device: False)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).bfloat16().save_pretrained(tmp_path)
    own = getattr(transformers, processor)(do_resize=False, do_center_crop=False, **settings)
    own.save_pretrained(tmp_path)
    network = load_network("transformers", str(tmp_path), pretrained=True, size=32, device="cpu")
    expected = network.module(own(list(IMAGES), return_tensors="pt")["pixel_values"]).pooler_output
    assert embed(network, IMAGES)[0] == pytest.approx(expected.detach().flatten(1).numpy(), abs=1e-4)


def test_a_timm_transformer_sees_the_pixels_that_fill_no_patch():
    images = np.zeros((2, 40, 40, 3), np.uint8)
    images[1, 36:] = 255
    plain, marked = embed(load_network("timm", "test_vit", pretrained=False, size=40), images)[0]
    assert not np.allclose(plain, marked)


def test_a_data_set_is_embedded_again_when_a_folder_gets_other_weights(tmp_path):
    transformers = pytest.importorskip("transformers")
    images, found = write_folder(tmp_path / "set"), []
    transformers.ViTImageProcessor().save_pretrained(tmp_path / "model")
    for width in (8, 6):
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[width], depths=[1])
        transformers.ResNetModel(config).save_pretrained(tmp_path / "model")
        found += embed_dataset(images, [f"transformers:{tmp_path / 'model'}"], Sampling(size=8))[0].values()
    assert [each.shape[1] for each in found] == [8, 6]
