import random
from xml.etree import ElementTree

import pytest
from layout_model import random_layout, random_shape

import shardwise as sw


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_grid():
    layout = sw.Layout(["x", "y"], sw.Mesh({"x": 2, "y": 2, "z": 3}), split="ceil")
    assert layout.draw((5, 20)).text.splitlines() == [
        "shape [5,20]  mesh x=2,y=2,z=3  layout x~ceil,y~ceil",
        "      0:10   10:20",
        "    ┌──────┬───────┐",
        "0:3 │ 0-2  │  3-5  │",
        "    ├──────┼───────┤",
        "3:5 │ 6-8  │ 9-11  │",
        "    └──────┴───────┘",
        "Each cell lists the mesh positions that hold it.",
    ]


def test_notes_say_what_the_grid_cannot():
    layout = sw.Layout.parse("-,x~ceil,y;sum:z", sw.Mesh({"x": 3, "y": 1, "z": 2}))
    for picture in (layout.draw((2, 2, 2)).text, layout.draw((2, 2, 2)).svg):
        assert "slice [:,:,0]" in picture
        assert "terms of a sum over z" in picture
        assert "Empty shards: 4,5" in picture


def test_a_large_mesh_is_elided():
    picture = sw.Layout(["x", "y"], sw.Mesh({"x": 64, "y": 64})).draw()
    assert len(picture.text.splitlines()) < 40
    assert "4095" in picture.text
    assert {"0", "...", "4095"} <= set(texts(picture.svg))


def test_names_are_escaped():
    name = "<b>&\"'$0"
    mesh = sw.Mesh({name: 2}, devices=["/job:<i>/CPU:0", "/job:<i>/CPU:1"])
    svg = sw.Layout([name], mesh)._repr_svg_()
    assert name in texts(svg)[0]
    assert "<b>" not in svg
    assert "<i>" not in svg


def test_colors_are_only_there_when_asked_for():
    layout = sw.Layout(["x"], sw.Mesh({"x": 2}))
    assert "\x1b" not in layout.draw().text
    assert layout.draw(color=True).text.count("\x1b[0m") == 2


def test_any_layout_draws_a_rectangle():
    rng = random.Random(0)
    for _ in range(200):
        shape = random_shape(rng)
        picture = random_layout(rng, shape, partial=True).draw(shape)
        widths = {len(line) for line in picture.text.splitlines() if set(line) & set("│─")}
        assert len(widths) == (0 not in shape)
        assert texts(picture.svg)[0] == picture.text.splitlines()[0]


def test_what_cannot_be_drawn():
    assert sw.Layout(["any"], sw.Mesh({"x": 2}))._repr_svg_() is None
    with pytest.raises(sw.InvalidArgumentError, match="does not divide evenly"):
        sw.Layout(["x"], sw.Mesh({"x": 2})).draw([3])
