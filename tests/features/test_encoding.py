"""``embed`` and ``concepts``, on tiny models that are made here. They run on a GPU where there is one."""

import copy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch import nn

from featrace.base.files import cache_folder
from featrace.devices import best_device, seeded
from featrace.features import concepts, embed, plot_extremes

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 16, 16, 3), dtype=np.uint8)
TENSOR = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "photo", "of", "with", "skin", "dog", "runs", "tag"]


def close(expected):
    tolerance = 1e-4 if best_device().type == "cpu" else 1e-2  # a GPU convolves with fewer digits
    return pytest.approx(torch.as_tensor(expected).detach().numpy(), abs=tolerance)


@pytest.fixture
def module():
    with seeded(0):
        return nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5), nn.Dropout(), nn.ReLU())


def with_tokenizer(model, folder):
    model.save_pretrained(folder)
    tokenizer = transformers.BertTokenizer({word: at for at, word in enumerate(VOCABULARY)})
    tokenizer.save_pretrained(folder)
    return model.eval(), tokenizer


@pytest.fixture(params=["clip", "siglip"])
def two_towers(request, tmp_path):
    text = TINY | {"vocab_size": 12, "max_position_embeddings": 12, "bos_token_id": 2, "eos_token_id": 3}
    vision = TINY | {"image_size": 16, "patch_size": 8}
    config = transformers.AutoConfig.for_model(request.param, text_config=text, vision_config=vision)
    with seeded(0):
        model, tokenizer = with_tokenizer(transformers.AutoModel.from_config(config), tmp_path)
    transformers.SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(tmp_path)
    return model, tokenizer, tmp_path


def test_a_module_gives_its_output_for_every_form_and_is_left_as_it_was(module):
    module[2].eval()
    before, generator = copy.deepcopy(module), torch.get_rng_state()
    expected = copy.deepcopy(module).eval()(TENSOR).mean((2, 3))
    for form in (IMAGES, IMAGES * 1.0, TENSOR, map(Image.fromarray, IMAGES)):
        assert embed(form, module, cache=False, device=str(best_device())) == close(expected)
    assert embed(IMAGES, module, layer="0") == close(module[0](TENSOR).mean((2, 3)))
    with pytest.raises(ValueError, match="no layer 'head'"):
        embed(IMAGES, module, layer="head")
    assert [each.training for each in module.modules()] == [True, True, True, False, True]
    assert all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))
    assert torch.equal(generator, torch.get_rng_state()) and not module[0]._forward_hooks


def test_a_module_gets_what_the_user_prepared(module):
    standardised, wide = 4 * TENSOR - 2, TENSOR[:, :, :7]
    for form, options, seen in [
        (standardised, {}, standardised),
        (IMAGES, {"preprocess": lambda image: np.float32(image).transpose(2, 0, 1) / 51}, 5 * TENSOR),
        (IMAGES[..., 0], {}, TENSOR[:, [0, 0, 0]]),
        (IMAGES[:, :7], {}, wide),
    ]:
        assert embed(form, module, **options) == close(module.eval()(seen).mean((2, 3)))
    mixed = embed([IMAGES[0], IMAGES[1, :7], IMAGES[2]], module.to(best_device()))
    assert mixed[1] == close(module.cpu()(wide).mean((2, 3))[1])


def test_only_new_rows_are_computed_and_any_change_of_the_model_counts(module):
    rows, factor = [], [1]
    module.register_forward_hook(lambda _, inputs, output: rows.append(len(output)) or factor[0] * output)
    first = embed(IMAGES[:10], module)
    rows.clear()
    assert np.array_equal(embed(IMAGES, module)[:10], first)
    assert rows == [1, 1, 1, 1, 2]  # four probes of the user's code, and the two new rows
    factor[0] = 2
    assert embed(IMAGES[:10], module) == close(2 * first)
    module[1].running_mean -= 1
    assert embed(IMAGES, module) == close(module.eval()(TENSOR).mean((2, 3)))
    for file in (cache_folder() / "embeddings").iterdir():
        file.write_text("damaged" * 99)
    with pytest.raises(OSError, match="Delete it"):
        embed(IMAGES, module)


def test_a_timm_model_gives_what_its_classifier_receives(monkeypatch):
    with seeded(0):
        model = timm.create_model("test_resnet").eval()
    headless = copy.deepcopy(model)
    headless.reset_classifier(0)
    monkeypatch.setattr(timm, "create_model", lambda name, **_: {"test_resnet": headless}[name].cpu())
    mean, deviation = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    expected = model.forward_features((TENSOR - mean) / deviation).mean((2, 3))
    for form in (IMAGES, TENSOR, (TENSOR - mean) / deviation):
        assert embed(form, model) == close(expected)
    for name in ("test_resnet", "timm/test_resnet", "timm:test_resnet"):
        assert embed(IMAGES, name, size=16) == close(expected)


def test_a_transformers_classifier_gives_what_its_head_receives():
    config = transformers.ViTConfig(image_size=16, patch_size=8, **TINY)
    model = transformers.ViTForImageClassification(config).eval()
    assert model.classifier(torch.tensor(embed(IMAGES, model))).detach().numpy() == close(
        model(TENSOR).logits
    )


def test_texts_give_the_mean_of_all_their_tokens_under_the_weights_now_in_the_folder(tmp_path):
    texts = ["a dog runs", None, "dog", "a dog runs", "dog " * 6 + "tag"]
    for seed in (0, 1):
        with seeded(seed):
            config = transformers.BertConfig(vocab_size=12, max_position_embeddings=8, **TINY)
            model, tokenizer = with_tokenizer(transformers.BertForMaskedLM(config), tmp_path)
        windows = ["a dog runs", "", "dog", "dog " * 6, "tag"]
        states = [model.bert(**tokenizer(text, return_tensors="pt"))[0][0] for text in windows]
        expected = torch.stack([each.mean(0) for each in (*states[:3], states[0], torch.cat(states[3:]))])
        assert embed(texts, tmp_path) == close(expected)
        assert embed(texts, model, preprocess=tokenizer) == close(expected)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert embed(texts, tmp_path)[0] == close(states[0][0])
    with pytest.raises(ValueError, match="inputs are images"):
        embed(IMAGES, tmp_path)


def test_a_module_for_texts_gets_strings_or_what_preprocess_makes():
    class Lengths(nn.Module):
        def forward(self, texts):
            return torch.tensor([[len(text), text.count(" ")] for text in texts])

    assert embed(["a dog", "no"], Lengths()).tolist() == [[5, 1], [2, 0]]
    table = nn.Embedding(256, 3)
    found = embed(["ab", "c"], table, preprocess=lambda text: list(text.encode()))
    assert found == close(torch.stack([table.weight[97:99].mean(0), table.weight[99]]))


def test_a_phrase_is_scored_against_the_plain_subject(two_towers, monkeypatch):
    monkeypatch.setattr("featrace.features.passes.has_fast_bfloat16", lambda device: False)
    model, tokenizer, folder = two_towers
    sentences = ["a photo of skin with a tag", "a photo of skin"]
    ids = tokenizer(sentences, padding="max_length", max_length=12, return_tensors="pt")["input_ids"]
    outputs = model(input_ids=ids, pixel_values=2 * TENSOR - 1)
    images = pd.Series(list(IMAGES), range(5, 17))
    scores = concepts(images, {"tag": "a tag"}, subject="skin", model=folder)
    assert scores["tag"].to_numpy() == close(
        outputs.image_embeds @ (outputs.text_embeds[0] - outputs.text_embeds[1])
    )
    standardised = (IMAGES / 255 - 0.45) / 0.25
    assert concepts(standardised, {"tag": "a tag"}, subject="skin", model=folder).to_numpy() == close(
        scores.to_numpy().copy()
    )
    assert scores.index.equals(images.index)
    assert nn.functional.normalize(torch.tensor(embed(IMAGES, folder))).numpy() == close(outputs.image_embeds)


def test_examples_find_their_like_and_the_extremes_are_shown(two_towers):
    images = np.random.default_rng(0).integers(90, 130, (45, 16, 16, 3), dtype=np.uint8)
    images[:15, :8, :8] = 0, 0, 255
    scores = concepts(images[5:], {"$tag^$": images[:5], "dog": "a dog"}, model=two_towers[2])
    assert list(scores) == ["$tag^$", "dog"] and scores.attrs["subject"]
    assert roc_auc_score(np.arange(40) < 10, scores["$tag^$"]) > 0.95
    figure = plot_extremes(images[5:], scores.iloc[:, :1], count=2)
    figure.canvas.draw()
    highest, lowest = ([int(ax.get_title()) for ax in panel.axes] for panel in figure.subfigs)
    assert max(highest) < 10 <= min(lowest)
    plt.close(figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: embed(IMAGES, len), "a name, a folder or a torch module"),
        (lambda: embed(np.zeros((5, 9)), "resnet18"), "is a table"),
        (lambda: embed(["a dog"], "resnet18", size=8), "size must be"),
        (lambda: embed(["a dog"], "resnet18"), "inputs are texts"),
        (lambda: embed(IMAGES, nn.Threshold(2, np.nan)), "NaN or infinite"),
        (lambda: embed(IMAGES, nn.Flatten(0), cache=False), "gives the shape"),
        (lambda: concepts(["a dog"], {"a": "a"}), "no image file"),
        (lambda: concepts(IMAGES, ["a ruler"]), "must map names"),
        (lambda: concepts(IMAGES, {"ruler": "1.jpg"}), "a phrase or a list of images"),
        (lambda: plot_extremes(IMAGES, pd.DataFrame({"a": [1]})), "needs 12 rows"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
