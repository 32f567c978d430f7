"""Attention output and statistics in one pass over tiles of query rows, in memory linear in the window's length.

Each row's softmax runs over the keys j >= 1 alone (the *rest*), and key 0 is merged in afterwards. The first token
can hold nearly all of a row's weight, so taking it out of a finished softmax would leave rounding noise or NaN where
`entropy_renormalized` should be. Shapes are named in `rows`; G = H / K query heads share a key-value head.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import entr

from conv_attn.attention.rows import Rows, Scoring

CPU_TILE, GPU_TILE = 64, 256
# exp(-60) is far below float32's resolution beside the row's largest weight, yet clear of the slow denormal range.
LOWEST_SCORE = -60.0


class _Rest(NamedTuple):
    """Sums over the keys j >= 1 with e[j] = exp(score[j] - top), each [B, K, G, T]. Row 0 keeps its initial values."""

    top: Tensor
    total: Tensor
    scores: Tensor
    """Sum of e[j] (score[j] - top)."""
    distance: Tensor
    own: Tensor
    """e[i]."""


def tiled_attention(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> tuple[Tensor, Rows]:
    dtype = torch.promote_types(query.dtype, torch.float32)
    grouped = query.to(dtype).unflatten(1, (key.shape[1], -1)) * scoring.scale
    key, value = scoring.centred(key.to(dtype)), value.to(dtype)
    output, rest = _attend_to_rest(grouped, key, value, scoring)

    first_score = scoring.cap_((grouped @ key[:, :, None, 0, :, None]).squeeze(-1))
    if scoring.window:
        first_score[..., scoring.window :] = -torch.inf
    rows, rest_factor = _merge(first_score.double(), _Rest(*(part.double() for part in rest)), scoring)

    output.mul_(rest_factor[..., None].to(dtype))
    output.addcmul_(rows.first_token[..., None].to(dtype), value[:, :, None, :1])
    return output.flatten(1, 2).to(query.dtype), Rows(*(part.flatten(1, 2) for part in rows))


def _attend_to_rest(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> tuple[Tensor, _Rest]:
    """For a scaled query [B, K, G, T, D]: the sum of e[j] value[j], [B, K, G, T, D], and the other sums."""
    batch, kv_heads, group, tokens, _ = query.shape
    size = value.shape[-1]
    tile = GPU_TILE if query.is_cuda else CPU_TILE
    position = torch.arange(tokens, device=query.device)
    key = key.contiguous()
    # Two more value columns make the product with the weights give their total and their distance too.
    value = torch.cat([value, value.new_ones(batch, kv_heads, tokens, 2)], dim=-1)
    output = query.new_zeros(batch, kv_heads, group, tokens, size)
    rest = _Rest(*query.new_zeros(len(_Rest._fields), batch, kv_heads, group, tokens))
    rest.top[..., 0], rest.total[..., 0] = -torch.inf, 1
    # Every tile reuses this memory. Fresh blocks of its size would come from the system, a page fault at a time.
    scratch = query.new_empty(2, batch * kv_heads * group * tile * tokens)

    for start in range(1, tokens, tile):
        stop = min(start + tile, tokens)
        rows, keys = slice(start, stop), slice(max(1, start - (scoring.window or tokens) + 1), stop)
        shape = (batch, kv_heads, group, stop - start, stop - keys.start)
        scores, weights = (memory[: math.prod(shape)].view(shape) for memory in scratch)
        scoring.cap_(torch.matmul(query[:, :, :, rows].flatten(2, 3), key[:, :, keys].mT, out=scores.flatten(2, 3)))
        _hide_unseen(scores, scoring.window)
        top = scores.amax(-1, keepdim=True)
        torch.exp(scores.sub_(top).clamp_(min=LOWEST_SCORE), out=weights)
        # Counting back from this tile keeps nearby keys' distances small, and so exact in float32, in long windows.
        value[:, :, keys, -1] = start - position[keys]
        sums = (weights.flatten(2, 3) @ value[:, :, keys]).unflatten(2, (group, -1))

        output[:, :, :, rows] = sums[..., :size]
        rest.top[..., rows] = top.squeeze(-1)
        rest.total[..., rows] = sums[..., -2]
        rest.distance[..., rows] = sums[..., -1] + sums[..., -2] * position[: stop - start]
        rest.own[..., rows] = weights.diagonal(start - keys.start, -2, -1)
        # A dot product for each row, which reads the tile once where multiplying and summing would twice.
        by_row = (-1, 1, shape[-1])
        rest.scores[..., rows] = torch.bmm(scores.view(by_row), weights.view(by_row).mT).view(shape[:-1])
    return output, rest


def _hide_unseen(scores: Tensor, window: int | None) -> None:
    """Masks, in a tile whose last row and last key are the same token, the future and what the window has left."""
    rows, keys = scores.shape[-2:]
    hidden = scores.new_full((rows, rows), -torch.inf)
    scores[..., -rows:] += hidden.triu(1)
    if window and keys > window:
        scores[..., :rows] += hidden.tril(keys - rows - window)


def _merge(first_score: Tensor, rest: _Rest, scoring: Scoring) -> tuple[Rows, Tensor]:
    """Joins key 0, the rest and any sink. Also returns the factor that turns the rest's e[j] into weights."""
    log_total = rest.total.log()
    logits = [first_score, rest.top + log_total]
    if scoring.sinks is not None:
        logits.append(scoring.sinks.double().view(1, *first_score.shape[1:3], 1).expand_as(first_score))
    first, share = torch.stack(logits).softmax(0)[:2]

    factor = share / rest.total
    renormalized = log_total - rest.scores / rest.total
    no_first = share * renormalized + entr(share)
    position = torch.arange(first.shape[-1], device=first.device)
    rows = Rows(
        distance=first * position + factor * rest.distance,
        entropy=no_first + entr(first),
        entropy_no_first=no_first,
        entropy_renormalized=renormalized,
        first_token=first,
        self_attention=torch.where(position == 0, first, factor * rest.own),
        mass=first + share,
    )
    return rows, factor
