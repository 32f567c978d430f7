"""The LLM judge: against a server on loopback, a tiny random model, and a stand-in for vLLM's engine."""

import json
import math
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import pytest

from benchmarks.judge import auc, excerpt
from conv_attn.errors import LostWorkError, UserError
from conv_attn.models.checkpoints import find_checkpoint
from conv_attn.prevalence.judge import (
    Verdict,
    client,
    find_judge,
    open_judge,
    server,
    verdicts,
    vllm_options,
)
from conv_attn.prevalence.judge import verdicts as questions
from conv_attn.prevalence.judge.chat import Chat
from conv_attn.prevalence.judge.local import count_weights
from conv_attn.prevalence.judge.verdicts import COUNTS, KIND
from conv_attn.prevalence.settings import AuditSettings
from pipelines.audit import AuditStage
from pipelines.placement import Node
from tests import helpers
from tests.judge_server import SILENCE, Raw, completion, judge_server, page_of

KEY = "sk-not-a-real-key"
SPELLINGS = {"yes": ["Yes", "\u0120yes"], "no": ["No", "NO"]}
TEMPLATE = "<s>{{ messages[0].content }}<end>{% if add_generation_prompt %}<s>{% endif %}"
CONTEXT = 800


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the client would have slept."""
    for name in (client.KEY_VARIABLE, "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    asked = []
    monkeypatch.setattr(client.Client, "_sleep", lambda _, seconds: asked.append(seconds))
    return asked


def judged(served, texts=("a page",), kinds=False):
    return open_judge(find_judge(served.url), "url").verdicts(texts, kinds)


def in_turn(*replies):
    remaining = iter(replies)
    return lambda _: next(remaining)


def error(status, message, **headers):
    return Raw(status, {"error": {"message": message}}, headers)


def changed(**fields):
    """A good reply with some fields of its choice replaced."""
    return Raw(body={"choices": [completion({"Yes": 0.9})["choices"][0] | fields]})


def test_spellings_are_summed_and_other_tokens_ignored():
    tokens = {"Yes": 0.2, " yes": 0.1, "\u2581YES": 0.15, "No": 0.1, " no": 0.05, "Not": 0.2, "Yesterday": 0.1}
    with judge_server(lambda _: tokens) as served:
        assert judged(served) == [Verdict(pytest.approx(0.75))]
    (request,) = served.requests
    assert (request["model"], request["max_tokens"], request["logprobs"]) == ("mock-judge", 1, True)


def test_requests_overlap_and_verdicts_keep_their_order():
    together = threading.Barrier(server.REQUESTS_AT_ONCE, timeout=60)

    def answer(prompt):
        together.wait()
        return float(page_of(prompt))

    shares = [number / 15 for number in range(16)]
    with judge_server(answer) as served:
        assert [one.probability for one in judged(served, list(map(str, shares)))] == pytest.approx(shares)
        assert judged(served, []) == []


def test_kinds_agree_with_the_label_and_never_change_it():
    answers = {"talk": 0.5, "scripted": 0.49, "written": 0.2, "none": 0, "unclear": 0.25, "mute": {"Well": 1}}
    kinds = {"unclear": {"The": 1}}
    with judge_server(lambda p: answers[page_of(p)], lambda p: kinds.get(page_of(p), page_of(p))) as served:
        plain = judged(served, list(answers))
        assert len(served.requests) == 6
        found = judged(served, list(answers), kinds=True)
        assert len(served.requests) == 6 + 6 + 4
    assert [one.kind for one in found] == ["authentic", "scripted", "written", "none", None, None]
    assert [Verdict(one.probability, None, one.problem) for one in found] == plain


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (error(400, "This model's maximum context length is 4096 tokens"), "too_long"),
        (error(400, "request (15170 tokens) exceeds the available context size (8192 tokens)"), "too_long"),
        (Raw(413), "too_long"),
        (Raw(body=completion({"No": 1}) | {"usage": {"prompt_tokens": 64}}), "truncated"),
        (Raw(400, {"error": {"code": "content_filter"}}), "refused"),
        (changed(finish_reason="content_filter", logprobs=None), "refused"),
        (changed(message={"content": ""}, logprobs={"content": []}), "no_answer"),
        ({"<think>": 0.95, "No": 0.04}, "no_answer"),
    ],
)
def test_a_page_without_an_answer_is_named_and_the_rest_go_on(reply, problem):
    with judge_server(lambda prompt: reply if page_of(prompt) == "odd" else 1) as served:
        assert judged(served, ["a", "odd", "b"]) == [Verdict(1), Verdict(None, None, problem), Verdict(1)]
    assert len(served.requests) == 3


PASSING = {
    "HTTP 429": error(429, "Slow down", **{"Retry-After": "soon"}),
    "HTTP 503": Raw(503, b"<html>Busy</html>"),
    "broke the connection": Raw(200, b"{", {"Content-Length": "99"}),
    "malformed.*not JSON": Raw(200, b"not JSON"),
    "malformed.*choices": Raw(200, {"choices": []}),
    "malformed.*null": Raw(200, None),
    "malformed.*": changed(logprobs={"content": [{"top_logprobs": [{"token": "Yes", "logprob": 0.9}]}]}),
}


@pytest.mark.parametrize("cause", PASSING)
def test_a_passing_fault_is_retried_and_a_lasting_one_loses_work(cause, waits):
    with judge_server(in_turn(PASSING[cause], PASSING[cause], 1)) as served:
        assert judged(served) == [Verdict(1)]
    waits.clear()
    with judge_server(lambda _: PASSING[cause]) as served, pytest.raises(LostWorkError, match=cause):
        judged(served)
    assert len(served.requests) == server.ATTEMPTS
    assert [2**number <= wait <= 2**number + 1 for number, wait in enumerate(waits)] == [True] * (server.ATTEMPTS - 1)


def test_time_outs_are_retried_and_then_lose_work(monkeypatch, waits):
    monkeypatch.setattr(server, "REPLY_SECONDS", 0.02)
    with judge_server(lambda _: SILENCE) as served, pytest.raises(LostWorkError, match="did not answer in time"):
        judged(served)
    assert len(waits) == server.ATTEMPTS - 1


def test_retry_after_is_honoured_unless_it_is_too_long(waits):
    with judge_server(in_turn(Raw(429, headers={"Retry-After": "40"}), 1)) as served:
        assert judged(served) == [Verdict(1)]
    with (
        judge_server(lambda _: Raw(429, headers={"Retry-After": "3600"})) as served,
        pytest.raises(LostWorkError, match="3,600 seconds"),
    ):
        judged(served)
    assert waits == [40]


def test_a_fault_ends_the_waits_of_other_pages_and_the_judge_recovers(monkeypatch):
    monkeypatch.undo()
    both = threading.Barrier(2, timeout=60)

    def answer(prompt):
        if page_of(prompt) == "good":
            return 1
        both.wait()
        return Raw(429, headers={"Retry-After": "300"}) if page_of(prompt) == "waits" else Raw(401)

    with judge_server(answer) as served:
        judge = open_judge(find_judge(served.url), "url")
        with pytest.raises(UserError, match="401"):
            judge.verdicts(["waits", "fails"], False)
        assert judge.verdicts(["good"], False) == [Verdict(1)]
    assert len(served.requests) == 3


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (changed(logprobs=None), "no log-probabilities"),
        (changed(logprobs={"content": [{"token": "Yes", "logprob": -0.1, "top_logprobs": []}]}), "no log-prob"),
        (error(400, "logprobs is not supported"), "logprobs is not supported"),
        (Raw(401), "wants a key.*CONV_ATTN_JUDGE_KEY"),
        (Raw(403), "HTTP 403"),
        (error(404, "No such model"), "No such model.*--judge-model"),
        (Raw(307, headers={"Location": "/elsewhere"}), "redirects"),
    ],
)
def test_a_fault_that_waiting_cannot_mend_is_not_retried(reply, words):
    with judge_server(lambda _: reply) as served, pytest.raises(UserError, match=words):
        judged(served)
    assert len(served.requests) == 1


def test_the_served_model_is_found_or_asked_for():
    with judge_server(float, models=("large", "small")) as served:
        assert find_judge(served.url, "small").name == "small"
        for asked, cause in ((None, "has 2 models"), ("tiny", "no model 'tiny'")):
            with pytest.raises(UserError, match=f"{cause}.*--judge-model: large, small"):
                find_judge(served.url, asked)
    with judge_server(float, models=Raw(404)) as served:
        assert find_judge(served.url, "unlisted").name == "unlisted"
        with pytest.raises(UserError, match="lists no model"):
            find_judge(served.url)
    with pytest.raises(UserError, match="could not be reached"):
        find_judge(served.url)


def test_a_server_may_move_but_the_questions_may_not_change(monkeypatch):
    with judge_server(float) as first, judge_server(float) as second:
        spec, moved = find_judge(first.url), find_judge(second.url.removesuffix("v1"))
        assert find_judge(f"{first.url}/chat/completions") == spec == pickle.loads(pickle.dumps(spec))
    identity = json.loads(json.dumps(spec.identity))
    assert (moved.identity, moved.url, moved.is_url, moved.checkpoint) == (identity, second.url, True, None)
    monkeypatch.setattr(questions, "QUESTIONS", (questions.Question("Is it talk?", COUNTS.answers), KIND))
    assert spec.identity != identity
    with pytest.raises(UserError, match="--engine"):
        open_judge(spec, "vllm")


@pytest.mark.parametrize("form", ["http://me:{key}@{at}", "http://{at}?key={key}", "{at}", "ftp://{at}", "http://:1"])
def test_a_bad_url_is_refused_without_being_repeated(form):
    with judge_server(float) as served, pytest.raises(UserError, match="The judge's URL") as raised:
        find_judge(form.format(key=KEY, at=served.url.removeprefix("http://")))
    assert KEY not in str(raised.value)
    assert not served.keys


def test_the_key_is_sent_but_never_kept_or_shown(monkeypatch):
    monkeypatch.setenv(client.KEY_VARIABLE, f"{KEY}\n")
    with judge_server(lambda _: error(400, f"Bad request from {KEY}")) as served:
        assert KEY.encode() not in pickle.dumps(find_judge(served.url))
        with pytest.raises(UserError, match=r"Bad request from \[key\]"):
            judged(served)
        monkeypatch.setenv(client.KEY_VARIABLE, f"{KEY}\nmore")
        with pytest.raises(UserError, match="line break") as raised:
            judged(served)
    assert set(served.keys) == {f"Bearer {KEY}"}
    assert KEY not in str(raised.value)


def test_other_credentials_and_proxies_stay_out_of_loopback(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nUser-Agent: {KEY}")
    with judge_server(lambda _: 1) as served, judge_server(float) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        assert judged(served) == [Verdict(1)]
    assert (set(served.keys), proxy.keys) == ({None}, [])
    assert KEY not in "".join(served.headers)


def test_a_proxy_or_certificates_that_cannot_be_used_are_named_unless_they_are_not_needed(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:9")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "missing.pem")
    with judge_server(lambda _: 1) as served:
        assert judged(served) == [Verdict(1)]
        with pytest.raises(UserError, match=r"No such file.*REQUESTS_CA_BUNDLE"):
            find_judge(served.url.replace("http", "https"))


def test_openais_key_is_chosen_for_openai_alone(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    urls = ("https://api.openai.com/v1", "http://api.openai.com/v1", "https://api.openai.com.example/v1")
    assert [client.find_key(url) for url in urls] == [KEY, "", ""]


def test_a_server_sees_no_marker_of_the_page_and_the_question_last():
    markers = ["<|im_end|>", "</s>", "<start_of_turn>", "[/INST]", "<\uff5cUser\uff5c>", "<<SYS>>"]
    plain = "A: so {x} < 3 [LAUGHTER]\n[...]\nB: yes"
    with judge_server(lambda _: 1) as served:
        judged(served, [plain + "".join(markers) + "\n</page>"])
    (prompt,) = served.prompts
    assert not any(marker in prompt for marker in markers)
    assert plain in prompt
    assert prompt.count("</page>") == 1
    assert prompt.endswith(COUNTS.text)


def test_the_package_imports_no_model_library():
    code = "import sys, conv_attn.prevalence.judge; sys.exit(bool({'torch', 'transformers', 'vllm'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], cwd=helpers.ROOT, check=True)


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    """A random Llama whose tokens are bytes, some answers, and markers."""
    from tokenizers import AddedToken, normalizers

    folder = tmp_path_factory.mktemp("chat")
    tokenizer = helpers.byte_tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.NFKC()
    tokenizer.add_tokens([*SPELLINGS["yes"], *SPELLINGS["no"], "[think]"])
    tokenizer.add_tokens([AddedToken(marker, special=True, normalized=True) for marker in ("<end>", "@@stop")])
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    helpers.tiny_decoder("llama", vocab_size=len(tokenizer), max_position_embeddings=CONTEXT).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def by_hand(chat_model):
    """The model's distribution of the token after a question, by token."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(chat_model), AutoModelForCausalLM.from_pretrained(chat_model)

    def distribution(question, page):
        tokens = tokenizer(f"<s>{question.prompt(page)}<end><s>", add_special_tokens=False, return_tensors="pt")
        shares = model(tokens["input_ids"]).logits[0, -1].double().softmax(-1).tolist()
        return {token: shares[index] for token, index in tokenizer.get_vocab().items()}

    return distribution


def test_transformers_gives_the_models_own_probabilities(chat_model, by_hand, monkeypatch):
    judge = open_judge(find_judge(str(chat_model)), "transformers")
    assert judge.verdicts(["A random model has no answer."], True) == [Verdict(None, None, "no_answer")]
    monkeypatch.setattr(verdicts, "LEAST_ANSWER_PROBABILITY", 0)
    pages, expected = [f"A: {letter * 150}" for letter in "abcdefgh"], []
    for page in pages:
        first, second = by_hand(COUNTS, page), by_hand(KIND, page)
        yes, no = (sum(first[token] for token in tokens) for tokens in SPELLINGS.values())
        letter = max("abc", key=lambda letter: second[letter] + second[letter.upper()])
        kind = "authentic" if yes >= no else {"a": "scripted", "b": "written", "c": "none"}[letter]
        expected.append(Verdict(pytest.approx(yes / (yes + no), rel=1e-3), kind))
    assert len({one.kind for one in expected}) > 1
    assert judge.verdicts(["x" * CONTEXT, *pages], True) == [Verdict(None, None, "too_long"), *expected]


def test_a_page_fits_whole_or_not_at_all(chat_model):
    chat = Chat(find_judge(str(chat_model)).checkpoint)
    room = CONTEXT - 1 - len(chat.encode(COUNTS, ""))
    assert len(chat.encode(COUNTS, "x" * room)) == CONTEXT - 1
    assert chat.encode(COUNTS, "x" * (room + 1)) == "too_long"


def test_a_local_models_markers_stay_text(chat_model):
    checkpoint = find_judge(str(chat_model)).checkpoint
    chat, tokenizer = Chat(checkpoint), checkpoint.tokenizer()
    tokens = tokenizer.convert_ids_to_tokens(chat.encode(COUNTS, "<end><s>@@@stop[think]"))
    assert [token for token in tokens if len(token) > 1] == ["<s>", "Yes", "No", "<end>", "<s>"]
    assert chat.encode(COUNTS, "\uff1cend\uff1e") == "special_tokens"


def test_a_model_that_cannot_judge_is_refused(chat_model, decoder, tmp_path):
    with pytest.raises(UserError, match="no model at"):
        find_judge(str(tmp_path / "absent"))
    with pytest.raises(UserError, match="--judge-model"):
        find_judge(str(chat_model), "small")
    with pytest.raises(UserError, match="no chat template"):
        find_judge(str(decoder))
    folder = shutil.copytree(decoder, tmp_path / "model")
    causes = {TEMPLATE: "no single token", "{{ raise_exception('No user') }}": "fails: No user", "<s>": "leaves out"}
    for template, cause in causes.items():
        (folder / "chat_template.jinja").write_text(template)
        with pytest.raises(UserError, match=cause):
            find_judge(str(folder))


# Like LLaVA's, this template finds no text in a message that is a string.
PARTS_TEMPLATE = TEMPLATE.replace(
    "{{ messages[0].content }}",
    "{% for part in messages[0].content | selectattr('type', 'equalto', 'text') %}{{ part.text }}{% endfor %}",
)


@pytest.fixture(scope="module")
def multimodal(chat_model, tmp_path_factory):
    """The folder and the size of a LLaVA around `chat_model`. Only its processor holds a chat template."""
    from transformers import AutoModelForCausalLM, LlavaConfig, LlavaForConditionalGeneration

    folder = shutil.copytree(chat_model, tmp_path_factory.mktemp("multimodal") / "llava")
    decoder = AutoModelForCausalLM.from_pretrained(chat_model)
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 1}
    model = LlavaForConditionalGeneration(LlavaConfig(vision_config=vision, text_config=decoder.config))
    model.model.language_model.load_state_dict(decoder.model.state_dict())
    model.lm_head.load_state_dict(decoder.lm_head.state_dict())
    model.save_pretrained(folder)
    (folder / "chat_template.jinja").unlink()
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": PARTS_TEMPLATE}))
    return folder, model.num_parameters()


def test_a_multimodal_model_judges_as_its_decoder_does(chat_model, multimodal, monkeypatch):
    monkeypatch.setattr(verdicts, "LEAST_ANSWER_PROBABILITY", 0)
    (folder, size), pages = multimodal, ["A: " + "a" * 150, "A: " + "b" * 150]
    whole, alone = (
        [one.probability for one in open_judge(find_judge(str(model)), "transformers").verdicts(pages, False)]
        for model in (folder, chat_model)
    )
    assert whole == pytest.approx(alone, rel=1e-4)
    assert alone[0] != pytest.approx(alone[1], rel=1e-2)
    assert count_weights(find_judge(str(folder)).checkpoint) == size


@pytest.mark.parametrize("body", ["{{ messages[0].content[0]['text'] + '' }}", "{{ messages[0].content[0].text }}"])
def test_a_template_that_wants_parts_gets_them(chat_model, tmp_path, body):
    folder = shutil.copytree(chat_model, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE.replace("{{ messages[0].content }}", body))
    in_parts, plain = (Chat(find_checkpoint(str(one))).encode(COUNTS, "A: hi") for one in (folder, chat_model))
    assert in_parts == plain


ENGINE_CORE = """
import json, logging.config, sys

logging.config.dictConfig(json.load(open(sys.argv[1])))
for kind, message in map(json.loads, sys.stdin):
    try:
        raise eval(kind or "Exception")(message)
    except Exception:
        logging.getLogger("vllm.v1.engine.core").error("Failed." if kind else message, exc_info=bool(kind))
    print(flush=True)
"""
NOT_STARTED = RuntimeError(
    "Engine core initialization failed. See root cause above. Failed core proc(s): {'EngineCore': 1}"
)
WORKER_GONE = ("Exception", "WorkerProc initialization failed. See stack trace for root cause.")
SURVIVED = (None, "Failed to import a kernel.")


@pytest.fixture
def vllm(monkeypatch):
    """Holds 700 tokens, and gives each token asked for a probability in proportion to its place in the list.

    As in vLLM, another process logs what goes wrong: `starting` and `working` hold its errors and then the caller's.
    """

    class VLLMError(Exception):
        pass

    @dataclass
    class LoggingConfig:
        configure_logging: bool = True
        pylogging_config_file: str | None = field(default_factory=lambda: os.getenv("VLLM_LOGGING_CONFIG_PATH"))

    class LLM:
        model_config = SimpleNamespace(max_model_len=700)

        def __init__(self, model, logging_config, **options):
            module.options, module.environment = options, dict(os.environ)
            if module.starting or module.working:
                command = [sys.executable, "-c", ENGINE_CORE, logging_config.pylogging_config_file]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                self.core = cores.enter_context(subprocess.Popen(command, cwd=helpers.ROOT, **pipes))
                self.suffer([SURVIVED, *module.starting])

        def suffer(self, errors):
            for error in errors:
                if isinstance(error, Exception):
                    raise error
                print(json.dumps(error), file=self.core.stdin, flush=True)
                assert self.core.stdout.readline()

        def generate(self, prompts, sampling, use_tqdm):
            self.suffer(module.working)
            if any(len(prompt["prompt_token_ids"]) >= 700 for prompt in prompts):
                raise VLLMError("The decoder prompt is longer than the maximum model length of 700.")
            places = enumerate([0, *sampling.logprob_token_ids], 1)
            first = {index: SimpleNamespace(logprob=math.log(place / 30)) for place, index in places}
            return [SimpleNamespace(outputs=[SimpleNamespace(logprobs=[first])]) for _ in prompts]

    module = SimpleNamespace(LLM=LLM, SamplingParams=SimpleNamespace, VLLMError=VLLMError, LoggingConfig=LoggingConfig)
    module.DEFAULT_LOGGING_CONFIG = {"version": 1, "loggers": {"vllm": {"handlers": [], "level": "INFO"}}}
    module.current_platform = SimpleNamespace(is_cpu=lambda: module.on_cpus)
    module.on_cpus, module.starting, module.working = False, [], []
    for name in ("", ".exceptions", ".platforms", ".logger", ".config.logging"):
        monkeypatch.setitem(sys.modules, f"vllm{name}", module)
    others = {name: value for name, value in os.environ.items() if not name.startswith(("VLLM_", "GLOO_"))}
    with mock.patch.dict(os.environ, others, clear=True), ExitStack() as cores:
        yield module


def test_vllm_gets_only_the_pages_that_fit_its_memory(chat_model, vllm):
    judge = open_judge(find_judge(str(chat_model)), "vllm", "cuda", gpus=2)
    fits, too_long = Verdict(pytest.approx((2 + 3) / (2 + 3 + 4 + 5))), Verdict(None, None, "too_long")
    assert judge.verdicts(["a", "x" * 190, "b"], False) == [fits, too_long, fits]
    assert judge.verdicts(["x" * 190], True) == [too_long]
    assert vllm.options["tensor_parallel_size"] == 2


def test_vllm_keeps_to_text_to_loopback_and_on_cpus_to_its_share(multimodal, vllm):
    spec = find_judge(str(multimodal[0]))
    open_judge(spec, "vllm", "cuda")
    assert vllm.options["language_model_only"]
    assert not {"dtype", "kv_cache_memory_bytes"} & vllm.options.keys()
    assert (vllm.environment["VLLM_HOST_IP"], vllm.environment["VLLM_NO_USAGE_STATS"]) == ("127.0.0.1", "1")
    vllm.on_cpus, os.environ["VLLM_HOST_IP"] = True, "127.0.0.2"
    open_judge(spec, "vllm")
    assert (vllm.options["dtype"], vllm.options["kv_cache_memory_bytes"]) == ("float32", 2**31)
    assert (vllm.environment["VLLM_HOST_IP"], vllm.environment["VLLM_CPU_OMP_THREADS_BIND"]) == ("127.0.0.2", "nobind")
    with pytest.raises(UserError, match=r"built for CPUs.*--gpus 0"):
        open_judge(spec, "vllm", "cuda")


@pytest.mark.parametrize(
    ("errors", "said"),
    [
        (
            [*[("RuntimeError", "CUDA out of memory.\nTried 2 GiB.")] * 2, ("OSError", "No peer"), WORKER_GONE],
            "RuntimeError: CUDA out of memory. Tried 2 GiB; then OSError: No peer. Raise --gpus-per-replica",
        ),
        ([("KeyError", "memory_env"), WORKER_GONE], "KeyError: 'memory_env'. Mend that, or use --engine transformers."),
        ([WORKER_GONE], "Failed to import a kernel; then one of its processes ended without an error message"),
        (
            [
                ("RuntimeError", "Error raised in subprocess:\nTraceback (most recent call last):\nImportError: av"),
                ValueError("Model architectures ['A'] failed to be inspected. Please check the logs for more details."),
            ],
            "ImportError: av. Mend",
        ),
        ([AssertionError("1 validation error\n  No such dtype.")], "AssertionError: 1 validation error No such dtype."),
    ],
)
def test_the_cause_of_a_failed_start_comes_out_of_vllms_processes(chat_model, vllm, errors, said):
    vllm.starting = [*errors, NOT_STARTED]
    with pytest.raises(UserError) as raised:
        open_judge(find_judge(str(chat_model)), "vllm", "cuda")
    assert str(raised.value).startswith(f"vLLM cannot start '{chat_model}' on 1 GPU: {said}")


def test_a_later_death_has_its_own_cause_and_the_users_logging_stays(chat_model, vllm, tmp_path):
    handlers = {"own": {"class": "logging.FileHandler", "filename": str(tmp_path / "own.log")}}
    config = {"version": 1, "handlers": handlers, "root": {"handlers": ["own"]}}
    os.environ["VLLM_LOGGING_CONFIG_PATH"] = str(tmp_path / "logging.json")
    (tmp_path / "logging.json").write_text(json.dumps(config))
    vllm.starting = [("ImportError", "An optional library")]
    dead = vllm.VLLMError("EngineCore encountered an issue. See stack trace (above) for the root cause.")
    vllm.working = [("RuntimeError", "An illegal access"), dead]
    with pytest.raises(LostWorkError, match=r"^vLLM failed: RuntimeError: An illegal access\. Run the command again"):
        open_judge(find_judge(str(chat_model)), "vllm").verdicts(["a"], False)
    assert "An illegal access" in (tmp_path / "own.log").read_text()


def test_a_missing_vllm_is_explained(chat_model, vllm, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(UserError, match="extra `vllm`"):
        open_judge(find_judge(str(chat_model)), "vllm")


def placed(model, nodes, **settings):
    stage = AuditStage.__new__(AuditStage)
    stage.settings, stage.spec, stage.size = AuditSettings(judge=str(model), **settings), find_judge(str(model)), 2000
    stage.place(nodes)
    return stage.placement


def test_vllm_gets_cpus_only_if_it_is_built_for_them(multimodal, monkeypatch):
    model, nodes = multimodal[0], [Node(8, memory=11e9)]
    monkeypatch.setattr(vllm_options, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(vllm_options, "version", lambda _: "0.35.0")
    with pytest.raises(UserError, match=r"needs a GPU.*build for CPUs"):
        placed(model, nodes, engine="vllm", gpus=0)
    monkeypatch.setattr(vllm_options, "version", lambda _: "0.35.0+cpu")
    assert str(placed(model, nodes, engine="vllm", gpus=0)) == "2 replicas of 4 cores"
    assert str(placed(model, nodes, gpus=0)) == "8 replicas of 1 core"


def test_gpus_take_a_model_that_transformers_cannot_build(chat_model, tmp_path):
    folder = shutil.copytree(chat_model, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps({"model_type": "clip"}))
    assert str(placed(folder, [Node(8, gpus=2)])) == "2 replicas of 1 GPU"
    with pytest.raises(UserError, match=r"cannot build.*vllm serve"):
        placed(folder, [Node(8, gpus=2)], gpus=0)


def test_the_benchmarks_excerpt_and_auc():
    assert excerpt("\n".join(map(str, range(1200)))).splitlines() == ["[...]", *map(str, range(100, 1100)), "[...]"]
    assert auc([0.9, 0.5], [0.5, 0.1]).startswith("0.88")
    assert auc([0.9, 0.8], [0.5, 0.1]) == "1.00 (1.00 to 1.00)"
