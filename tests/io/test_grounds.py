"""Labels, icons and plots on grounds that are not black."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from samples import blob, draw, findings, in_place, only_shape, reasons, save

from gpushape import io

SIZE = (300, 240)
Y, X = np.indices(SIZE[::-1])
CENTRES = [(40, 40), (240, 60), (130, 190), (150, 90)]
SCENE = sum(n * draw(blob(seed=n, centre=c), SIZE) for n, c in enumerate(CENTRES, 1))
TILES = (abs(X - 150) // 5 % 20 > 0) & (abs(X - 150) < 100) & (abs(Y - 120) < 100) & (Y // 5 != 24)
LOGO = TILES * (1 + (X > 150) + 2 * (Y > 120))
FUSED = draw(blob(centre=(0, 0)) * 3 + (150, 120), SIZE) * (1 + (X > 150) + 2 * (Y > 120))
INKS = [(220, 30, 30, 255), (250, 240, 90, 255), (0, 0, 0, 255), (40, 60, 200, 255)]
PAGES = {"white": (255,) * 4, "purple": (68, 1, 84, 255), "transparent": (0,) * 4}
LEAF = draw(blob(200, centre=(0, 0)) * 3.5 + (150, 120), SIZE)


def coloured(labels, page, form="RGBA", inks=INKS):
    colours = np.array([PAGES[page], *inks], np.uint8)
    if form == "RGBA":
        return Image.fromarray(colours[labels])
    first = int(form[-1])  # the page's place in the palette
    image = Image.fromarray(((labels + first) % len(colours)).astype(np.uint8))
    image.putpalette(np.roll(colours, first, 0).tobytes(), "RGBA")
    return image


def assert_regions(path, labels, **options):
    items = [found for found in findings(path, **options) if isinstance(found, io.Item)]
    masks = sorted(in_place(item, labels.shape).tobytes() for item in items)
    assert masks == sorted((labels == n).tobytes() for n in range(1, labels.max() + 1))


@pytest.mark.parametrize("form", ["RGBA", "P0", "P1", "P2"])
@pytest.mark.parametrize("page", PAGES)
class TestColoursOnAPage:
    def test_scattered_objects_are_labels(self, tmp_path, page, form):
        assert_regions(save(coloured(SCENE, page, form), tmp_path / "a.png"), SCENE)

    @pytest.mark.parametrize("labels", [LOGO, FUSED], ids=["tiles", "fused"])
    def test_a_logo_is_one_shape_unless_labels_are_asked_for(self, tmp_path, page, form, labels):
        path = save(coloured(labels, page, form), tmp_path / "a.png")
        assert (only_shape(path) == (labels > 0)).all()
        assert_regions(path, labels, objects="labels")


@pytest.mark.parametrize("page", PAGES)
def test_soft_edges_or_a_repeated_colour_make_an_icon(tmp_path, page):
    save(coloured(SCENE, page).reduce(2), tmp_path / "soft.png")
    save(coloured(SCENE, page, inks=[*INKS[:3], INKS[0]]), tmp_path / "repeated.png")
    assert io.load(tmp_path).ids == ["repeated.png", "soft.png"]


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (FUSED, [2, 3, 4, 5, 6]),
        (FUSED, [7, 26, 11, 24, 33]),
        (FUSED, [255, 1, 2, 3, 4]),
        (SCENE, [255, 50, 100, 150, 200]),
        (SCENE, [255, 0, 60, 120, 180]),
        (SCENE, [10, 60, 120, 180, 240]),
    ],
)
@pytest.mark.parametrize("objects", ["auto", "labels"])
def test_bytes_need_no_zero_to_be_labels(tmp_path, labels, values, objects):
    path = save(Image.fromarray(np.array(values, np.uint8)[labels]), tmp_path / "a.png")
    assert_regions(path, labels, objects=objects)


def test_a_label_that_is_taken_for_the_background_can_be_kept(tmp_path):
    path = save(Image.fromarray((FUSED + 5).astype(np.uint8)), tmp_path / "a.png")
    assert "--ignore 0" in reasons(path, objects="labels")["a.png#5"]
    assert_regions(path, FUSED + 1, objects="labels", ignore=0)


@pytest.mark.parametrize("margin", [3, 10, 25])
@pytest.mark.parametrize("inks", [INKS, INKS[2:], INKS[::-1]])
def test_a_tile_on_a_transparent_page_is_not_the_mark_on_it(tmp_path, margin, inks):
    tile = np.pad(np.ones(np.subtract(LEAF.shape, 2 * margin), bool), margin)
    path = save(coloured(tile * 1 + LEAF, "transparent", inks=inks), tmp_path / "a.png")
    assert (only_shape(path) == tile).all()


@pytest.mark.parametrize(
    ("colours", "axes"),
    [("viridis", "on"), ("viridis", "off"), ("gray", "on"), ("gray", "off"), ("binary", "on")],
)
@pytest.mark.parametrize("bar", [None, "right", "bottom"])
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_figure_needs_no_tag(tmp_path, colours, bar, axes, name):
    plot = (figure := Figure()).subplots()
    shown = plot.imshow(LEAF, colours)
    plot.axis(axes)
    if bar:
        figure.colorbar(shown, location=bar)
    untagged = {"metadata": {"Software": None}} if name == "a.png" else {}
    figure.savefig(tmp_path / name, **untagged)
    area = LEAF.mean() * np.prod(plot.get_window_extent().size)
    assert io.load(tmp_path).contours.area.tolist() == pytest.approx([area], rel=0.03)


def test_a_plate_beside_a_ruler_is_no_figure(tmp_path):
    plate = np.pad(~LEAF, 80)
    ruler = np.zeros_like(plate)
    ruler[80:320, 410:425] = np.arange(240)[:, None] % 10 > 0
    ruler[80:320, 410:413] = True
    path = save(Image.fromarray(np.where(plate | ruler, 30, 255).astype("u1")), tmp_path / "a.jpg")
    assert (only_shape(path)[:, :400] == plate[:, :400]).all()
