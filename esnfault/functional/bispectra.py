"""The bispectrum by the direct method, computing only what symmetry leaves distinct.

For a real signal, B(f1, f2) = mean X(f1) X(f2) X(f3) with f1 + f2 + f3 = 0 modulo n_fft. It is the
same for any order of the three, and conjugated when all three are negated. So every entry equals
one with f1 <= f2 <= f3 and f1 + f2 + f3 = n_fft, or its conjugate: 5,590 of 65,536 at n_fft 256.
"""

import torch
from torch import Tensor

from esnfault import checks
from esnfault.errors import require
from esnfault.functional.chunking import cached_table, in_chunks, items_per_chunk
from esnfault.functional.segments import as_padded, segment_spectra

N_FFT = 256
HOP_LENGTH = 128
MAX_N_FFT = 2048


def _rows(n_fft: int) -> list[tuple[int, int]]:
    """Each distinct f1, with the end of its f2 range, which starts at f1."""
    return [(f1, (n_fft - f1) // 2 + 1) for f1 in range(n_fft // 3 + 1)]


@cached_table
def _lookup(n_fft: int, layout: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each cell of the plane, its place among the distinct entries and if it is conjugated."""
    bins = torch.arange(n_fft // 2 + 1 if layout == "onesided" else n_fft)
    if layout == "centred":
        bins = torch.fft.fftshift(bins)
    f1, f2 = torch.meshgrid(bins, bins, indexing="ij")
    triad = torch.stack([f1, f2, -(f1 + f2) % n_fft])
    conjugated = triad.sum(0) > n_fft
    low, middle, _ = torch.where(conjugated, n_fft - triad, triad).sort(0).values
    row_starts = torch.tensor([0] + [end - start for start, end in _rows(n_fft)]).cumsum(0)
    return (row_starts[low] + middle - low).to(device), conjugated.to(device)


def _triple_products(spectra: Tensor, n_fft: int) -> Tensor:
    """(items, segments, bins) spectra to (items, distinct) sums over segments."""
    items, segments, _ = spectra.shape
    # Whole slices of bins are multiplied at once, with the longer of the other axes innermost.
    is_wide = torch.compiler.is_compiling() or items >= segments
    if is_wide:
        by_bin = spectra.permute(2, 1, 0).contiguous()
    else:
        by_bin = spectra.permute(2, 0, 1).contiguous().mT
    above_nyquist = by_bin[n_fft // 3 : (n_fft + 1) // 2].flip(0)
    conjugates = torch.cat([by_bin.conj(), above_nyquist])
    if not is_wide:
        conjugates = conjugates.mT.contiguous().mT
    sums = [
        (by_bin[f1:end] * conjugates[2 * f1 : f1 + end]).mul_(by_bin[f1]).sum(1)
        for f1, end in _rows(n_fft)
    ]
    return torch.cat(sums).T


def distinct_bispectrum(
    x: Tensor, n_fft: int, hop_length: int, lengths: Tensor | None = None, bicoherence: bool = False
) -> Tensor:
    """The distinct complex entries: (..., time) to (..., distinct)."""
    spectra, counts = segment_spectra(x, n_fft, hop_length, lengths)
    if bicoherence:
        magnitudes = spectra.abs()
        tiny = torch.finfo(x.dtype).tiny
        peaks = magnitudes.amax(-2, keepdim=True).clamp_min(tiny)
        mean_cubes = (magnitudes / peaks).pow(3).sum(-2, keepdim=True) / counts[..., None, None]
        spectra = spectra * (1 / (peaks * mean_cubes.pow(1 / 3)).clamp_min(tiny))
    sums = _triple_products(spectra.reshape(-1, *spectra.shape[-2:]), n_fft)
    return sums.unflatten(0, x.shape[:-1] or (1,)) * (1 / counts[..., None])


def centred_plane(values: Tensor, n_fft: int) -> Tensor:
    """Spread real (..., distinct) values over (..., n_fft, n_fft), zero frequency in the middle.

    In memory the batch is innermost, which is what the fixed layers are fastest on.
    """
    places, _ = _lookup(n_fft, "centred", values.device)
    by_entry = values.reshape(-1, values.shape[-1]).T.contiguous()
    plane = by_entry.index_select(0, places.flatten())
    return plane.T.view(*values.shape[:-1], n_fft, n_fft)


def bispectrum(
    x: Tensor,
    n_fft: int = N_FFT,
    hop_length: int = HOP_LENGTH,
    onesided: bool = False,
    *,
    lengths: Tensor | None = None,
    bicoherence: bool = False,
) -> Tensor:
    """B(f1, f2) = mean over segments of X(f1) X(f2) conj X(f1 + f2).

    Each segment has its mean removed and a periodic Hann window applied, and X = FFT / n_fft.

    Args:
        x: real signals, (..., time), or a list of cycles of unequal length.
        onesided: keep bins 0 to n_fft / 2 of both axes, instead of the whole plane in FFT order.
        lengths: the true length of each item along the first axis; what follows it is ignored.
        bicoherence: return |B| / (N(f1) N(f2) N(f1 + f2)) with N = (mean |X|^3)^(1/3), which is
            real and runs from 0 to 1.

    Returns:
        (..., bins, bins), complex unless `bicoherence`.
    """
    n_fft = checks.whole("n_fft", n_fft, 4, MAX_N_FFT)
    hop_length = checks.whole("hop_length", hop_length)
    x, lengths = as_padded(x, lengths)
    batch = torch.atleast_2d(x)
    require(0 not in batch.shape[:-1], f"no signals in a batch of shape {tuple(x.shape)}")
    places, conjugated = _lookup(n_fft, "onesided" if onesided else "full", x.device)
    step = items_per_chunk(batch[0].numel() * 2 * n_fft // hop_length, x.device)

    def distinct(chunk: Tensor, own: Tensor | None = None) -> Tensor:
        return distinct_bispectrum(chunk, n_fft, hop_length, own, bicoherence).contiguous()

    values = in_chunks(distinct, step, batch, *([] if lengths is None else [lengths]))
    if bicoherence:
        values = values.abs()
    elif not onesided:
        places = places + conjugated * values.shape[-1]
        values = torch.cat([values, values.conj()], -1)
    planes = values.gather(-1, places.flatten().expand(*values.shape[:-1], -1))
    return planes.view(*x.shape[:-1], *places.shape)
