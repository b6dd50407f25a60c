"""The datasets and arrays of xarray, which is imported only once one of them has come."""

import importlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._errors import Error
from ._native import Tensor, attribute_text

# xarray's own name for an array that has none.
UNNAMED = "__xarray_dataarray_variable__"

# The attributes that name other variables, which xarray may have moved to the encoding.
LINKS = ("bounds", "cell_measures", "climatology", "formula_terms", "geometry", "grid_mapping")


def is_of_xarray(source: Any) -> bool:
    return any(kind.__module__.startswith("xarray.") for kind in type(source).__mro__)


def as_dataset(source: Any) -> Any:
    """A dataset, or an array with coordinates as one. Anything else gives None."""
    if not is_of_xarray(source):
        return None
    if hasattr(source, "subtree"):
        raise Error("a DataTree has attributes at each level; save it with to_zarr", "Unsupported")
    if hasattr(source, "data_vars"):
        return source
    if hasattr(source, "to_dataset") and len(getattr(source, "coords", ())) > 0:
        return source.to_dataset(name=UNNAMED if source.name is None else source.name)
    return None


def variables_of(dataset: Any) -> Iterator[tuple[str, Any]]:
    """They are sorted, since Zarr would need an attribute to keep any other order."""
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    return ((name, variables[name]) for name in sorted(variables))


def dataset_metadata(dataset: Any) -> dict[str, str]:
    """Its attributes, with the list of the coordinates that their names don't show to be such."""
    others = [str(name) for name, one in dataset.coords.items() if one.dims != (name,)]
    if any(" " in name for name in others):
        raise Error(f"a list of coordinates has no place for a name with a space: {others}")
    return metadata_of(dataset.attrs | ({"coordinates": " ".join(others)} if others else {}))


def variable_tensor(source: Any, copy: bool | None) -> Tensor:
    """The values as xarray shows them. Times become numbers, with their units and calendar."""
    if len(getattr(source, "coords", ())) > 0:
        advice = "save it by itself or in a Dataset, or pass its variable"
        raise Error(f"a tensor has no place for an array's coordinates; {advice}", "WouldLoseData")
    coders = importlib.import_module("xarray.coders")
    variable = getattr(source, "variable", source).to_base_variable()
    links = {key: value for key, value in variable.encoding.items() if key in LINKS}
    # Values are not packed again, so the dtype and the mark that they were stored with don't apply.
    variable.encoding = {k: v for k, v in variable.encoding.items() if k in ("units", "calendar")}
    has_gaps = variable.dtype.kind in "mM" and bool(variable.isnull().any())
    for coder in coders.CFDatetimeCoder(), coders.CFTimedeltaCoder():
        variable = coder.encode(variable)
    attributes = links | variable.attrs
    if has_gaps and variable.dtype == np.int64:
        attributes = attributes | {"_FillValue": np.iinfo(np.int64).min}
    return Tensor(
        variable.to_numpy(),
        dim_names=[str(name) for name in variable.dims],
        name=getattr(source, "name", None) if hasattr(source, "coords") else None,
        metadata=metadata_of(attributes),
        copy=copy,
    )


def metadata_of(attributes: Mapping[Any, Any]) -> dict[str, str]:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUT":
            return value.tolist()
        raise Error(f"an attribute of the type {type(value).__name__} is no JSON", "Unsupported")

    return {str(k): attribute_text(json.dumps(v, default=plain)) for k, v in attributes.items()}
