"""The speed and memory benchmarks: `python -m benchmarks.suite --help`."""
