"""Small models and files for the tests. Large imports are late, since every worker of a test scan imports this."""

import json
import random
import socket
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from conv_attn.runs.folder import Folder

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "jobs" / "sample"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TRAIN = [
    *("train", "--positive", "sample:conversation", "--negative", "sample:web", "--base-model", MINILM),
    *("--window-words", "60", "--samples", "48", "--epochs", "2", "--batch-size", "8", "--learning-rate", "2e-4"),
]


def run_on(cluster, arguments):
    """For fixtures that outlive one test, and so cannot use `cli`."""
    import pytest

    from jobs.cli import main

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setenv("RAY_ADDRESS", cluster.address)
        main(arguments)
    assert stop.value.code == 0


def wait_until(condition, seconds=300):
    """The time limit only turns a hang into a failure."""
    limit = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.1)


def upload(folder, url):
    for path in folder.rglob("*"):
        if path.is_file():
            Folder(url).write(path.relative_to(folder).as_posix(), path.read_bytes())
    return url


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def tiny_decoder(family, **options):
    """Weights are large, so that attention is far from uniform and a wrong kernel shows."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"vocab_size": 258, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None, "initializer_range": 0.3}
    if family in ("llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "phi3", "gpt_oss"):
        sizes |= {"num_key_value_heads": 2, "head_dim": 8, "intermediate_size": 48, "max_position_embeddings": 256}
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes | options)).eval()


def byte_tokenizer(bos="<s>"):
    """One token a byte. Like Llama's, it adds its BOS token unless told not to."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    vocabulary = ["<s>", "<pad>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    if bos:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=bos)


def write_encoder(folder):
    """A tiny random one."""
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=258, max_position_embeddings=64, **sizes)).save_pretrained(folder)
    tokenizer = byte_tokenizer()
    tokenizer.pad_token = "<pad>"
    tokenizer.save_pretrained(folder)
    return folder


def random_tokens(length, seed=0):
    return random.Random(seed).choices(range(2, 258), k=length)


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def write_texts(path, count, letters="abcdefgh ", length=100):
    chance = random.Random(letters)
    return write_jsonl(path, [{"id": i, "text": "".join(chance.choices(letters, k=length))} for i in range(count)])


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def read_rows(path, **where):
    return [row for row in pq.read_table(path).to_pylist() if where.items() <= row.items()]


def select(table, **where):
    """The rows of one of the Python API's tables."""
    from conv_attn.attention.tables import rows

    return [row for row in rows(table) if where.items() <= row.items()]


def assert_same_table(first, second, tolerance):
    """Both are lists by column."""
    assert list(first) == list(second)
    for name, column in first.items():
        if any(isinstance(cell, str) for cell in column):
            assert column == second[name]
        else:
            values = np.array([column, second[name]], float)
            np.testing.assert_allclose(*values, rtol=tolerance, atol=tolerance, err_msg=name)


def footer(path):
    return json.loads(pq.read_metadata(path).metadata[b"conv_attn"])


def stamps(folder):
    """Changes if any file in the folder is written again."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}
