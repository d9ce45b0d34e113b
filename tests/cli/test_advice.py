"""Each test meets a message, and does as it says."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpushape

SQUARES = [
    [[x, 5], [x + side, 5], [x + side, 5 + side], [x, 5 + side]] for x, side in ((5, 30), (50, 20))
]


def two_squares(first=1, second=1):
    labels = np.zeros((40, 80), np.uint8)
    labels[5:35, 5:35], labels[5:25, 50:70] = first, second
    return labels


def count(run, *arguments):
    done = run("index --out ix", *arguments)
    assert done.code == 0, done.err
    return int(re.search(r"holds (\d+)", done.out)[1])


@pytest.mark.parametrize("name", ["a.png", "a.npy", "a.json", "a.geojson", "a.svg"])
def test_objects_each_and_whole_do_what_the_notice_says(run, name):
    Image.fromarray(two_squares(255, 255)).save("a.png")
    np.save("a.npy", two_squares())
    rings = [np.ravel(square).tolist() for square in SQUARES]
    Path("a.json").write_text(json.dumps([{"image_id": 1, "segmentation": rings}]))
    closed = [[[*square, square[0]]] for square in SQUARES]
    Path("a.geojson").write_text(json.dumps({"type": "MultiPolygon", "coordinates": closed}))
    drawn = "".join(f'<polygon points="{str(ring)[1:-1]}"/>' for ring in rings)
    svg = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 80 40">'
    Path("a.svg").write_text(f"{svg}{drawn}</svg>")

    notice = run(f"index {name} --out ix --objects largest").err
    each, whole = (advice.split() for advice in re.findall(r"--objects \w+", notice))
    assert (count(run, name, *each), count(run, name, *whole)) == (2, 1)
    with gpushape.ShapeIndex("ix") as index:
        assert index.to_arrow()["parts"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("name", "pixels", "options", "shapes"),
    [
        ("void.png", two_squares(1, 255), [], 2),
        ("lossy.jpg", two_squares(255, 255), ["--objects", "labels"], 2),
        (
            "tight.png",
            np.pad(np.zeros((25, 25), np.uint8), ((0, 15), (15, 0)), constant_values=255),
            [],
            1,
        ),
    ],
    ids=["ignore", "jpeg", "polarity"],
)
def test_an_option_that_a_skip_names_gives_the_shapes(run, name, pixels, options, shapes):
    Image.fromarray(pixels).save(name)
    skip = run(f"index {name} --out ix", *options).err
    assert count(run, name, *re.search(r"--\w+ \w+", skip)[0].split()) == shapes


def test_an_id_that_is_taken_is_freed_by_removing_it(run, coco):
    coco("a.json", [1, 2])
    run("index a.json#1 --out ix")
    coco("a.json", [1, 2], seed=1)
    assert "remove it" in run("index a.json#1 --out ix").err
    assert "remove it" in run("index a.json --out ix").err
    run("remove ix a.json#1")
    assert count(run, "a.json", "--strict") == 2


def test_an_id_alone_works_as_the_error_says(indexed):
    error = indexed("compare a-0.png a-1.png").err
    assert ("folder" in error, "--index" in error) == (True, True)
    assert indexed("compare pictures/a-0.png a-1.png --index ix").code == 0
