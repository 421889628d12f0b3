"""The paper's three convolution layers, whose kernels are never trained."""

import torch
from torch import Tensor

from esnfault import checks
from esnfault.errors import require
from esnfault.functional import filters
from esnfault.functional.segments import as_signal
from esnfault.nn.stage import Stage

MAX_KERNEL = 63


def _odd(name: str, size: int, smallest: int) -> int:
    size = checks.whole(name, size, smallest, MAX_KERNEL)
    require(size % 2, f"{name} must be an odd size, not {size}")
    return size


def _horizontal(images: Tensor, taps: Tensor) -> Tensor:
    return filters.separable_filter(images, taps[0], taps[1])


def _vertical(images: Tensor, taps: Tensor) -> Tensor:
    return filters.separable_filter(images, taps[1], taps[0])


class FixedConv(Stage):
    """(n, ..., height, width) images to (n, features): each 256 x 256 gives 3 x 29 x 29 = 2,523.

    With P and S the Prewitt and Sobel operators, h and v horizontal and vertical, G the Gaussian
    filter, all unpadded, and edge(x) = pool(relu(x)):

        a, b = edge(Ph x), edge(Pv x)
        maps = edge(Sh a), edge(Sh b), edge(Sh a + Sv b)
        features = pool(G maps)

    On a symmetric image Sv b and Sv a are only the first two maps transposed, hence the third.

    Args:
        prewitt, sobel, gaussian: the kernels' odd sizes.
        sigma: the Gaussian's standard deviation (Eq. 11).
        pool: the side of the average pooling after each layer.
        symmetric: promises images that equal their transposes, as bispectra do, which saves
            nearly half of the work.
    """

    optional_as = "fixed_conv"
    prewitt_taps: Tensor
    sobel_taps: Tensor
    gaussian_taps: Tensor

    def __init__(
        self,
        prewitt: int = 5,
        sobel: int = 7,
        gaussian: int = 3,
        sigma: float = 1.0,
        pool: int = 2,
        symmetric: bool = False,
    ) -> None:
        super().__init__()
        self.prewitt = _odd("prewitt", prewitt, 3)
        self.sobel = _odd("sobel", sobel, 3)
        self.gaussian = _odd("gaussian", gaussian, 1)
        self.sigma = checks.positive("sigma", sigma)
        self.pool = checks.whole("pool", pool)
        self.symmetric = checks.flag("symmetric", symmetric)
        for name, taps in (
            ("prewitt_taps", filters.prewitt_taps(self.prewitt)),
            ("sobel_taps", filters.sobel_taps(self.sobel)),
            ("gaussian_taps", filters.gaussian_taps(self.gaussian, self.sigma)),
        ):
            self.register_buffer(name, taps, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = as_signal(x)
        require(x.ndim >= 3, f"FixedConv takes (n, ..., height, width), not {tuple(x.shape)}")
        side = min(x.shape[-2:])
        for size in (self.prewitt, self.sobel, self.gaussian):
            side = (side - size + 1) // self.pool
        require(
            side > 0,
            f"a {x.shape[-2]} x {x.shape[-1]} image is too small for the fixed layers: "
            "use a larger n_fft, smaller kernels or less pooling",
        )
        images, prewitt, sobel = x.flatten(0, -3), self.prewitt_taps.to(x), self.sobel_taps.to(x)
        a = self._edge(_horizontal(images, prewitt))
        b = a.mT if self.symmetric else self._edge(_vertical(images, prewitt))
        along, across = _horizontal(a, sobel), _horizontal(b, sobel)
        both = along + (along.mT if self.symmetric else _vertical(b, sobel))
        # Smoothing followed by pooling is one strided filter.
        taps = filters.pooled_taps(self.gaussian_taps, self.pool).to(x)
        maps = [
            filters.separable_filter(self._edge(response), taps, taps, self.pool)
            for response in (along, across, both)
        ]
        return torch.stack(maps, 1).reshape(x.shape[0], -1)

    def _edge(self, response: Tensor) -> Tensor:
        return filters.average_pool(response.relu_(), self.pool)
