"""Polygons as annotators and converters leave them, against the pixels that COCO fills."""

import shutil

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask as coco
from samples import F, blob, findings, grey, letter, reasons, rows, save, write

import gpushape
from gpushape import io

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

WIDTH, HEIGHT = 200, 160
OUTER, INNER = blob(centre=(0, 0)) * 2.5 + (100, 80), blob(seed=2, centre=(100, 80))


def keyhole(inner, gap=0.0):
    return np.concatenate([OUTER, OUTER[:1] - (0, gap), inner[:1] - (0, gap), inner[1:], inner[:1]])


POLYGONS = {
    "plain": (OUTER, 1, 0),
    "seam": (keyhole(np.roll(INNER[::-1], 1, 0)), 1, 1),
    "seam to a ring that runs the same way": (keyhole(INNER), 1, 1),
    "bridge": (np.concatenate([INNER - 45, INNER[:1] - 45, INNER + 45, INNER[:1] + 45]), 2, 0),
    "spike": (np.concatenate([OUTER[:1], [(195, 20)], OUTER]), 1, 0),
    "bowtie": (np.array([(10, 10), (150, 120), (150, 20), (10, 140)]), None, 0),
}
DRAWN = POLYGONS | {
    "narrow seam": (keyhole(np.roll(INNER[::-1], 1, 0), 0.3), 1, 1),
    "partly outside": (OUTER + np.array([85, -60]), 1, 0),
    "cut in two by the frame": (F * 3 - (60, -10), 2, 0),
}


def as_coco(path, ring):
    image = {"id": 1, "width": WIDTH, "height": HEIGHT}
    annotation = {"image_id": 1, "segmentation": [ring.ravel().tolist()]}
    return write(path / "a.json", {"annotations": [annotation], "images": [image]})


def as_yolo(path, ring, ending=""):
    save(Image.new("L", (WIDTH, HEIGHT)), path / "a.png")
    shares = " ".join(f"{share:g}" for share in (ring / (WIDTH, HEIGHT)).ravel())
    return write(path / "a.txt", f"0 {shares}{ending}\n")


def as_table(path, ring):
    return write(path / "a.csv", rows(ring))


def as_tps(path, ring):
    points = rows(ring * (1, -1), "{} {}\n")
    return write(path / "a.tps", f"LM=0\nOUTLINES=1\nPOINTS={len(ring)}\n{points}")


@pytest.mark.parametrize(
    ("name", "writer"),
    [(name, writer) for name in DRAWN for writer in (as_coco, as_yolo)]
    + [(name, writer) for name in POLYGONS for writer in (as_table, as_tps)],
)
def test_a_polygon_and_its_raster_are_the_same_shape(tmp_path, name, writer):
    ring, parts, holes = DRAWN[name]
    pixels = coco.decode(coco.frPyObjects([ring.ravel().tolist()], HEIGHT, WIDTH))[..., 0]
    contours = io.load(writer(tmp_path, ring)).contours
    assert contours.area.tolist() == pytest.approx([pixels.sum()], rel=0.02)
    assert contours.holes == holes
    if parts:
        assert contours.parts == parts
        assert gpushape.pairwise(contours, pixels, upright=True, same_size=True) < 0.1
    if writer in (as_coco, as_yolo):
        assert contours.touches_border == gpushape.trace(pixels).touches_border


@pytest.mark.parametrize("writer", [as_coco, as_yolo, as_table, as_tps])
def test_points_in_no_order_are_no_outline(tmp_path, writer):
    (reason,) = reasons(writer(tmp_path, np.random.default_rng(0).permutation(OUTER))).values()
    assert "not in order" in reason


@pytest.mark.parametrize("writer", [as_coco, as_yolo, as_table, as_tps])
def test_each_part_that_a_seam_joins_can_be_a_shape(tmp_path, writer):
    batch = io.load(writer(tmp_path, POLYGONS["bridge"][0]), io.ReadOptions(objects="each"))
    assert batch.contours.area.tolist() == pytest.approx(
        [shapely.Polygon(INNER).area] * 2, rel=0.02
    )


@pytest.mark.parametrize("writer", [as_coco, as_yolo])
def test_a_simple_polygon_keeps_a_limb_and_a_neck_that_fill_no_pixel(tmp_path, writer):
    body, head = shapely.box(20, 20, 80, 100), shapely.box(120, 40, 150, 80)
    thin = shapely.box(80, 60.1, 120, 60.3) | shapely.box(50.1, 100, 50.3, 150)
    ring = shapely.get_coordinates(body | head | thin)
    contours = io.load(writer(tmp_path, ring)).contours
    assert contours.points == pytest.approx(gpushape.resample(ring - 0.5).points, abs=0.01)


@pytest.mark.parametrize("start", range(0, 160, 23))
@pytest.mark.parametrize("direction", [1, -1])
def test_a_slit_is_found_wherever_its_ring_starts(tmp_path, start, direction):
    ring = np.roll(DRAWN["narrow seam"][0], start, 0)[::direction].repeat(2, 0)
    assert io.load(as_coco(tmp_path, ring)).contours.holes == 1


def test_a_polygon_beside_its_picture_is_named_as_such(tmp_path):
    assert "outside its picture" in reasons(as_coco(tmp_path, OUTER + 500))["a.json#0"]


def test_polygons_on_a_whole_slide_need_no_pixels(tmp_path):
    rings = [(ring * 1000).ravel().tolist() for ring in (INNER, INNER + 70)]
    contours = io.load(write(tmp_path / "a.json", [{"segmentation": rings}])).contours
    assert contours.area.tolist() == pytest.approx([2e6 * shapely.Polygon(INNER).area])


def test_sa1b_annotations_know_their_image(tmp_path):
    annotation = {"id": 5, "segmentation": [OUTER.ravel().tolist()], "predicted_iou": 0.9}
    image = {"image_id": 7, "width": 100, "height": 160, "file_name": "sa_7.jpg"}
    batch = io.load(write(tmp_path / "a.json", {"annotations": [annotation], "image": image}))
    assert batch.metadata == [{"image_id": 7, "image": "sa_7.jpg", "predicted_iou": 0.9}]
    assert batch.contours.touches_border.all()


def test_a_long_coco_file_is_read_in_pieces_with_its_own_ids(tmp_path):
    annotations = [
        {
            "id": n + 9,
            "key": f"k{n}",
            "category_id": 1,
            "note": "x" * 2000,
            "segmentation": [F.ravel().tolist()],
        }
        for n in range(2100)
    ]
    document = {"annotations": annotations, "categories": [{"id": 1, "name": "F"}]}
    path = write(tmp_path / "a.json", document)
    assert len(list(io.pieces(*io.discover(path)))) > 2
    batch = io.load(path, io.ReadOptions(id_field="key"))
    assert batch.ids == [f"a.json#k{n}" for n in range(2100)]
    assert batch.metadata[-1]["category"] == "F"
    assert "several records" in reasons(path, id_field="category_id")["a.json"]


@pytest.mark.parametrize("ending", [" 0.91", " 0.91 1", " 0.91 12", " 1", " 7"])
def test_yolo_confidences_and_tracks_are_no_vertices(tmp_path, ending):
    (item,) = findings(as_yolo(tmp_path, F + 20, ending))
    assert item.shape == pytest.approx(F + 19.5)


def test_a_last_yolo_vertex_may_lie_on_the_bottom_edge(tmp_path):
    ring = np.array([(20, 160), (20, 90), (40, 90), (60, 90), (60, 160)])
    assert findings(as_yolo(tmp_path, ring))[0].shape == pytest.approx(ring - 0.5)


@pytest.mark.parametrize("third", [None, 2, 0.97])
@pytest.mark.parametrize("seed", range(5))
def test_yolo_keypoints_are_refused(tmp_path, third, seed):
    rng = np.random.default_rng(seed)
    centre, size = rng.uniform(0.3, 0.6, 2), rng.uniform(0.1, 0.5, 2)
    points = centre + size * rng.uniform(-0.45, 0.45, (17, 2))
    points[3] = 0
    values = np.c_[points, np.full(17, third)] if third else points
    path = as_yolo(tmp_path, F)
    write(path, " ".join(f"{value:g}" for value in [0, *centre, *size, *values.ravel()]))
    assert "keypoints" in reasons(path)["a.txt"]
    write(tmp_path / "data.yaml", "names: [leaf]")
    assert "keypoints" not in str(reasons(path))


def test_no_ordinary_yolo_polygon_is_taken_for_keypoints(tmp_path):
    rng = np.random.default_rng(0)
    for seed in range(150):
        ring = blob(rng.integers(4, 30), seed, (0, 0)) * rng.uniform(0.3, 2, 2) + rng.uniform(
            60, 100, 2
        )
        (item,) = findings(as_yolo(tmp_path, np.roll(ring, seed, 0)))
        assert len(item.shape) == len(ring)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("images", "labels", "name", "description"),
    [
        ("images/train", "labels/train", "set.yaml", "names:\n  0: leaf\n  1: no"),
        ("valid/images", "valid/labels", "data.yaml", "nc: 2\nnames: ['leaf', 'no']"),
        ("images", "labels", "classes.txt", "leaf\nno\n"),
    ],
)
def test_a_yolo_data_set_has_named_classes_and_backgrounds(
    tmp_path, packed, images, labels, name, description
):
    root = tmp_path / "set"
    for stem in "abc":
        save(grey(letter()), root / images / f"{stem}.png")
    write(root / labels / "a.txt", "".join(f"{n} .1 .1 .5 .1 .5 .5\n" for n in range(3)))
    write(root / labels / "b.txt", "")
    write(root / name, description)
    batch = io.load(shutil.make_archive(root, "zip", root) if packed else root)
    assert [fields["category"] for fields in batch.metadata] == ["leaf", "no", 2]


def test_masks_in_a_folder_called_images_are_still_read(tmp_path):
    for folder in ("images", "labels"):
        save(grey(letter()), tmp_path / folder / "a.png")
    assert io.load(tmp_path).ids == ["images/a.png", "labels/a.png"]


def curves(*parts):
    listing = "".join(f"POINTS={len(part)}\n" + rows(part, "{} {}\n") for part in parts)
    return f"LM=0\nCURVES={len(parts)}\n{listing}IMAGE=a.jpg\n"


@pytest.mark.parametrize(
    ("parts", "holes"),
    [
        ((OUTER, (OUTER - (100, 80)) * 0.95 + (100, 80)), 1),
        ((OUTER[:22], OUTER[19:][::-1]), 0),
        ((OUTER[:20], INNER[:15], OUTER[20:]), 0),
        ((OUTER, OUTER), 0),
    ],
)
def test_tps_curves_that_form_rings(tmp_path, parts, holes):
    batch = io.load(write(tmp_path / "a.tps", curves(*parts)), io.ReadOptions(id_field="image"))
    assert (batch.ids, batch.contours.holes, batch.contours.parts) == (["a.tps#a.jpg"], holes, 1)
    enclosed = shapely.Polygon(batch.contours.points[0]).area
    assert enclosed == pytest.approx(shapely.Polygon(OUTER).area, rel=0.01)


@pytest.mark.parametrize(
    "parts",
    [
        (OUTER[:22],),
        (OUTER[:12], OUTER[20:32]),
        (OUTER[:20], INNER[:20]),
        (OUTER[:21], OUTER[20:], np.linspace(*OUTER[[0, 20]], 9)),
    ],
)
def test_tps_curves_that_do_not(tmp_path, parts):
    assert "do not form" in reasons(write(tmp_path / "a.tps", curves(*parts)))["a.tps#0"]
