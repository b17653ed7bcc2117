"""Scenes that a map was made from and that the inputs no longer give: which are gone, and which replaced."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geoseg.errors import GeosegError
from geoseg.grid import Grid
from geoseg.runs import copies
from geoseg.runs.inventory import Inventory, Scene
from geoseg.runs.state import SceneRecord, label_of
from geoseg.storage.places import inside

_SAME_VIEW = (
    0.9  # of a scene's clear pixels, which one of that instant in another file must see to replace it
)


@dataclass(frozen=True)
class Loss:
    """A scene whose file has gone, cannot be read, or no longer holds its time.

    Attributes
    ----------
    cause : {"cleared", "unreadable", "withdrawn"}
        It was cleared if its source has no earlier scene left, as when a job deletes its oldest files.
    usable : bool
        Whether a map that holds it can be made again: the run has a copy, read as the recipe now says.
    """

    scene: Scene
    label: str
    cause: str
    usable: bool


class Losses:
    """Judges each scene that a map holds and the inventory lacks.

    With `withdraw`, those that were withdrawn are given up.
    """

    def __init__(self, inventory: Inventory, readings: list[str], withdraw: bool) -> None:
        self.inventory, self.readings, self.withdraw = inventory, readings, withdraw
        self.present = {(scene.time, scene.digest) for scene in inventory.scenes}
        self.oldest = {scene.source: scene.time for scene in reversed(inventory.scenes)}
        self._judged: dict[str, Loss | None] = {}
        self._compared: dict[tuple[str, str], bool] = {}

    @cached_property
    def _at(self) -> dict[tuple, list[Scene]]:
        """The present scenes, by their time and source, and by their content."""
        found = defaultdict[tuple, list[Scene]](list)
        for scene in self.inventory.scenes:
            found[scene.time, scene.source].append(scene)
            found[scene.digest,].append(scene)
        return found

    def of(self, held: list[str]) -> list[Loss]:
        """The losses among the ids of a map's scenes."""
        for id in held:
            if id not in self._judged:
                self._judged[id] = self._judge(id)
        losses = (loss for id in held if (loss := self._judged[id]))
        return [loss for loss in losses if not self._is_succeeded(loss, held)]

    def given_up(self, loss: Loss) -> bool:
        """Whether the user has asked for maps without this scene."""
        return self.withdraw and loss.cause == "withdrawn"

    def _judge(self, id: str) -> Loss | None:
        at, number, content = id.split("/")
        time, source, inventory = int(at), int(number), self.inventory
        if (time, content) in self.present:
            return None
        seen = inventory.state.sightings(time, content)
        if any(map(self._is_corrected, seen)):
            return None
        origins = {each.origin for each in seen} - {""}
        if known := [k for k, origin in enumerate(inventory.origins) if origin in origins]:
            source = source if source in known else known[0]
        elif source >= len(inventory.origins) or (origins and self._is_repointed(time, source)):
            return None
        listed = [inventory.contents[each.file] for each in seen if each.file in inventory.contents]
        early = time < self.oldest.get(source, math.inf)
        cause = "unreadable" if None in listed else "cleared" if early else "withdrawn"
        scene = Scene(time, content, *(seen[0][-2:] if seen else (1, 1)), source, None)
        usable = scene.copy in inventory.copies and any(
            each.reading == self.readings[source] for each in seen
        )
        return Loss(scene, seen[0].label if seen else "a file", cause, usable)

    def _is_repointed(self, time: int, source: int) -> bool:
        """A source that now points elsewhere gives up its old scenes, as far back as its new ones go."""
        return time >= self.oldest.get(source, math.inf)

    def _is_corrected(self, seen: SceneRecord) -> bool:
        """Whether the very file now gives something else for that time, or is read in another way."""
        if not (readings := dict(self.inventory.contents.get(seen.file) or ())):
            return False
        rows = readings.get(seen.reading, [[]])
        return rows == [[]] or any(len(row) > 1 and row[0] == seen.time for row in rows)

    def _is_succeeded(self, loss: Loss, held: list[str]) -> bool:
        """Whether a scene that is new to the map takes the place of a lost one.

        A final file often replaces a preliminary one under another name, and a file's date may be mended.
        """
        old = loss.scene
        for new in self._at.get((old.digest,), ()):
            if new.id not in held and new.input and label_of(new.input.name) == loss.label:
                return True
        return any(
            self._is_same_view(loss, new)
            for new in self._at.get((old.time, old.source), ())
            if new.id not in held
        )

    def _is_same_view(self, loss: Loss, new: Scene) -> bool:
        if not loss.usable or self.inventory.summary.dry_run:
            return new.pixels == loss.scene.pixels and new.clear >= _SAME_VIEW * loss.scene.clear
        if (key := (loss.scene.id, new.id)) not in self._compared:
            self.inventory.keep([new])
            try:
                folder = inside(self.inventory.private, copies.FOLDER)
                then, now = (copies.open_copy(inside(folder, scene.copy)) for scene in (loss.scene, new))
                same = Grid.of(then) == Grid.of(now) and then.encoding["sensor"] == now.encoding["sensor"]
                shared = (np.isfinite(then.sst.data) & np.isfinite(now.sst.data)).sum() if same else None
                self._compared[key] = (
                    shared is not None
                    and shared.compute(scheduler="synchronous") >= _SAME_VIEW * loss.scene.clear
                )
            except GeosegError:
                self._compared[key] = False
        return self._compared[key]
