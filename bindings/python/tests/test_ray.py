"""A real local Ray, which listens on every interface: run this under scripts/with-minio."""

import datetime
import json
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import ray
import safetensors.numpy
import tensorwire as tw
from conftest import AS_BYTES, assert_same, noise, ray_environment
from tensorwire.ray import (
    TensorDatasink,
    TensorDatasource,
    read_rows,
    read_tensors,
    to_tensor,
    write_rows,
    write_tensors,
)
from tensorwire.ray._tables import RowDatasource

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE.parents[1]


@pytest.fixture(scope="module", autouse=True)
def local_ray(tmp_path_factory):
    ray_environment(tmp_path_factory)
    ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


def folder_of(count):
    Path("in").mkdir()
    arrays = {f"t{n}": np.full((1 + n % 3, 4), n / 7, "f4") for n in range(count)}
    for name, array in arrays.items():
        tw.save(f"in/{name}.safetensors", {name: array})
    return arrays


def test_200_files_come_out_equal():
    arrays = folder_of(200)
    write_tensors(read_tensors("in"), "out")
    assert tw.diff(tw.load("out"), arrays, all=True) == []


@pytest.mark.filterwarnings("ignore::tensorwire.Notice")
@pytest.mark.parametrize("format", AS_BYTES)
def test_every_format_is_written_and_read(format):
    eye = np.eye(2, dtype=AS_BYTES[format])
    tw.save("in.npz", {"a": eye, "b": eye * 2})
    write_tensors(read_tensors("in.npz").repartition(1), "out", format)
    rows = read_tensors(sorted(Path("out").iterdir()), format=format, input_dtype="f32").take_all()
    assert sorted(row["tensor"].sum() for row in rows) == [2, 4]


def test_zarr_is_read_but_not_written():
    tw.save("in.zarr", {"a": np.eye(4), "b": np.arange(4)}, chunks=[2, 2])
    assert sorted(
        row["tensor"].sum() for row in read_tensors("in.zarr", select="a").take_all()
    ) == [4]
    assert sorted(row["b"] for row in read_rows("in.zarr").take_all()) == [0, 1, 2, 3]
    with pytest.raises(Exception, match="only files"):
        write_tensors(read_tensors("in.zarr"), "out", "zarr")


def test_every_kind_of_tensor_and_label_is_kept():
    tensors = [
        tw.Tensor(noise(ml_dtypes.bfloat16, 2, 3), name="a", dim_names=["H", None]),
        tw.Tensor(noise("c8", 2), name="b", metadata={"k": "v"}),
        tw.Tensor(np.float64(2), name="c"),
        tw.Tensor(["größe", ""], name="d"),
        tw.Tensor(np.zeros((0, 2), "i1"), name="e"),
        tw.Tensor([True, False], name="f"),
    ]
    tw.save("in.fbb", tensors)
    write_tensors(read_tensors("in.fbb"), "out", "flatbuffer")
    back = tw.load("out")
    assert tw.diff(back, tensors, all=True) == [] and back["b"].metadata == {"k": "v"}


@pytest.mark.parametrize("array", [noise(ml_dtypes.bfloat16, 2, 3), noise("c8", 2), np.array(2.0)])
def test_tensors_of_one_kind_are_arrays_and_come_back(array):
    tw.save("in.fbb", {"a": array, "b": array})
    rows = read_tensors("in.fbb").take_all()
    assert [row["tensor"].nbytes for row in rows] == [max(array.nbytes, 4 * array.size)] * 2
    assert_same(to_tensor(rows[0]), array)


def test_a_large_file_is_split_and_its_blocks_are_rays_tensors():
    tw.save("in.safetensors", {f"t{n}": np.full((100, 100), n) for n in range(8)})
    tasks = TensorDatasource(["in.safetensors"]).get_read_tasks(4)
    assert len(tasks) == 4 and sum(task.metadata.num_rows for task in tasks) == 8
    sums = read_tensors("in.safetensors").map_batches(lambda b: {"s": b["tensor"].sum(axis=(1, 2))})
    assert sums.sum("s") == 28 * 10_000


def test_a_damaged_file_is_named():
    folder_of(3)
    os.truncate("in/t1.safetensors", 70)
    with pytest.raises(Exception, match="t1.safetensors"):
        read_tensors("in").take_all()


def test_a_worker_that_dies_leaves_no_partial_or_doubled_output():
    arrays, mark = folder_of(20), Path("has died").absolute()

    class Dying(TensorDatasink):
        def write(self, blocks, ctx):
            def until_death():
                for block in blocks:
                    yield block
                    if not mark.exists():
                        mark.touch()
                        os._exit(1)

            return super().write(until_death(), ctx)

    read_tensors("in").write_datasink(Dying("out", "flatbuffer"))
    assert mark.exists() and all(name.startswith("part-") for name in os.listdir("out"))
    assert tw.diff(tw.load("out"), arrays, all=True) == []


def test_the_example_rounds_a_folder():
    arrays = folder_of(4)
    tw.save("in/mixed.safetensors", {"ids": np.arange(3), "bias": np.ones(2, "f4")})
    runpy.run_path(PACKAGE / "examples" / "round_folder.py")["round_folder"]("in", "out")
    assert_same(tw.load("out")["t3"], arrays["t3"].astype(ml_dtypes.bfloat16))
    assert_same(tw.load("out")["ids"], np.arange(3))
    assert_same(tw.load("out")["bias"], np.ones(2, ml_dtypes.bfloat16))


def test_the_manual_runs():
    shutil.copytree(ROOT / "samples", "samples")
    text = (ROOT / "docs" / "python.md").read_text().split("## Ray Data")[1]
    [block] = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    exec(block, {})


def test_a_map_sees_the_true_values_of_bf16():
    tw.save("in.fbb", {"a": np.array([1.5, -3], ml_dtypes.bfloat16)})
    write_tensors(read_tensors("in.fbb").map(lambda r: r | {"tensor": r["tensor"] * 2}), "out")
    assert_same(tw.load("out")["a"], np.array([3, -6], ml_dtypes.bfloat16))


def test_shards_are_kept_and_a_second_job_says_what_it_wants():
    arrays = folder_of(6)
    dataset = read_tensors("in").repartition(2).materialize()
    write_tensors(dataset, "out", max_shard_size=20)
    assert tw.diff("out", arrays) == []
    with pytest.raises(tw.Error, match="overwrite"):
        write_tensors(dataset, "out")
    write_tensors(dataset, "out", mode="append")
    assert len(tw.load("out")) == 12
    write_tensors(dataset, "out", mode="overwrite")
    assert tw.diff("out", arrays) == []


def test_a_large_array_is_split_into_rows_and_comes_back():
    table = {
        "e": noise("i4", 1000, 2, 3),
        "id": np.arange(1000),
        "text": np.arange(1000).astype(str),
    }
    tw.save("in.parquet", table)
    assert len(RowDatasource(["in.parquet"]).get_read_tasks(4)) >= 4
    write_rows(read_rows("in.parquet"), "out")
    back = tw.load("out").to_numpy()
    assert_same(back["e"][back["id"].argsort()], table["e"])
    assert back["text"].tolist() == [str(row) for row in back["id"]]


def test_rows_keep_their_dtypes_axis_names_and_metadata():
    table = [
        tw.Tensor(noise(ml_dtypes.bfloat16, 500, 4), name="e", dim_names=["N", "D"]),
        tw.Tensor(noise(ml_dtypes.float8_e5m2, 500), name="f8", metadata={"unit": "m"}),
        tw.Tensor(noise("c8", 500), name="complex", dim_names=["N"]),
        tw.Tensor(np.full(500, -8, ml_dtypes.int4), name="int4"),
        tw.Tensor([tw.Media("png", b"\x89")] * 500, name="image"),
        tw.Tensor(np.arange(500), name="id"),
    ]
    tw.save("in.parquet", table, metadata={"by": "test"})
    rows = read_rows("in.parquet")
    for folder, dataset in [("same", rows), ("mapped", rows.map_batches(lambda batch: batch))]:
        write_rows(dataset.sort("id").repartition(1), folder)
        back = tw.load(folder)
        assert tw.diff(back, table, all=True) == []
        assert (back["f8"].metadata, back.metadata) == ({"unit": "m"}, {"by": "test"})


def test_a_files_own_metadata_goes_with_its_tensors():
    tw.save("in.fbb", {"a": np.ones(2)}, metadata={"by": "test", "step": "1"})
    write_tensors(read_tensors("in.fbb"), "out", "flatbuffer-bundle", metadata={"step": "2"})
    assert tw.load("out").metadata == {"by": "test", "step": "2"}


def test_a_mapped_column_keeps_what_still_fits_it():
    ones = tw.Tensor(np.ones((4, 2), ml_dtypes.bfloat16), dim_names=["N", "D"])
    packed = tw.Tensor(np.arange(4), metadata={"scale_factor": "0.1"})
    tw.save("in.fbb", {"same": ones, "some": ones, "packed": packed})

    def change(batch):
        # Only the task with the first row still has values of bf16.
        scale = batch["packed"] * 0.1
        return batch | {"some": batch["some"] * scale[:, None].astype("f4"), "packed": scale}

    write_rows(read_rows("in.fbb").repartition(4).map_batches(change), "out")
    back = tw.load("out")
    assert len(os.listdir("out")) == 4 and back["same"] == ones
    assert (back["some"].dtype, back["some"].dim_names) == ("f32", ["N", "D"])
    assert back["packed"].metadata == {}


def test_rows_whose_axis_names_differ_are_not_one_table():
    for name in "ab":
        tw.save(f"{name}.fbb", tw.Tensor([1], name="x", dim_names=[name]))
    with pytest.raises(tw.Error, match="axes"):
        read_rows(["a.fbb", "b.fbb"])
    with pytest.raises(tw.Error, match="drop_dim_names=True"):
        write_rows(read_rows("a.fbb").union(read_rows("b.fbb")), "out")
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize(
    ("read", "write"), [(read_rows, write_rows), (read_tensors, write_tensors)]
)
def test_each_remedy_is_an_argument(read, write):
    tw.save("in.fbb", tw.Tensor(np.ones(2, ml_dtypes.bfloat16), name="x", dim_names=["N"]))
    options = {}
    for remedy, option in [
        ('cast="f32"', {"cast": "f32"}),
        ("drop_dim_names=True", {"drop_dim_names": True}),
    ]:
        with pytest.raises(Exception, match=f"pass {remedy}"):
            write(read("in.fbb"), "out", "npz", **options)
        options |= option
    write(read("in.fbb"), "out", "npz", **options)
    assert_same(tw.concat(tw.load("out")), np.ones(2, "f4"))


def test_the_remedy_for_a_null_is_an_argument():
    dataset = ray.data.from_arrow(pa.table({"x": [1, None]}))
    with pytest.raises(Exception, match="pass drop_nulls=True"):
        write_rows(dataset, "out", format="npz")
    write_rows(dataset, "out", format="npz", fill_null=7)
    [part] = Path("out").glob("*.npz")
    assert np.load(part)["x"].tolist() == [1, 7]


def test_a_task_reads_only_its_own_parts_of_a_table():
    for year, ids in enumerate([[1, 2], [], [None, None], [3] * 500]):
        Path(f"in/year={year}").mkdir(parents=True)
        pq.write_table(pa.table({"id": ids}), f"in/year={year}/part.parquet")
    tasks = RowDatasource(["in"], fill_null="0").get_read_tasks(100)
    rows = pa.concat_tables(block for task in tasks for block in task()).to_pydict()
    assert rows == {"id": [1, 2, 0, 0] + [3] * 500, "year": [*"0022"] + ["3"] * 500}
    os.remove("in/year=0/part.parquet")
    assert next(iter(tasks[-1]())).num_rows


def test_a_shard_that_changes_after_the_plan_is_an_error():
    tw.save("m.safetensors", {"a": np.zeros(9), "b": np.zeros(9)}, max_shard_size=1)
    first, second = TensorDatasource(["m.safetensors.index.json"]).get_read_tasks(3)
    tw.save("m-00001-of-00002.safetensors", {"a": np.ones(9)})
    assert len(list(second())) == 1
    with pytest.raises(OSError, match="has changed"):
        list(first())


def test_a_selector_need_match_only_some_file():
    folder_of(3)
    assert [row["name"] for row in read_tensors("in", select="t1").take_all()] == ["t1"]
    with pytest.raises(tw.Error, match="absent"):
        read_tensors("in", select="absent")


def test_shards_get_an_index():
    arrays = folder_of(6)
    write_tensors(read_tensors("in").repartition(2), "out", max_shard_size=20)
    places = json.loads(Path("out/model.safetensors.index.json").read_text())["weight_map"]
    for name, array in arrays.items():
        assert_same(safetensors.numpy.load_file(Path("out", places[name]))[name], array)


def test_the_recipes_run_and_so_do_the_last_releases():
    release = (ROOT / "scripts" / "release").read_text().strip()
    show = ["git", "-C", ROOT, "show", f"{release}:docs/recipes.md"]
    text = (ROOT / "docs" / "recipes.md").read_text() + subprocess.check_output(show, text=True)
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    recipes = [block for block in blocks if "import tensorwire" in block and "s3://" not in block]
    assert len(recipes) == 3 + 3
    for recipe in dict.fromkeys(recipes):
        exec(recipe, {})


def test_overwriting_removes_the_rows_of_partitions_and_no_other_table():
    pq.write_to_dataset(pa.table({"id": [1, 2], "day": ["a", "b"]}), "t", partition_cols=["day"])
    rows = ray.data.from_arrow(pa.table({"id": [7]}))
    with pytest.raises(tw.Error, match="day=a.* exists"):
        write_rows(rows, "t")
    write_rows(rows, "t", mode="overwrite")
    assert pq.read_table("t").to_pydict() == {"id": [7]}

    shutil.copytree("t", "lake/raw")
    os.mkdir("t/_delta_log")
    for folder, why in ("lake", "in no partition"), ("t", "Delta"):
        with pytest.raises(tw.Error, match=why):
            write_rows(rows, folder, mode="overwrite")


def test_a_part_of_a_table_does_not_overwrite_the_whole():
    table = pa.table({"id": [1, 2, 3], "day": ["a", "b", "c"]})
    pq.write_to_dataset(table, "t", partition_cols=["day"])
    os.symlink("t", "link")
    for part in [
        read_rows("t/day=a").map_batches(lambda batch: batch).materialize(),
        read_rows(list(Path("link").glob("day=[ab]/*"))),
        ray.data.from_items([{"id": 4}]).union(read_rows("t/day=a")),
        ray.data.read_parquet("t/day=a").map_batches(lambda batch: batch),
    ]:
        with pytest.raises(tw.Error, match="day=[bc].* has not read"):
            write_rows(part, "t", mode="overwrite")

    write_rows(read_rows("t/day=a"), "t/day=a", mode="overwrite")
    write_rows(read_rows("t"), "t", mode="overwrite")
    assert pq.read_table("t").sort_by("id").to_pydict() == table.to_pydict()
    write_rows(read_rows(list(Path("t").glob("*/*"))), "t", mode="overwrite")
    assert pq.read_table("t").sort_by("id").to_pydict() == {"id": [1, 2, 3]}


def test_a_shard_does_not_overwrite_its_checkpoint():
    arrays = {"a": np.ones(9), "b": np.zeros(9)}
    os.makedirs("m/raw")
    tw.save("m/raw/in.npz", arrays)
    for _ in range(2):
        write_tensors(read_tensors("m/raw"), "m", mode="overwrite", max_shard_size=80)
    with pytest.raises(tw.Error, match="has not read"):
        write_tensors(read_tensors(min(Path("m").glob("*.safetensors"))), "m", mode="overwrite")
    write_tensors(read_tensors("m/model.safetensors.index.json"), "m", mode="overwrite")
    assert tw.diff("m", arrays) == []


def events(rows=900):
    vectors = pa.array([[at / 4, 1] for at in range(rows)], pa.list_(pa.float32()))
    at = [datetime.datetime(2024, 1, 1 + at % 28) for at in range(rows)]
    meta = [None if at % 5 == 0 else {"n": at} for at in range(rows)]
    tags = [["a"] * (at % 3) for at in range(rows)]
    return pa.table({"id": range(rows), "embedding": vectors, "at": at, "meta": meta, "tags": tags})


def test_a_large_part_is_converted_by_its_row_groups():
    os.mkdir("in")
    pq.write_table(events(), "in/part-1.parquet", row_group_size=100)
    pq.write_table(events(5), "in/part-2.parquet")
    options, written = {"only": "embedding", "cast": "f16", "slice": "3::2"}, []
    tw.ray.convert("in", "out/", task_bytes=8000, progress=written.append, **options)
    tw.convert("in", "expected/", **options)
    assert len(os.listdir("out")) > 3 and pq.read_table("out").equals(pq.read_table("expected"))
    assert sum(written) == sum(file.stat().st_size for file in Path("out").iterdir())

    before = sorted(os.listdir("out"))
    with pytest.raises(tw.Error, match="overwrite"):
        tw.ray.convert("in", "out/")
    with pytest.raises(tw.Error, match="id") as failure:
        tw.ray.convert("in", "out/", overwrite=True, task_bytes=8000, only="id", cast="u8")
    assert failure.value.kind == "WouldLoseData" and sorted(os.listdir("out")) == before


def test_a_store_from_many_tasks_is_the_one_from_one():
    tw.save("in.npz", {"a": noise("i2", 50, 30, 7), "b": noise("f4", 999), "c": np.zeros(0)})
    tw.convert("in.npz", "expected.zarr", chunks=[4, 16, 7])
    for _ in range(2):
        tw.ray.convert("in.npz", "a.zarr", chunks=[4, 16, 7], task_bytes=3000)
    files = [
        {path.relative_to(store): path.read_bytes() for path in store.rglob("*") if path.is_file()}
        for store in map(Path, ["a.zarr", "expected.zarr"])
    ]
    assert files[0] == files[1]
    with pytest.raises(tw.Error, match="own input"):
        tw.ray.convert("a.zarr", "a.zarr")
    with pytest.warns(tw.Notice, match="names"):
        tw.ray.convert("a.zarr", "b.npy", select="b")
    assert_same(np.load("b.npy"), noise("f4", 999))


def test_rows_keep_their_other_columns_and_their_partitions():
    table = events().append_column("kind", pa.array(["a/b", None, "c d"] * 300))
    pq.write_to_dataset(table, "in", ["kind"])
    rows = read_rows("in")
    assert rows.take_batch(2)["embedding"].shape == (2, 2)
    write_rows(rows, "out", columns="list")
    assert sorted(os.listdir("out")) == sorted(os.listdir("in"))
    back = pq.read_table("out", partitioning=pa.dataset.partitioning(flavor="hive"))
    assert back.sort_by("id").to_pylist() == table.to_pylist()
    write_rows(rows, "flat", partition_by=[], columns="list")
    assert pq.read_table("flat").sort_by("id").to_pylist() == table.to_pylist()


def test_a_column_with_nulls_in_some_parts_is_written_alike_in_all():
    os.mkdir("in")
    parts = [[[1.0, 2.0]] * 200, [[3.0, 4.0], None] * 100]
    for number, vectors in enumerate(parts):
        pq.write_table(
            pa.table({"id": range(number * 200, number * 200 + 200), "e": vectors}),
            f"in/{number}.parquet",
        )
    write_rows(read_rows("in"), "out")
    assert pq.read_table("out").sort_by("id")["e"].to_pylist() == parts[0] + parts[1]


def test_parts_have_one_type_or_are_refused():
    tokens = [[1], [2, 3], [5, 6, 7], [4]]
    pq.write_table(pa.table({"id": range(4), "tokens": tokens, "n": [1, None, 3, 4]}), "a.parquet")
    rows = read_rows("a.parquet").repartition(4)
    write_rows(rows.drop_columns(["n"]).map_batches(lambda batch: batch), "out")
    assert pq.read_table("out").sort_by("id")["tokens"].to_pylist() == tokens
    with pytest.raises(tw.Error, match="batch_format"):
        write_rows(rows.map_batches(lambda batch: batch), "drifted")


def test_bf16_with_a_null_is_not_taken_for_its_bytes():
    pq.write_table(pa.table({"v": [1.5, None]}), "a.parquet")
    tw.convert("a.parquet", "b.parquet", cast="bf16")
    with pytest.raises(Exception, match="drop_nulls"):
        read_rows("b.parquet").take_all()
    assert read_rows("b.parquet", fill_null=0).take_all() == [{"v": 1.5}, {"v": 0}]
