# The paper's study at its own size, for a cluster with GPUs of 40 GB or more: see docs/cluster.md.
# The paper's conversations are private, so every `data/` source stands for one of yours, local or on s3://.
# LLaMA-2 is gated: accept its licence, and give the nodes a token. `conv-attn plan` prices the scan.
out: runs/paper   # under `ray job submit`, pass --out s3://BUCKET/paper

train:
  positive: data/conversation/
  negative: data/web/
  look_alike: data/scripted/   # plays, written dialogue, speeches, FAQs, forums
  base_model: google-bert/bert-base-uncased
  samples: 97000               # of each class: the paper's 194,000
  gpus: 1                      # a number makes a missing GPU an error, and not a slow run on CPUs

# The paper read 176,678 pages, or about ten shards, and does not name its dump. An interval needs 30 shards or more.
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
  domains:
    conversation: data/conversation/
    web: data/web/
    code: data/code/
    math: data/math/

themes:
  domains: [conversation, web]
  gpus: 1
