"""Writing a test signal in each file format, and reading it with that format's library alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from scipy import io

from benchmarks.suite.workloads import RATE

NAME = "vibration"


class Format(NamedTuple):
    """`write` takes the samples; one that can stream also takes how often to repeat them."""

    module: str
    write: Callable[..., Any]
    read: Callable[[Path], Any]


def noise(seconds: float) -> np.ndarray:
    return 0.1 * np.random.default_rng(0).standard_normal(round(seconds * RATE), np.float32)


def write_audio(path: Path, samples: np.ndarray, times: int = 1) -> None:
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
        for _ in range(times):
            file.write(samples)


def read_audio(path: Path) -> np.ndarray:
    return soundfile.read(path, dtype="float32")[0]


def write_csv(path: Path, samples: np.ndarray, times: int = 1) -> None:
    lines = "".join(f"{value:.5f}\n" for value in samples.tolist())
    with path.open("w") as file:
        file.writelines([f"{NAME}\n", *[lines] * times])


def write_tdms(path: Path, samples: np.ndarray, times: int = 1) -> None:
    from nptdms import ChannelObject, TdmsWriter

    with TdmsWriter(path) as writer:
        for second in np.array_split(samples, max(len(samples) // RATE, 1)) * times:
            writer.write_segment([ChannelObject("run", NAME, second, {"wf_increment": 1 / RATE})])


def read_tdms(path: Path) -> np.ndarray:
    from nptdms import TdmsFile

    return TdmsFile.read(path)["run"][NAME][:]


def write_hdf5(path: Path, samples: np.ndarray) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file[NAME] = samples


def read_hdf5(path: Path) -> np.ndarray:
    import h5py

    with h5py.File(path) as file:
        return file[NAME][:]


def write_parquet(path: Path, samples: np.ndarray) -> None:
    from pyarrow import parquet, table

    parquet.write_table(table({NAME: samples}), path)


def read_parquet(path: Path) -> np.ndarray:
    from pyarrow import parquet

    return parquet.read_table(path)[NAME].to_numpy()


def write_mdf(path: Path, samples: np.ndarray) -> None:
    from asammdf import MDF, Signal

    with MDF() as file:
        file.append(Signal(samples, np.arange(len(samples)) / RATE, name=NAME))
        file.save(path)


def read_mdf(path: Path) -> np.ndarray:
    from asammdf import MDF

    with MDF(path) as file:
        return file.get(NAME).samples


FORMATS = {
    "wav": Format("soundfile", write_audio, read_audio),
    "flac": Format("soundfile", write_audio, read_audio),
    "csv": Format("numpy", write_csv, lambda path: np.loadtxt(path, delimiter=",", skiprows=1)),
    "npy": Format("numpy", np.save, np.load),
    "mat": Format(
        "scipy",
        lambda path, samples: io.savemat(path, {NAME: samples.astype(float)}, oned_as="column"),
        lambda path: io.loadmat(path)[NAME][:, 0],
    ),
    "h5": Format("h5py", write_hdf5, read_hdf5),
    "parquet": Format("pyarrow", write_parquet, read_parquet),
    "tdms": Format("nptdms", write_tdms, read_tdms),
    "mf4": Format("asammdf", write_mdf, read_mdf),
}
