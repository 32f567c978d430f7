# The replication of docs/findings.md with pythia-70m: conv-attn run docs/findings/pythia.yaml
out: runs/findings-pythia
attention:
  model: EleutherAI/pythia-70m
  samples: 1000
  loss: false
  group_by: group
  domains:
    conversation: [preset:ami, preset:icsi, preset:cabnc, preset:earnings, preset:rev16, preset:primock57]
    web: {sources: [preset:c4, preset:fineweb], max_read: 4000}
    code: {sources: [preset:github-code], max_read: 4000}
    math: [preset:stacks, preset:openlogic, preset:napkin, preset:hott, preset:olympiadbench]
  variants:
    natural: {samples: 256, length: natural}
    unlabelled: {samples: 256, speakers: drop}
    scripted: {samples: 256, domains: {scripted: [preset:plays, preset:self_dialogue, preset:mts_dialog]}}
