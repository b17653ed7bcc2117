"""Record a release: the examples of its manual, and small synthetic files of each kind that it stores.

Run ``python record.py CHECKOUT`` with that checkout's geoseg installed. It writes two files beside this one.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import geoseg
from geoseg.synthetic import meander

RECIPE = """\
version: 1
name: sea
sources:
  - catalog: catalog.yaml
method:
  time_window: 1
  parameters: {smoothness: 2}
outputs:
  folder: out
  maps: [netcdf, zarr]
  walls: gulf_stream
  index: true
"""
CATALOG = "version: 1\ntitle: Synthetic scenes\nfolder:\n  path: in\n  pattern: '*.nc'\n"
BLOCK = re.compile(r"^ *```(?:python|sh)\n.*?^ *```", re.MULTILINE | re.DOTALL)

checkout, here = Path(sys.argv[1]).resolve(), Path(__file__).resolve().parent
pages = {page.name: page.read_text("utf-8") for page in [checkout / "README.md", *checkout.glob("docs/*.md")]}
cells = json.loads((checkout / "docs/tutorial.ipynb").read_bytes())["cells"]
code = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
pages["tutorial.ipynb"] = "\n".join(f"```python\n{source}\n```" for source in code)
parts = [f"# {name}\n\n" + "\n\n".join(BLOCK.findall(text)) for name, text in sorted(pages.items())]
manual = "\n\n".join(part for part in parts if "geoseg " in part or "```python" in part)
(here / f"manual-{geoseg.__version__}.txt").write_text(manual + "\n", "utf-8")

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    scenes = meander((32, 48), days=3, cloud=0.3)[["sst"]]
    for day in range(3):
        geoseg.write(scenes.isel(time=[day]), f"in/day{day + 1}.nc")
    result = geoseg.segment(scenes.isel(time=[0, 1]))
    for name in ("result.nc", "result.zarr", "result.tif"):
        geoseg.write(result, name)
    geoseg.write(result, "l4.nc", format="ghrsst")
    geoseg.write(geoseg.gulf_stream(result), "walls.geojson")
    Path("recipe.yaml").write_text(RECIPE)
    Path("catalog.yaml").write_text(CATALOG)
    assert not geoseg.run("recipe.yaml").failed
    for kind in ("recipes", "catalogs"):
        shutil.copytree(checkout / kind, kind)
    shutil.make_archive(str(here / f"stored-{geoseg.__version__}"), "xztar")
