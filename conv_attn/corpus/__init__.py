"""From sources to documents, and from documents to a seeded sample of token windows."""
