"""What the paper claims, in its order and with its own figures, and what a verdict on a claim consists of."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["holds", "reversed", "undecided", "not comparable", "not measured"]
Depths = tuple[int, ...]
"""For each tenth of a model's depth, whether it counts."""

CITATION = "Jawale et al. (2024), Are Human Conversations Special?, arXiv 2403.05045"
ALPHA = 0.05
DEEP: Depths = (0, 0, 0, 0, 0, 1, 1, 1, 1, 1)
MIDDLE: Depths = (0, 0, 0, 1, 1, 1, 1, 0, 0, 0)
EARLY: Depths = (1, 1, 1, 1, 1, 0, 0, 0, 0, 0)
LAYERS_22_TO_36: Depths = (0, 0, 0, 0, 0, 1, 1, 1, 1, 0)


@dataclass(frozen=True)
class Claim:
    key: str
    text: str
    paper: str
    """Where the paper says it, and with what numbers."""


@dataclass(frozen=True)
class Ordering(Claim):
    """That the metrics are higher in the domains of one role than in those of the others."""

    metrics: tuple[str, ...]
    higher: str
    lower: tuple[str, ...]
    depths: Depths | None = None
    """None for the whole model."""
    some_head: bool = False
    """Whether one head is enough."""
    incomparable: str = ""
    """Why our measure cannot stand for the paper's, if it cannot."""


@dataclass(frozen=True)
class Limit(Claim):
    """That a share of the crawl is at most `limit`."""

    limit: float


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcome: Outcome
    measured: str = ""
    caveats: tuple[str, ...] = ()
    """They are part of the verdict, and go wherever it is shown."""

    def __str__(self) -> str:
        return self.outcome + self.brackets

    @property
    def brackets(self) -> str:
        return f" ({'; '.join(self.caveats)})" if self.caveats else ""


def as_measured(outcome: Outcome) -> str:
    return "it would hold as measured" if outcome == "holds" else "it would be reversed as measured"


_TALK, _DISTANCE, _ENTROPY = "conversation", ("distance",), ("entropy",)
_OTHERS = ("web", "code", "math")
_FURTHER, _WIDER = "Attention reaches further back in", "Attention entropy is higher in conversation than in"

ORDERINGS = (
    Ordering(
        "distance-web", f"{_FURTHER} conversation than in web text", "Table 2: +10.39", _DISTANCE, _TALK, ("web",)
    ),
    Ordering(
        "distance-code",
        f"{_FURTHER} conversation than in code",
        "Table 2: 10.39 against 4.60",
        _DISTANCE,
        _TALK,
        ("code",),
    ),
    Ordering(
        "distance-math",
        f"{_FURTHER} conversation than in math",
        "Table 2: 10.39 against 4.78",
        _DISTANCE,
        _TALK,
        ("math",),
    ),
    Ordering("code-distance", f"{_FURTHER} code than in web text", "Table 2: +4.60", _DISTANCE, "code", ("web",)),
    Ordering("math-distance", f"{_FURTHER} math than in web text", "Table 2: +4.78", _DISTANCE, "math", ("web",)),
    Ordering(
        "distance-deep",
        "In the deeper half of the layers, it reaches further back in conversation than in web text",
        "Section 6.1, Figure 1",
        *(_DISTANCE, _TALK, ("web",), DEEP),
    ),
    Ordering(
        "distance-middle",
        "In the middle layers (depths 0.3 to 0.7), it reaches further back in conversation than in code and math",
        "Section 6.1, Figure 2",
        *(_DISTANCE, _TALK, ("code", "math"), MIDDLE),
    ),
    Ordering(
        "code-early",
        "In the first half of the layers, it reaches further back in code than in web text",
        "Section 6.1, Figure 1",
        *(_DISTANCE, "code", ("web",), EARLY),
    ),
    Ordering("entropy-web", f"{_WIDER} web text", "Table 3: 0.0098 against 0.0083", _ENTROPY, _TALK, ("web",)),
    Ordering("entropy-code", f"{_WIDER} code", "Table 3: 0.0098 against 0.0083", _ENTROPY, _TALK, ("code",)),
    Ordering("entropy-math", f"{_WIDER} math", "Table 3: 0.0098 against 0.0085", _ENTROPY, _TALK, ("math",)),
    Ordering(
        "entropy-late",
        "At depths 0.5 to 0.9, entropy is higher in conversation than in web text, code and math",
        "Figure 4: layers 22 to 36 of 40",
        *(_ENTROPY, _TALK, _OTHERS, LAYERS_22_TO_36),
    ),
    Ordering(
        "entropy-no-first",
        "Without the first token, renormalised or not, entropy is higher in conversation than in the other three",
        "Figures 5 and 6",
        *(("entropy_no_first", "entropy_renormalized"), _TALK, _OTHERS),
    ),
    Ordering(
        "entropy-head",
        "Some head has a higher entropy in conversation than in web text, code and math",
        "Appendix A.2: layer 34, head 7",
        *(_ENTROPY, _TALK, _OTHERS),
        some_head=True,
    ),
    Ordering(
        "familiarity",
        "The model is less familiar with conversation than with web text",
        "Section 6.2, inferred from entropy",
        *(("loss",), _TALK, ("web",)),
        incomparable="the paper does not measure it, and loss also reflects how predictable a text is",
    ),
    Ordering(
        "interdependency",
        "Tokens are more interdependent in conversation than in web text",
        "Table 3: 141.9 against 100.2; Figure 7",
        *(("interdependency", "interdependency_total_no_first"), _TALK, ("web",)),
        incomparable="Eq. 5 cannot give the paper's numbers, so what it measured is unknown",
    ),
)
SEPARATION = Claim(
    "separation",
    "Hidden states separate by domain in the first, middle and last layers",
    "Figure 8, with some overlap of web and code",
)

RARE = Limit("rare", "Conversation is rare on the web, read here as at most 1% of pages", "Section 2.2", 0.01)
PAGES = Limit(
    "pages",
    "Conversation is at most 0.0128% of the web's pages",
    "Section 2.2 and Table 1: 0.00849% ± 0.0043% of the data, read here as pages",
    0.000128,
)
PRETRAINING = Limit(
    "pretraining",
    "It is at most 0.0105% of pretraining data that is 82% web",
    "Section 5.2: 0.0070% to 0.0105%",
    0.000105,
)
AUTHENTIC = Limit(
    "authentic",
    "Most dialogue on the web is not authentic conversation",
    "Section 1: the vast majority is textbook conversation",
    0.5,
)
LIMITS = (RARE, PAGES, PRETRAINING, AUTHENTIC)
WEB_SHARE = 0.82
