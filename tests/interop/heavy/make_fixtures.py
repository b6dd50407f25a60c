"""Has heavy peers write samples/ and tests/fixtures/. Run it from the project's root."""

import gguf
import h5py
import numpy as np
import torch
import xarray as xr
from model_files import save_gguf, save_ptd, save_tflite, weight
from PIL import Image

torch.manual_seed(0)
model = torch.nn.Linear(2, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
model(torch.ones(2)).sum().backward()
optimizer.step()
checkpoint = {"epoch": 7, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
torch.save(checkpoint, "samples/checkpoint.pt")

wide, norm = np.random.default_rng(0).standard_normal((2, 32), "f4"), np.ones(2, "f4")
kind = gguf.GGMLQuantizationType.Q4_0
save_gguf("samples/model-f32.gguf", {"weight": wide, "norm": norm})
save_gguf("samples/model-q4.gguf", {"weight": (gguf.quantize(wide, kind), kind), "norm": norm})

matrix = np.arange(6, dtype="f4").reshape(2, 3)
views = {"w": (tensor := torch.tensor(matrix)), "of": [tensor.T[1:]], "step": 1}
torch.save(views, "tests/fixtures/torch-legacy.pt", _use_new_zipfile_serialization=False)
with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
    torch.save(views, "tests/fixtures/torch-unchecked.pt", pickle_protocol=4)
module = torch.nn.Linear(1, 1, bias=False)
module.register_buffer("cache", torch.ones(1), persistent=False)
mixed = {"model": module, np.int64(2): matrix, np.int64(0): np.array([-1, 200], "i2")}
with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
    torch.save(mixed, "tests/fixtures/torch-module.pt")
quantized = weight("q", matrix.astype("i1"), [1, 2, 4], [0, 1, 2], 1)
save_tflite("tests/fixtures/litert.tflite", [weight("w", matrix), quantized])
save_ptd("tests/fixtures/executorch.ptd", [matrix.T.tobytes()], {"w": (0, "FLOAT", [2, 3], [1, 0])})

for libver in ["earliest", "latest"]:
    with h5py.File(f"tests/fixtures/h5py-{libver}.h5", "w", libver=libver) as file:
        file["plain"], file["group/text"] = matrix.astype(">f4"), ["a", "größe"]
        filters = {"compression": "gzip", "shuffle": True, "fletcher32": True}
        file.create_dataset("fixed", data=matrix, chunks=(1, 2), maxshape=(4, 5), **filters)
        file.create_dataset("growing", data=matrix, chunks=(1, 1), maxshape=(2, None))
        if libver == "latest":
            file.create_dataset("tree", data=matrix, chunks=(1, 2), maxshape=(None, None))
            file.attrs.update({key: [1.5, 2] for key in "abcdefghi"})

days = np.datetime64("2026-01-01", "ns") + np.arange(10) * np.timedelta64(1, "D")
t = (["time", "lat", "lon"], 270 + np.arange(60).reshape(10, 2, 3) / 4, {"units": "K"})
weather = xr.Dataset({"t": t}, {"time": days, "lat": [47.5, 48.0]}, {"title": "demo"})
packing = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1, "zlib": True}
weather.to_netcdf("samples/weather.nc", encoding={"t": packing | {"chunksizes": (4, 2, 3)}})
Image.fromarray(matrix.astype("u1")).save("tests/fixtures/pillow.png")
