"""A conversion whose tasks run the library from store to store, so that no tensor passes Ray."""

import os
import uuid
import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

import ray

from .. import Error, Notice
from .._native import SharedConversion
from .._paths import Path, as_list
from ._plan import for_any_worker
from ._sink import Staged

_Done = tuple[Staged, int, list[str]]


def convert(
    inputs: Path | Sequence[Path],
    output: Path,
    *,
    progress: Callable[[int], object] | None = None,
    task_bytes: int = 256 << 20,
    **options: Any,
) -> None:
    """`tensorwire.convert`, run by Ray's tasks. The output appears when all of them are done.

    A task has at most about `task_bytes` of the input. In a folder, a larger part of a table
    becomes several files. An output that is one file is one task.
    """
    paths = as_list(inputs)
    if len(paths) == 0:
        raise Error("there are no inputs to convert")
    if isinstance(schema := options.get("schema"), str | PathLike) and os.path.isfile(schema):
        options["schema"] = for_any_worker(schema)
    if not ray.is_initialized():
        ray.init()
    places = [for_any_worker(path) for path in paths], for_any_worker(output), uuid.uuid4().hex[:8]
    threads = options.get("threads") or 1
    workers = int(ray.cluster_resources().get("CPU", 1)) // threads
    tasks, commit = SharedConversion(*places, **options).plan(workers, max(task_bytes, 1))

    shared, remote = ray.put((places, options)), ray.remote(num_cpus=threads)(run)
    pending = [remote.remote(shared, task) for task in tasks]
    try:
        done = gathered(pending, progress)
        commit.commit([file for files, _, _ in done for file in files])
    finally:
        # A task that is still at work would stage its files after the clean-up.
        for task in ray.wait(pending, num_returns=len(pending), timeout=0)[1]:
            ray.cancel(task)
        ray.wait(pending, num_returns=len(pending))
        commit.clean_up()
    for message in dict.fromkeys(message for _, _, messages in done for message in messages):
        warnings.warn(message, Notice, 2)


def run(shared: Any, task: str) -> _Done:
    places, options = shared
    return SharedConversion(*places, **options).run(task)


def gathered(pending: list[Any], progress: Callable[[int], object] | None) -> list[_Done]:
    """The results in the order in which they come. The first failure is raised as it was."""
    done: list[_Done] = []
    while pending:
        ready, pending = ray.wait(pending, num_returns=len(pending) // 64 + 1, timeout=1)
        try:
            results = ray.get(ready)
        except ray.exceptions.RayTaskError as failure:
            raise failure.cause from None
        done += results
        if progress and results:
            progress(sum(written for _, written, _ in results))
    return done
