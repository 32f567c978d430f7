"""All that a classifier learns from, by role: the user's corpora, and pages that a person labelled in an audit."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from conv_attn.classifier.settings import ROLES, TrainSettings
from conv_attn.classifier.splits import AUDIT, Role
from conv_attn.corpus.documents import Document
from conv_attn.corpus.sampling import Account
from conv_attn.corpus.settings import Domain, ReadSettings
from conv_attn.corpus.sources import Corpus
from conv_attn.io.hashing import digest


class LabelledPage(NamedTuple):
    id: str
    key: int
    """Its `exact_key`, by which a later scan knows it."""
    host: str
    """Its group."""
    text: str
    yes: bool
    title: str = ""


@dataclass(frozen=True)
class RoleDocuments:
    corpus: Corpus
    audited: list[Document]
    labelled: frozenset[str]
    """The keys of all audited pages. A label prevails over the role of a source that has the same page."""

    @property
    def skipped(self) -> Counter[str]:
        return self.corpus.skipped

    @property
    def account(self) -> list[Account]:
        return self.corpus.account

    def documents(self) -> Iterator[Document]:
        for document in self.corpus.documents():
            if self.labelled and document.key in self.labelled:
                self.corpus.skipped["audited"] += 1
            else:
                yield document
        yield from self.audited


class TrainingSources:
    def __init__(self, settings: TrainSettings, audited: Iterable[LabelledPage] = ()) -> None:
        self.audited = {page.key: page for page in audited}
        # An audit's noes were drawn for their high scores, so they must not set the screen's threshold.
        answers = {"positive": True, "look_alike": False}
        labelled = frozenset(digest(text) for one in self.audited.values() for text in (one.text, one.text.strip()))
        self.by_role = {
            role: RoleDocuments(
                Corpus(
                    _domain(role, settings),
                    settings.seed,
                    own_groups=settings.on_pages,
                    look_alikes=role != "positive",
                    shares_columns=True,
                ),
                [
                    Document(one.id, AUDIT, f"{one.title}\n{one.text}".strip(), one.host)
                    for one in self.audited.values()
                    if one.yes == answers.get(role)
                ],
                labelled,
            )
            for role in (*ROLES, *sorted(settings.kind))
        }

    def identity(self, editions_of: Mapping[str, Any] | None = None) -> Mapping[str, object]:
        labels = digest(*sorted((key, page.yes) for key, page in self.audited.items()))
        earlier = {**editions_of, **editions_of.get("kind", {})} if editions_of else {}
        corpora = {role: documents.corpus.identity(earlier.get(role)) for role, documents in self.by_role.items()}
        roles = {role: corpora.pop(role) for role in ROLES}
        return {**roles, "kind": corpora, "audit": {"pages": len(self.audited), "labels": labels}}


def _domain(role: Role, settings: TrainSettings) -> Domain:
    shared = ReadSettings(text_column=settings.text_column, max_read=settings.max_read, encoding=settings.encoding)
    sources = getattr(settings, role) if role in ROLES else settings.kind[role]
    domain = (settings if role == "positive" else shared).domain(sources)
    by_host = role in settings.kind or (role == "negative" and settings.on_pages)
    return domain.grouped(settings.group_by or ("url" if by_host else None))
