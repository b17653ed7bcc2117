"""One table says which method runs, for every way in."""

import sys

import numpy as np
import pytest

import geoseg
from geoseg.runs.recipe import load_recipe
from geoseg.synthetic import meander


@pytest.mark.parametrize(
    ("name", "preset", "runs"),
    [("multiscale", None, "multiscale"), ("multiscale", "avhrr", "quadtree"), ("exact", "avhrr", "exact")],
)
def test_python_and_recipes_choose_alike(name, preset, runs):
    scene = meander((16, 16), days=1).sst
    assert geoseg.segment(scene, method=name, preset=preset).geoseg_method == runs
    recipe, _ = load_recipe(
        {"sources": ["in"], "outputs": {"folder": "out"}, "method": {"name": name, "preset": preset}}
    )
    assert (recipe.method.chosen.name, recipe.window > 0) == (runs, runs == "multiscale")


def test_a_scene_of_many_blocks_needs_no_private_name_of_dask(monkeypatch):
    scene = meander((96, 96), days=2).sst
    expected = geoseg.segment(scene)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "dask._task_spec", None)
        lazy = geoseg.segment(scene.chunk(32), block=32)
    np.testing.assert_allclose(lazy.estimate, expected.estimate, atol=1e-4)
