"""What each model gives on the GPU, beside the CPU. Without a GPU, the same steps run on the CPU.

It needs no download and none of `conftest`, so `pytest --noconftest` runs it on a machine without Ray.
"""

import numpy as np
import pytest
import torch

from conv_attn import measure_attention
from conv_attn.attention.batches import Batches
from conv_attn.attention.probe import measure
from conv_attn.attention.rows import reference_attention
from conv_attn.classifier.bert import Bert
from conv_attn.classifier.fine_tuning import FineTuning
from conv_attn.classifier.settings import TrainSettings
from conv_attn.models.checkpoints import find_checkpoint
from conv_attn.themes.encoder import Encoder
from tests.helpers import assert_same_table, byte_tokenizer, random_tokens, tiny_decoder, write_encoder
from tests.test_probe import FAMILIES, assert_same_sums, family_model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXTS = [f"{letter * (3 + number)} {number}" for number in range(16) for letter in "xy"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("family", FAMILIES if DEVICE == "cuda" else ["Llama 3"])
def test_16_bit_weights_give_the_float32_models_sums(family, dtype):
    model, windows = family_model(family).to(dtype), [random_tokens(70), [5, 0, 7]]
    found = Batches(model.to(DEVICE), loss=True, warn=pytest.fail, float32=True).measure(windows)
    expected = measure(model.cpu().float(), windows[:1], loss=True, traced_tokens=70, kernel=reference_attention)
    assert found[0].method.kernels == ("triton" if DEVICE == "cuda" else "tiled",)
    assert_same_sums(found[0], expected[0])


def test_a_model_by_name_gives_the_tables_of_one_on_the_cpu(tmp_path):
    model, domains = tiny_decoder("llama"), {"web": [text * 9 for text in TEXTS[:3]]}
    for one in (model, byte_tokenizer()):
        one.save_pretrained(tmp_path)
    results = (measure_attention(one, byte_tokenizer(), domains, tokens=32) for one in (model, tmp_path))
    assert_same_table(*(one.tables["heads"] for one in results), 1e-4)


def test_a_classifier_learns_resumes_and_scores_as_on_the_cpu(tmp_path):
    checkpoint, allowed = find_checkpoint(str(write_encoder(tmp_path))), np.eye(2, dtype=bool)[[0, 1] * 16]
    settings = TrainSettings(positive=("a",), negative=("b",), epochs=15, batch_size=8, learning_rate=0.01)
    torch.manual_seed(0)
    first, second = (FineTuning(Bert.load(checkpoint, DEVICE), TEXTS.__getitem__, allowed, settings) for _ in range(2))
    next(first.run())
    torch.save(first.state(), tmp_path / "state")
    second.restore(torch.load(tmp_path / "state", map_location="cpu"))
    assert len(list(second.run())) == 59
    found = second.bert.probabilities(TEXTS)
    assert ((found > 0.5) == allowed[:, 1]).all()
    assert found == pytest.approx(Bert(second.bert.model.cpu(), second.bert.tokenizer).probabilities(TEXTS), abs=2e-3)


def test_an_encoder_gives_the_cpus_embeddings(tmp_path):
    checkpoint, texts = find_checkpoint(str(write_encoder(tmp_path))), [*TEXTS, "z" * 200]
    found, expected = (Encoder.load(checkpoint, device).embed(texts) for device in (DEVICE, "cpu"))
    np.testing.assert_allclose(found, expected, atol=1e-5)
