"""`esnfault simulate`: write simulated recordings and their manifest."""

import argparse
import shlex

from esnfault.data.settings import DataSettings
from esnfault.data.simulator.export import simulated_recordings, write_recordings
from esnfault.text import printable


def run(arguments: argparse.Namespace) -> int:
    names = "engine", "cycles", "recordings", "seed", "start"
    given = {name: getattr(arguments, name) for name in names}
    settings = DataSettings(
        channel=arguments.sensors,
        cycles_from="tacho" if arguments.tacho else "auto",
        **{name: value for name, value in given.items() if value is not None},
    )
    manifest = write_recordings(simulated_recordings(settings), arguments.folder)
    print(printable(f"Wrote simulated recordings and {manifest}. Train on them with:"))
    print(printable(f"  esnfault train data=files data.path={shlex.quote(str(arguments.folder))}"))
    return 0
