"""The `esnfault` command. A subcommand's module, and torch with it, loads only when it runs."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from esnfault import __version__
from esnfault.cli.completion import complete
from esnfault.errors import EsnfaultError
from esnfault.text import printable

COMPLETION = ("-sc", "--shell-completion")
OVERRIDES = """\
common overrides (esnfault train --cfg job lists every setting):
  data=simulated|files|ucr|cwru   data.path=PATH   data.window=N   data.sample_rate=HZ
  data.channel=NAME   data.healthy=CLASS   data.rpm=N
  model=multiview_esn|deep_esn|esn|ss_elm|elm|spectrum_ridge|cnn|cnn_bn|lstm|gru|dbn|wdcnn
  model=minirocket|multirocket|quant (the peers extra), or your own with --config-dir
  model.SETTING=VALUE   search=none|imvo|mvo|random
  split=auto|recording|time|condition|random|column   split.condition=NAME
  seed=N   device=auto|cpu|cuda   refit=false   out=DIR   launcher=local|joblib|slurm
"""


def hydra_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    flag = parser.add_argument_group("Hydra's flags").add_argument
    flag("-m", "--multirun", action="store_true", help="sweep, as in seed=0,1; compare always does")
    flag("-cd", "--config-dir", metavar="DIR", help="your own model/, experiment/ and other files")
    flag("-cn", "--config-name", metavar="NAME", help="your own file in place of config.yaml")
    flag("-c", "--cfg", choices=["job", "hydra", "all"], help="print the settings")
    flag("--resolve", action="store_true", help="with --cfg: fill in interpolations")
    flag("-p", "--package", help="with --cfg: print only this part")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    flag("-i", "--info", nargs="?", const="all", choices=topics, help="print what Hydra finds")
    flag("--hydra-help", action="store_true", help="print Hydra's own help")
    flag(*COMPLETION, action="store_true", help='as in eval "$(esnfault -sc install=bash)"')


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="esnfault",
        description="Tell which fault an engine has from its vibration or sound.",
        epilog="example: esnfault train data=files data.path=recordings/",
    )
    parser.add_argument("--version", action="version", version=f"esnfault {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str, more: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"{more}\nexample:\n  esnfault {name} {example}".lstrip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def reading(each: argparse.ArgumentParser) -> None:
        each.add_argument("--sample-rate", type=float, metavar="HZ", help="if a file states none")
        each.add_argument("--rpm", type=float, metavar="N", help="the engine's speed")
        each.add_argument("--channel", metavar="NAME", help="a name or number; join several by +")

    def replacing_files(each: argparse.ArgumentParser) -> None:
        each.add_argument(
            "overwrite", nargs="?", metavar="overwrite=true", help="replace files of other origin"
        )

    def using_a_model(each: argparse.ArgumentParser) -> None:
        each.add_argument(
            "model", type=Path, metavar="MODEL", help="a model file or a run's folder"
        )
        each.add_argument("--device", default="cpu", help="cpu (the default), cuda or auto")
        each.add_argument("--cylinders", type=int, metavar="N", help="of the engine")
        reading(each)

    def judging(each: argparse.ArgumentParser) -> None:
        using_a_model(each)
        each.add_argument(
            "--min-confidence",
            type=float,
            metavar="P",
            help="the probability that a verdict needs; lower gives more answers and more errors",
        )

    train = command(
        "train", "fit, evaluate and save one model", "data=files data.path=recordings/", OVERRIDES
    )
    hydra_flags(train)

    compare = command(
        "compare",
        "run a whole comparison of models, resumably, and print its table",
        "experiment=quick data=ucr data.path=FordA/",
        "experiments: smoke, quick (the default), paper, stability, ablation, robustness, peers\n"
        f"model=A,B picks the models and seed=0,1 the seeds.\n\n{OVERRIDES}",
    )
    compare.add_argument(
        "--dry-run", action="store_true", help="list the jobs and estimate the time"
    )
    hydra_flags(compare)

    table = command("table", "make the table and report from the runs in a folder", "runs/sweep")
    table.add_argument("folder", type=Path, metavar="DIR")
    replacing_files(table)

    predict = command(
        "predict", "give a verdict on each recording", "runs/demo today.wav --rpm 1600"
    )
    judging(predict)
    predict.add_argument("files", nargs="+", metavar="INPUT", help="a file, folder or manifest")
    predict.add_argument(
        "--exit-status", action="store_true", help="exit with 3 for a fault, else 4 for unknown"
    )
    predict.add_argument("--json", action="store_true", help="print a JSON list, one object a file")

    evaluate = command("evaluate", "score a saved model on labelled recordings", "runs/demo more/")
    judging(evaluate)
    evaluate.add_argument("data", metavar="DATA", help="a manifest, or one folder per class")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")

    update = command(
        "update",
        "add labelled recordings to a fitted model",
        "runs/demo more/ --out new.safetensors",
    )
    using_a_model(update)
    update.add_argument("data", metavar="DATA", help="a manifest, or one folder per class")
    update.add_argument("--out", type=Path, required=True, metavar="NEW", help="the new model file")
    update.add_argument("--force", action="store_true", help="learn labels that the model doubts")

    inspect = command(
        "inspect", "show what a recording, data set or saved model holds", "today.csv"
    )
    inspect.add_argument("path", type=Path, metavar="PATH")
    inspect.add_argument("--out", type=Path, metavar="FILE.html", help="by default in runs/inspect")
    replacing_files(inspect)
    reading(inspect)
    inspect.add_argument("--strokes", type=int, choices=[2, 4], default=4)
    inspect.add_argument("--pulses", type=float, metavar="N", help="of the tacho, a revolution")

    simulate = command("simulate", "write simulated recordings and their manifest", "recordings/")
    simulate.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    simulate.add_argument("--engine", help="six_cylinder (the default) or three_cylinder")
    simulate.add_argument("--cycles", type=int, metavar="N", help="a recording")
    simulate.add_argument("--recordings", type=int, metavar="N", help="a class and condition")
    simulate.add_argument("--sensors", metavar="all|A,B", help="by default one")
    simulate.add_argument("--tacho", action="store_true", help="add a tacho as the last channel")
    simulate.add_argument("--start", help="the crank angle: random (the default) or aligned")
    simulate.add_argument("--seed", type=int, metavar="N")
    parser.set_defaults(commands=list(commands.choices))
    return parser


def complain(message: object) -> None:
    print("error:", "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    words = list(sys.argv[1:] if argv is None else argv)
    # The script that Hydra installs in the shell asks for completions without a command.
    if words and words[0] in COMPLETION:
        words.insert(0, "train")
    arguments, later = parser.parse_known_args(words)
    # argparse takes only the first run of positional arguments, but flags may stand among them.
    several = getattr(arguments, "overrides", getattr(arguments, "files", None))
    if getattr(arguments, "overwrite", None) not in (None, "overwrite=true"):
        later.append(arguments.overwrite)
    if later and (several is None or any(each.startswith("-") for each in later)):
        parser.error(f"unrecognized arguments: {' '.join(later)}")
    if several is not None:
        several += later
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        if getattr(arguments, "shell_completion", False):
            return complete(arguments, parser)
        return importlib.import_module(f"esnfault.cli.{arguments.command}").run(arguments)
    except EsnfaultError as error:
        complain(error)
    except MemoryError:
        complain("out of memory: use fewer or shorter windows, fewer channels or a smaller model")
    except BrokenPipeError:
        # Keeps the interpreter from failing again as it flushes the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    return 1
