"""The conversation classifier: a cheap screen for every page, and BERT for the few that matter."""
