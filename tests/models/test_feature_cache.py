from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from esnfault.models.feature_cache import FeatureCache
from esnfault.models.inputs import as_batch
from esnfault.nn.bispectrum import BispectrumValues
from esnfault.nn.pipeline import Pipeline
from tests.helpers import examples


@pytest.fixture
def computed(monkeypatch):
    calls, transform = [], Pipeline.transform
    monkeypatch.setattr(Pipeline, "transform", lambda *args: calls.append(1) or transform(*args))
    return calls


def front(n_fft=64):
    return Pipeline([BispectrumValues(n_fft)])


def signals(seed=0):
    return as_batch(examples(4, seed=seed)[0], "signals")


def test_parallel_jobs_compute_the_same_content_once(tmp_path, computed):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: FeatureCache(tmp_path, 1)(front(), signals()), range(4)))
    assert len(computed) == 1
    assert all(torch.equal(each, front().transform(signals())) for each in found)


def test_other_data_or_settings_miss(tmp_path, computed):
    cache = FeatureCache(tmp_path, 1)
    for pipeline, x in [(front(), signals()), (front(32), signals()), (front(), signals(1))] * 2:
        cache(pipeline, x)
    assert len(computed) == 3


def test_the_least_recently_used_entry_makes_room(tmp_path, computed):
    limit = 2.5 * front().transform(signals()).nbytes
    cache = FeatureCache(tmp_path, limit / 1e9)
    computed.clear()
    for seed in (0, 1, 0, 2, 0):
        cache(front(), signals(seed))
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= limit
    assert len(computed) == 3


def test_a_damaged_entry_is_computed_again(tmp_path):
    cache = FeatureCache(tmp_path, 1)
    expected = cache(front(), signals())
    (entry,) = tmp_path.glob("*.features")
    entry.write_bytes(entry.read_bytes()[:-50])
    assert torch.equal(cache(front(), signals()), expected)
