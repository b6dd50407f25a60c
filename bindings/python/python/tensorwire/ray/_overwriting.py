"""A Dataset may replace the folder that it was read from, but only if it has read all of it."""

import os
import warnings
from pathlib import PurePath
from typing import Any

import ray.data

from .. import Error, Notice
from .._native import Job, describe, plan
from .._paths import Path
from ._plan import for_any_worker, options_of_group

#: The key of the paths that were read, in a Dataset's context.
INPUTS = "tensorwire:inputs"


def refuse_partial_overwrite(
    dataset: ray.data.Dataset, directory: Path, format: str, options: dict[str, Any]
) -> None:
    """Overwriting removes all the old files, also the partitions or shards that were not read."""
    directory = for_any_worker(directory)
    folder, inputs = place_of(describe(directory)), set(map(place_of, paths_read_by(dataset)))
    inside = [path for path in inputs if folder in path.parents]
    # A checkpoint's index stands for all its shards.
    has_index = any(path.parent == folder and path.name.endswith(".index.json") for path in inside)
    if not inside or folder in inputs or has_index:
        return
    old = old_files(directory, format, options)
    unread = [file for file in old if not lies_in(place_of(file), inputs)]
    if 0 < len(unread) < len(old):
        reason = f"overwriting would remove {unread[0]}, which the Dataset has not read"
        advice = "read the whole folder, or write to the partition that was read, or elsewhere"
        raise Error(f"{reason}; {advice}", "WouldLoseData", reason)


def paths_read_by(dataset: ray.data.Dataset) -> list[str]:
    """The context outlasts `materialize`. The plan also has Ray's readers, and all of a union."""
    paths = list(dataset.context.get_config(INPUTS, []))
    for source in dataset._logical_plan.sources():
        paths += source.infer_metadata().input_files or []
        # Ray's Parquet reader lists its files only when it runs.
        paths += [describe(for_any_worker(path)) for path in getattr(source, "source_paths", [])]
    return paths


def old_files(directory: str, format: str, options: dict[str, Any]) -> list[str]:
    """The files that a reader takes from the folder, or none if the output would replace none."""
    connecting = options_of_group("Connecting", options)
    try:
        Job(directory, "check", format, "error", **connecting).check()
    except Error:
        with warnings.catch_warnings(action="ignore", category=Notice):
            _, versions = plan([directory], True, **connecting)
        return list(versions)
    return []


def lies_in(file: PurePath, inputs: set[PurePath]) -> bool:
    return file in inputs or not inputs.isdisjoint(file.parents)


def place_of(path: str) -> PurePath:
    """One spelling for each file or folder. It has no scheme, since Ray's readers give none."""
    path = path.split("://", 1)[-1]
    if not os.path.isabs(path):
        return PurePath(path)
    if os.path.isdir(path):
        return PurePath(os.path.realpath(path))
    # A file that is a link is still a part of the folder that it lies in.
    return PurePath(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
