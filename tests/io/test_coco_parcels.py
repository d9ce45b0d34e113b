"""Workers get a COCO file's annotations as text, with only the images that those refer to."""

import gzip
import json
import pickle
import random

import pytest

from gpushape import io
from gpushape.io.parsing import json_stream
from gpushape.io.readers import coco


def annotations(count):
    rng = random.Random(0)
    return [
        {
            "id": 1000 - number,
            "note": 'é"},{𝄞' * rng.randrange(4),
            "segmentation": [[2, 2, 12 + number, 2, 2, 12]],
            "image_id": rng.randrange(20),
            "category_id": rng.randrange(3),
        }
        for number in range(count)
    ]


@pytest.mark.parametrize("suffix", ["json", "json.gz"])
@pytest.mark.parametrize("indent", [None, 2])
def test_each_annotation_meets_its_own_image_and_category(tmp_path, monkeypatch, suffix, indent):
    monkeypatch.setattr(json_stream, "_BLOCK", 500)
    monkeypatch.setattr(coco, "PARCEL_RECORDS", 7)
    listed = annotations(40)
    file = {
        "categories": [{"id": number, "name": f"café {number}"} for number in range(3)],
        "annotations": listed,
        "images": [{"id": number, "file_name": f"{number}.jpg"} for number in range(20)],
    }
    text = json.dumps(file, indent=indent, ensure_ascii=False).replace("\n", "\r\n")
    pack = gzip.compress if suffix.endswith("gz") else bytes
    (path := tmp_path / f"a.{suffix}").write_bytes(pack(text.encode("utf-8-sig")))
    batch = io.load(path)
    assert batch.ids == [f"a.{suffix}#{a['id']}" for a in listed]
    assert batch.contours.area.tolist() == pytest.approx([5 * (10 + n) for n in range(40)])
    assert [(fields["image"], fields["category"]) for fields in batch.metadata] == [
        (f"{a['image_id']}.jpg", f"café {a['category_id']}") for a in listed
    ]


def test_a_parcel_carries_no_other_images(tmp_path):
    images = [{"id": number, "file_name": f"{number:0100}.jpg"} for number in range(10_000)]
    (path := tmp_path / "a.json").write_text(
        json.dumps({"images": images, "annotations": annotations(5)})
    )
    [piece] = io.pieces(*io.discover(path))
    assert piece.rows == range(5)
    assert len(pickle.dumps(piece)) < 5000
