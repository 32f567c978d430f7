"""Hybrids, models that bypass the kernel, and precision: from the command and the Python API to the report."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import torch

from benchmarks.eager_side import run_eager
from conv_attn import UserError, load_run, measure_attention
from conv_attn.attention import files as attention_units
from conv_attn.attention.kernels import CheckedKernel, _flash, kernel_names
from conv_attn.attention.probe import measure
from conv_attn.attention.rows import reference_attention
from conv_attn.attention.sums import HEAD_METRICS
from conv_attn.attention.tiled import tiled_attention
from conv_attn.corpus.documents import Document
from conv_attn.models.checkpoints import find_checkpoint
from conv_attn.models.decoders import Precision, choose_dtype, choose_precision, load_decoder
from conv_attn.report.claims.contrasts import Domains
from conv_attn.report.claims.evidence import weigh
from conv_attn.report.figures.heat_maps import entropy_map
from conv_attn.report.measurements import Measurement
from conv_attn.runs.run import RunFolder
from tests.helpers import (
    assert_same_table,
    byte_tokenizer,
    random_tokens,
    read_json,
    read_rows,
    select,
    tiny_decoder,
    write_texts,
)
from tests.test_architectures import hybrid
from tests.test_probe import assert_same_sums, family_model

pytestmark = pytest.mark.usefixtures("no_tsne")

TEXTS = {
    "web": [f"{n} brown foxes jump over it." for n in range(6)],
    "code": [f"{n}(((((((((((((((((" for n in range(6)],
}


def saved(model, folder):
    model.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture
def attention(cli, no_ray, tmp_path):
    letters = {"web": "abcdefgh ", "conversation": "xy", "code": "{}();"}
    domains = [f"--domain={name}={write_texts(tmp_path / f'{name}.jsonl', 12, one)}" for name, one in letters.items()]

    def run(model, *options, samples=8):
        command = ("attention", "--model", model, *domains, "--tokens", 24, "--samples", samples)
        return cli(*command, "--out", tmp_path / "run", *options)

    return run


def page(tmp_path):
    return " ".join((tmp_path / "run/report/index.html").read_text().replace("&#39;", "'").split())


def test_a_hybrids_tables_and_examples_have_its_true_layers():
    model, tokenizer = hybrid(attn_implementation="eager"), byte_tokenizer()
    results = measure_attention(model, tokenizer, TEXTS, tokens=16, window="start", examples=8)
    tables = results.tables
    for name in ("heads", "differences", "by_layer", "by_layer_differences", "ranked_heads"):
        assert set(tables[name]["layer"]) == {1, 5}
    assert set(tables["by_layer"]["depth"]) == {1.5 / 6, 5.5 / 6}
    assert set(tables["embeddings"]["layer"]) == {0, 3, 5}
    assert results.summary["method"] | {"depth": 6, "layers": [1, 5], "middle_layer": 5} == results.summary["method"]

    def eager(domain, number):
        return run_eager(model, tokenizer(TEXTS[domain][int(number)])["input_ids"][:16])

    for row in select(tables["documents"], domain="web"):
        first, second = (pytest.approx(one, 1e-4) for one in eager("web", row["id"]).metrics()["entropy"].mean(1))
        assert row["entropy"] == [None, first, None, None, None, second]
    assert {example["layer"] for example in results.examples} == {1, 5}
    for example in results.examples:
        text = example["texts"][0]
        stock = eager(text["domain"], text["id"])
        weights = stock.matrices[stock.numbers.index(example["layer"])][example["head"]]
        np.testing.assert_allclose(text["entropy"], torch.special.entr(torch.tensor(weights)).sum(1), atol=1e-4)

    # Layer 1 spans the depths 0.17 to 0.33, and layer 5 those from 0.83.
    first, second = (pytest.approx(row["value"]) for row in select(tables["by_layer"], domain="web", metric="entropy"))
    bands = [row["value"] for row in select(tables["by_depth"], domain="web", metric="entropy")]
    assert bands == [None, first, first, first, None, None, None, None, second, second]


def test_a_hybrids_report_has_its_true_layers(attention, tmp_path):
    kinds = ["conv"] * 10
    kinds[7] = kinds[9] = "full_attention"
    assert attention(saved(hybrid(kinds), tmp_path / "model")).code == 0
    text, measurement = page(tmp_path), Measurement.read(RunFolder(str(tmp_path / "run")))
    assert "2 attention layers of 4 heads, float32" in text
    assert "Of its 10 layers, counted from 0, only these have softmax attention: 7 and 9." in text
    assert "The model computed in float32, and its attention and the statistics were computed by the tiled" in text
    assert "in the middle layer (7)" in text
    assert set(re.findall(r"[Ll]ayer (\d+), head \d+: ", text)) <= {"7", "9"}
    assert json.loads(re.search(r'id="explorer-data"[^>]*>(.*?)</script>', text)[1])["layerNumbers"] == [7, 9]
    axes = entropy_map(measurement).draw().axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["7", "9"]
    assert axes.images[0].get_array().shape == (2, 4)

    rows = read_rows(tmp_path / "run/attention/by_layer_differences.parquet", domain="conversation", metric="distance")
    deep = Domains(measurement).contrast("conversation", "web", "distance", (0,) * 5 + (1,) * 5)
    assert deep.documents.value == pytest.approx(np.mean([row["value"] for row in rows]))
    missing = {claim.depths for claim, one in weigh(measurement).items() if "no layer at those depths" in one.missing}
    assert missing == {(1,) * 5 + (0,) * 5}


def test_explain_takes_a_hybrids_true_layers(cli, tmp_path):
    model, texts = saved(hybrid(), tmp_path / "model"), write_texts(tmp_path / "texts.jsonl", 1, length=20)
    command = ("explain", texts, "--model", model, "--head", 0, "--out", tmp_path / "head.html", "--layer")
    cli(*command, 0).refused("Layer 0", "no softmax attention", "1, 5")
    assert cli(*command, 5).code == 0
    assert "layer 5, head 0" in (tmp_path / "head.html").read_text()


def test_a_run_says_that_it_read_the_models_own_weights_even_when_nothing_is_left_to_do(attention, tmp_path):
    model = saved(tiny_decoder("bloom"), tmp_path / "model")
    for _ in range(2):
        result = attention(model)
        assert (result.code, result.err.count("No kernel can stand in")) == (0, 1)
        assert "memory grows with the square" in page(tmp_path)
        assert "its own attention weights, a layer at a time, in memory quadratic" in page(tmp_path)
        assert read_json(tmp_path / "run/attention/summary.json")["method"]["kernels"] == ["own weights"]


def test_the_kernel_that_ran_is_the_one_recorded():
    model, window = tiny_decoder("llama"), random_tokens(20)
    for fast, name in ((reference_attention, "reference"), (lambda *_: 1 / 0, "tiled")):
        assert measure(model, [window], loss=False, kernel=CheckedKernel(fast, print))[0].method.kernels == (name,)
    mixed = CheckedKernel(_flash, print)
    mixed.chosen = {"one kind of layer": _flash, "another": tiled_attention}
    assert kernel_names(mixed) == ("tiled", "triton")


def test_auto_computes_in_float32_and_keeps_a_gpus_weights_small():
    config = tiny_decoder("llama").config
    config.dtype = torch.float16
    assert choose_precision("auto", config, gpu=True) == Precision("float32", "float16")
    assert choose_precision("auto", config, gpu=False) == Precision("float32", "float32")
    assert choose_precision("bfloat16", config, gpu=True) == Precision("bfloat16", "bfloat16")
    assert choose_dtype("auto", config, gpu=True) == "float16"
    config.quantization_config = {"quant_method": "gptq"}
    assert choose_precision("auto", config, gpu=True) == Precision("float16", "float16")


def test_pythia_held_in_float16_gives_its_float32_results_which_float16_arithmetic_does_not():
    checkpoint, window = find_checkpoint("EleutherAI/pythia-70m"), list(range(1000, 1128))
    held = load_decoder(checkpoint, held_in="float16")
    exact = measure(load_decoder(checkpoint), [window], loss=False)[0].by_head().value
    wide, narrow = (measure(held, [window], loss=False, float32=one)[0].by_head().value for one in (True, False))
    assert np.abs(wide - exact).max() < 1e-4 < 0.5 < np.abs(narrow - exact).max()


def test_widening_is_exact_holds_one_block_at_a_time_and_leaves_the_model_as_it_was(tmp_path):
    # The root of this width, which scales the embeddings, is not exact in 16 bits.
    checkpoint = find_checkpoint(str(saved(family_model("Gemma 3").bfloat16(), tmp_path)))
    model, window, seen = load_decoder(checkpoint, held_in="bfloat16"), random_tokens(30), set()
    before = {name: (id(one), one.dtype) for name, one in model.state_dict(keep_vars=True).items()}
    for block in model.model.layers:
        block.mlp.register_forward_hook(
            lambda *_: seen.add(tuple(one.mlp.up_proj.weight.itemsize for one in model.model.layers))
        )
    [sums] = measure(model, [window], loss=True, float32=True)
    assert seen == {(4, 2), (2, 4)}
    assert (sums.method.precision, sums.method.weights) == ("float32", "bfloat16")
    assert_same_sums(sums, measure(load_decoder(checkpoint), [window], loss=True)[0], 1e-6)
    with pytest.raises(ZeroDivisionError):
        measure(model, [window], loss=False, kernel=lambda *_: 1 / 0, float32=True)
    assert before == {name: (id(one), one.dtype) for name, one in model.state_dict(keep_vars=True).items()}


def test_the_api_computes_in_float32_unless_told_otherwise(caplog):
    def heads(model, **options):
        return measure_attention(model, byte_tokenizer(), TEXTS, tokens=16, samples=6, **options).tables["heads"]

    model = tiny_decoder("llama").bfloat16()
    wide = heads(model)
    assert "rounding" not in caplog.text
    narrow = heads(model, dtype="bfloat16")
    assert "computes in bfloat16" in caplog.text
    with pytest.raises(UserError, match="'auto' or 'float32' or 'bfloat16' for a model in bfloat16"):
        heads(model, dtype="float16")
    exact = tiny_decoder("llama")
    exact.load_state_dict(model.state_dict())
    assert_same_table(wide, heads(exact), 1e-6)
    assert narrow["value"] != pytest.approx(wide["value"], abs=1e-3)


def test_a_run_that_holds_its_weights_in_16_bits_says_so(attention, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "conv_attn.models.decoders.choose_dtype", lambda asked, config, gpu: choose_dtype(asked, config, gpu=True)
    )
    result = attention(saved(tiny_decoder("llama").half(), tmp_path / "model"))
    assert (result.code, "rounding" in result.err) == (0, False)
    assert "The model computed in float32, on weights held in float16" in page(tmp_path)


def test_16_bit_arithmetic_earns_a_warning(attention, decoder, tmp_path):
    assert "Warning: The model computes in bfloat16" in attention(decoder, "--dtype", "bfloat16").err
    assert "No interval allows for it" in page(tmp_path)
    attention(decoder, samples=12).refused("dtype was", "another --out")


def test_a_run_that_auto_began_in_float16_goes_on_in_it(attention, decoder, tmp_path, monkeypatch):
    """As it did on GPUs, before units held their method."""
    commit = attention_units.commit_unit
    with monkeypatch.context() as early:
        early.setattr("conv_attn.models.decoders.choose_precision", lambda *_, **__: Precision("float16", "float16"))
        early.setattr(
            attention_units,
            "commit_unit",
            lambda run, unit, sample, sums, node: commit(
                run, unit, sample, [replace(s, method=None) for s in sums], node
            ),
        )
        assert attention(decoder).code == 0
    assert read_json(tmp_path / "run/attention/summary.json")["method"]["precision"] == "float16"

    result = attention(decoder, samples=12)
    assert (result.code, "This run began in it. For float32, choose another --out." in result.err) == (0, True)
    described = read_json(tmp_path / "run/attention/summary.json")["method"]
    assert (described["precision"], described["kernels"]) == ("float16", ["tiled", "unrecorded"])
    assert pq.read_table(tmp_path / "run/attention/documents.parquet").num_rows == 36


def test_a_metric_that_is_newer_than_some_units_has_no_value_and_moves_no_other(
    attention, decoder, tmp_path, monkeypatch
):
    def overall():
        return load_run(tmp_path / "run").table("overall")

    assert attention(decoder, samples=12).code == 0
    expected, commit, newest = overall(), attention_units.commit_unit, pl.col("metric") == HEAD_METRICS[-1]
    shutil.rmtree(tmp_path / "run")

    def without_it(run, unit, sample, sums, node):
        commit(run, unit, sample, [replace(one, heads=np.delete(one.heads, -2, -1)) for one in sums], node)

    with monkeypatch.context() as early:
        early.setattr(attention_units, "commit_unit", without_it)
        assert attention(decoder).code == 0
    assert attention(decoder, samples=12).code == 0
    assert overall().filter(~newest).equals(expected.filter(~newest))
    assert overall().filter(newest)["value"].to_list() == [None] * 3


def test_a_run_whose_sources_now_give_other_windows_is_refused_before_any_work(attention, decoder, no_ray, monkeypatch):
    assert attention(decoder).code == 0
    measured, text = len(no_ray), Document.text
    monkeypatch.setattr(Document, "text", lambda *arguments, **options: text(*arguments, **options).upper())
    attention(decoder, samples=12).refused("now read or tokenised differently", "another --out")
    assert len(no_ray) == measured
