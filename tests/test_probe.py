import copy
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
from scipy.special import entr, softmax

from benchmarks.accuracy import errors, exact_metrics, full_scores
from conv_attn import UserError
from conv_attn.attention.batches import Batches
from conv_attn.attention.layout import Layout
from conv_attn.attention.probe import measure
from conv_attn.attention.recorder import Recorder
from conv_attn.attention.rows import Scoring, reference_attention
from conv_attn.attention.sums import HEAD_METRICS
from conv_attn.attention.tiled import tiled_attention
from conv_attn.models.checkpoints import Checkpoint, find_checkpoint
from conv_attn.models.decoders import load_decoder
from tests.helpers import SAMPLE, random_tokens, read_jsonl, tiny_decoder
from tests.test_kernels import LargestTensor

LLAMA_3_ROPE = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "original_max_position_embeddings": 32}
GEMMA = {"sliding_window": 9, "query_pre_attn_scalar": 3, "layer_types": ["sliding_attention", "full_attention"]}
QWEN = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2, "experts_implementation": "eager"}
FAMILIES = {
    "Llama 2": ("llama", {"num_key_value_heads": 4}),
    "Llama 3": ("llama", {"rope_parameters": LLAMA_3_ROPE | {"low_freq_factor": 1.0, "high_freq_factor": 4.0}}),
    "Mistral": ("mistral", {"sliding_window": 9}),
    "Qwen2": ("qwen2", QWEN),
    "Qwen3": ("qwen3", QWEN),
    "Gemma 2": ("gemma2", GEMMA | {"attn_logit_softcapping": 1.0, "attn_implementation": "eager"}),
    "Gemma 3": ("gemma3_text", GEMMA),
    "Gemma 3 with vision": ("gemma3", {}),
    "Phi-3": ("phi3", {"sliding_window": 9}),
    "GPT-2": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "GPT-NeoX": ("gpt_neox", {"intermediate_size": 48}),
    "OPT": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.3}),
    "gpt-oss": ("gpt_oss", {"sliding_window": 9, **EXPERTS}),
}


def family_model(name, **more):
    family, options = FAMILIES[name]
    if family != "gemma3":
        return tiny_decoder(family, **options | more)
    from transformers import AutoConfig, AutoModelForCausalLM

    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = family_model("Gemma 3", **more).config.to_dict()
    config = AutoConfig.for_model(family, text_config=text, vision_config=vision | {"image_size": 32})
    return AutoModelForCausalLM.from_config(config).eval()


def overall(sums, tokens):
    layout = Layout.of(sums, tokens)
    cells, labels = layout.views["overall"]
    ratio = layout.ratio(sums)
    return dict(zip(labels["metric"], ratio.numerator[cells] / ratio.denominator[cells], strict=True))


def assert_same_sums(first, second, tolerance=1e-4):
    for one, other in zip(*(astuple(replace(sums, method=None)) for sums in (first, second)), strict=True):
        np.testing.assert_allclose(np.array(one, float), np.array(other, float), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_its_stock_attention_in_float64(family):
    model, window = family_model(family), random_tokens(80)
    assert max(errors(model, window)) < 1e-5

    sums = measure(model, [window], loss=False, traced_tokens=80)[0]
    weights = softmax(np.array(full_scores(model, window)), axis=-1)[..., :80]
    back = np.subtract.outer(np.arange(80), np.arange(80))
    by_position = [
        part.sum(-1).mean((0, 1)) for part in (weights * back, entr(weights), entr(weights[..., 1:]), weights)
    ]
    others = weights[1].mean(0) * (back > 0)
    np.testing.assert_allclose(sums.positions.T, by_position, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(sums.weights.T, [others.sum(1), others[:, 1:].sum(1), others.sum(0)], atol=1e-4)
    np.testing.assert_allclose(sums.token_entropy, entr(weights).sum(-1), atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_padded_batch_equals_separate_windows(family):
    model = family_model(family)
    # Token 0 is the padding and the end of text too.
    windows = [[0, 9, 0], random_tokens(40), [5, 0]]
    for window, batched in zip(windows, measure(model, windows, loss=True, traced_tokens=8), strict=True):
        assert_same_sums(batched, measure(model, [window], loss=True, traced_tokens=8)[0])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("dtype", "drift"), [(torch.bfloat16, 0.03), (torch.float16, 0.005)], ids=str)
def test_half_precision_costs_the_statistics_nothing_beyond_the_models_own_rounding(family, dtype, drift):
    model, window, layers = family_model(family).to(dtype), random_tokens(80), []

    def both(query, key, value, scoring):
        output, rows = tiled_attention(query, key, value, scoring)
        torch.testing.assert_close(rows, reference_attention(query, key, value, scoring)[1], rtol=1e-4, atol=1e-4)
        layers.append(value.dtype)
        return output, rows

    measured = measure(model, [window], loss=True, kernel=both)[0].by_head().value
    assert layers == [dtype] * 2
    exact = [exact_metrics(scores) for scores in full_scores(model, window)]
    np.testing.assert_allclose(measured, exact, rtol=drift, atol=drift)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("HuggingFaceTB/SmolLM2-135M", 1e-4), ("openai-community/gpt2", 1e-4), ("EleutherAI/pythia-70m", 2e-4)],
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


def silenced(model):
    """With no queries, every row attends evenly to all that it may see."""
    for block in model.model.layers:
        for parameter in block.self_attn.q_proj.parameters():
            parameter.data.zero_()
    return model


def test_alternating_local_and_global_layers_have_closed_forms_at_any_padded_length():
    model = silenced(family_model("Gemma 2", sliding_window=4))
    sums = measure(model, [random_tokens(16), random_tokens(70)], loss=False, traced_tokens=16)[0]
    seen = np.array([np.arange(1, 17).clip(max=4), np.arange(1, 17)])
    np.testing.assert_allclose(sums.token_entropy[:, 3], np.log(seen), atol=1e-6)
    np.testing.assert_allclose(sums.by_head().value[:, 3, 0], ((seen - 1) / 2).mean(1))
    # The first row has nothing left without the first token, and is not counted.
    renormalized = sums.by_head().value[1, 3, HEAD_METRICS.index("entropy_renormalized")]
    assert renormalized == pytest.approx(np.log(np.arange(1, 16)).mean())


def test_soft_capping_is_applied():
    capped, window = family_model("Gemma 2"), random_tokens(40)
    plain = family_model("Gemma 2", attn_logit_softcapping=None)
    first, second = (overall(measure(model, [window], loss=False)[0], 40)["entropy"] for model in (capped, plain))
    assert first > second + 0.5


def test_sinks_take_weight_and_distance_divides_by_what_is_left():
    model = silenced(family_model("gpt-oss"))
    model.model.layers[1].self_attn.sinks.data.fill_(5)
    sums = measure(model, [random_tokens(30)], loss=False)[0]
    seen = np.arange(1, 31)
    mass = seen / (seen + np.exp(5))
    assert sums.heads[1, 0, -1] == pytest.approx(mass.sum())
    assert sums.by_head().value[1, 0, 0] == pytest.approx(np.average((seen - 1) / 2, weights=mass))


def test_the_last_token_changes_no_earlier_position():
    model, window = tiny_decoder("llama"), random_tokens(30)
    first, second = measure(model, [window, [*window[:-1], 1]], loss=False)
    np.testing.assert_allclose(first.positions[:-1], second.positions[:-1], atol=1e-6)
    assert first.positions[-1, 0] != pytest.approx(second.positions[-1, 0], abs=1e-3)


def test_states_are_the_blocks_outputs_before_the_final_norm_without_the_first_token():
    model, window = tiny_decoder("llama", num_hidden_layers=5), random_tokens(30)
    unnormed = copy.deepcopy(model.model)
    unnormed.norm = torch.nn.Identity()
    # The first of these is the embedding.
    stock = unnormed(torch.tensor([window]), output_hidden_states=True).hidden_states
    expected = [stock[index][0, 1:].mean(0).detach() for index in (1, 3, 5)]
    np.testing.assert_allclose(measure(model, [window], loss=False)[0].states, expected, atol=1e-3)


def test_loss_is_the_stock_models():
    model, window = family_model("Gemma 2", final_logit_softcapping=2.0), random_tokens(50)
    stock = model(torch.tensor([window]), labels=torch.tensor([window])).loss.item()
    assert overall(measure(model, [window], loss=True)[0], 50)["loss"] == pytest.approx(stock, rel=1e-5)
    assert "loss" not in overall(measure(model, [window], loss=False)[0], 50)


@pytest.mark.parametrize("tokens", [40, 530])
def test_interdependency_is_equation_5_on_the_middle_layer(tokens):
    model, window = tiny_decoder("llama", num_hidden_layers=3), random_tokens(tokens)
    size = min(tokens, 512)
    matrix = softmax(full_scores(model, window)[1], axis=-1).mean(0)[:size, :size]
    np.fill_diagonal(matrix, 0)
    ratios = overall(measure(model, [window], loss=False)[0], tokens)
    assert ratios["interdependency"] == pytest.approx(matrix.sum() / (size**2 - size), rel=1e-5)
    assert ratios["entropy_over_n"] == pytest.approx(ratios["entropy"] / tokens)
    assert ratios["interdependency_total"] == pytest.approx(matrix.sum(), rel=1e-5)
    assert ratios["interdependency_total_no_first"] == pytest.approx(matrix[:, 1:].sum(), rel=1e-5)


def test_memory_grows_with_the_window_and_not_with_its_square():
    model, sizes = tiny_decoder("qwen2", **QWEN), []
    for tokens in (2048, 8192):
        with LargestTensor() as largest:
            measure(model, [random_tokens(tokens)], loss=True)
        sizes.append(largest.size)
    assert sizes[1] / sizes[0] < 4.04


@pytest.mark.parametrize("family", ["GPT-2", "Gemma 3 with vision"])
def test_the_model_is_left_as_it_was(family):
    def state():
        configs = [module.config._attn_implementation for module in model.modules() if hasattr(module, "config")]
        return configs, [(module.training, len(module._forward_hooks)) for module in model.modules()]

    model = family_model(family).train()
    model.get_input_embeddings().eval()
    if "vision" in family:
        model.set_attn_implementation({"vision_config": "eager"})
    before = state()
    first = measure(model, [random_tokens(20)], loss=False)[0]
    with torch.autocast("cpu"):
        second = measure(model, [random_tokens(20)], loss=False)[0]
    with pytest.raises(ZeroDivisionError):
        measure(model, [[0, 9]], loss=False, kernel=lambda *_: 1 / 0)
    assert state() == before
    np.testing.assert_array_equal(first.heads, second.heads)


def short_of_memory(model, room, error):
    """Returns the list of the batch sizes that the model is given."""
    sizes = []

    def check(_block, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > room:
            error()

    model.model.layers[1].register_forward_pre_hook(check)
    return sizes


def cuda_error():
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize("error", [cuda_error, lambda: torch.empty(2**60, dtype=torch.uint8)], ids=["cuda", "cpu"])
def test_running_out_of_memory_halves_the_batch_and_goes_on(error):
    model, windows, warnings = tiny_decoder("llama"), [random_tokens(20, seed) for seed in range(8)], []
    expected = Batches(model, loss=True, warn=warnings.append).measure(windows)
    batches, sizes = Batches(model, loss=True, warn=warnings.append), short_of_memory(model, 3, error)
    for one, other in zip(batches.measure(windows), expected, strict=True):
        assert_same_sums(one, other)
    batches.measure(windows[:4])
    assert sizes == [8, 4, *[2] * 6]
    assert ["batch of 8" in warnings[0], "2 at a time" in warnings[1], len(warnings)] == [True, True, 2]

    short_of_memory(model, 0, error)
    with pytest.raises(UserError, match="single window of 20 tokens"):
        batches.measure(windows)


def test_another_error_is_not_taken_for_a_lack_of_memory():
    model = tiny_decoder("llama")
    batches = Batches(model, loss=False, warn=print)
    sizes = short_of_memory(model, 0, lambda: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        batches.measure([[1, 2]] * 4)
    assert sizes == [4]


def test_only_a_samples_first_windows_keep_their_states_and_entropies():
    batches = Batches(tiny_decoder("llama"), loss=False, warn=print)
    assert [one.token_entropy is None for one in batches.measure([[1, 2]] * 2)] == [False, True]
    assert [one.states is None for one in batches.measure([[1, 2]] * 2, start=1999)] == [False, True]


def test_a_model_that_accelerate_has_split_gives_the_same_sums(decoder, tmp_path):
    from transformers import AutoModelForCausalLM

    places = {"model.embed_tokens": "cpu", "model.rotary_emb": "cpu", "model.layers.0": "cpu", "model.layers.1": "disk"}
    places |= {"model.norm": "disk", "lm_head": "disk"}
    split = AutoModelForCausalLM.from_pretrained(decoder, device_map=places, offload_folder=tmp_path)
    assert {parameter.device.type for parameter in split.parameters()} == {"cpu", "meta"}
    whole = load_decoder(find_checkpoint(str(decoder)))
    assert_same_sums(*(measure(model, [random_tokens(40)], loss=True)[0] for model in (split, whole)))


def test_the_recorder_gathers_from_layers_on_other_devices(monkeypatch):
    """Fake tensors have devices but no data, and refuse to be mixed as real ones do."""
    monkeypatch.setattr("conv_attn.attention.tiled._seems_mild", lambda *_: False)
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        recorder = Recorder(tiled_attention, torch.ones(2, 9, dtype=torch.bool), middle_layer=1, traced_tokens=4)
        for layer, device in enumerate(["cpu", "meta"]):
            query = torch.ones(2, 4, 9, 8, device=device)
            recorder.attend(query, query, query, Scoring(1.0, window=4, sinks=query[0, :, 0, 0]))
            recorder.keep_states(layer, None, None, query[:, 0])
    kept = [*recorder.heads, *recorder.token_entropy, *recorder.states.values(), recorder.weights, recorder.positions]
    assert {tensor.device.type for tensor in kept} == {"cpu"}


def test_a_model_that_spills_off_its_gpus_is_refused(decoder, monkeypatch):
    load, asked = Checkpoint.load, []

    def spilling(self, loader, device_map, **options):
        asked.append(device_map)
        return load(self, loader, **options)

    monkeypatch.setattr(Checkpoint, "load", spilling)
    with pytest.raises(UserError, match="does not fit on 2 GPUs"):
        load_decoder(find_checkpoint(str(decoder)), "cuda", gpus=2)
    assert asked == ["balanced"]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("mamba", {}),
        ("bert", {"intermediate_size": 48}),
        ("llama", {"is_causal": False}),
    ],
)
def test_a_model_without_causal_attention_is_refused(family, options):
    with pytest.raises(UserError, match=rf"\({family}\) cannot be measured"):
        measure(tiny_decoder(family, **options), [random_tokens(20)], loss=False)


def test_a_model_that_gives_nan_is_refused():
    model = tiny_decoder("llama")
    model.model.layers[1].self_attn.q_proj.weight.data[0, 0] = torch.nan
    with pytest.raises(UserError, match="NaN"):
        measure(model, [random_tokens(20)], loss=False)
