"""SVG, LabelMe, ImageJ and COCO panoptic, against areas from geometry and masks that are known."""

import base64
import gzip
import shutil
import sys
from io import BytesIO

import numpy as np
import pytest
import shapely
from PIL import Image
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi
from samples import F, bounds, findings, grey, in_place, letter, reasons, save, write

from gpushape import ShapeIndex, io

pytestmark = pytest.mark.filterwarnings("error")

F_AREA = shapely.Polygon(F).area
DISC = '<circle cx="50" cy="40" r="20"/>'
DISC_AREA = np.pi * 400


def svg(body, attributes='viewBox="0 0 100 100"'):
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f"<svg {spaces} {attributes}>{body}</svg>"


def png_text(mask):
    grey(mask).save(buffer := BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


@pytest.mark.parametrize(
    "text",
    [
        svg(DISC),
        svg(DISC, 'viewBox="-5.5,10,2000,3000" width="210mm" height="297mm"'),
        svg(DISC, 'width="3in" height="2in"'),
        svg(DISC, 'width="100%"'),
        svg(DISC, 'viewBox="30 20 40 40"'),
        svg(DISC, 'viewBox="0 0 100 77.7" fill="white"'),
        svg(f'<rect width="100%" height="100%" fill="white"/>{DISC}', 'viewBox="0 0 333.3 177.7"'),
        svg(f'<style>circle {{fill: #fc0}}</style><rect width="100" height="100"/>{DISC}'),
        svg('<circle r="10" transform="translate(50 40) scale(2)" fill="currentColor"/>'),
        svg('<path d="M50 40h0" stroke="red" stroke-width="40" stroke-linecap="round"/>'),
        svg(
            f'<clipPath id="a">{DISC}</clipPath><rect width="99" height="99" clip-path="url(#a)"/>'
        ),
        svg('<defs><circle id="a" r="20"/></defs><use xlink:href="#a" x="50" y="40"/>'),
        svg(f'{DISC}<rect width="9" height="9" display="none"/>'),
        f'<?xml version="1.0"?><!DOCTYPE svg [<!ENTITY r "20">]>{svg(DISC.replace("20", "&r;"))}',
        f'<svg viewBox="0 0 100 100">{DISC}</svg>',
    ],
)
def test_an_svg_disc_however_it_is_drawn(tmp_path, text):
    contours = io.load(write(tmp_path / "a.svg", text)).contours
    assert contours.area.tolist() == pytest.approx([DISC_AREA], rel=0.005)
    assert bounds(contours) == pytest.approx([30, 20, 70, 60], abs=0.25)


def test_an_svg_is_one_shape_with_its_holes_and_parts(tmp_path):
    ring = '<path d="M10 10h40v40h-40zM20 20h10v10h-10z" fill-rule="evenodd" fill="#08f"/>'
    text = svg(f'{ring}<rect x="70" y="60" width="20" height="10" fill="red"/>')
    (path := tmp_path / "a.svgz").write_bytes(gzip.compress(text.encode()))
    whole, each = (io.load(path, io.ReadOptions(objects=how)) for how in ("auto", "each"))
    assert (whole.contours.holes, whole.contours.parts) == (1, 2)
    corners = [ring.amin(0).tolist() for ring in whole.contours.rings()[0]]
    assert np.array(corners) == pytest.approx(np.array([(10, 10), (70, 60), (20, 20)]), abs=0.5)
    assert each.contours.area.tolist() == pytest.approx([1500, 200], rel=0.01)
    assert bounds(each.contours, 1) == pytest.approx([70, 60, 90, 70], abs=0.2)


def test_an_svg_that_is_full_or_empty(tmp_path):
    write(tmp_path / "empty.svg", svg("<g/>"))
    write(tmp_path / "full.svg", svg('<rect width="8" height="4"/>', 'width="8" height="4"'))
    assert io.load(tmp_path).contours.area.tolist() == [32]
    assert reasons(tmp_path) == {"empty.svg": "it draws nothing"}


@pytest.mark.parametrize("element", ["image", "feImage", "nested", "entity"])
def test_an_svg_shows_what_it_embeds_but_opens_no_file(tmp_path, element):
    other = save(grey(letter()), tmp_path / "other.png")
    size = 'width="100" height="100"'
    image = f'<image xlink:href="{other}" {size}/>'
    inner = write(tmp_path / "inner.xml", f"<rect {size}/>")
    nested = base64.b64encode(svg(image).encode()).decode()
    texts = {
        "image": svg(image + f'<image href="data:image/../../../../../../../..{other}" {size}/>'),
        "feImage": svg(
            f'<filter id="f"><feImage href="{other}"/></filter><rect {size} filter="url(#f)"/>'
        ),
        "nested": svg(f'<image href="data:image/svg+xml;base64,{nested}" {size}/>'),
        "entity": f'<!DOCTYPE svg [<!ENTITY e SYSTEM "{inner}">]>{svg("&e;")}',
    }
    assert not io.load(write(tmp_path / "a.svg", texts[element])).ids
    embedded = svg(
        f'<image href="data:image/png;base64,{png_text(letter())}"/>', 'width="72" height="88"'
    )
    area = io.load(write(tmp_path / "b.svg", embedded)).contours.area
    assert area.tolist() == pytest.approx([letter().sum()], rel=0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_an_svg_that_kills_the_renderer_costs_only_itself(tmp_path):
    vast = '<pattern id="p" width="1e5" height="1e5" patternUnits="userSpaceOnUse">'
    write(
        tmp_path / "a.svg",
        svg(f'{vast}{DISC}</pattern><rect width="99" height="99" fill="url(#p)"/>'),
    )
    write(tmp_path / "b.svg", svg(DISC))
    batch = io.load(tmp_path)
    assert batch.ids == ["b.svg"] and "cannot be drawn" in batch.skipped[0].reason


def labelme(*shapes):
    return {
        "version": "5.5.0",
        "shapes": shapes,
        "imagePath": "a.jpg",
        "imageWidth": 200,
        "imageHeight": 100,
    }


def drawn(kind, points, **fields):
    return {
        "label": "leaf",
        "shape_type": kind,
        "points": np.asarray(points).tolist(),
        "group_id": None,
        **fields,
    }


def test_labelmes_kinds_of_shape(tmp_path):
    document = labelme(
        drawn("polygon", F + 5, flags={"torn": True}, description=""),
        drawn("rectangle", [(50, 40), (20, 20)]),
        drawn("rectangle", [(190, 10), (230, 10), (230, 30), (190, 30)]),
        drawn("circle", [(50, 50), (62, 66)]),
        drawn("mask", [(100, 5), (171, 92)], mask=png_text(letter())),
        drawn("linestrip", F),
        drawn("polygon", F, label="__ignore__"),
    )
    batch = io.load(path := write(tmp_path / "a.json", document))
    assert batch.ids == [f"a.json#{n}" for n in range(5)]
    assert batch.contours.area.tolist() == pytest.approx(
        [F_AREA, 600, 200, DISC_AREA, letter().sum()], rel=1e-3
    )
    assert batch.metadata[0] == {
        "label": "leaf",
        "category": "leaf",
        "image": "a.jpg",
        "shape_type": "polygon",
        "torn": True,
    }
    assert batch.contours.touches_border.tolist() == [False, False, True, False, False]
    assert (in_place(findings(path)[4], (100, 200))[5:93, 100:172] == letter()).all()
    assert [skip.reason for skip in batch.skipped] == [
        "it is a linestrip, which has no area",
        "it marks pixels to ignore",
    ]


def test_a_labelme_group_is_one_shape(tmp_path):
    shapes = [
        drawn("polygon", np.add(F, (x, 9)), group_id=0, label=label)
        for x, label in ((9, "a"), (60, "b"), (120, "a"))
    ]
    path = write(
        tmp_path / "a.json", labelme(*shapes, drawn("point", [(3, 3)], group_id=0, label="a"))
    )
    batch = io.load(path)
    assert (batch.ids, batch.contours.area.tolist()) == (
        ["a.json#0", "a.json#1"],
        [2 * F_AREA, F_AREA],
    )
    assert io.load(path, io.ReadOptions(objects="each")).ids == [
        "a.json#0#1",
        "a.json#0#2",
        "a.json#1",
    ]
    assert "several records have the value 'a'" in reasons(path, id_field="label")["a.json"]


@pytest.mark.parametrize("shapes", [[drawn("polygon", F + 5)], []])
def test_the_photo_beside_labelmes_file_is_no_shape(tmp_path, shapes):
    write(tmp_path / "a.json", labelme(*shapes))
    photo = save(grey(letter()), tmp_path / "a.jpg")
    assert io.load(tmp_path).ids == ["a.json#0"] * len(shapes)
    assert "JSON annotations" in reasons(tmp_path)["a.jpg"]
    assert io.load(photo).ids == ["a.jpg"]


def boxed(kind, **fields):
    return ImagejRoi(roitype=kind, left=30, top=20, right=70, bottom=60, **fields)


def composite(*rings):
    path = [
        step for ring in rings for step in (0, *ring[0], *(v for p in ring[1:] for v in (1, *p)), 4)
    ]
    return boxed(ROI_TYPE.RECT, multi_coordinates=np.array(path, ">f4"), shape_roi_size=len(path))


def spline():
    turns = np.arange(8) * np.pi / 4
    roi = ImagejRoi.frompoints(np.column_stack([np.cos(turns), np.sin(turns)]) * 20 + 50.25)
    roi.options |= ROI_OPTIONS.SPLINE_FIT
    return roi


SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
FINE = {
    "options": ROI_OPTIONS.SUB_PIXEL_RESOLUTION,
    "version": 228,
    "xd": 30.5,
    "yd": 20,
    "widthd": 3.5,
    "heightd": 4,
}


@pytest.mark.parametrize(
    ("roi", "area", "holes", "parts"),
    [
        (ImagejRoi.frompoints(F.astype(int) + 40_000), F_AREA, 0, 1),
        (ImagejRoi.frompoints(F / 2 + 0.25), F_AREA / 4, 0, 1),
        (boxed(ROI_TYPE.RECT), 1600, 0, 1),
        (boxed(ROI_TYPE.RECT, **FINE), 14, 0, 1),
        (boxed(ROI_TYPE.RECT, rounded_rect_arc_size=20), 1600 - (4 - np.pi) * 100, 0, 1),
        (boxed(ROI_TYPE.OVAL), DISC_AREA, 0, 1),
        (spline(), DISC_AREA, 0, 1),
        (composite(SQUARE * 10 + 20, SQUARE * 50, SQUARE * 20 + 60), 2800, 1, 2),
    ],
)
def test_imagejs_kinds_of_selection(tmp_path, roi, area, holes, parts):
    roi.tofile(tmp_path / "a.roi")
    contours = io.load(tmp_path).contours
    assert (contours.area.item(), contours.holes, contours.parts) == (
        pytest.approx(area, 0.003),
        holes,
        parts,
    )


def test_a_roi_set(tmp_path):
    path = tmp_path / "RoiSet.zip"
    ImagejRoi.frompoints(F + 9, name="cell é", z=4).tofile(path)
    ImagejRoi(roitype=ROI_TYPE.LINE, name="ruler", x2=9).tofile(path)
    boxed(ROI_TYPE.RECT, subtype=ROI_SUBTYPE.TEXT, name="note", text="a", text_name="b").tofile(
        path
    )
    batch = io.load(path)
    assert (batch.ids, batch.metadata) == (
        ["cell é.roi"],
        [{"name": "cell é", "z_position": 5, "type": "freehand"}],
    )
    assert [skip.reason.split()[7] for skip in batch.skipped] == ["text,", "line,"]


def painted(path, segments):
    """As panopticapi's id2rgb."""
    save(
        Image.fromarray(
            np.stack([segments % 256, segments // 256 % 256, segments // 256**2], -1).astype(
                np.uint8
            )
        ),
        path,
    )


def panoptic(root, folder="annotations/val", count=2):
    segments = np.where(letter(), 3_226_956, 7)
    segments[:4] = 0
    listed = [
        {"id": 3_226_956, "category_id": 1, "iscrowd": 0, "area": 1},
        {"id": 7, "category_id": 2},
    ]
    for number in range(count):
        painted(root / folder / f"{number}.png", segments)
    document = {
        "images": [{"id": 10 + n, "file_name": f"{n}.jpg"} for n in range(count)],
        "annotations": [
            {"image_id": 10 + n, "file_name": f"{n}.png", "segments_info": listed}
            for n in range(count)
        ],
        "categories": [{"id": 1, "name": "leaf", "isthing": 1}],
    }
    write(root / "annotations/val.json", document)
    return segments


@pytest.mark.parametrize("folder", ["annotations/val", "val"])
@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_panoptic_segments_are_their_pixels(tmp_path, folder, packing):
    segments = panoptic(root := tmp_path / "coco", folder)
    found = findings(shutil.make_archive(root, packing, root) if packing else root)
    items = [item for item in found if isinstance(item, io.Item)]
    assert [item.id for item in items] == [
        f"annotations/val.json#{image}/{id}" for image in (10, 11) for id in (3_226_956, 7)
    ]
    for item in items:
        assert (in_place(item, segments.shape) == (segments == item.metadata["id"])).all()
    assert items[0].metadata == {
        "id": 3_226_956,
        "image": "0.jpg",
        "image_id": 10,
        "iscrowd": 0,
    } | {"category": "leaf", "category_id": 1, "isthing": 1}


@pytest.mark.parametrize("packing", [None, "zip"])
def test_an_index_follows_the_panoptic_pictures(tmp_path, packing):
    def source():
        return shutil.make_archive(root, packing, root) if packing else root

    segments, index = panoptic(root := tmp_path / "coco"), ShapeIndex()
    (root / "annotations/val/1.png").unlink()
    summary = index.add(source())
    assert (
        summary.added == 2 and "it is missing" in dict(summary.skipped)["annotations/val.json#11"]
    )
    painted(root / "annotations/val/1.png", segments)
    assert index.add(source()).added == 2
    painted(root / "annotations/val/1.png", segments[:50])
    assert index.add(source()).replaced == 2


@pytest.mark.parametrize("name", ["../other.png", "{}/other.png"])
def test_a_panoptic_file_reads_only_its_own_folder(tmp_path, name):
    painted(tmp_path / "other.png", letter() * 7)
    (tmp_path / "a").mkdir()
    listed = [{"image_id": 1, "file_name": name.format(tmp_path), "segments_info": [{"id": 7}]}]
    assert list(reasons(write(tmp_path / "a.json", {"annotations": listed}))) == ["a.json#1"]
