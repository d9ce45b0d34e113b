"""What pages are made of: a card for each shape, and sections of cards."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpushape.index import ShapeIndex
from gpushape.index.storage.records import Id
from gpushape.report.photos import Crop, Photos, Subject, crops_of
from gpushape.report.svg import Drawn

_CLASS_FIELDS = ("category", "class", "species", "label_name", "label", "cls", "category_id")


@dataclass(frozen=True)
class Card:
    id: Id
    outline: Drawn
    score: float | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    caption: str = ""  # by default, its place in its section
    label: Any = None  # by default, the category in its metadata
    crop: Crop | None = None
    overlay: Drawn | None = None  # another shape, in this one's coordinates

    @property
    def category(self) -> Any:
        return category_of(self.id, self.metadata) if self.label is None else self.label

    @property
    def image(self) -> Any:
        number = _first(self.metadata, "image_id")
        return _first(self.metadata, "image", "file_name") or (
            number is not None and f"image {number}"
        )


@dataclass(frozen=True)
class Section:
    """Shapes that belong together, after the `leads` that they are to be compared with."""

    title: str
    cards: Sequence[Card]
    leads: Sequence[Card] = ()
    note: str = ""

    @property
    def width(self) -> int:
        return max(len(self.leads) + len(self.cards), 1)


def stored_cards(index: ShapeIndex, ids: Iterable[Id], photos: Photos) -> dict[Id, Card]:
    """A card for each id that is stored. Give a page's ids at once, the most important first."""
    distinct = list(filter(index.__contains__, dict.fromkeys(ids)))
    columns = index.rings(distinct), index.files(distinct), index.metadata(distinct)
    subjects = list(map(Subject, *columns))
    crops = crops_of(subjects, photos)
    return {
        id_: Card(id_, subject.shape, metadata=subject.fields, crop=crops.get(place))
        for place, (id_, subject) in enumerate(zip(distinct, subjects, strict=True))
    }


def category_of(id_: Id, fields: Mapping[str, Any]) -> Any:
    """A label image's number is none, since it is already in the id."""
    found = _first(fields, *_CLASS_FIELDS)
    return None if found == fields.get("label") and str(id_).endswith(f"#{found}") else found


def _first(fields: Mapping[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)
