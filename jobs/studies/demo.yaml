# The whole study on a tiny built-in sample. The sample is model-written: it shows the pipeline, not a finding.
# To study your own data, replace each `sample:` source with a file, a folder or a glob. Every stage is optional.
out: runs/demo

# Fits the screen and fine-tunes BERT, into the folder `classifier` under `out`.
train:
  positive: sample:conversation
  negative: sample:web
  look_alike: sample:scripted
  base_model: sentence-transformers/all-MiniLM-L6-v2   # small and quick; the default is google-bert/bert-base-uncased
  # These four suit a few dozen short texts. With real corpora, remove them.
  window_words: 100
  epochs: 2
  batch_size: 8
  learning_rate: 2e-4

# Counts the pages of WARC or WET shards that the classifier above calls conversation.
scan:
  sources: sample:crawl
  random_share: 0.5   # of the pages that the screen rejects, the share that BERT reads all the same (default 0.01)

# Labels a sample of the scanned pages, which corrects the count for the classifier's errors.
# audit:
#   size: 2000
#   judge: http://localhost:8000/v1   # or a chat model's name
#   sheet: sheet.csv                  # for a person; hand it in with `conv-attn audit RUN --labels sheet.csv`

# Measures each head's attention on each domain, and compares the domains with `web`.
attention:
  model: HuggingFaceTB/SmolLM2-135M
  samples: 8     # windows a domain (default 1000)
  tokens: 192    # tokens a window (default 512)
  domains:       # each has one source, a list of them, or a table: {sources: [...], text_column: body}
    conversation: sample:conversation
    web: sample:web
    code: sample:code
    math: sample:math
  # group_by: speaker   # intervals over groups: a field of the records, or `folder`
  # variants:           # controls, reported side by side; so are several `models: [A, B]` in place of `model`
  #   natural: {length: natural}
  #   unlabelled: {speakers: drop}
  #   shuffled: {turns: shuffled}
  #   scripted: {domains: {scripted: "sample:scripted"}}

# Splits documents into themes, and measures how each domain moves between them.
# themes:
#   domains: [conversation, web]
#   words: 200   # from each document (default 1000)
#   themes: 4    # default 20
