"""The units of a recipe's maps, which stay the same from map to map and from run to run."""

from contextlib import suppress
from typing import Any

from geoseg.errors import GeosegError
from geoseg.observations.units import conversion, usual_units
from geoseg.runs.derived import published_map
from geoseg.runs.inventory import Inventory
from geoseg.runs.plan import earlier_maps
from geoseg.runs.recipe import Recipe


def settle_units(recipe: Recipe, inventory: Inventory) -> Any:
    """The units of the maps that there are or else those of most scenes of the finest source.

    A scene that cannot be put in them is a failure, and is taken out of the inventory.
    """
    state, known = inventory.state, [scene for scene in inventory.scenes if scene.units]
    finest = max(known, key=lambda scene: (scene.pixels, -scene.source)).source if known else None
    usual = [usual_units(scene.units[0] for scene in known if scene.source == finest)] if known else []
    made = [output for output in earlier_maps(recipe, state).values() if output.path in state.outputs]
    settled = (state.fact("units") or []) if made else []
    if made and not settled:
        with suppress(GeosegError, OSError), published_map(state.folder, made[-1]) as newest:
            settled = [newest.estimate.attrs.get("units")]
    # The inputs may now be of another quantity altogether.
    if not settled or (known and all(_fault(each, *settled) for each in {scene.units[0] for scene in known})):
        settled = usual
    if not settled:
        return None
    state.settle("units", settled)
    faults = {units: _fault(units, *settled) for units in {scene.units[0] for scene in known}}
    unfit = {scene.input: faults[scene.units[0]] for scene in known if scene.input and faults[scene.units[0]]}
    for file, fault in unfit.items():
        inventory.summary.fail(file.name, fault)
        inventory.contents[file.key] = None
    inventory.scenes = [scene for scene in inventory.scenes if scene.input not in unfit]
    return settled[0]


def _fault(units: Any, wanted: Any) -> str:
    try:
        conversion(units, wanted)
    except GeosegError as error:
        return str(error)
    return ""
