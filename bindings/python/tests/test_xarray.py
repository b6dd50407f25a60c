"""xarray's datasets and arrays keep their coordinates, axes and attributes."""

import numpy as np
import pytest
import tensorwire as tw
import xarray as xr

TIMES = np.array(["2026-01-01", "NaT", "2026-01-03T06"], "M8[ns]")
DATA = xr.Dataset(
    {
        "t": (("time", "x"), [[1.5, np.nan]] * 3, {"units": "1", "range": np.array([0, 1e20])}),
        "wait": ("x", np.array([1, 90], "m8[s]").astype("m8[ns]")),
    },
    {"time": TIMES, "x": ["a", "bc"], "height": ("x", [2, 10]), "run": 7},
    {"title": "demo", "version": 2},
)


def test_a_dataset_is_saved_whole(tmp_path):
    tw.save(tmp_path / "a.zarr", DATA)
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "a.zarr"), DATA)


@pytest.mark.parametrize("name", ["t", None])
def test_an_array_is_saved_with_its_coordinates(tmp_path, name):
    array = DATA["t"].rename(name)
    tw.save(tmp_path / "a.zarr", array)
    xr.testing.assert_identical(xr.open_dataarray(tmp_path / "a.zarr", engine="zarr"), array)


def test_a_link_to_a_grid_mapping_is_kept():
    variable = xr.Variable("x", [1], encoding={"grid_mapping": "crs"})
    assert tw.Tensor(variable).metadata == {"grid_mapping": "crs"}


def test_a_tensor_takes_the_axes_and_refuses_to_drop_coordinates():
    tensor = tw.Tensor(DATA["t"].variable)
    assert (tensor.dim_names, tensor.metadata["units"]) == (["time", "x"], '"1"')
    with pytest.raises(tw.Error, match="coordinates"):
        tw.encode({"t": DATA["t"]}, "json")
