import math

import pytest
import torch
from torch.overrides import TorchFunctionMode

from conv_attn.attention.rows import Scoring, reference_attention
from conv_attn.attention.tiled import tiled_attention

KERNELS = [tiled_attention, reference_attention]


@pytest.fixture(params=[True, False], ids=["unshifted", "shifted"])
def _either_way(request, monkeypatch):
    monkeypatch.setattr("conv_attn.attention.tiled._seems_mild", lambda *_: request.param)


def tensors(tokens, heads=4, kv_heads=2):
    torch.manual_seed(tokens)
    return (
        2 * torch.randn(2, heads, tokens, 8),
        torch.randn(2, kv_heads, tokens, 8),
        torch.randn(2, kv_heads, tokens, 8),
    )


def assert_matches_reference(query, key, value, scoring, tolerance=2e-5):
    output, rows = tiled_attention(query, key, value, scoring)
    expected_output, expected_rows = reference_attention(query, key, value, scoring)
    torch.testing.assert_close(rows._asdict(), expected_rows._asdict(), rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(
        output, expected_output, rtol=1e-2 if output.itemsize == 2 else tolerance, atol=tolerance
    )


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("tokens", [1, 2, 64, 65, 66, 200])
@pytest.mark.parametrize(
    "options",
    [{}, {"window": 1}, {"window": 4}, {"window": 64}, {"window": 100}, {"softcap": 1.0}, {"sinks": torch.arange(4.0)}],
    ids=str,
)
def test_tiles_match_the_full_matrix(tokens, options):
    assert_matches_reference(*tensors(tokens), Scoring(0.4, **options))


@pytest.mark.parametrize("kv_heads", [1, 4])
@pytest.mark.parametrize("scores_a_tile", [1, 3 * 64 * 64, 1 << 20])
def test_any_grouping_of_heads(kv_heads, scores_a_tile, monkeypatch):
    monkeypatch.setattr("conv_attn.attention.tiled.CPU_SCORES", scores_a_tile)
    assert_matches_reference(*tensors(70, kv_heads=kv_heads), Scoring(0.4))


@pytest.mark.parametrize("kernel", KERNELS)
def test_uniform_rows_have_closed_forms(kernel):
    query, key, value = tensors(100)
    rows = kernel(query * 0, key, value, Scoring(1.0))[1]
    seen = torch.arange(1, 101, dtype=torch.float64)
    expected = {
        "distance": (seen - 1) / 2,
        "entropy": seen.log(),
        "entropy_no_first": seen.log() * (seen - 1) / seen,
        "entropy_renormalized": (seen - 1).clamp(min=1).log(),
        "first_token": 1 / seen,
        "self_attention": 1 / seen,
        "mass": seen / seen,
    }
    torch.testing.assert_close({name: part[1, 3] for name, part in rows._asdict().items()}, expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_full_sliding_window_of_four(kernel):
    query, key, value = tensors(16)
    rows = kernel(query * 0, key, value, Scoring(1.0, window=4))[1]
    assert rows.distance[0, 0, 3:].tolist() == pytest.approx([1.5] * 13)
    assert rows.entropy[0, 0, 3:].tolist() == pytest.approx([math.log(4)] * 13)


def test_the_rest_stays_exact_when_the_first_token_takes_everything():
    query, key, value = tensors(90)
    query[..., 0], key[..., 0] = 1, 0
    key[:, :, 0, 0] = 190_000
    rows = tiled_attention(query, key, value, Scoring(1.0))[1]
    assert (rows.first_token == 1).all()
    assert rows.entropy_renormalized.mean() > 0.3
    assert_matches_reference(query, key, value, Scoring(1.0))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_row_with_all_its_weight_on_one_token_has_no_entropy(dtype):
    each_alone = 100 * torch.eye(8, dtype=dtype).expand(1, 2, 8, 8)
    rows = tiled_attention(each_alone, each_alone, each_alone, Scoring(1.0))[1]
    assert (rows.self_attention == 1).all()
    assert torch.stack([rows.entropy, rows.entropy_no_first, rows.entropy_renormalized]).abs().max() < 1e-20


def test_scores_beyond_the_range_of_float16():
    query, key, value = tensors(40)
    query, key = (query * 200).half(), (key * 200).half()
    assert (query[:, :2].float() @ key.float().mT).max() > 65_504
    assert_matches_reference(query, key, value.half(), Scoring(1e-4), tolerance=1e-3)


@pytest.mark.parametrize("offset", [-1000, -100, -35, 35, 100, 1000])
def test_scores_that_only_seem_mild_are_still_right(offset):
    """The last row, from which the kernel guesses, is ordinary. Row 50's scores all lie near the offset."""
    query, key, value = tensors(80)
    query[..., 0], key[:, :, :2, 0], key[:, :, 2:, 0] = 0, 0, 1
    query[:, :, 50, 0] = offset / 0.4
    assert_matches_reference(query, key, value, Scoring(0.4, window=20), tolerance=2e-5 + abs(offset) * 3e-7)


@pytest.mark.parametrize(("mild", "last_key", "tolerance"), [(False, 50, 0), (True, 2, 0), (None, 50, 2e-5)])
def test_later_tokens_change_no_earlier_row(mild, last_key, tolerance, monkeypatch):
    """Not by a bit, unless they switch the kernel from its unshifted path to the shifted one."""
    if mild is not None:
        monkeypatch.setattr("conv_attn.attention.tiled._seems_mild", lambda *_: mild)
    query, key, value = tensors(80)
    before = tiled_attention(query, key, value, Scoring(0.4))
    key[:, :, -1], value[:, :, -1] = last_key, 50
    after = tiled_attention(query, key, value, Scoring(0.4))
    earlier = [(output[:, :, :-1], torch.stack(rows)[..., :-1]) for output, rows in (before, after)]
    torch.testing.assert_close(*earlier, rtol=tolerance, atol=tolerance)
    assert not torch.equal(before[0], after[0])


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@pytest.mark.parametrize(("kernel", "least", "most"), [(tiled_attention, 1, 4.1), (reference_attention, 15.8, 16)])
def test_only_the_reference_builds_a_square_matrix(kernel, least, most):
    sizes = []
    for tokens in (257, 1025):
        with LargestTensor() as largest:
            kernel(*tensors(tokens), Scoring(0.4))
        sizes.append(largest.size)
    assert least < sizes[1] / sizes[0] < most
