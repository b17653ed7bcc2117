"""A second reading of a lazy array, so that its blocks need not wait in memory between two passes."""

import dask.array as da
from dask._task_spec import convert_legacy_graph
from dask.base import clone_key


def again(array: da.Array) -> da.Array:
    """The same array from tasks of other names, which dask will run anew.

    `dask.graph_manipulation.clone` is meant for this, but leaves the tasks of a rechunk or a slice tied to
    their first inputs.
    """
    graph = dict(array.dask)
    tasks = convert_legacy_graph(graph)
    names = {key: clone_key(key, array.name) for key in tasks}
    held = {key: value for key, value in graph.items() if key not in tasks}  # on a cluster already
    copies = {names[key]: task.substitute(names, key=names[key]) for key, task in tasks.items()}
    name = clone_key(array.name, array.name)
    return da.Array(held | copies, name, array.chunks, meta=array) if copies else array
