"""The paper's claims, and the rules by which a run decides them. See docs/report.md."""
