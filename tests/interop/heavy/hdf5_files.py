"""Writes HDF5 files of forms that h5py's usual calls don't make."""

import contextlib

import h5py
import numpy as np


def create(file, name, values, configure, kind=None):
    """`configure` is given the dataset's list of properties."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    configure(properties)
    kind, space = kind or h5py.h5t.py_create(values.dtype), h5py.h5s.create_simple(values.shape)
    dataset = h5py.h5d.create(file.id, name.encode(), kind, space, properties)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, values, kind)


def compact(properties):
    properties.set_layout(h5py.h5d.COMPACT)


def implicit(properties):
    properties.set_chunk((2, 2))
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)


@contextlib.contextmanager
def matlab_file(path):
    """It gives a function that stores a variable as MATLAB 7.3 does."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def add(name, values, kind, **attributes):
            file[name] = values.T
            file[name].attrs.update(attributes, MATLAB_class=np.bytes_(kind))
            return file[name]

        yield add
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
