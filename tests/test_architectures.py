"""One model for each way in which an architecture can differ. `benchmarks.architectures` tries them all."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import architectures
from benchmarks.eager_side import run_eager
from conv_attn import UserError
from conv_attn.attention.anatomy import survey
from conv_attn.attention.batches import Batches
from conv_attn.attention.own_weights import read_scores
from conv_attn.attention.probe import measure
from conv_attn.attention.recorder import Recorder
from conv_attn.attention.rows import Scoring, reference_attention
from conv_attn.attention.tiled import tiled_attention
from conv_attn.models.checkpoints import check_context
from tests.helpers import random_tokens, tiny_decoder
from tests.test_kernels import LargestTensor, tensors

MECHANISMS = {
    "options do not reach the attention": ("stablelm", "kernel", ""),
    "one key for all heads": ("falcon", "kernel", ""),
    "chunks, and a base model that is the whole": ("llama4_text", "kernel", ""),
    "a hybrid": ("qwen3_next", "kernel", "layers [1, 3] of 4"),
    "one attention module in several blocks": ("zamba2", "kernel", "layers [1, 3] of 4"),
    "shared keys, and several residual streams": ("gemma3n_text", "kernel", ""),
    "shared keys, and a sliced mask": ("gemma4_text", "kernel", ""),
    "two layers in a block": ("longcat_flash", "kernel", ""),
    "blocks that run twice": ("dory", "kernel", ""),
    "a first weight that stays in float32": ("ergo", "kernel", ""),
    "ALiBi outside the interface": ("bloom", "own weights", "outside transformers' attention interface"),
    "ALiBi in the mask": ("falcon+alibi", "own weights", "outside transformers' attention interface"),
    "heads along the batch's axis": ("xglm", "own weights", "outside transformers' attention interface"),
    "keys that an indexer chooses, and sinks": ("hy_v4", "own weights", "its own attention mask"),
    "a bias that the kernel lacks": ("inkling_text", "own weights", "position_bias"),
    "a difference of softmaxes": ("diffllama", "refused", "several softmaxes"),
    "compressed keys": ("deepseek_v4", "refused", "keys that are not tokens"),
    "layers of unlike heads": ("dots3_note_text", "refused", "from 2 to 4"),
    "attention in blocks": ("reformer", "refused", "another shape"),
    "no attention": ("mamba", "no softmax attention", "none of its layers"),
}


@pytest.mark.parametrize(("name", "kind", "note"), MECHANISMS.values(), ids=MECHANISMS)
def test_a_model_matches_its_eager_attention_or_is_refused_with_the_reason(name, kind, note, tmp_path):
    outcome = architectures.check(name, str(tmp_path))
    assert (outcome.kind, note in outcome.note) == (kind, True), outcome


def hybrid(kinds=("conv", "full_attention", "conv", "conv", "conv", "full_attention"), **options):
    sizes = {"num_hidden_layers": len(kinds), "num_key_value_heads": 2, "intermediate_size": 48}
    return tiny_decoder("lfm2", layer_types=list(kinds), **sizes | options)


def test_the_sweeps_comparison_sees_each_kind_of_fault():
    model, window = hybrid(attn_implementation="eager"), random_tokens(30)
    [sums], eager = measure(model, [window], loss=True), run_eager(model, window)

    def faults(**changes):
        found = architectures.differences(replace(sums, **changes), eager)
        return [part.split()[0] for part, error in found if error > architectures.TOLERANCE]

    assert faults() == []
    assert faults(method=replace(sums.method, layers=(0, 1))) == ["layers"]
    assert faults(method=replace(sums.method, depth=7)) == ["layers"]
    assert "entropy" in faults(heads=sums.heads[:, ::-1])
    assert faults(weights=sums.weights * 1.01, loss=np.nan, states=sums.states[::-1]) == ["weights", "loss", "states"]


def test_own_weights_give_the_references_rows_where_the_first_token_takes_all():
    query, key, _ = (one[:1].double() for one in tensors(20))
    key, sinks = key.repeat_interleave(query.shape[1] // key.shape[1], 1), torch.randn(query.shape[1])
    query[..., 0], key[:, :, 0, 0] = 30, 300
    back = torch.arange(20)[:, None] - torch.arange(20)
    scores = (query @ key.mT * 0.4)[0].masked_fill((back < 0) | (back >= 7), torch.finfo(torch.float64).min)
    rows, _, is_causal = read_scores(torch.cat([scores, sinks[:, None, None].expand(-1, 20, 1)], -1))
    expected = reference_attention(query, key, key, Scoring(0.4, window=7, sinks=sinks))[1]
    torch.testing.assert_close(rows, expected)
    assert is_causal
    assert rows.first_token[..., :7].min() == 1
    assert not read_scores(torch.zeros(2, 5, 5))[2]


def test_chunks_with_sinks_give_the_rows_of_the_whole_matrix():
    query, key, value = (one[:1] for one in tensors(20))
    sinks, place = torch.randn(query.shape[1]), torch.arange(20)
    scores = query @ key.repeat_interleave(query.shape[1] // key.shape[1], 1).mT * 0.4
    scores = scores[0].masked_fill((place > place[:, None]) | (place // 6 != place[:, None] // 6), -torch.inf)
    chunked, whole = (Recorder(tiled_attention, torch.ones(1, 20, dtype=torch.bool), 0, 20) for _ in range(2))
    chunked.attend(query, key, value, Scoring(0.4, sinks=sinks), chunk=6)
    whole.read(torch.cat([scores, sinks[:, None, None].expand(-1, 20, 1)], -1))
    torch.testing.assert_close((chunked.heads, chunked.weights), (whole.heads, whole.weights), rtol=1e-4, atol=1e-4)


def test_a_model_whose_eager_attention_does_more_than_it_tells_is_read_from_its_weights(monkeypatch):
    from transformers.models.llama import modeling_llama

    stock, model, window = modeling_llama.eager_attention_forward, tiny_decoder("llama"), random_tokens(30)
    plain = measure(model, [window], loss=False)[0]
    monkeypatch.setattr(
        modeling_llama,
        "eager_attention_forward",
        lambda module, query, *rest, **more: stock(module, 0 * query, *rest, **more),
    )
    [sums] = measure(model, [window], loss=False)
    assert (plain.method.kernels, sums.method.kernels) == (("tiled",), ("own weights",))
    assert "hidden states" in sums.method.bypass
    np.testing.assert_allclose(sums.by_head().value[..., 1], np.log(np.arange(1, 31)).mean(), rtol=1e-5)


def test_own_weights_are_read_one_window_and_one_layer_at_a_time_with_a_warning():
    warnings = []
    batches = Batches(tiny_decoder("bloom", num_hidden_layers=3), loss=False, warn=warnings.append)
    with LargestTensor() as largest:
        batches.measure([random_tokens(200, seed) for seed in range(2)])
    assert largest.size == 4 * 200 * 200
    [warning] = warnings
    assert "square of the window's length" in warning


def test_a_layer_that_attends_only_in_the_survey_is_refused():
    model = tiny_decoder("llama")
    batches, attention = Batches(model, loss=False, warn=print), model.model.layers[0].self_attn
    attention.forward = lambda hidden_states, **_: (hidden_states, None)
    with pytest.raises(UserError, match="on 20 tokens, not all its layers"):
        batches.measure([random_tokens(20)])


def test_a_model_that_needs_more_than_tokens_is_refused_with_its_own_error():
    with pytest.raises(UserError, match=r"\(xmod\) cannot be measured: it does not run on tokens alone.*language"):
        survey(tiny_decoder("xmod", is_decoder=True, intermediate_size=48, pad_token_id=1))


def test_a_context_under_another_name_is_heeded():
    with pytest.raises(UserError, match="Use 64 or fewer"):
        check_context(tiny_decoder("mpt", max_seq_len=64).config, 65, "mpt")
