import numpy as np
import pytest
import torch
from scipy.special import softmax

from benchmarks.accuracy import errors, full_scores
from conv_attn import UserError
from conv_attn.attention.probe import measure
from conv_attn.attention.reference import reference_attention
from conv_attn.models import find_checkpoint, load_decoder
from tests.helpers import SAMPLE, random_tokens, read_jsonl, tiny_decoder
from tests.test_kernels import LargestTensor

FAMILIES = {
    "llama": {},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"intermediate_size": 48},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3},
    "mistral": {"sliding_window": 9},
    "qwen2": {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    "gemma2": {
        "sliding_window": 9,
        "attn_logit_softcapping": 1.0,
        "query_pre_attn_scalar": 3,
        "attn_implementation": "eager",
    },
    "gpt_oss": {
        "sliding_window": 9,
        "num_local_experts": 2,
        "num_experts_per_tok": 1,
        "experts_implementation": "eager",
    },
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_its_stock_attention_in_float64(family):
    metric_error, state_error = errors(tiny_decoder(family, **FAMILIES[family]), random_tokens(80))
    assert metric_error < 1e-5
    assert state_error < 1e-5


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("HuggingFaceTB/SmolLM2-135M", 1e-4), ("openai-community/gpt2", 1e-4), ("EleutherAI/pythia-70m", 1e-3)],
)
def test_a_real_model_matches_its_stock_attention_in_float64(name, tolerance):
    checkpoint = find_checkpoint(name)
    tokenizer = checkpoint.tokenizer()
    text = " ".join(record["text"] for record in read_jsonl(SAMPLE / "web.jsonl")[:2])
    window = [tokenizer.bos_token_id, *tokenizer(text)["input_ids"][:511]]
    metric_error, state_error = errors(load_decoder(checkpoint), window)
    assert metric_error < tolerance
    assert state_error < 1e-3


def test_the_reference_kernel_gives_the_same_sums():
    model, window = tiny_decoder("mistral", sliding_window=9), random_tokens(70)
    ours, reference = (measure(model, [window], loss=False, **k)[0] for k in ({}, {"kernel": reference_attention}))
    np.testing.assert_allclose(ours.heads, reference.heads, rtol=1e-4, atol=1e-5)


def test_a_padded_batch_equals_separate_windows():
    model = tiny_decoder("mistral", sliding_window=8)
    windows = [random_tokens(length, seed=length) for length in (3, 40, 2)]
    for window, batched in zip(windows, measure(model, windows, loss=True), strict=True):
        alone = measure(model, [window], loss=True)[0]
        np.testing.assert_allclose(batched.heads, alone.heads, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(
            list(batched.overall(40).values()), list(alone.overall(40).values()), rtol=1e-4, atol=1e-5
        )


def test_loss_is_the_stock_models():
    model, window = tiny_decoder("gemma2", **FAMILIES["gemma2"], final_logit_softcapping=2.0), random_tokens(50)
    stock = model(torch.tensor([window]), labels=torch.tensor([window])).loss.item()
    assert np.divide(*measure(model, [window], loss=True)[0].overall(50)["loss"]) == pytest.approx(stock, rel=1e-5)
    assert "loss" not in measure(model, [window], loss=False)[0].overall(50)


@pytest.mark.parametrize("tokens", [40, 530])
def test_interdependency_is_equation_5_on_the_middle_layer(tokens):
    model, window = tiny_decoder("llama", num_hidden_layers=3), random_tokens(tokens)
    size = min(tokens, 512)
    matrix = softmax(full_scores(model, window)[1], axis=-1).mean(0)[:size, :size]
    np.fill_diagonal(matrix, 0)
    ratios = {name: np.divide(*pair) for name, pair in measure(model, [window], loss=False)[0].overall(tokens).items()}
    assert ratios["interdependency"] == pytest.approx(matrix.sum() / (size**2 - size), rel=1e-5)
    assert ratios["interdependency_total"] == pytest.approx(matrix.sum(), rel=1e-5)
    assert ratios["interdependency_total_no_first"] == pytest.approx(matrix[:, 1:].sum(), rel=1e-5)


def test_no_square_mask_is_built():
    model = tiny_decoder("mistral", sliding_window=300)
    with LargestTensor() as largest:
        measure(model, [random_tokens(2048)], loss=False)
    assert largest.size < 2048**2 / 2


def test_the_model_is_left_as_it_was():
    model = tiny_decoder("gpt2").train()
    first, second = (measure(model, [random_tokens(20)], loss=False)[0] for _ in range(2))
    assert (model.training, model.config._attn_implementation) == (True, "sdpa")
    np.testing.assert_array_equal(first.heads, second.heads)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("bloom", {}),
        ("mpt", {}),
        ("xglm", {"ffn_dim": 48}),
        ("falcon", {"alibi": True}),
        ("bert", {"intermediate_size": 48}),
        ("llama", {"is_causal": False}),
    ],
)
def test_attention_that_the_kernel_would_get_wrong_is_refused(family, options):
    with pytest.raises(UserError, match=rf"\({family}\) cannot be measured"):
        measure(tiny_decoder(family, **options), [random_tokens(20)], loss=False)


def test_a_model_that_gives_nan_is_refused():
    model = tiny_decoder("llama")
    model.model.layers[1].self_attn.q_proj.weight.data[0, 0] = torch.nan
    with pytest.raises(UserError, match="NaN"):
        measure(model, [random_tokens(20)], loss=False)
