"""Shell completion: of the command by us, and of its overrides by Hydra."""

import argparse
import os

from esnfault.errors import require

ACTIONS = {
    f"{verb}={shell}"
    for verb in ("install", "uninstall", "query")
    for shell in ("bash", "fish", "zsh")
}


def complete(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> int:
    """Print the script that installs completion, or what may follow the line in COMP_LINE."""
    action = " ".join(arguments.overrides)
    require(action in ACTIONS, "-sc takes install=SHELL or uninstall=SHELL, for bash, fish or zsh")
    if action.startswith("query"):
        line = os.environ.get("COMP_LINE", "")
        *earlier, word = [*line.split(), *[""] * (not line[-1:].strip())][1:] or [""]
        if not earlier:
            print("\n".join(each for each in arguments.commands if each.startswith(word)))
        if earlier[:1] not in (["train"], ["compare"]) or word.startswith("-"):
            return 0
        if earlier[-1].startswith(("--config", "-cd", "-cn")) and "=" not in earlier[-1]:
            return 0
        arguments, _ = parser.parse_known_args([*earlier, "-sc"])
        # Hydra expects a line without our command and flags.
        overrides = [each for each in earlier if "=" in each and not each.startswith("-")]
        os.environ["COMP_LINE"] = " ".join(["esnfault", "-m", *overrides, word])
    from esnfault.cli.configuration import Application

    Application(arguments.config_dir, arguments.config_name).answer(arguments, [action])
    return 0
