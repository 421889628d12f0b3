"""The manual's examples run as written, and it names every option and leads nowhere false.

Every code block is run, unless the line before it is `<!-- not run: REASON -->`. A `console` block
also shows the output, with `...` for omitted lines. A block after "`NAME.ext`:" is that file.
Each page starts in the folder that the tutorial leaves behind.
"""

import io
import re
import shlex
import shutil
from contextlib import chdir, redirect_stdout
from dataclasses import fields
from pathlib import Path

import pytest

from esnfault.cli.main import build_parser, main
from esnfault.data.settings import DataSettings, SplitSettings
from esnfault.models.recipes import RECIPES, model_settings

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
MANUAL = "\n".join(text for page, text in PAGES.items() if page.name != "CHANGELOG.md")
BLOCK = re.compile(r"^([^\n]*)\n+```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# The name of an inspection page depends on the folder.
FOLDER_HASH = re.compile(r"-[0-9a-f]{6}(?=\.html)")
PERCENT = re.compile(r"(\d+\.\d)%")
# Another processor rounds differently.
POINTS_OFF = 1


def examples(page):
    blocks = BLOCK.findall(PAGES[page])
    return [block for block in blocks if not re.fullmatch(r"<!-- not run: .+ -->", block[0])]


def printed_by(line):
    words, printed = shlex.split(line, comments=True), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(printed):
        if words[0] == "PYTHONPATH=.":
            patch.syspath_prepend(Path.cwd())
            del words[0]
        assert words[0] == "esnfault", line
        assert main(words[1:]) == 0, line
    return printed.getvalue()


def is_shown(shown, printed):
    shown, printed = (FOLDER_HASH.sub("", text) for text in (shown, printed))
    literal = re.escape(PERCENT.sub("\0", shown)).replace(re.escape("...\n"), r"(?:.*\n)*?")
    found = re.fullmatch(literal.replace("\0", PERCENT.pattern), printed)
    expected = pytest.approx(list(map(float, PERCENT.findall(shown))), abs=POINTS_OFF)
    return bool(found) and list(map(float, found.groups())) == expected


def run_examples(page):
    """Gives each `console` command with the output that is shown and the real one."""
    names, outputs = {}, []
    for before, language, code in examples(page):
        if file := re.search(r"`([\w/]+\.\w+)`:$", before):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, names)
        elif language == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
                outputs.append((line, shown, printed_by(line)))
        else:
            assert language == "sh", f"{page.name}: cannot run, and gives no reason:\n{code}"
            for line in code.splitlines():
                assert printed_by(line)
    return outputs


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    with chdir(folder):
        return folder, run_examples(TUTORIAL)


def test_the_tutorial_shows_the_real_output(tutorial):
    _, outputs = tutorial
    assert len(outputs) == PAGES[TUTORIAL].count("\n$ ")
    for line, shown, printed in outputs:
        assert is_shown(shown, printed), f"$ {line}\n{printed}"


def test_other_output_is_noticed():
    shown = "right 9\n...\nsure 80.0%\n"
    assert is_shown(shown, "right 9\nfit 2.1 s\nsure 80.4%\n")
    assert not is_shown(shown, "right 8\nsure 80.0%\n")
    assert not is_shown(shown, "right 9\nsure 90.0%\n")
    assert not is_shown(shown, "right 9\nsure 80.0%\nwarning\n")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != TUTORIAL], ids=lambda p: p.name
)
def test_examples_run(page, tutorial, tmp_path):
    shutil.copytree(tutorial[0], tmp_path, dirs_exist_ok=True)
    with chdir(tmp_path):
        assert all(is_shown(shown, printed) for _, shown, printed in run_examples(page))


def test_every_option_and_setting_is_named():
    commands = next(each for each in build_parser()._actions if each.dest == "command").choices
    flags = [action.option_strings for each in commands.values() for action in each._actions]
    names = [
        *([name] for name in (*commands, *RECIPES)),
        *filter(None, flags),
        *([each.name] for kind in (DataSettings, SplitSettings) for each in fields(kind)),
        *([key] for model in RECIPES for key in model_settings(model)),
    ]
    words = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+([^`]+)`+", MANUAL))))
    assert not [spellings for spellings in names if words.isdisjoint(spellings)]


def test_named_benchmarks_exist():
    named = set(re.findall(r"python -m benchmarks\.(\w+)", MANUAL))
    assert named and named <= {path.stem for path in (ROOT / "benchmarks").iterdir()}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", PAGES[page.resolve()], re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_source_points_at_pages_that_exist():
    for source in (*ROOT.glob("esnfault/**/*.py"), *ROOT.glob("benchmarks/**/*.py")):
        for name in re.findall(r"docs/[\w-]+\.md", source.read_text(encoding="utf-8")):
            assert (ROOT / name).exists(), source
