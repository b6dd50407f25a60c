"""Tables of every type, as pyarrow writes and reads them."""

import datetime
import decimal
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from conftest import tensorwire

ROWS = 300
DAY = datetime.datetime(2024, 1, 1)
RANKS = pa.array(["low", "unused", "medium", "high"])


def column(make, type=None, nulls=0.2):
    seeded = random.Random(str(type))
    return pa.array([None if seeded.random() < nulls else make(at) for at in range(ROWS)], type)


def mixed():
    """A column of every type that both Arrow and Parquet have."""
    point = pa.struct([("x", pa.float32()), ("inner", pa.struct([("at", pa.date32())]))])
    columns = {
        "id": pa.array(range(ROWS)),
        "embedding": column(
            lambda at: [at / 4, None if at % 7 == 0 else 1, -2], pa.list_(pa.float32())
        ),
        "at": column(lambda at: DAY + datetime.timedelta(at), pa.timestamp("us", "Asia/Tokyo")),
        "time": column(lambda at: datetime.time(at % 24), pa.time64("us")),
        "lasts": column(lambda at: datetime.timedelta(at), pa.duration("ms")),
        "price": column(lambda at: decimal.Decimal(at - 100) / 100, pa.decimal128(7, 2)),
        "fortune": column(lambda at: decimal.Decimal(100 - at) * 10**25, pa.decimal128(30, 1)),
        "small": column(lambda at: at % 200 - 100, pa.int8()),
        "huge": column(lambda at: 2**64 - 1 - at, pa.uint64()),
        "flag": column(lambda at: at % 3 == 0, pa.bool_()),
        "text": column(lambda at: "é" * (at % 20), pa.string()),
        "long": column(lambda at: bytes([at % 256]) * 3, pa.large_binary()),
        "pixels": column(lambda at: list(range(at % 5)), pa.large_list(pa.uint8())),
        "tags": column(lambda at: [["a"], [], None][: at % 4], pa.list_(pa.list_(pa.string()))),
        "point": column(
            lambda at: {
                "x": at if at % 2 else None,
                "inner": None if at % 3 else {"at": DAY.date()},
            },
            point,
        ),
        "points": column(lambda at: [{"x": 1.5, "inner": None}] * (at % 3), pa.list_(point)),
        "counts": column(
            lambda at: [("a", at), ("b", None)][: at % 3], pa.map_(pa.string(), pa.int32())
        ),
        "rank": pa.DictionaryArray.from_arrays(
            column(lambda at: [3, 0, 2][at % 3], pa.int8()), RANKS, ordered=True
        ),
        "nothing": pa.nulls(ROWS),
    }
    return pa.table(columns, metadata={"source": "a test"})


def write(table, path, rows=64):
    if path.endswith(".parquet"):
        pq.write_table(table, path, row_group_size=rows)
        return path
    new = pa.ipc.new_stream if path.endswith(".arrows") else pa.ipc.new_file
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table, rows)
    return path


def read(path):
    if path.endswith(".parquet"):
        table = pq.read_table(path, page_checksum_verification=True)
    else:
        table = (pa.ipc.open_stream if path.endswith(".arrows") else pa.ipc.open_file)(
            path
        ).read_all()
    table.validate(full=True)
    return table


def assert_equal(actual, expected):
    assert actual.schema == expected.schema
    for name in expected.column_names:
        assert actual[name].to_pylist() == expected[name].to_pylist(), name


def halved(table):
    return table.set_column(1, "embedding", table["embedding"].cast(pa.list_(pa.float16())))


def refused(*arguments):
    return tensorwire("convert", *arguments, status=1)


def parts(folder, **tables):
    for name, columns in tables.items():
        path = Path(folder, name.replace("_is_", "=") + "/part.parquet")
        path.parent.mkdir(parents=True)
        pq.write_table(pa.table(columns), path)
