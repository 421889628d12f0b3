import shutil
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.io import savemat

from esnfault import EsnfaultError, FaultClassifier
from esnfault.data.datamodule import FaultDataModule
from esnfault.data.labels import healthy_class
from esnfault.data.loading import load_dataset
from esnfault.data.preprocessing import Preprocessing
from esnfault.data.resampling import rate_ratio, resampled
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.io import Recording, read_blocks
from tests.helpers import RATE, ringing, write_classes, write_manifest, write_wav


def load(path, **settings):
    return load_dataset(DataSettings("files", str(path), **settings))


def recording(samples, rate=RATE, unit=None, tacho=None):
    return Recording(np.atleast_2d(samples), rate, ("1",), (unit,), None, tacho)


def blocks_of(whole, size):
    for start in range(0, whole.samples.shape[1], size):
        tacho = None if whole.tacho is None else whole.tacho[start : start + size]
        speeds = None if whole.speeds is None else whole.speeds[start : start + size]
        samples = whole.samples[:, start : start + size]
        yield replace(whole, samples=samples, tacho=tacho, speeds=speeds)


def windows(plan, blocks, rpm=None):
    parts = list(plan.cut(blocks, rpm))
    return torch.cat([each.samples for each in parts], 1), torch.cat(
        [each.lengths for each in parts]
    )


def test_wav_mat_and_npy_give_the_same_windows(tmp_path):
    wavs = load(write_classes(tmp_path / "wav", files=2), window=1000)
    for path in (tmp_path / "wav").glob("*/*.wav"):
        samples, target = soundfile.read(path)[0], tmp_path / "other" / path.parent.name / path.stem
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.stem == "0":
            np.save(target, samples)
        else:
            savemat(target.with_suffix(".mat"), {f"x_{path.parent.name}": samples})
    others = load(tmp_path / "other", window=1000, sample_rate=RATE)
    assert wavs.classes == ["knock", "normal", "rattle"] and len(wavs) == 6 * 8
    assert others.content_hash() == wavs.content_hash()


def test_cuts_by_window_else_by_cycle_else_by_default(tmp_path):
    speeds = {"normal": 1000, "knock": 1900}
    manifest = write_manifest(
        tmp_path, [{"path": f"{k}.wav", "label": k, "rpm": v} for k, v in speeds.items()]
    )
    assert set(load(manifest, window=300).signals.lengths.tolist()) == {300}
    cycles = load(manifest)
    assert set(cycles.signals.lengths.tolist()) == {960, 505, 506}
    assert np.bincount(cycles.labels).tolist() == [16, 8]
    assert set(load(manifest, strokes=2).signals.lengths.tolist()) == {480, 252, 253}
    assert load(write_classes(tmp_path / "plain")).preprocessing.window == 2048
    assert load(write_classes(tmp_path / "short", length=500)).preprocessing.window == 500


def test_mixed_rates_go_to_the_lowest_unless_few_files_have_it(tmp_path):
    write_classes(tmp_path, ["normal"], files=2)
    for number in range(2):
        write_wav(tmp_path / "knock" / f"{number}.wav", "knock", 3 * 8192, 3 * RATE)
    data = load(tmp_path)
    assert data.preprocessing.sample_rate == RATE
    assert np.bincount(data.labels).tolist() == [8, 8]
    write_wav(tmp_path / "knock" / "slow.wav", "knock", rate=4000)
    with pytest.raises(EsnfaultError, match=r"slow.wav: sampled at 4000 Hz.*data.sample_rate=4000"):
        load(tmp_path)
    assert load(tmp_path, sample_rate=4000).preprocessing.sample_rate == 4000


@pytest.mark.parametrize("target", [None, 2 * RATE])
def test_the_rate_does_not_give_a_class_away(tmp_path, target):
    rng = np.random.default_rng(0)
    for label, rate in (("a", RATE), ("b", 4 * RATE)):
        (tmp_path / label).mkdir()
        same_density = 0.01 * (rate / RATE) ** 0.5 * rng.standard_normal(15 * rate)
        soundfile.write(tmp_path / label / "x.wav", same_density, rate, subtype="FLOAT")
    data = load(tmp_path, window=512, sample_rate=target)
    x, y = data.signals.padded(), data.labels
    assert FaultClassifier("spectrum_ridge").fit(x[::2], y[::2]).score(x[1::2], y[1::2]) < 0.62


@pytest.mark.parametrize(
    ("source", "target"), [(48000, 12000), (44100, 25600), (8000, 12000), (51201, 8000)]
)
def test_resampling_keeps_a_tone_and_removes_what_would_alias(source, target):
    t = np.arange(source // 2) / source
    high = np.sin(2 * np.pi * 0.6 * target * t) * (source > 1.2 * target)
    x = (np.sin(2 * np.pi * 300 * t) + high).astype(np.float32)[None]
    ratio = rate_ratio(source, target)
    found = np.hstack(list(resampled([x], ratio)))[0]
    assert ratio == pytest.approx(Fraction(target, source), rel=1e-4)
    expected = np.sin(2 * np.pi * 300 * np.arange(len(found)) / float(source * ratio))
    np.testing.assert_allclose(found[300:-300], expected[300:-300], atol=1e-3)


@given(
    st.sampled_from([8000, 11025, 24000]),
    st.integers(50, 4000),
    st.sampled_from([None, 256]),
    st.booleans(),
)
def test_cutting_a_stream_equals_cutting_the_whole(rate, size, window, band_limited):
    whole = recording(np.random.default_rng(size).standard_normal(6000).astype(np.float32), rate)
    plan = Preprocessing(
        ("1",), (None,), RATE, None, band_limited, window, None if window else "rpm"
    )
    samples, lengths = windows(plan, blocks_of(whole, size), 1700)
    expected_samples, expected_lengths = windows(plan, [whole], 1700)
    assert lengths.tolist() == expected_lengths.tolist()
    torch.testing.assert_close(samples, expected_samples, atol=1e-5, rtol=0)


@pytest.mark.parametrize("size", [10**6, 9000])
def test_a_run_up_gives_aligned_cycles_in_crank_angle(size):
    turns = np.cumsum(np.linspace(1200, 2400, 60000) / 60 / RATE)
    whole = recording(np.sin(3 * np.pi * turns), tacho=np.sin(2 * np.pi * turns))
    plan = Preprocessing(("1",), (None,), RATE, cycles_from="tacho", angle_points=128)
    cycles = windows(plan, blocks_of(whole, size))[0].view(-1, 128)
    assert len(cycles) >= turns[-1] // 2 - 1
    assert (cycles - cycles.median(0).values)[:, 8:-8].abs().max() < 0.05


def test_prediction_converts_units_and_refuses_what_it_cannot_use():
    plan, x = Preprocessing(("1",), ("m/s²",), RATE, window=100), np.ones(100)
    assert windows(plan, [recording(x, unit="g")])[0][0, 0].item() == pytest.approx(9.80665)
    for unusable, cause in [
        (recording(x, unit="Pa"), "Pa"),
        (recording(x, rate=4000), "4000 Hz, is too low"),
        (recording(x, rate=None), "--sample-rate"),
        (recording(x[:99]), "99 samples are shorter than one window of 100"),
    ]:
        with pytest.raises(EsnfaultError, match=cause):
            windows(plan, [unusable])
    with pytest.raises(EsnfaultError, match="--rpm"):
        windows(replace(plan, window=None, cycles_from="rpm"), [recording(x)])


def test_every_bad_file_is_listed_at_once(tmp_path):
    write_classes(tmp_path)
    (tmp_path / "knock" / "broken.wav").write_bytes(b"RIFF")
    write_wav(tmp_path / "knock" / "stub.wav", "knock", 100)
    soundfile.write(tmp_path / "normal" / "nan.wav", np.full(5000, np.nan), RATE, subtype="FLOAT")
    soundfile.write(tmp_path / "normal" / "dead.wav", np.zeros(5000), RATE)
    with pytest.raises(EsnfaultError, match="4 problems") as caught:
        load(tmp_path)
    assert all(f"{name}.wav" in str(caught.value) for name in ("broken", "stub", "nan", "dead"))


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_under_another_name_stays_with_its_original(tmp_path, seed):
    write_classes(tmp_path, files=2)
    shutil.copy(tmp_path / "knock" / "0.wav", tmp_path / "knock" / "copy.wav")
    rounded = np.round(9.81 * soundfile.read(tmp_path / "knock" / "1.wav")[0], 3)
    np.save(tmp_path / "knock" / "export.npy", rounded)
    data = FaultDataModule(
        DataSettings("files", str(tmp_path), sample_rate=RATE), SplitSettings(seed=seed)
    )
    data.setup()
    assert set(data.dataset.context.recording[data.split.test]) & {0, 1, 2, 3} in ({0, 2}, {1, 3})


def test_contradictions_in_a_data_set_are_refused(tmp_path):
    folder = write_classes(tmp_path / "twice")
    shutil.copy(folder / "knock" / "0.wav", folder / "normal" / "copy.wav")
    with pytest.raises(EsnfaultError, match="labelled normal, but is a copy of"):
        load(folder)
    (write_classes(tmp_path / "ok") / "knock").rename(tmp_path / "ok" / "OK")
    with pytest.raises(EsnfaultError, match="all sound healthy"):
        load(tmp_path / "ok")
    rows = [{"path": f"{rpm}.wav", "label": "knock", "rpm": rpm} for rpm in (1800, 1797, 180)]
    with pytest.raises(EsnfaultError, match=r"180 r/min\): far from the usual"):
        load(write_manifest(tmp_path, rows))


def test_sensors_are_matched_by_name_across_files(tmp_path):
    x, y = (ringing(label, 4096, np.random.default_rng(0)) for label in ("normal", "knock"))
    for name, arrays in {"a": {"acc_x": x}, "b": {"acc_x": -x}, "c": {"acc_y": y}}.items():
        (tmp_path / "single" / name).mkdir(parents=True)
        np.savez(tmp_path / "single" / name / "run.npz", **arrays)
    with pytest.raises(EsnfaultError, match="training recordings have acc_x"):
        load(tmp_path / "single")
    np.savez(tmp_path / "a.npz", head=x, block=y)
    np.savez(tmp_path / "b.npz", head=2 * x[::-1], block=y[::-1])
    rows = [
        {"path": "a.npz", "label": "a", "channel": "head+block"},
        {"path": "b.npz", "label": "b", "channel": "block+head"},
    ]
    windows = load(write_manifest(tmp_path, rows), window=4096).signals.padded()
    np.testing.assert_array_equal(windows[1, 0], 2 * x[::-1])


@pytest.mark.parametrize("size", [10**6, 7000])
@pytest.mark.parametrize("clue", ["tacho", "speeds"])
@pytest.mark.parametrize("stop", [(0, 20000), (30000, 60000)])
def test_a_stretch_without_cycles_is_kept_and_marked(size, clue, stop):
    speeds = np.full(60000, 1500.0)
    speeds[slice(*stop)] = 0
    clues = {"speeds": speeds, "tacho": np.sin(2 * np.pi * np.cumsum(speeds) / 60 / RATE)}
    whole = replace(recording(np.ones(60000)), **{clue: clues[clue]})
    plan = Preprocessing(("1",), (None,), RATE, cycles_from="tacho", cycle_lengths=(600, 700))
    parts = list(plan.cut(blocks_of(whole, size)))
    lengths, is_lost = (np.concatenate([each[at] for each in parts]) for at in (1, 3))
    assert lengths.sum() > 60000 - 3 * 640 and lengths.min() > 600
    assert np.abs(lengths[~is_lost] - 640).max() <= 2
    assert lengths[is_lost].sum() == pytest.approx(stop[1] - stop[0], abs=3 * 640)


def test_a_speed_column_is_followed(tmp_path):
    speeds = np.repeat([1500, 2400], 12800)
    np.savez(tmp_path / "step.npz", acc=np.random.default_rng(0).random(25600), rpm=speeds, fs=RATE)
    plan = Preprocessing(("acc",), (None,), RATE, cycles_from="rpm")
    lengths = windows(plan, read_blocks(tmp_path / "step.npz", frames=5000))[1]
    assert lengths.tolist() == [640] * 20 + [400] * 32


def test_a_split_column_may_not_part_copies(tmp_path):
    shutil.copy(write_wav(tmp_path / "a.wav", "knock"), tmp_path / "b.wav")
    rows = [
        {"path": f"{name}.wav", "label": "knock", "split": side}
        for name, side in (("a", "train"), ("b", "test"))
    ]
    with pytest.raises(EsnfaultError, match="the same recording or group"):
        load(write_manifest(tmp_path, rows))


def test_noise_is_added_at_the_stated_ratio(tmp_path):
    clean, noisy = (
        load(write_classes(tmp_path), snr_db=snr).signals.padded() for snr in (None, -4)
    )
    ratios = 10 * torch.log10(clean.var(-1) / (noisy - clean).var(-1))
    assert (ratios + 4).abs().max() < 0.5


def test_a_manifest_can_undo_swapped_cables(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number, order in enumerate(["1+2", "1+2", "2+1"]):
        pair = rng.normal(size=(4096, 2)) * ([0.1, 0.01] if order == "1+2" else [0.01, 0.1])
        soundfile.write(tmp_path / f"{number}.wav", pair, RATE, "FLOAT")
        rows.append({"path": f"{number}.wav", "label": "normal", "channel": order})
    loud, quiet = load(write_manifest(tmp_path, rows)).signals.padded().std(2).T
    assert (loud > 5 * quiet).all()


def test_the_loaders_give_each_side_once(tmp_path):
    data = FaultDataModule(DataSettings("files", str(write_classes(tmp_path))), batch_size=5)
    data.setup()
    samples, lengths, labels = map(torch.cat, zip(*data.test_dataloader(), strict=True))
    test = data.dataset[data.split.test]
    assert torch.equal(samples, test.signals.padded()) and labels.tolist() == [*test.labels]
    assert set(lengths.tolist()) == {2048}
    loaders = data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
    assert sum(len(batch[0]) for loader in loaders for batch in loader) == len(data.dataset)


def test_the_simulated_engine_has_the_papers_cycles():
    data = load_dataset(DataSettings())
    assert np.bincount(data.labels).tolist() == [810] * 8
    assert len(set(data.context.group)) == 144
    assert len(set(load_dataset(DataSettings(engine="three_cylinder")).context.group)) == 33
    assert "simulated" in data.name and data.healthy == "normal"


def test_the_healthy_class_is_found_in_any_case_or_named():
    assert healthy_class(["Fault", "HEALTHY"]) == "HEALTHY"
    assert healthy_class(["abnormal", "knock"]) is None
    assert healthy_class(["-1", "1"], 1.0) == "1"
    with pytest.raises(EsnfaultError, match="not one of the classes"):
        healthy_class(["a", "b"], "c")


def test_a_resampled_copy_stays_with_its_original(tmp_path):
    for path in sorted(write_classes(tmp_path, files=2).glob("*/*.wav")):
        faster = signal.resample_poly(soundfile.read(path)[0], 3, 2)
        soundfile.write(path.with_stem(f"{path.stem}_fast"), faster, RATE * 3 // 2, subtype="FLOAT")
    context = load(tmp_path).context
    assert len(set(context.recording)) == 12 and len(set(context.group)) == 6
    assert not context.overlaps.any()


@pytest.mark.parametrize("split", ["auto", "recording", "time"])
def test_overlapping_pieces_are_never_split_by_time(tmp_path, split):
    for seed, label in enumerate(("normal", "knock")):
        whole = ringing(label, 40_000, np.random.default_rng(seed))
        (tmp_path / label).mkdir()
        for start in range(0, 24_001, 8000):
            soundfile.write(tmp_path / label / f"{start}.wav", whole[start:][:16_000], RATE)
    with pytest.raises(EsnfaultError, match="the files of knock, normal overlap"):
        FaultDataModule(DataSettings("files", str(tmp_path)), SplitSettings(split)).setup()


@pytest.mark.parametrize("rate", [8820, 16000, 48000])
def test_resampling_leaves_no_empty_band_below_the_nyquist_frequency(rate):
    x = np.random.default_rng(0).standard_normal(10 * RATE)
    faster = signal.resample(x, 10 * rate).astype(np.float32)[None]
    back = np.hstack(list(resampled([faster], rate_ratio(rate, RATE))))[0]
    change = 10 * np.log10(signal.welch(back)[1] / signal.welch(x)[1])
    assert abs(change[:-3]).max() < 0.1 and change.min() > -5


def test_a_model_at_another_rate_than_its_files_is_band_limited(tmp_path):
    write_classes(tmp_path)
    rates = (None, RATE, RATE // 2, 2 * RATE)
    limited = [load(tmp_path, sample_rate=rate).preprocessing.band_limited for rate in rates]
    assert limited == [False, False, True, True]
