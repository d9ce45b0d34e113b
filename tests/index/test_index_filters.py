import math
import random

import pytest
import torch
from index_support import outlines

from gpushape import InputError, ShapeIndex

BIG = 2**53
LIVE = [n for n in range(24) if n % 7]
NAMES = ["oak", "red elm", "it's"]


@pytest.fixture(scope="module")
def index():
    index = ShapeIndex()
    fields = [
        {
            "n": n,
            "kind": NAMES[n % 3],
            "big": BIG + n,
            "huge": 2**70 + n,
            "id": -n,
            "odd": n % 2 > 0,
        }
        | {"score": n / 7, "day": f"2020-01-{n + 1:02}"}
        | ({"rare": 1} if n < 3 else {})
        for n in range(24)
    ]
    index.add(outlines(24), metadata=fields)
    index.remove(range(0, 24, 7))
    return index


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ({"kind": "oak"}, lambda n: n % 3 == 0),
        ({"kind": NAMES[:2], "n": {">": 10, "<=": 20}}, lambda n: n % 3 < 2 and 10 < n <= 20),
        ({"n": torch.tensor([1, 2, 7])}, lambda n: n in (1, 2)),
        ({"n": {"!=": []}}, lambda n: True),
        ({"score": 5 / 7}, lambda n: n == 5),
        ({"rare": None}, lambda n: n >= 3),
        (["kind != oak", "n<9"], lambda n: n % 3 and n < 9),
        ("touches_border=False", lambda n: True),
        ("holes!=0 and area<20", lambda n: False),
        ("area > 0 AND odd == true", lambda n: n % 2),
        ("n<2 or n>20 and odd=false", lambda n: n < 2 or n == 22),
        ("not (n<2 or n>3)", lambda n: n in (2, 3)),
        ("kind in ('red elm', \"it's\")", lambda n: n % 3),
        ("kind not in ['it''s', oak]", lambda n: n % 3 == 1),
        ("day>=2020-01-20", lambda n: n >= 19),
        (f"big={BIG + 1}", lambda n: n == 1),
        (f"huge>{2**70 + 20}", lambda n: n > 20),
        (f"id<{2**70}", lambda n: True),
        ("id>=20", lambda n: n >= 20),
        ("metadata.id=-3", lambda n: n == 3),
        ("rare!=null", lambda n: n < 3),
        ('kind="\' OR 1=1 --"', lambda n: False),
    ],
)
def test_filters(index, where, holds):
    assert index.ids(where) == [n for n in LIVE if holds(n)]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("area!=big", "holds numbers"),
        ("area!=nan", "holds numbers"),
        ("n!=big", "holds numbers"),
        ("id!=big", "holds numbers"),
        ("odd!=no", "holds numbers"),
        ("touches_border!=no", "true or false"),
        ("kind>5", "holds text"),
        ({"kind": {"!=": 5}}, "holds text"),
        ("knd!=oak", "'knd'"),
        ("area=>5", "found '=>'"),
        ("area<>5", "found '<>'"),
        ("area>1,5", "found ','"),
        ("area", "found the end"),
        ("", "found the end"),
        ("kind!=red elm", "in quotes"),
        ("kind!=“oak”", "expected a value"),
        ("kind!='oak", "expected a value"),
        ("n!=0 && area<20", "found '&'"),
        ("n!=0 adn area<20", "found 'adn'"),
        ("1<n<5", "found '<'"),
        ("(n=1", "expected \\)"),
        ("(" * 999, "nest"),
        ({"n": {"~": 1}}, "cannot filter"),
        ({"n": {}}, "cannot filter"),
        ({"n": {"!=": math.nan}}, "cannot filter"),
    ],
)
def test_anything_else_is_an_error(index, where, cause):
    with pytest.raises(InputError, match=cause):
        index.ids(where)


def test_random_filters_agree_with_python(index):
    rng = random.Random(0)

    def expression(depth):
        if depth == 0 or rng.random() < 0.2:
            test = rng.choice(["< 9", ">= 12", "== 5", "!= 3", "in (1, 2, 8)", "not in [4, 20]"])
            return f"{rng.choice(['n', 'id'])} {test}"
        form = rng.choice(["{} and {}", "{} or {}", "not {}", "({})"])
        return form.format(expression(depth - 1), expression(depth - 1))

    for text in (expression(4) for _ in range(200)):
        assert index.ids(text) == [n for n in LIVE if eval(text, {"n": n, "id": n})], text


def test_any_field_name_serves_and_a_users_own_is_preferred():
    index, odd = ShapeIndex(), "a\"b'.é"
    index.add(outlines(3), metadata=[{odd: "007", "area": "north"}, {odd: 7}, {"x": {odd: 7}}])
    assert index.ids({odd: "007"}) == index.ids({"area": "north"}) == [0]
    assert index.ids("'a\"b''.é'=7") == [1]
    assert index.ids({odd: None}) == [2]


@pytest.mark.parametrize(("separator", "mark"), [",.", ";,"])
def test_numbers_from_csv_compare_as_numbers(tmp_path, separator, mark):
    lines = ["id,x,y,length,serial"] + [
        f"{n},{x:.2f},{y:.2f},{length},{BIG + n}"
        for n, (length, shape) in enumerate(zip([9.5, 10.0, 100], outlines(3), strict=True))
        for x, y in shape.tolist()
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines).replace(",", separator).replace(".", mark))
    index = ShapeIndex()
    index.add(tmp_path)
    assert index.ids("length>9.75") == ["a.csv#1", "a.csv#2"]
    for where in ("length=10", {"length": 10}, f"serial={BIG + 1}", "id=a.csv#1"):
        assert index.ids(where) == ["a.csv#1"]
    with pytest.raises(InputError, match="holds numbers"):
        index.ids("length!=long")


def test_a_stored_number_that_is_not_plain_is_named_rather_than_passed_over():
    index = ShapeIndex()
    index.add(outlines(3), metadata={"length": ["9.5", "n/a", "1 200,25"], "width": [1, "n/a", 3]})
    assert index.ids("width>2") == [2]
    with pytest.raises(InputError, match="1 200,25"):
        index.ids("length>10")


def test_an_id_may_be_the_one_that_a_source_gave():
    index = ShapeIndex()
    ids = ["a.csv#leaf1", "a.json#17", "b.json#17", "c.geojson#0", "leaf2", "a.csv#leaf2"]
    index.add(outlines(6), ids, [{"id": 99} if id == "c.geojson#0" else {} for id in ids])
    assert index.ids("id=leaf1") == index.ids("id=a.csv#leaf1") == ids[:1]
    assert index.ids("id=17") == index.ids({"id": 17}) == index.ids("source_id>5") == ids[1:3]
    assert index.ids("id in (99, leaf2)") == ids[3:5]
    assert index.ids("id!=17") == [ids[0], *ids[3:]]
    index.add(outlines(1), [3])
    assert index.ids("id=17") == []  # here it may be a shape that was removed
