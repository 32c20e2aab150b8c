"""Self-contained HTML pages, with figures embedded and users' text escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jinja2

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bn_trainer"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Section:
    """The non-empty fields are rendered in this order."""

    title: str
    text: str = ""
    table: Sequence[Sequence[Any]] = ()
    """The header, then the rows."""
    figures: "Sequence[Figure | bytes]" = ()
    """Each a figure, or its SVG from `encode_svg`."""
    listing: str = ""


def render_page(title: str, introduction: str, sections: Sequence[Section]) -> str:
    template = _TEMPLATES.get_template("page.html.jinja")
    return template.render(
        title=title, lead=introduction, sections=sections, embed=_encode_data_uri
    )


def render_sections(sections: Sequence[Section]) -> str:
    """Part of a page, for a notebook."""
    template = _TEMPLATES.get_template("sections.html.jinja")
    return template.render(sections=sections, embed=_encode_data_uri)


def create_wide_figure() -> "tuple[Figure, Axes]":
    """Create a page-wide figure with one subplot."""
    from matplotlib.figure import Figure  # slow to import, and `explain` needs none

    figure = Figure((9, 3))
    figure.subplots_adjust(0.08, 0.16, 0.98, 0.96)
    return figure, figure.subplots()


def encode_svg(figure: "Figure") -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None}, dpi=150)
    return file.getvalue()


def _encode_data_uri(figure: "Figure | bytes") -> str:
    """As an image, an SVG can neither run scripts nor collide with another's ids."""
    image = figure if isinstance(figure, bytes) else encode_svg(figure)
    return "data:image/svg+xml;base64," + base64.b64encode(image).decode()
