"""Self-contained HTML pages with embedded figures."""

import base64
import io
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from esnfault.files import write_text
from esnfault.text import percent, printable

LONGEST_LABEL = 32


def label(text: object) -> str:
    """Users' text for a plot: short, never read as mathematics, never hidden from a legend."""
    shown = printable(text)
    if len(shown) > LONGEST_LABEL:
        shown = shown[: LONGEST_LABEL - 1] + "…"
    return (" " if shown.startswith("_") else "") + shown.replace("$", r"\$")


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def embedded(figure: Figure, kind: str = "svg") -> str:
    """The figure as a data address. SVG leaves text to the browser, which has more fonts."""
    image = io.BytesIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "esnfault"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(
            image, format=kind, dpi=100, metadata={"Date": None} if kind == "svg" else {}
        )
    media = "image/svg+xml" if kind == "svg" else f"image/{kind}"
    return f"data:{media};base64,{base64.b64encode(image.getvalue()).decode()}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("esnfault.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, embedded=embedded, printable=printable)
    return environment


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template from `templates/`. Its `figure | embedded` gives an image's `src`."""
    page = _templates().get_template(template).render(**values, template=template)
    # A file name that is not valid Unicode must not cost the page.
    write_text(path, page.encode(errors="backslashreplace").decode())
