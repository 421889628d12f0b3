import sys
from fractions import Fraction

import pytest

from esnfault import EsnfaultError
from esnfault.data.resampling import band_limited, resampled


@pytest.mark.parametrize("kind", ["ImportError", "OSError", "RuntimeError"])
def test_a_torchaudio_that_does_not_load_gives_one_clear_error(kind, tmp_path, monkeypatch):
    (tmp_path / "torchaudio.py").write_text(f"raise {kind}('compiled for another CUDA')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torchaudio", raising=False)
    for work in lambda: resampled([], Fraction(1, 2)), lambda: band_limited([], 0.5):
        with pytest.raises(EsnfaultError, match=r"build that matches it \(compiled for another"):
            work()
