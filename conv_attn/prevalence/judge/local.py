"""The engines that hold the model themselves. Both read the same token ids and report the same answer tokens."""

import os
from collections.abc import Sequence

from conv_attn.errors import UserError, first_line
from conv_attn.models import Checkpoint, choose_dtype, load_decoder
from conv_attn.prevalence.judge.chat import Chat
from conv_attn.prevalence.judge.questions import Question
from conv_attn.prevalence.judge.verdicts import Problem, Reply


class TransformersEngine:
    """One forward pass a page. Nothing is padded, so a verdict does not depend on the batch."""

    def __init__(self, checkpoint: Checkpoint, device: str, gpus: int) -> None:
        self._chat = Chat(checkpoint)
        dtype = choose_dtype("auto", checkpoint.config(), gpu=device == "cuda")
        self._model = load_decoder(checkpoint, device, dtype, gpus)

    def ask(self, question: Question, texts: Sequence[str]) -> list[Reply]:
        prompts = (self._chat.encode(question, text) for text in texts)
        return [prompt if isinstance(prompt, Problem) else self._reply(question, prompt) for prompt in prompts]

    def _reply(self, question: Question, prompt: list[int]) -> Reply:
        import torch

        try:
            with torch.inference_mode():
                tokens = torch.tensor([prompt], device=self._model.device)
                logits = self._model(tokens, use_cache=False, logits_to_keep=1).logits[0, -1]
        except torch.OutOfMemoryError as error:
            raise UserError(
                f"The judge ran out of GPU memory on a page of {len(prompt):,} tokens. Raise --gpus-per-replica."
            ) from error
        spellings = self._chat.spellings[question]
        return list(zip(spellings.values(), logits.float().log_softmax(-1)[list(spellings)].tolist(), strict=True))


class VllmEngine:
    def __init__(self, checkpoint: Checkpoint, gpus: int) -> None:
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        try:
            import vllm
        except ImportError as error:
            raise UserError(
                f"vLLM cannot be imported: {first_line(error)}. "
                "Install the extra `vllm` of conv-attn on every node with a GPU, or use --engine transformers."
            ) from error
        self._chat = Chat(checkpoint)
        self._sampling = {
            question: vllm.SamplingParams(max_tokens=1, temperature=0, logprob_token_ids=list(spellings))
            for question, spellings in self._chat.spellings.items()
        }
        self._llm = vllm.LLM(checkpoint.name, tensor_parallel_size=gpus)

    def ask(self, question: Question, texts: Sequence[str]) -> list[Reply]:
        prompts = [self._chat.encode(question, text) for text in texts]
        fitting = [{"prompt_token_ids": prompt} for prompt in prompts if not isinstance(prompt, Problem)]
        outputs = iter(self._llm.generate(fitting, self._sampling[question], use_tqdm=False))
        spellings = self._chat.spellings[question]
        return [
            prompt
            if isinstance(prompt, Problem)
            else [
                (spellings[i], one.logprob) for i, one in next(outputs).outputs[0].logprobs[0].items() if i in spellings
            ]
            for prompt in prompts
        ]
