# The replication of docs/findings.md with GPT-2 and SmolLM2-135M: conv-attn run docs/findings/larger.yaml
out: runs/findings-larger
attention:
  models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-135M]
  samples: 256
  loss: false
  group_by: group
  domains:
    conversation: [preset:ami, preset:icsi, preset:cabnc, preset:earnings, preset:rev16, preset:primock57]
    web: {sources: [preset:c4, preset:fineweb], max_read: 4000}
    code: {sources: [preset:github-code], max_read: 4000}
    math: [preset:stacks, preset:openlogic, preset:napkin, preset:hott, preset:olympiadbench]
  variants:
    natural: {samples: 64, length: natural}
    unlabelled: {samples: 64, speakers: drop}
    scripted: {samples: 64, domains: {scripted: [preset:plays, preset:self_dialogue, preset:mts_dialog]}}
