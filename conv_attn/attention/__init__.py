"""Attention statistics: the kernels, the model probe, mergeable sums and comparisons."""
