"""Prewitt, Sobel and Gaussian filters of any odd size, as pairs of one-dimensional taps."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def _binomial(size: int) -> Tensor:
    return torch.tensor([float(math.comb(size - 1, k)) for k in range(size)], dtype=torch.float64)


def _offsets(size: int) -> Tensor:
    return torch.arange(size // 2, -(size // 2) - 1, -1, dtype=torch.float64)


def prewitt_taps(size: int) -> Tensor:
    """(2, size): difference and smoothing taps. Their outer product is the horizontal operator."""
    return torch.stack([_offsets(size), torch.ones(size, dtype=torch.float64)])


def sobel_taps(size: int) -> Tensor:
    """(2, size): difference and smoothing taps. Their outer product is the horizontal operator."""
    inner = _binomial(size - 2)
    return torch.stack([F.pad(inner, (0, 2)) - F.pad(inner, (2, 0)), _binomial(size)])


def gaussian_taps(size: int, sigma: float) -> Tensor:
    """(size,): taps whose outer product with themselves is Eq. 11."""
    return torch.exp(-(_offsets(size) ** 2) / (2 * sigma**2))


def separable_filter(images: Tensor, down: Tensor, across: Tensor, stride: int = 1) -> Tensor:
    """Correlate (n, height, width) images with the outer product of two sets of taps, unpadded."""
    # Across first: going down rows whose length is a power of two thrashes the cache.
    return dense_filter(dense_filter(images, across[None], (1, stride)), down[:, None], (stride, 1))


def dense_filter(images: Tensor, kernel: Tensor, stride: tuple[int, int]) -> Tensor:
    """Correlate (n, height, width) images with one kernel, unpadded.

    The images go in as the channels of one depthwise convolution, channels last, so that the
    processor's vectors run across images and none of their lanes is idle.
    """
    if torch.compiler.is_compiling():
        # In a graph, the number of channels cannot follow the batch.
        return F.conv2d(images[:, None], kernel[None, None], stride=stride)[:, 0]
    count = len(images)
    channels_last = images.permute(1, 2, 0).contiguous()[None].permute(0, 3, 1, 2)
    weight = kernel.expand(count, 1, -1, -1)
    return F.conv2d(channels_last, weight, stride=stride, groups=count)[0]


def average_pool(images: Tensor, size: int) -> Tensor:
    """Mean of each `size` by `size` block of (n, height, width) images."""
    return dense_filter(images, images.new_full((size, size), 1 / size**2), (size, size))


def pooled_taps(taps: Tensor, size: int) -> Tensor:
    """Taps that, at a stride of `size`, do what `taps` and then average pooling do."""
    return F.pad(taps, (size - 1, size - 1)).unfold(0, size, 1).mean(1)
