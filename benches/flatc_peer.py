"""A log of requests to Parquet, with flatc's Python and pyarrow. It prints its seconds.

usage: flatc_peer.py LOG OUTPUT
"""

import runpy
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parent.parent
log, output = map(Path, sys.argv[1:])
flatc = [str(ROOT / "target/flatbuffers/bin/flatc"), "--python", "--gen-all", "--gen-onefile"]
places = ["-I", str(ROOT / "schema"), "-o", str(log.parent), str(ROOT / "samples/request.fbs")]
subprocess.run([*flatc, "--no-warnings", *places], check=True)
Request = runpy.run_path(str(log.parent / "request_generated.py"))["Request"]

start = time.perf_counter()
data, at, ids, images = log.read_bytes(), 0, [], []
while at < len(data):
    request = Request.GetRootAs(data, at + 4)
    image = request.Image()
    shape = [image.Shape(axis).Size() for axis in range(image.ShapeLength())]
    ids.append(request.Id())
    images.append(image.CellsAsNumpy().view(np.float32).reshape(shape))
    at += 4 + struct.unpack_from("<I", data, at)[0]
column = pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack(images))
pq.write_table(pa.table({"id": pa.array(ids, pa.uint64()), "image": column}), output)
print(time.perf_counter() - start)
