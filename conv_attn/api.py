"""The attention analyses in one process, for notebooks: no Ray and no run folder."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from conv_attn.attention.analysis import AttentionResults, analyze
from conv_attn.attention.batches import Batches
from conv_attn.attention.reducer import Measured
from conv_attn.attention.tables import documents_table, stack
from conv_attn.corpus.documents import Document
from conv_attn.corpus.groups import check_groups
from conv_attn.corpus.records import to_document
from conv_attn.corpus.windows import check_windows, sample_windows
from conv_attn.errors import UserError
from conv_attn.models import check_context
from conv_attn.settings import AnalysisSettings, choose_baselines

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

log = logging.getLogger(__name__)

Text = str | Mapping[str, Any]


def measure_attention(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, domains: Mapping[str, Iterable[Text]], **settings: Any
) -> AttentionResults:
    """Every table of `conv-attn attention`, from a loaded model, which is left as it was.

    `domains` maps each name to its texts: strings, or records with `text` or `turns` and optionally `id`, `source` and
    the field that `group_by` names. `settings` are the command's, with the same defaults: samples, tokens, length,
    window, speakers, markup, turns, baseline, group_by, loss, examples and seed.
    """
    if isinstance(settings.get("baseline"), str):
        settings["baseline"] = (settings["baseline"],)
    chosen = AnalysisSettings(**settings)
    if not (isinstance(domains, Mapping) and domains):
        raise UserError('domains must map names to texts, as in {"web": ["One text.", "Another."]}.')
    choose_baselines(chosen.baseline, domains)
    check_context(model.config, chosen.tokens, model.name_or_path or type(model).__name__)
    if chosen.loss and model.get_output_embeddings() is None:
        raise UserError("The model has no output layer. Load it with AutoModelForCausalLM, or set loss=False.")

    corpora = {name: _Texts(name, texts, chosen.group_by) for name, texts in domains.items()}
    samples = {name: sample_windows(name, corpus, tokenizer, chosen) for name, corpus in corpora.items()}
    check_windows(samples, chosen, transcripts=any(corpus.has_transcripts for corpus in corpora.values()))
    groups = {name: [window.group for window in sample.items] for name, sample in samples.items()}
    for warning in check_groups(groups, {}, chosen.group_by):
        log.warning("%s", warning)

    batches = Batches(model, loss=chosen.loss, warn=log.warning)
    sums = {name: batches.measure([window.tokens for window in sample.items]) for name, sample in samples.items()}
    results = analyze(samples, sums, tokenizer, chosen)
    parts = list(documents_table({name: Measured(sample.items, sums[name]) for name, sample in samples.items()}))
    results.tables["documents"] = stack(list(parts[0]), parts)
    return results


class _Texts:
    """A domain's texts, as the documents that a sample is drawn from."""

    def __init__(self, name: str, texts: Iterable[Text], group_by: str | None) -> None:
        # These would be read letter by letter, or as their keys or column names.
        if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns"):
            raise UserError(f"The domain '{name}' must be a list of texts or records, not a {type(texts).__name__}.")
        self.name, self.texts, self.group_by = name, texts, group_by
        self.skipped: Counter[str] = Counter()
        self.has_transcripts = False

    def documents(self) -> Iterator[Document]:
        for number, text in enumerate(self.texts):
            record = dict(text) if isinstance(text, Mapping) else {"text": text}
            try:
                document = to_document(record, str(number), self.name, "text", self.group_by)
            except ValueError as error:
                raise UserError(f"The domain '{self.name}', text {number}: {error}") from error
            self.has_transcripts |= document.is_transcript
            if document.is_empty:
                self.skipped["empty"] += 1
            else:
                yield document
