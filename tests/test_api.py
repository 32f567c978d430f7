import subprocess
import sys
from importlib import metadata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from scipy.special import entr, softmax

from benchmarks.accuracy import exact_metrics, full_scores
from conv_attn import AttentionResults, UserError, measure_attention
from conv_attn.attention.examples import token_texts
from conv_attn.models.checkpoints import find_checkpoint
from tests.helpers import assert_same_table, byte_tokenizer, read_json, read_jsonl, select, tiny_decoder, write_texts

pytestmark = pytest.mark.usefixtures("no_tsne")

TEXTS = ["The quick brown fox.", "Jumps over the lazy dog!", "Short.", "", "Short.", "Pack my box with five jugs."]


def measured(domains, **settings):
    return measure_attention(tiny_decoder("llama"), byte_tokenizer(), domains, **{"tokens": 16} | settings)


def test_it_gives_the_commands_tables(cli, no_ray, decoder, tmp_path):
    files = {name: write_texts(tmp_path / f"{name}.jsonl", 9, letters=name) for name in ("web", "talk")}
    domains = [f"--domain={name}={path}" for name, path in files.items()]
    assert cli("attention", "--model", decoder, *domains, "--tokens", 16, "--out", tmp_path / "run").code == 0
    results = measured(
        {name: [one | {"source": path.name} for one in read_jsonl(path)] for name, path in files.items()}
    )
    assert isinstance(results, AttentionResults)
    stored = {path.stem: pq.read_table(path) for path in (tmp_path / "run" / "attention").glob("*.parquet")}
    assert stored.keys() == results.tables.keys()
    for name in stored.keys() - {"documents", "embeddings"}:
        assert_same_table(results.tables[name], stored[name].to_pydict(), 1e-6)
    assert pa.table(results.tables["documents"]).column_names == stored["documents"].column_names
    sampling = read_json(tmp_path / "run" / "attention" / "summary.json")["sampling"]
    assert results.summary["sampling"] == {name: one | {"reading": []} for name, one in sampling.items()}


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
def test_a_cast_to_16_bits_that_leaves_the_weights_exact_changes_no_number(family):
    """The cast also rounds the rotary frequencies, and Gemma's scale of the embeddings."""
    model, texts = tiny_decoder(family), {"web": [text * 20 for text in TEXTS]}
    for weight in model.parameters():
        weight.data = weight.data.bfloat16().float()
    exact = measure_attention(model, byte_tokenizer(), texts, tokens=200).tables["heads"]
    buffers = dict(model.bfloat16().named_buffers())
    assert_same_table(measure_attention(model, byte_tokenizer(), texts, tokens=200).tables["heads"], exact, 1e-6)
    assert all(one is buffers[name] for name, one in model.named_buffers())


def test_rotary_frequencies_that_the_user_changed_stay_as_they_are():
    model, texts = tiny_decoder("llama").bfloat16(), {"web": TEXTS}
    model.model.rotary_emb.inv_freq = torch.zeros(4, dtype=torch.bfloat16)
    half = measure_attention(model, byte_tokenizer(), texts, tokens=16).tables["heads"]
    assert_same_table(half, measure_attention(model.float(), byte_tokenizer(), texts, tokens=16).tables["heads"], 1e-6)


def test_it_takes_a_models_folder_and_sources_as_the_command_does_and_draws(decoder, tmp_path):
    files = {name: write_texts(tmp_path / f"{name}.jsonl", 9, letters=name) for name in ("web", "talk")}
    loaded = measured({name: read_jsonl(path) for name, path in files.items()})
    named = measure_attention(str(decoder), domains={"web": str(files["web"]), "talk": files["talk"]}, tokens=16)
    assert measure_attention(decoder, files, tokens=16).tables["heads"] == named.tables["heads"]
    assert named.summary["sampling"]["web"]["reading"][0]["documents"] == 9
    assert select(named.tables["overall"], metric="loss")[0]["value"] > 0
    assert_same_table(*(one.tables["heads"] for one in (named, loaded)), 1e-6)

    image = named.figure("entropy-differences", width=3.3).axes[0].images[0]
    expected = [row["value"] for row in select(named.tables["differences"], metric="entropy")]
    assert (image.get_array().ravel().tolist(), image.figure.get_figwidth()) == (expected, 3.3)
    with pytest.raises(UserError, match="needs its tokenizer"):
        measure_attention(tiny_decoder("llama"), domains=files)


def test_each_document_has_its_metrics_by_layer():
    results, model = measured({"web": TEXTS}, length="natural", window="start"), tiny_decoder("llama")
    documents = select(results.tables["documents"])
    assert sorted((row["id"], row["tokens"]) for row in documents) == [("0", 16), ("1", 16), ("2", 7), ("5", 16)]
    for row in documents:
        window = byte_tokenizer()(TEXTS[int(row["id"])][:15])["input_ids"]
        exact = np.array([exact_metrics(scores).mean(0) for scores in full_scores(model, window)])
        np.testing.assert_allclose([row["distance"], row["entropy"]], exact.T[:2], atol=1e-5)
    assert results.summary["sampling"]["web"]["skipped"] == {"duplicate": 1, "empty": 1}


@pytest.mark.parametrize("length", ["matched", "natural"])
def test_the_share_that_is_long_enough_is_counted_or_estimated(length):
    texts = [f"{number:0{30 if number % 4 == 0 else 5}}" for number in range(80)]
    whole, part = (measured({"web": texts}, length=length, samples=n, loss=False) for n in (999, 15))
    assert whole.summary["sampling"]["web"]["long_enough"] == {
        "value": 0.25,
        "ci_low": 0.25,
        "ci_high": 0.25,
        "examined": 80,
    }
    share = part.summary["sampling"]["web"]["long_enough"]
    assert share["ci_low"] < 0.25 < share["ci_high"]
    assert share["examined"] < 80


def test_examples_are_of_the_top_heads_and_hold_their_tokens_entropies():
    domains = {"web": [f"{n} bottles of beer é" for n in range(20)], "talk": [f"{'z' * 30}{n}" for n in range(20)]}
    results = measured(domains, examples=2, window="start")
    ranked = select(results.tables["ranked_heads"], metric="entropy")[:2]
    assert [(one["layer"], one["head"]) for one in results.examples] == [(row["layer"], row["head"]) for row in ranked]
    example = results.examples[1]
    for text in example["texts"]:
        shown = domains[text["domain"]][int(text["id"])][:15]
        assert "".join(text["tokens"]) == f"<s>{shown}"
        scores = full_scores(tiny_decoder("llama"), byte_tokenizer()(shown)["input_ids"])
        exact = entr(softmax(scores[example["layer"]][example["head"]], axis=-1)).sum(-1)
        np.testing.assert_allclose(text["entropy"], exact, atol=1e-5)
    assert measured(domains, examples=0).examples == []


def test_tokens_spell_their_text():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    pieces = Tokenizer(models.WordLevel({"▁to": 0, "▁be": 1}))
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    odd = "naïve 日本語 🙂🙂 \ufffd , it 's\n\n  done \ufffd"
    cases = [(byte_tokenizer(bos=None), odd), (find_checkpoint("openai-community/gpt2").tokenizer(), odd)]
    for tokenizer, text in [*cases, (PreTrainedTokenizerFast(tokenizer_object=pieces), "to be to be to be to be")]:
        tokens = tokenizer(text)["input_ids"]
        texts = token_texts(tokenizer, tokens)
        assert ("".join(texts), len(texts)) == (text, len(tokens))


@pytest.mark.parametrize(
    ("domains", "settings", "message"),
    [
        (TEXTS, {}, "must map names to texts"),
        ({"web": "One text."}, {}, "a list of texts or records, or name a source. 'One text.' does not exist"),
        ({"web": pa.table({"text": TEXTS})}, {}, "not a Table"),
        ({"web": [TEXTS[0], 7]}, {}, "text 1: 'text' must be a string"),
        ({"web": []}, {}, "no usable document"),
        ({"web": TEXTS}, {"sample": 3}, "no setting 'sample'"),
        ({"web": TEXTS}, {"samples": 2.5}, "samples must be of type int"),
        ({"web": TEXTS}, {"tokens": 999}, "256 or fewer"),
        ({"web": TEXTS}, {"length": "naturel"}, "'matched' or 'natural'"),
        ({"web": TEXTS}, {"baseline": "code"}, "'code' is not a domain"),
        ({"web": TEXTS}, {"group_by": "team"}, "no value of 'team'"),
        ({"web": TEXTS}, {"speakers": "drop"}, "would change nothing"),
    ],
)
def test_mistakes(domains, settings, message):
    with pytest.raises(UserError, match=message):
        measured(domains, **settings)


def test_a_tokenizer_of_another_model_is_refused_and_none_is_changed():
    tokenizer = byte_tokenizer()
    tokenizer.backend_tokenizer.enable_truncation(5)
    with pytest.raises(UserError, match="which the model lacks"):
        measure_attention(tiny_decoder("llama", vocab_size=50), tokenizer, {"web": TEXTS}, tokens=16)
    assert tokenizer.backend_tokenizer.encode("<s>abcdef").tokens == ["<s>", "<s>", "a", "b", "c"]


def test_records_as_pandas_gives_them():
    turns = np.array([{"speaker": "A", "text": TEXTS[0]}])
    records = [
        {"turns": turns, "text": np.nan, "source": np.nan},
        {"turns": np.nan, "text": TEXTS[1], "id": np.int64(7)},
    ]
    documents = select(measured({"web": records}, samples=np.int64(2), baseline=None).tables["documents"])
    assert sorted((row["id"], row["source"]) for row in documents) == [("0", "web"), ("7", "web")]


def test_a_model_without_an_output_layer_has_no_loss():
    base = tiny_decoder("llama").model
    with pytest.raises(UserError, match="loss=False"):
        measure_attention(base, byte_tokenizer(), {"web": TEXTS}, tokens=16)
    found = measure_attention(base, byte_tokenizer(), {"web": TEXTS}, tokens=16, loss=False)
    assert found.summary == measured({"web": TEXTS}, loss=False).summary


def test_importing_the_package_does_not_import_torch():
    script = "import sys, conv_attn; print('torch' in sys.modules, hasattr(conv_attn, 'nothing'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]


def test_it_runs_where_only_the_five_promised_libraries_are_installed(decoder):
    def needs(name):
        requirements = map(Requirement, metadata.requires(name) or ())
        return {canonicalize_name(one.name) for one in requirements if not one.marker or one.marker.evaluate()}

    present, new = {"conv-attn"}, {"torch", "transformers", "numpy", "scipy", "scikit-learn"}
    while new:
        present |= new
        new = set().union(*map(needs, new)) - present
    owners = metadata.packages_distributions().items()
    absent = [module for module, names in owners if not present & set(map(canonicalize_name, names))]
    assert {"tenacity", "ray", "polars"} <= set(absent)
    script = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
from conv_attn import measure_attention
print(measure_attention({str(decoder)!r}, {{"web": {TEXTS}}}, tokens=16).summary["domains"]["web"]["documents"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3\n"
