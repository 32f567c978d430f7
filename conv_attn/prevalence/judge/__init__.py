"""An LLM that labels the audit's pages by the probabilities of its answer tokens.

`find_judge` checks and pins a judge without loading it, and `open_judge` makes it ready where it is to work. torch,
transformers and vllm are imported on first use.
"""

from conv_attn.prevalence.judge.spec import JudgeSpec, find_judge, open_judge
from conv_attn.prevalence.judge.verdicts import Judge, Verdict

__all__ = ["Judge", "JudgeSpec", "Verdict", "find_judge", "open_judge"]
