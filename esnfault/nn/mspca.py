"""The SS-ELM paper's denoising step."""

from torch import Tensor

from esnfault.functional import wavelets
from esnfault.functional.mspca import COMPONENTS, Rule, check_components, check_copies, mspca
from esnfault.nn.stage import Stage


class MSPCA(Stage):
    """Multiscale PCA of each item on its own: (n, channels, time) to the same shape.

    The columns, centred and scaled to equal energy, are wavelet-transformed. Each scale keeps its
    leading principal components, the transform is undone, and one last PCA follows.

    Args:
        components: what each PCA keeps, and never less than one. `kaiser`: those above the mean
            variance. `heuristic`: those above 5% of the total. A whole number: that many. A
            number below 1: the fewest that hold this share of the variance.
        copies: the columns that each sensor gives, each a sample later than the one before.
            `auto` is 8 for one sensor and 1 for several.
    """

    reads_signals = True
    writes_signals = True
    optional_as = "mspca"

    def __init__(
        self,
        wavelet: str = wavelets.WAVELET,
        levels: int = wavelets.LEVELS,
        components: Rule = COMPONENTS,
        copies: int | str = "auto",
    ) -> None:
        super().__init__()
        self.wavelet, self.levels = wavelets.check_wavelet(wavelet, levels)
        self.components = check_components(components)
        self.copies = check_copies(copies)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return mspca(x, self.wavelet, self.levels, self.components, self.copies, lengths)
