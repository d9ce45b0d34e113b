"""Fills the templates. A page has no scripts, loads nothing, and escapes every user's text."""

import json
import re
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from gpushape.report import svg
from gpushape.report.cards import Card

if TYPE_CHECKING:
    from jinja2 import Environment

_BREAKS = re.compile(r"(?<=[/\\_\-])(?=\w)|(?=#)|(?<=\w)(?=\.[^\W\d])")


class Library:
    """A page's drawings and photos, each kept once however often it is shown."""

    def __init__(self) -> None:
        self.paths: dict[str, int] = {}
        self.photos: dict[tuple[str, tuple[float, ...]], int] = {}
        self.names_photos = False

    def path(self, shape: svg.Drawn, view: svg.View | None = None) -> int:
        return self.paths.setdefault(svg.path(shape, view), len(self.paths))

    def layers(self, card: Card) -> dict[str, int]:
        """The numbers of a card's `photo`, `shape` and `overlay`, as far as it has them."""
        drawn = {"shape": card.outline, "overlay": card.overlay}
        shapes = {name: svg.as_rings(shape) for name, shape in drawn.items() if shape is not None}
        view = card.crop.view if card.crop else svg.View.around([*chain(*shapes.values())])
        layers = {name: self.path(rings, view) for name, rings in shapes.items()}
        self.names_photos |= bool(card.image)
        if card.crop:
            layers["photo"] = self.photos.setdefault(
                (card.crop.uri, card.crop.box), len(self.photos)
            )
        return layers


def render(template: str, title: str, summary: str, **values: Any) -> str:
    page = _environment().get_template(template)
    return page.render(title=title, summary=summary, library=Library(), **values)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["side"] = svg.SIDE
    environment.filters["plain"] = _plain
    environment.filters["count"] = "{:,}".format
    # A name wraps between its words, and nowhere else.
    environment.filters["name"] = lambda value: Markup("<wbr>").join(_BREAKS.split(_plain(value)))
    return environment


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
