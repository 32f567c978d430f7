"""Attention output and statistics in one pass over tiles of query rows, in memory linear in the window's length.

Each row's softmax runs over the keys j >= 1 alone (the *rest*), and key 0 is merged in afterwards. The first token
can hold nearly all of a row's weight, so taking it out of a finished softmax would leave rounding noise or NaN where
`entropy_renormalized` should be. Shapes are named in `rows`; G = H / K query heads share a key-value head.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import entr

from conv_attn.attention.rows import Rows, Scoring

CPU_TILE, GPU_TILE = 64, 256
# A tile takes as many heads as give about this many scores: on a CPU, what stays in a core's cache.
CPU_SCORES, GPU_SCORES = 5 << 16, 1 << 26
# The tiles' scores are in bits, because torch's exp2 is up to four times faster than its exp.
BITS = 1 / math.log(2)
# 2 ** -80 is far below float32's resolution beside the row's largest weight, yet clear of the slow denormal range.
LOWEST_SCORE = -80.0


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
    outer, (group, tokens) = query.shape[:2], query.shape[2:4]
    tile, budget = (GPU_TILE, GPU_SCORES) if query.is_cuda else (CPU_TILE, CPU_SCORES)
    window = scoring.window or tokens
    in_bits = replace(scoring, softcap=scoring.softcap and scoring.softcap * BITS)
    query, key, value = query.flatten(0, 1), (key * BITS).flatten(0, 1).contiguous(), value.flatten(0, 1).contiguous()
    output = query.new_zeros(len(query), group, tokens, value.shape[-1])
    rest = _Rest(*query.new_zeros(len(_Rest._fields), len(query), group, tokens))
    rest.top[..., 0], rest.total[..., 0] = -torch.inf, 1
    countdown = torch.arange(tokens - 1, -1, -1, dtype=query.dtype, device=query.device)
    # Every tile reuses this memory. Fresh blocks of its size would come from the system, a page fault at a time.
    one_head = group * tile * tokens
    scratch = query.new_empty(2, min(max(budget, one_head), len(query) * one_head))

    for start in range(1, tokens, tile):
        stop = min(start + tile, tokens)
        rows, keys = slice(start, stop), slice(max(1, start - window + 1), stop)
        size = (group, stop - start, stop - keys.start)
        # Counting back from this tile keeps nearby keys' distances small, and so exact in float32, in long windows.
        back = countdown[-size[2] :] - (size[1] - 1)
        hidden = query.new_full((size[1], size[1]), -torch.inf)
        future = hidden.triu(1)
        past = hidden.tril(size[2] - size[1] - window) if size[2] > window else None
        step = max(1, budget // math.prod(size))
        for heads in (slice(first, first + step) for first in range(0, len(query), step)):
            queries, here = query[heads, :, rows].flatten(1, 2), (heads, slice(None), rows)
            scores, weights = scratch[:, : len(queries) * math.prod(size)].view(2, -1, *size)
            in_bits.cap_(torch.bmm(queries, key[heads, keys].mT, out=scores.flatten(1, 2)))
            scores[..., -size[1] :].add_(future)
            if past is not None:
                scores[..., : size[1]].add_(past)
            top = torch.amax(scores, -1, out=rest.top[here])
            torch.exp2(scores.sub_(top[..., None]).clamp_(min=LOWEST_SCORE), out=weights)
            torch.sum(scores.mul_(weights), -1, out=rest.scores[here])
            torch.sum(weights, -1, out=rest.total[here])
            rest.distance[here] = weights @ back
            rest.own[here] = weights.diagonal(start - keys.start, -2, -1)
            output[here] = torch.bmm(weights.flatten(1, 2), value[heads, keys]).unflatten(1, (group, -1))
        rest.distance[..., rows].addcmul_(rest.total[..., rows], back[-size[1] :], value=-1)
    rest = rest._replace(top=rest.top.double() / BITS, scores=rest.scores / BITS)
    return output.unflatten(0, outer), _Rest(*(part.unflatten(0, outer) for part in rest))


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
