"""A classifier's test results: as a table, and as the README.md of its folder."""

import re

from conv_attn.classifier.evaluation import Card
from conv_attn.report.tables import Table, number


def classifier_table(card: Card) -> Table:
    rows = []
    for role, sources in card["held_out"].items():
        for source, counts in sorted(sources.items()):
            unseen = " (not trained on)" if source in card["settings"].get("hold_out", ()) else ""
            found = _share(counts.get("found", counts["called_conversation"]), counts["documents"])
            outcome = [found, ""] if role == "positive" else ["", found]
            passed = _share(counts["pass_screen"], counts["documents"])
            rows.append([f"{role.replace('_', '-')}: {source}{unseen}", number(counts["documents"]), passed, *outcome])
    notes = [
        "These are the training corpora's own documents, rendered as pages. On the web, a classifier can miss most "
        "transcripts though it finds all of these. Only an audit can tell how it does there."
    ]
    if (overall := card.get("overall")) and overall["precision"] is not None:
        notes.append(
            f"On the corpora that it was trained on: recall {overall['recall']:.1%}, false alarms "
            f"{overall['false_alarms']:.1%}; with equal classes, precision {overall['precision']:.1%} and Brier score "
            f"{overall['brier']:.3f}."
        )
    header = ["Source", "Documents", "Pass the screen", "Recall", "False alarms"]
    return Table("The classifier on held-out documents", header, rows, notes)


def model_card(card: Card) -> str:
    table, settings = classifier_table(card), card["settings"]
    grid = [[_plain(cell) for cell in row] for row in (table.header, *table.rows)]
    grid.insert(1, ["---"] * len(table.header))
    split = f"by `{settings['group_by']}`" if settings["group_by"] else "by document, so speakers may recur"
    paragraphs = [
        "---\npipeline_tag: text-classification\nlibrary_name: transformers\n---",
        "# Conversation classifier",
        f"Tells transcribed, unscripted conversation from other text, in windows of up to {settings['window_words']} "
        f"words. conv-attn fine-tuned it from {_plain(settings['base_model'])} on {card['windows']:,} windows of each "
        f"class. Training, calibration and test documents were split {split}.",
        f"Scores are calibrated for equal classes, on {card['calibration']['pages']:,} pages. Where conversation is "
        "rare, most pages with a high score can still be false alarms.",
        *map(_plain, card["notices"]),
        f"## {table.title}",
        "A page is found if it passes the screen and scores 0.5 or more.",
        "\n".join(f"| {' | '.join(row)} |" for row in grid),
        *table.notes,
        "`classifier.json` holds these figures, every setting, and digests of the inputs.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _share(count: int, total: int) -> str:
    return number(count / total, ".1%")


def _plain(text: str) -> str:
    """Markdown that shows the text as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(text.split()))
