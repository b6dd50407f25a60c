"""Conversions on Ray, and tensor files as a Ray Dataset.

`read_rows` takes the first axis as the rows, and `read_tensors` gives a row for each tensor.

Such a row has `path`, `name`, `tensor` and `labels`. If all have one dtype and rank, `tensor` is
a numpy array: of f32 or i8 for a narrower dtype that Arrow lacks. Otherwise it is encoded bytes,
since a Ray column holds only one kind. `labels` is JSON with the rest. `to_tensor` takes any row.

Paths are URLs, or else on a file system that every worker sees under the same path.
"""

from collections.abc import Sequence
from typing import Any

import ray.data

from .._native import describe
from .._paths import Path, as_list
from ._columns import LABELS, Labels, with_metadata
from ._convert import convert
from ._overwriting import INPUTS, refuse_partial_overwrite
from ._plan import for_any_worker
from ._rows import to_row, to_tensor
from ._sink import Mode, TensorDatasink
from ._source import TensorDatasource
from ._tables import RowDatasource
from ._writing import RowDatasink, UnlikeParts

__all__ = [
    "TensorDatasink",
    "TensorDatasource",
    "convert",
    "read_rows",
    "read_tensors",
    "to_row",
    "to_tensor",
    "write_rows",
    "write_tensors",
]


def read_tensors(paths: Path | Sequence[Path], **options: Any) -> ray.data.Dataset:
    """The tensors of files and folders. The options are those of `tensorwire.open`."""
    paths = as_list(paths)
    return _labelled(TensorDatasource(paths, **options), paths)


def write_tensors(
    dataset: ray.data.Dataset,
    directory: Path,
    format: str = "safetensors",
    *,
    mode: Mode = "error",
    **options: Any,
) -> None:
    """Writes the `tensor` of each row. The options are those of `tensorwire.save`.

    If the directory has tensor files already, `mode` says whether to fail, to "overwrite" them or
    to "append" to them. A Dataset that was read from only some of them can't overwrite them all.
    """
    if mode == "overwrite":
        refuse_partial_overwrite(dataset, directory, format, options)
    options = with_metadata(options, _labels_of(dataset))
    dataset.write_datasink(TensorDatasink(directory, format, mode=mode, **options))


def read_rows(paths: Path | Sequence[Path], **options: Any) -> ray.data.Dataset:
    """A column for each tensor, whose first axis is the rows. The options are those of `open`.

    A table's other columns come as Arrow has them.
    """
    paths = as_list(paths)
    return _labelled(RowDatasource(paths, **options), paths)


def write_rows(
    dataset: ray.data.Dataset,
    directory: Path,
    format: str = "parquet",
    *,
    mode: Mode = "error",
    partition_by: Sequence[str] | None = None,
    **options: Any,
) -> None:
    """Writes the rows into a folder. `mode` and the options are those of `write_tensors`, and
    `select`, `skip_unsupported`, `drop_nulls`, `fill_null` and `ignore_extensions`.

    A table takes the other columns too. It gets the partitions that `read_rows` found, unless
    `partition_by` names other columns, or none.

    A column of `read_rows` gets back its axis names and metadata, and its dtype if that holds all
    its values. If it holds those of only some tasks, the Dataset is run once more.
    """
    if mode == "overwrite":
        refuse_partial_overwrite(dataset, directory, format, options)
    labels, wide, as_lists = _labels_of(dataset), set[str](), set[str]()
    while True:
        try:
            sink = RowDatasink(
                directory, format, labels, wide, as_lists, partition_by, mode=mode, **options
            )
            dataset.write_datasink(sink)
            return
        except UnlikeParts as unlike:
            wide, as_lists = wide | unlike.wide, as_lists | unlike.as_lists


def _labelled(source: TensorDatasource | RowDatasource, paths: list[Path]) -> ray.data.Dataset:
    """Each Dataset has a context of its own, which those that are made from it inherit."""
    dataset: ray.data.Dataset = ray.data.read_datasource(source)
    dataset.context.set_config(LABELS, source.labels)
    dataset.context.set_config(INPUTS, [describe(for_any_worker(path)) for path in paths])
    return dataset


def _labels_of(dataset: ray.data.Dataset) -> Labels:
    labels: Labels = dataset.context.get_config(LABELS, Labels({}, {}))
    return labels
