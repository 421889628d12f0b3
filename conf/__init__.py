"""The Hydra configuration, installed as `esnfault.conf`."""
