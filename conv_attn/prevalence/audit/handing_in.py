"""Taking filled sheets back: what each adds to a run's labels, corrects or withdraws."""

import logging
from collections.abc import Sequence
from pathlib import Path

from conv_attn.errors import UserError
from conv_attn.io.files import short_names
from conv_attn.prevalence.audit.cells import Label, with_gaps
from conv_attn.prevalence.audit.files import SAMPLE, AuditFolder
from conv_attn.prevalence.audit.people import Opinions
from conv_attn.prevalence.audit.sheet import WITHDRAWN, Filled, opening, read_filled
from conv_attn.prevalence.settings import UNNAMED
from conv_attn.wording import listed, plural, some

log = logging.getLogger(__name__)

Change = tuple[str, Label]
"""Of the page with that id."""


def read_changes(run: AuditFolder, paths: Sequence[Path], by: str) -> list[Change]:
    """In the order in which they are to be stored. Writes nothing."""
    if not paths:
        return []
    opinions, sheets, changes = run.opinions(), [[row["id"] for row in sheet] for sheet in run.sheets()], []
    for path in dict.fromkeys(paths):
        filled = read_filled(path)
        _check_is_ours(run, path, filled, sheets)
        # The rows may have been sorted or thinned out. The sheet that they came from says which were passed over.
        origins = [sheet for sheet in reversed(sheets) if filled.rows.keys() <= set(sheet)]
        offered = min(origins, key=len) if origins else list(filled.rows)
        later = {page_id for sheet in sheets[sheets.index(offered) + 1 :] for page_id in sheet} if origins else set()
        labeller = _labeller(path, filled, by, paths, opinions)
        added = _answers(path, filled, offered, labeller, opinions)
        for change in (*added, *_withdrawals(filled, labeller, opinions, later)):
            opinions.add(*change)
            changes.append(change)
    return changes


def adds_to(earlier: Label | None, label: Label) -> bool:
    """A label that is handed in again keeps its kind."""
    if earlier is None or label.yes is None:
        return earlier is None
    return label.yes != earlier.yes or label.kind not in (None, earlier.kind)


def _check_is_ours(run: AuditFolder, path: Path, filled: Filled, sheets: list[list[str]]) -> None:
    offered = {page_id for sheet in sheets for page_id in sheet}
    if unknown := [page_id for page_id in filled.rows if page_id not in offered]:
        raise UserError(
            f"{path} holds {len(unknown)} ids that no sheet of {run.root} had, such as '{unknown[0][:40]}'. "
            "Check that the sheet is this run's, and that its ids are unchanged."
        )
    # Two crawls whose files have the same names have the same ids.
    texts = run.excerpts() if run.exists(SAMPLE) else {}
    same = [words == opening(texts[key]) for key, words in filled.openings.items() if words and key in texts]
    if 2 * sum(same) < len(same):
        raise UserError(
            f"{path} has other texts than {run.root} has under the same ids, so it is another run's sheet. "
            "If you only rewrote its text column, delete that column."
        )


def _labeller(path: Path, filled: Filled, given: str, paths: Sequence[Path], opinions: Opinions) -> str:
    """One person under two names would seem to agree with somebody."""
    names = filled.labellers | ({given} - {UNNAMED})
    if len(names) > 1:
        raise UserError(
            f"{path} would be by {listed(sorted(names))}. Give each person a file, and no --labeller if it has a name."
        )
    if any("\ufffd" in name for name in filled.labellers):
        raise UserError(f"The labeller's name in {path} is not in UTF-8. Save the file so.")
    by_file = f"the labeller of {short_names(set(paths))[path]}"
    return min(names, default=by_file if len(set(paths)) > 1 or opinions.of(by_file) else UNNAMED)


def _answers(path: Path, filled: Filled, offered: list[str], by: str, opinions: Opinions) -> list[Change]:
    answers = {key: label._replace(by=by) for key, label in filled.rows.items() if label.yes is not None}
    if not (answers or filled.withdrawn):
        raise UserError(f"{path} has no label. Write yes or no in its label column, and save it as CSV.")
    counting = opinions.counting()
    # A file without a name speaks for whoever labelled its pages.
    own = counting if by == UNNAMED else opinions.of(by)
    new = {key: label for key, label in answers.items() if adds_to(own.get(key), label)}
    gaps = {key: one for key, one in with_gaps(offered, answers, by).items() if key not in counting and key not in new}

    log.info("audit: %s has %d labels by %s, %d of them new or changed.", path, len(answers), by, len(new))
    numbers = {key: str(number) for number, key in enumerate(offered, 1)}
    if differing := [numbers[key] for key in new if key in counting and counting[key].yes not in (None, new[key].yes)]:
        message = "audit: %d labels differ from earlier ones, and replace them. They are of the sheet's pages %s."
        log.warning(message, len(differing), some(differing, 20))
    blank = filled.rows.keys() - answers.keys() - filled.withdrawn
    if erased := sum(key in own and own[key].yes is not None for key in blank):
        message = "audit: %s blank, and keep their earlier labels. To take one back, write %s as its label."
        log.warning(message, plural(erased, "row is", "rows are"), WITHDRAWN)
    return [*gaps.items(), *new.items()]


def _withdrawals(filled: Filled, by: str, opinions: Opinions, offered_later: set[str]) -> list[Change]:
    """An old file does not take back again what has since been labelled on a later sheet."""
    labels = [(key, one) for key in sorted(filled.withdrawn) for one in opinions.by_page.get(key, {}).values()]
    labels = [(key, label) for key, label in labels if label.yes is not None]
    taken = [
        (key, Label(None, by=label.by))
        for key, label in labels
        if by in (UNNAMED, label.by) and not (key in offered_later and (key, label.by) in opinions.withdrawn)
    ]
    if taken:
        log.warning("audit: %s taken back.", plural(len(taken), "label is", "labels are"))
    if staying := len(labels) - len(taken):
        message = "audit: withdrawn pages keep %s, given under another name or on a later sheet."
        log.warning(message, plural(staying, "label"))
    return taken
