# The paper's study at its own size, for a cluster with GPUs of 40 GB or more: see docs/cluster.md.
# The paper's conversations are private, so public corpora stand in for them: replace those with your own.
# LLaMA-2 is gated: accept its licence, and give the nodes a token. `conv-attn plan` prices the scan.
out: runs/paper   # under `ray job submit`, pass --out s3://BUCKET/paper

train:
  positive: [preset:ami, preset:icsi, preset:cabnc, preset:earnings, preset:rev16, preset:primock57]
  negative: [preset:common-crawl, preset:c4]   # the first reads ten whole shards once, about 12 GB
  look_alike: [preset:plays, preset:self_dialogue, preset:mts_dialog, preset:earnings_remarks, preset:sotu, preset:cdc_faq]
  group_by: group              # no speaker or site is on both sides of a split
  base_model: google-bert/bert-base-uncased
  samples: 97000               # of each class at most: the paper's 194,000. These positives hold 1,046 conversations
  gpus: 1                      # a number makes a missing GPU an error, and not a slow run on CPUs

# Table 1's error implies about 177,000 pages, or ten shards, of an unnamed dump. An interval needs 30 shards or more.
scan:
  sources: CC-MAIN-2023-50     # a list of dumps gives a trend
  shards: 100
  mirror: s3://commoncrawl     # needs AWS credentials; outside us-east-1, remove it to read over HTTPS
  gpus: 1

# The scan's count holds false alarms. Afterwards: conv-attn audit RUN --sheet sheet.csv
# audit:
#   judge: OWNER/CHAT-MODEL    # labels the sample first, so that a person reads far fewer pages

attention:
  model: meta-llama/Llama-2-13b-hf
  samples: 1000
  tokens: 512
  gpus: 1
  group_by: group              # intervals over a preset's own groups: speakers, sites, repositories
  domains:
    conversation: [preset:ami, preset:icsi, preset:cabnc, preset:earnings, preset:rev16, preset:primock57]
    web: {sources: [preset:common-crawl], max_read: 10000}
    code: {sources: [preset:github-code], max_read: 10000}
    math: {sources: [preset:proof-pile-2], max_read: 10000}

themes:
  domains: [conversation, web]
  gpus: 1
