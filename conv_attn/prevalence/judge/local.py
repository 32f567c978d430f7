"""The engines that hold the model themselves. Both read the same token ids and report the same answer tokens."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from conv_attn.errors import LostWorkError, UserError, first_line
from conv_attn.models.checkpoints import Checkpoint
from conv_attn.models.decoders import choose_dtype, load_decoder
from conv_attn.prevalence.judge.chat import Chat
from conv_attn.prevalence.judge.verdicts import Problem, Question, Reply
from conv_attn.prevalence.judge.vllm_log import ErrorLog
from conv_attn.prevalence.judge.vllm_options import engine_options, prepare_environment
from conv_attn.wording import plural

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_ABOUT_MEMORY = re.compile(r"\bmemory\b|MemoryError", re.IGNORECASE)
_AGAIN = "Run the command again: the labels so far are kept."


class TransformersEngine:
    """One forward pass a page. Nothing is padded, so a verdict does not depend on the batch."""

    def __init__(self, checkpoint: Checkpoint, device: str, gpus: int) -> None:
        self._chat = Chat(checkpoint)
        dtype = choose_dtype("auto", checkpoint.config(), gpu=device == "cuda")
        self._model = load_model(checkpoint, device, dtype, gpus)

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
    """Gives vLLM a whole batch at once, and asks for the answer tokens by id, so that none falls off a top-k list."""

    def __init__(self, checkpoint: Checkpoint, gpus: int, device: str = "cpu") -> None:
        """vLLM's build decides where it runs. `device` only keeps one for CPUs from holding GPUs idle."""
        prepare_environment()
        try:
            from vllm import LLM, SamplingParams
            from vllm.platforms import current_platform
        except (ImportError, OSError, RuntimeError) as error:
            raise UserError(
                f"vLLM cannot be imported: {first_line(error)}. "
                "Install the extra `vllm` of conv-attn on every node with a GPU, or use --engine transformers."
            ) from error
        on_cpus = current_platform.is_cpu()
        if on_cpus and device == "cuda":
            raise UserError(
                "The judge was given GPUs, and the installed vLLM is built for CPUs. "
                "Install the extra `vllm` of conv-attn, or use --gpus 0 or --engine transformers."
            )
        self._chat = Chat(checkpoint)
        self._sampling = {
            question: SamplingParams(max_tokens=1, temperature=0, logprob_token_ids=list(spellings))
            for question, spellings in self._chat.spellings.items()
        }
        self._errors = ErrorLog()
        options = engine_options(checkpoint, gpus, on_cpus=on_cpus)
        try:
            with self._errors.attached() as logging_config:
                self._llm = LLM(checkpoint.name, logging_config=logging_config, **options)
        except Exception as error:  # vLLM raises all kinds, down to a bare Exception.
            cause = self._errors.cause(error)
            where = "CPUs" if on_cpus else plural(gpus, "GPU")
            room = "Use a smaller model" if on_cpus else "Raise --gpus-per-replica"
            cure = f"{room}, free some memory" if _ABOUT_MEMORY.search(cause) else "Mend that"
            raise UserError(
                f"vLLM cannot start '{checkpoint.name}' on {where}: {cause}. {cure}, or use --engine transformers."
            ) from error
        self._chat.context = self._llm.model_config.max_model_len

    def ask(self, question: Question, texts: Sequence[str]) -> list[Reply]:
        prompts = [self._chat.encode(question, text) for text in texts]
        # vLLM would refuse the whole batch over one prompt that is too long.
        replies = iter(self._replies(question, [prompt for prompt in prompts if not isinstance(prompt, Problem)]))
        return [prompt if isinstance(prompt, Problem) else next(replies) for prompt in prompts]

    def _replies(self, question: Question, prompts: list[list[int]]) -> list[Reply]:
        from vllm.exceptions import VLLMError

        if not prompts:
            return []
        inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
        try:
            outputs = self._llm.generate(inputs, self._sampling[question], use_tqdm=False)
        except (RuntimeError, VLLMError) as error:
            raise LostWorkError(f"vLLM failed: {self._errors.cause(error)}. {_AGAIN}") from error
        positions = [output.outputs[0].logprobs for output in outputs]
        if not all(positions):
            raise LostWorkError(f"vLLM ended a request without log-probabilities. {_AGAIN}")
        spellings = self._chat.spellings[question].items()
        return [[(token, first[index].logprob) for index, token in spellings] for first, *_ in positions]


class _Multimodal(Checkpoint):
    """Gives its whole model to whoever asks for a decoder."""

    def load(self, loader: Any, **options: Any) -> Any:
        from transformers import AutoModelForCausalLM, AutoModelForMultimodalLM

        return super().load(AutoModelForMultimodalLM if loader is AutoModelForCausalLM else loader, **options)


def load_model(checkpoint: Checkpoint, device: str, dtype: str, gpus: int) -> PreTrainedModel:
    """One that also takes images or sound is given text alone."""
    if _is_multimodal(checkpoint):
        checkpoint = _Multimodal(checkpoint.name, checkpoint.revision)
    return load_decoder(checkpoint, device, dtype, gpus)


def count_weights(checkpoint: Checkpoint) -> int:
    """Of what `load_model` loads, from the configuration alone."""
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForMultimodalLM

    config = checkpoint.config()
    loader = AutoModelForMultimodalLM if _is_multimodal(checkpoint) else AutoModelForCausalLM
    try:
        with torch.device("meta"):
            return loader.from_config(config, trust_remote_code=False).num_parameters()
    except (ValueError, TypeError, ImportError) as error:
        raise UserError(
            f"transformers cannot build '{checkpoint.name}' as a language model: {first_line(error)}. "
            "If vLLM knows it, start `vllm serve` and give its URL as --judge."
        ) from error


def _is_multimodal(checkpoint: Checkpoint) -> bool:
    """And has no class for its text alone, which would be smaller."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MULTIMODAL_LM_MAPPING

    kind = type(checkpoint.config())
    return kind in MODEL_FOR_MULTIMODAL_LM_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
