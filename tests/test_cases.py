"""Files in the shapes that real programs write, each beside its right reading. See cases/README.md."""

import json
from pathlib import Path

import pytest

from tests.helpers import write_jsonl

EXPECTED = sorted((Path(__file__).parent / "cases").glob("*.expected.txt"))


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda path: path.name.removesuffix(".expected.txt"))
def test_it_reads_rightly(cli, expected):
    case, wanted = Path(str(expected).removesuffix(".expected.txt")), expected.read_text(encoding="utf-8")
    result = cli("preview", case, "--json")
    assert result.code == 0, result.err
    [text] = (json.loads(line)["text"] for line in result.out.splitlines())
    if case.suffix == ".warc":
        assert [line for line in wanted.splitlines() if line not in text] == []
    else:
        assert text + "\n" == wanted


@pytest.mark.usefixtures("no_ray", "no_tsne")
@pytest.mark.parametrize("name", ["bracket_speakers.txt", "turns.jsonl"])
def test_a_text_column_is_refused_for_one_source_and_a_caution_if_it_is_shared(cli, decoder, tmp_path, name):
    turns = [{"speaker": "Ann", "text": "Hello there."}, {"speaker": "Bob", "text": "Hi."}]
    talk = write_jsonl(tmp_path / name, [{"turns": turns}]) if name == "turns.jsonl" else EXPECTED[0].with_name(name)
    cli("preview", talk, "--text-column", "story").refused("--text-column")
    web = write_jsonl(tmp_path / "web.jsonl", [{"story": "Once upon a time."}])
    domains = (f"--domain=conversation={talk}", f"--domain=web={web}")
    result = cli(
        "attention", "--model", decoder, *domains, "--text-column", "story", "--tokens", 8, "--out", tmp_path / "run"
    )
    assert (result.code, "--text-column" in result.err) == (0, True), result.err
