"""The HTML report and its figures, made from a run folder alone."""
