"""Attention computed plainly in float64 from the full T x T matrix: what the fast kernels are checked against."""

import torch
from torch import Tensor

from conv_attn.attention.rows import Rows, Scoring


def reference_attention(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> tuple[Tensor, Rows]:
    batch, heads, tokens, _ = query.shape
    key, value = (tensor.double().repeat_interleave(heads // tensor.shape[1], dim=1) for tensor in (key, value))
    scores = query.double() @ key.mT * scoring.scale
    if scoring.softcap:
        scores = scoring.softcap * torch.tanh(scores / scoring.softcap)
    position = torch.arange(tokens, device=query.device)
    back = position[:, None] - position
    scores = scores.masked_fill((back < 0) | (back >= (scoring.window or tokens)), -torch.inf)

    logits = scores
    if scoring.sinks is not None:
        logits = torch.cat([scores, scoring.sinks.double().view(1, heads, 1, 1).expand(batch, -1, tokens, 1)], dim=-1)
    weights = logits.softmax(-1)[..., :tokens]
    # From the scores, because the first token can hold so much that even float64 rounds all other weights to zero.
    renormalized = torch.zeros_like(weights)
    renormalized[..., 1:, 1:] = scores[..., 1:, 1:].softmax(-1)

    return (weights @ value).to(query.dtype), Rows.of(weights, renormalized, back)
