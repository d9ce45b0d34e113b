"""Pictures as scanners, cameras and plotting programs make them."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from samples import blob, draw, findings, grey, only_shape, overlap, paint, reasons, save
from scipy import ndimage

from gpushape import io

SIZE = (400, 320)
LEAF = draw(blob(200, centre=(0, 0)) * 4.5 + (200, 160), SIZE)
Y, X = np.indices(LEAF.shape)
DEPTH = np.minimum(np.minimum(X, 399 - X), np.minimum(Y, 319 - Y))  # from the nearest side
PAPER, GREEN, SHADE = (235, 232, 225), (50, 90, 40), (25, 25, 28)


def scan(*layers, page=PAPER, noise=3):
    """Layers of (mask or opacity, colour), blurred and noisy."""
    pixels = np.broadcast_to(np.array(page, float), (*LEAF.shape, 3))
    for where, colour in layers:
        pixels = pixels + where[..., None] * (colour - pixels)
    pixels = ndimage.gaussian_filter(pixels, (0.8, 0.8, 0))
    pixels += np.random.default_rng(0).normal(0, noise, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def mask_of(path, **options):
    (item,) = findings(path, **options)
    assert isinstance(item, io.Item), item
    pieces, _ = ndimage.label(item.shape)
    return item.shape if item.whole else pieces == np.bincount(pieces[item.shape]).argmax()


def test_the_blur_of_two_dark_edges_is_not_taken_for_the_page(tmp_path):
    edges = ndimage.gaussian_filter(((Y < 7) | (Y > 310)).astype(float), 0.7)
    path = save(scan((LEAF, (60, 110, 50)), (edges, SHADE)), tmp_path / "a.png")
    assert overlap(mask_of(path), LEAF) > 0.995


@pytest.mark.parametrize("axes", ["on", "off"])
def test_the_axes_of_a_figure_saved_as_svg_are_no_object(tmp_path, axes):
    pytest.importorskip("resvg_py")
    plot = (figure := Figure()).subplots()
    plot.fill([0, 1, 0.5], [0, 0, 1])
    plot.axis(axes)
    figure.savefig(tmp_path / "a.svg")
    corners = plot.transData.transform([(0, 0), (1, 1)]) * 72 / figure.dpi
    contours = io.load(tmp_path / "a.svg").contours
    assert float(contours.area) == pytest.approx(np.ptp(corners, axis=0).prod() / 2, 0.02)


EDGES = {
    "top": Y < 6,
    "two sides": (Y < 6) | (X < 4),
    "opposite sides": (X < 9) | (X > 394),
    "three sides": (Y < 6) | (X < 4) | (X > 390),
    "frame": DEPTH < 7,
    "hairline": DEPTH < 2,
    "wedges": (Y < 9 - X / 30) | (X < 2 + Y / 30),
    "skewed page": (Y < 9 - X / 50) | (X < 2 + Y / 50) | (Y > 317 - X / 50) | (X > 390 + Y / 50),
    "inset line": (DEPTH >= 20) & (DEPTH < 23),
    "line near the edge": (DEPTH >= 6) & (DEPTH < 8),
    "inside a white line": (Y >= 2) & (Y < 8),
}


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("form", ["scan.jpg", "pale.png", "two-tone.png", "grey.png", "dark.png"])
def test_edges_and_frames_are_no_objects(tmp_path, edge, form):
    image = {
        "scan.jpg": lambda strip: scan((LEAF, GREEN), (strip, SHADE)),
        "pale.png": lambda strip: scan((LEAF, (215, 200, 160)), (strip, SHADE)),
        "two-tone.png": lambda strip: grey(~(LEAF | strip)),
        "grey.png": lambda strip: grey(strip, 0, np.where(LEAF, 90, 240)),
        "dark.png": lambda strip: scan((LEAF, (180,) * 3), (strip, PAPER), page=SHADE),
    }[form](EDGES[edge])
    path = save(image, tmp_path / form)
    assert overlap(mask_of(path), LEAF) > 0.98
    assert len(findings(path, objects="each")) == 1


@pytest.mark.parametrize("edge", ["top", "two sides", "frame"])
@pytest.mark.parametrize("options", [{}, {"foreground": "dark"}, {"threshold": 150}])
def test_a_leaf_that_touches_the_edge_is_freed_of_it(tmp_path, edge, options):
    leaf = LEAF | ((abs(X - 200) < 4) & (Y < 160))
    path = save(scan((leaf, GREEN), (EDGES[edge], SHADE)), tmp_path / "a.jpg")
    assert overlap(mask_of(path, **options), leaf) > 0.97


@pytest.mark.parametrize("edge", ["top", "frame"])
def test_an_empty_page_with_an_edge_gives_no_shape(tmp_path, edge):
    assert "no object" in reasons(save(scan((EDGES[edge], SHADE)), tmp_path / "a.jpg"))["a.jpg"]


@pytest.mark.parametrize(
    "table", [DEPTH < 35, ndimage.rotate(DEPTH < 35, 6, reshape=False, order=0, cval=1), X < 50]
)
def test_paper_on_a_table_is_a_page(tmp_path, table):
    path = save(scan((LEAF, GREEN), (table, (90, 60, 40))), tmp_path / "a.jpg")
    assert overlap(mask_of(path), LEAF) > 0.98


RECTANGULAR = {
    "plate with a hole": (DEPTH > 30) & ~LEAF,
    "courtyard": (DEPTH > 3) & (DEPTH < 80),
    "box": DEPTH > 3,
    "empty frame": (DEPTH > 10) & (DEPTH < 14),
    "ticked box": ((DEPTH > 30) & (DEPTH < 45)) | (ndimage.binary_erosion(LEAF, iterations=30)),
    "thin tee": (Y < 8) | (abs(X - 200) < 5),
}


@pytest.mark.parametrize("name", RECTANGULAR)
@pytest.mark.parametrize("inverted", [False, True])
def test_rectangular_objects_are_no_frames(tmp_path, name, inverted):
    mask = RECTANGULAR[name]
    assert (only_shape(save(grey(mask ^ inverted), tmp_path / "a.png")) == mask).all()


def test_a_photo_of_a_tile_is_not_of_the_mark_on_it(tmp_path):
    path = save(scan((DEPTH > 30, (120, 60, 40)), (LEAF, SHADE)), tmp_path / "a.jpg")
    assert overlap(mask_of(path), DEPTH > 30) > 0.98


@pytest.mark.parametrize("colours", ["viridis", "gray", "binary"])
@pytest.mark.parametrize("style", ["bare", "axes", "colour bar", "transparent", "untagged"])
def test_a_figure_gives_the_shape_that_it_shows(tmp_path, colours, style):
    figure = Figure((4.5, 3.4))
    axes = figure.subplots()
    shown = axes.imshow(LEAF, colours)
    axes.set_title("mask 7") if style in ("axes", "colour bar") else axes.set_axis_off()
    if style == "colour bar":
        figure.colorbar(shown)
    tight = {"bbox_inches": "tight", "metadata": {"Software": None}} if style == "untagged" else {}
    figure.savefig(tmp_path / "a.png", transparent=style == "transparent", **tight)
    area = LEAF.mean() * np.prod(axes.get_window_extent().size)
    contours = io.load(tmp_path).contours
    assert contours.area.tolist() == pytest.approx([area], rel=0.03)
    assert (contours.parts, contours.holes) == (1, 0)


def test_a_few_transparent_corners_do_not_make_the_page_the_object(tmp_path):
    pixels = np.array(grey(~LEAF).convert("RGBA"))
    pixels[0, 0, 3] = pixels[-1, -1, 3] = 0
    assert (only_shape(save(Image.fromarray(pixels), tmp_path / "a.png")) == LEAF).all()


def test_an_icon_that_fills_its_frame_is_what_is_opaque(tmp_path):
    path = save(paint(LEAF, (0, 0, 0, 0), (0, 0, 0, 255)), tmp_path / "a.png")
    assert (only_shape(path) == ~LEAF).all()


@pytest.mark.parametrize(("off", "on"), [(0, 3500), (500, 3500), (3500, 500)])
def test_a_deep_picture_with_a_transparent_value(tmp_path, off, on):
    path = save(grey(LEAF, on, off, np.uint16), tmp_path / "a.png", transparency=0)
    assert (only_shape(path) == LEAF).all()


@pytest.mark.parametrize("width", [8, 16, 40])
@pytest.mark.parametrize(
    ("page", "rim", "core"),
    [
        ((12,) * 3, (60,) * 3, (210,) * 3),
        (PAPER, (195,) * 3, (40,) * 3),
        (PAPER, (215, 220, 180), GREEN),
    ],
)
def test_a_faint_rim_belongs_to_its_object(tmp_path, width, page, rim, core):
    inner = ndimage.distance_transform_edt(LEAF) > width
    path = save(scan((LEAF, rim), (inner, core), page=page), tmp_path / "a.jpg")
    assert overlap(mask_of(path), LEAF) > 0.97


@pytest.mark.parametrize(("shift", "blur"), [(0, 6), (0, 15), (8, 5), (14, 9), (14, 1)])
def test_a_shadow_does_not(tmp_path, shift, blur):
    shadow = ndimage.gaussian_filter(np.roll(LEAF, (shift, shift), (0, 1)) * 0.25, blur)
    path = save(scan((shadow, (0, 0, 0)), (LEAF, GREEN)), tmp_path / "a.jpg")
    assert overlap(mask_of(path), LEAF) > 0.98


@pytest.mark.parametrize("blur", [2, 5])
def test_a_blurred_photo_is_cut_halfway(tmp_path, blur):
    soft = ndimage.gaussian_filter(LEAF * 1.0, blur)
    assert overlap(mask_of(save(scan((soft, GREEN)), tmp_path / "a.png")), LEAF) > 0.97


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_drawing_is_what_its_line_encloses(tmp_path, name):
    bodies = np.hstack([LEAF, ndimage.binary_erosion(LEAF, iterations=20)])
    depth, (y, x) = ndimage.distance_transform_edt(bodies), np.indices(bodies.shape)
    hatching = ((x + y) % 12 < 2) & ((depth > 8) | (y < 170))  # some of it joins the line
    path = save(grey(~(bodies & ((depth < 3) | hatching))), tmp_path / name)
    areas = [LEAF.sum(), bodies.sum() - LEAF.sum()]
    each, largest = (io.load(path, io.ReadOptions(objects=o)) for o in ("each", "auto"))
    assert each.contours.area.tolist() == pytest.approx(areas, rel=0.01)
    assert largest.contours.area.tolist() == pytest.approx(areas[:1], rel=0.01)
    assert largest.several_objects == 1


def test_a_thin_ring_with_nothing_in_it_keeps_its_hole(tmp_path):
    ring = LEAF & ~ndimage.binary_erosion(LEAF, iterations=3)
    path = save(grey(~ring), tmp_path / "a.png")
    assert io.load(path, io.ReadOptions(objects="each")).contours.holes.tolist() == [1]


@pytest.mark.parametrize("seed", range(6))
def test_a_busy_photo_gets_a_message_whose_advice_works(tmp_path, seed):
    rng = np.random.default_rng(seed)
    clutter = sum(
        ndimage.gaussian_filter(rng.normal(size=(*LEAF.shape, 3)), (s, s, 1)) * s
        for s in (3, 12, 30)
    )
    pixels = (130 + 30 * clutter / clutter.std()).clip(30, 255) * ~LEAF[..., None] + 10
    path = save(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), tmp_path / "a.png")
    assert "--threshold" in reasons(path)["a.png"]
    assert overlap(mask_of(path, threshold=20), LEAF) > 0.99


def test_uneven_light_is_not_busy(tmp_path):
    path = save(scan((X / 400 * 0.35, (0, 0, 0)), (LEAF, GREEN)), tmp_path / "a.jpg")
    assert overlap(mask_of(path), LEAF) > 0.98


@pytest.mark.parametrize(("name", "scale"), [("a.png", 1), ("b.png", 200), ("c.npy", 0.001)])
def test_a_threshold_is_in_the_units_of_the_file(tmp_path, name, scale):
    values = (ndimage.distance_transform_edt(LEAF).round() * scale).astype(
        {1: "u1", 200: "u2"}.get(scale, "f4")
    )
    path = tmp_path / name
    np.save(path, values) if scale < 1 else save(Image.fromarray(values), path)
    level = 30.5 * scale
    assert (only_shape(path, threshold=level) == (values > level)).all()
    assert (only_shape(path, threshold=level, foreground="dark") == (values <= level)).all()


def test_a_threshold_beyond_the_tones_names_their_range(tmp_path):
    assert (
        "from 20 to 90"
        in reasons(save(grey(LEAF, 90, 20), tmp_path / "a.png"), threshold=128)["a.png"]
    )


@pytest.mark.parametrize("inverted", [False, True])
def test_tightly_cropped_letters_are_never_inverted(tmp_path, inverted):
    font, read = ImageFont.load_default(120), 0
    for letter in "ABCDEFGHJKLMNOPQRSTUVWXYZ":
        page = Image.new("1", (200, 200))
        ImageDraw.Draw(page).text((30, 10), letter, 1, font, stroke_width=7)
        mask = np.array(page.crop(page.getbbox()).convert("L")) > 0
        (found,) = findings(save(grey(mask ^ inverted), tmp_path / "a.png"))
        if isinstance(found, io.Item):
            assert (found.shape == mask).all(), letter
            read += 1
        else:
            assert "--foreground" in found.reason
    assert read >= 18
