"""A question about a page as the token ids of a local model's chat format."""

import re
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from conv_attn.errors import UserError, first_line
from conv_attn.models.checkpoints import Checkpoint, context_length
from conv_attn.prevalence.judge.verdicts import QUESTIONS, Problem, Question

_CURE = "Give an instruction-tuned model, whose name often ends in -Instruct."
_PROBE = "Is this message in the prompt?"


class Chat:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.context = context_length(checkpoint.config())
        """The most tokens of prompt and answer together, if known."""
        self._name = checkpoint.name
        self._tokenizer = checkpoint.tokenizer()
        if not self._tokenizer.chat_template:
            self._tokenizer.chat_template = _processors_template(checkpoint)
        if not self._tokenizer.chat_template:
            raise UserError(f"The model '{self._name}' has no chat template, so it cannot judge. {_CURE}")
        self._in_parts = self._needs_parts()
        # Not every marker is flagged as special: Qwen's <think> is not.
        markers = {
            index: token.content
            for index, token in self._tokenizer.added_tokens_decoder.items()
            if token.content.strip() and (token.special or token.content.startswith(("<", "[")))
        }
        self._marker_ids = markers.keys() - {self._tokenizer.unk_token_id}
        self._marker_start = re.compile(f"(?={'|'.join(map(re.escape, markers.values())) or '(?!)'}).", re.DOTALL)
        self._own_markers = {question: self._markers(self._tokens(question, "")) for question in QUESTIONS}
        self.spellings = {question: self._spellings(question) for question in QUESTIONS}
        """For each question, the text of every token that is an answer to it, by id."""

    def encode(self, question: Question, page: str) -> list[int] | Problem:
        """Ends where the model's answer begins. The only markers in it are the template's."""
        tokens = self._tokens(question, self._marker_start.sub(r"\g<0> ", page))
        # A tokenizer's normaliser can make a marker of text that only resembles one.
        if self._markers(tokens) != self._own_markers[question]:
            return Problem.SPECIAL_TOKENS
        return Problem.TOO_LONG if self.context and len(tokens) >= self.context else tokens

    def _needs_parts(self) -> bool:
        """A multimodal template may expect a list of parts. Given a string, it fails, or silently leaves it out."""
        with suppress(UserError):
            if _PROBE in self._render(_PROBE, in_parts=False):
                return False
        if _PROBE not in self._render(_PROBE, in_parts=True):
            raise UserError(f"The chat template of '{self._name}' leaves out the user's message. {_CURE}")
        return True

    def _render(self, text: str, in_parts: bool) -> str:
        from jinja2 import TemplateError

        message: Any = {"role": "user", "content": [{"type": "text", "text": text}] if in_parts else text}
        try:
            prompt = self._tokenizer.apply_chat_template(
                [message], tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise UserError(f"The chat template of '{self._name}' fails: {first_line(error)}. {_CURE}") from error
        return str(prompt)

    def _tokens(self, question: Question, page: str) -> list[int]:
        text = self._render(question.prompt(page), self._in_parts)
        return self._tokenizer(text, add_special_tokens=False, split_special_tokens=False, verbose=False)["input_ids"]

    def _markers(self, tokens: list[int]) -> list[int]:
        return [token for token in tokens if token in self._marker_ids]

    def _spellings(self, question: Question) -> dict[int, str]:
        vocabulary = self._tokenizer.get_vocab()
        spellings = dict(sorted((index, token) for token, index in vocabulary.items() if question.answer(token)))
        if missing := set(question.answers) - {question.answer(token) for token in spellings.values()}:
            raise UserError(f"The model '{self._name}' has no single token for the answer '{min(missing)}'. {_CURE}")
        return spellings


def _processors_template(checkpoint: Checkpoint) -> str | dict[str, str] | None:
    """Read without building the processor, which may need torchvision or a library for sound."""
    from transformers import ProcessorMixin

    settings, _ = checkpoint.load(SimpleNamespace(from_pretrained=ProcessorMixin.get_processor_dict))
    return settings.get("chat_template")
