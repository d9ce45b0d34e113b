from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from gpushape.errors import InputError
from gpushape.geometry import generate
from gpushape.io import ReadOptions, examine
from gpushape.report import comparison, inspection


@pytest.fixture
def scans(tmp_path):
    page = np.full((80, 120), 255, np.uint8)
    page[10:70, 10:60] = page[20:40, 80:110] = page[75, 115] = 0
    page[30:40, 30:40] = page[50, 50] = 255
    Image.fromarray(page).save(tmp_path / "a $_$.png")
    Image.fromarray(page | 255).save(tmp_path / "blank.png")
    (tmp_path / "outline.csv").write_text("0,0\n9,0\n0,5\n")
    return tmp_path


def test_the_choices_made_are_told(scans):
    scan, blank, outline = examine(scans)
    assert scan.choices == {
        "polarity": "dark on light",
        "threshold": "none: two levels",
        "parts": "2",
        "holes": "1",
        "left out": "1 speck, 1 pinhole",
        "touches the border": "no",
    }
    largest, *_ = examine(scans, ReadOptions(objects="largest"))
    assert largest.choices["left out"] == "1 smaller object, 1 speck"
    assert blank.choices == {"skipped": "the picture is blank"} and blank.picture
    assert outline.picture is outline.mask is None and len(outline.contours) == 1


def test_an_inspection_shows_each_step_that_exists(scans):
    figure = inspection(examine(scans))
    figure.savefig(BytesIO())
    drawn = [bool(axes.images or axes.patches) for axes in figure.axes]
    assert np.reshape(drawn, (3, 5)).tolist() == [[1, 1, 1, 1, 0], [1, 0, 0, 0, 0], [0, 0, 1, 1, 0]]
    assert "dark on light" in figure.axes[4].texts[0].get_text()
    with pytest.raises(InputError, match="nothing to inspect"):
        inspection([])


def test_a_cropped_mask_is_drawn_under_its_outline(scans):
    mask = inspection(examine(scans, ReadOptions(objects="each"), limit=2)[1:]).axes[1]
    assert list(mask.images[0].get_extent()) == [78.5, 110.5, 40.5, 18.5]
    assert mask.patches[0].get_path().vertices.min(0) == pytest.approx([79.5, 19.5])


def test_a_comparison_joins_matched_points_with_y_down():
    first, second = generate(2)
    figure = comparison(first, second, [[0, 5], [1, -1], [9, 7]], ("_a$_$", "b"), "costs $_$")
    figure.savefig(BytesIO())
    (axes,) = figure.axes
    assert axes.yaxis_inverted() and len(axes.lines) == 2
    assert axes.lines[1].get_xydata().tolist() == [first[9].tolist(), second[7].tolist()]
    assert len(figure.legends[0].texts) == 2
