"""A second reading of a lazy array, so that its blocks need not wait in memory between two passes."""

from collections.abc import Mapping
from typing import Any

import dask.array as da


def again(array: da.Array, gates: Mapping[tuple[int, ...], Any] | None = None) -> da.Array:
    """The same array from tasks of other names, which dask will run anew.

    `dask.graph_manipulation.clone` is meant for this, but leaves the tasks of a rechunk or a slice tied to
    their first inputs. `gates` gives, for the numbers of a block, a key that its reading is to wait for, or
    idle threads would read far ahead. Blocks that share a source wait for the first of their gates.

    dask has no public way to rename tasks. If its private one goes, the array comes back as it is: results
    are the same, and a large scene's blocks wait in memory.
    """
    try:
        from dask._task_spec import Task, TaskRef, convert_legacy_graph
        from dask.base import clone_key
    except ImportError:
        return array
    graph = dict(array.dask)
    tasks = convert_legacy_graph(graph)
    names = {key: clone_key(key, array.name) for key in tasks}
    held = {key: value for key, value in graph.items() if key not in tasks}  # on a cluster already
    copies = {names[key]: task.substitute(names, key=names[key]) for key, task in tasks.items()}
    visited = set()
    for numbers, gate in (gates or {}).items():
        waiting = [(array.name, *numbers)]
        while waiting:
            key = waiting.pop()
            if key in tasks and key not in visited:
                visited.add(key)
                waiting.extend(tasks[key].dependencies)
                if isinstance(key, tuple) and not any(isinstance(d, tuple) for d in tasks[key].dependencies):
                    copies[names[key]] = Task(names[key], _last, TaskRef(gate), copies[names[key]])
    name = clone_key(array.name, array.name)
    return da.Array(held | copies, name, array.chunks, meta=array) if copies else array


def _last(*values: Any) -> Any:
    return values[-1]
