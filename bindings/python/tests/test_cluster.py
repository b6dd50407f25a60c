"""Two Ray nodes that have only a bucket in common."""

import datetime
import json
import os
import re
import subprocess
from pathlib import Path

import boto3
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
import tensorwire as tw
from conftest import assert_same, noise, ray_environment
from ray.cluster_utils import Cluster
from tensorwire.ray import (
    TensorDatasink,
    _convert,
    read_rows,
    read_tensors,
    write_rows,
    write_tensors,
)

ROOT = Path(__file__).resolve().parents[3]
WEIGHTS = {f"t{n}": np.full((1200, 1000), n, "f4") for n in range(12)}


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    ray_environment(tmp_path_factory)
    nodes, node = Cluster(), {"num_cpus": 1, "object_store_memory": 500 << 20}
    node["node_ip_address"] = "127.0.0.1"
    nodes.add_node(**node, include_dashboard=False)
    nodes.add_node(**node)
    ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()
    nodes.shutdown()


def contents(folder):
    """The names of a folder's objects, and its unfinished uploads."""
    client, prefix = boto3.client("s3"), folder.removeprefix("s3://one/") + "/"
    objects = client.list_objects_v2(Bucket="one", Prefix=prefix).get("Contents", [])
    uploads = client.list_multipart_uploads(Bucket="one").get("Uploads", [])
    names = [one["Key"].removeprefix(prefix) for one in objects]
    return names, [one for one in uploads if one["Key"].startswith(prefix)]


def test_a_killed_worker_leaves_nothing_partial_or_doubled(bucket):
    tw.save(f"{bucket}/in/m.safetensors", WEIGHTS, max_shard_size="10MB")

    class Dying(TensorDatasink):
        """Each node's first worker dies: one in the middle of its upload, and one after it."""

        def write(self, blocks, ctx):
            mark = f"{bucket}/deaths/{ray.get_runtime_context().get_node_id()}.npy"
            prefix = f"{bucket}/deaths/".removeprefix("s3://one/")
            found = boto3.client("s3").list_objects_v2(Bucket="one", Prefix=prefix)
            deaths = [f"s3://one/{one['Key']}" for one in found.get("Contents", [])]

            def die():
                if mark not in deaths:
                    tw.save(mark, np.zeros(1))
                    os.kill(os.getpid(), 9)

            def until_death():
                yield from blocks
                if not deaths:
                    die()

            staged = super().write(until_death(), ctx)
            die()
            return staged

    sink = Dying(f"{bucket}/out", "flatbuffer")
    read_tensors(f"{bucket}/in").write_datasink(sink, ray_remote_args={"max_retries": 5})
    names, uploads = contents(f"{bucket}/out")
    assert len(contents(f"{bucket}/deaths")[0]) == 2
    assert all(name.startswith("part-") for name in names) and not uploads
    assert tw.diff(f"{bucket}/out", WEIGHTS, all=True) == [] and os.listdir() == []


def test_a_job_that_fails_leaves_the_folder_as_it_was(bucket):
    tw.save(f"{bucket}/in.safetensors", WEIGHTS)
    tw.save(f"{bucket}/out/old.safetensors", {"old": np.eye(2)})

    class Failing(TensorDatasink):
        def write(self, blocks, ctx):
            staged = super().write(blocks, ctx)
            return staged if ctx.task_idx != 1 else 1 / 0

    sink = Failing(f"{bucket}/out", "safetensors", mode="overwrite")
    with pytest.raises(Exception, match="division"):
        read_tensors(f"{bucket}/in.safetensors").write_datasink(sink, concurrency=1)
    assert contents(f"{bucket}/out") == (["old.safetensors"], [])


def test_a_checkpoint_replaces_the_last_and_gets_its_index(bucket):
    tw.save(f"{bucket}/in.safetensors", WEIGHTS)
    tw.save(f"{bucket}/out/model.safetensors", {"old": np.eye(2), "older": 1}, max_shard_size=1)
    dataset = read_tensors(f"{bucket}/in.safetensors").repartition(2)
    write_tensors(dataset, f"{bucket}/out", mode="overwrite", max_shard_size="10MB")
    key = f"{bucket}/out/model.safetensors.index.json".removeprefix("s3://one/")
    places = json.load(boto3.client("s3").get_object(Bucket="one", Key=key)["Body"])["weight_map"]
    assert contents(f"{bucket}/out") == (sorted({*places.values(), key.split("/")[-1]}), [])
    assert tw.diff(f"{bucket}/out", WEIGHTS, all=True) == []


def test_rows_go_from_bucket_to_bucket(bucket):
    table = {"id": np.arange(4000), "e": noise("i4", 4000, 64)}
    for part in range(4):
        rows = {name: column[part * 1000 :][:1000] for name, column in table.items()}
        tw.save(f"{bucket}/in/{part}.parquet", rows)
    write_rows(read_rows(f"{bucket}/in"), f"{bucket}/out")
    back = tw.load(f"{bucket}/out").to_numpy()
    assert_same(back["e"][back["id"].argsort()], table["e"])


def test_the_recipe_takes_a_partitioned_table_from_bucket_to_bucket(bucket, monkeypatch):
    vectors = pa.array([None if at % 9 == 0 else [at / 7] * 8 for at in range(600)])
    days = [datetime.date(2024, 1, 1 + at % 28) for at in range(600)]
    table = pa.table({"year": np.arange(600) // 100, "embedding": vectors, "day": days})
    pq.write_to_dataset(table, "events", ["year"], basename_template="part-{i}.parquet")
    tw.convert("events", f"{bucket}/events/")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
    [recipe] = [block for block in blocks if "ray.convert" in block]
    client = boto3.client("s3")
    prefix = bucket.removeprefix("s3://one/")

    def dying(shared, task):
        """Each node's first worker dies after it has uploaded its files."""
        # A worker imports the module anew, and so has the real function.
        from tensorwire.ray._convert import run

        done, mark = run(shared, task), f"deaths/{ray.get_runtime_context().get_node_id()}.npy"
        if not boto3.client("s3").list_objects_v2(Bucket="one", Prefix=f"{prefix}/{mark}")[
            "KeyCount"
        ]:
            tw.save(f"{bucket}/{mark}", np.zeros(1))
            os.kill(os.getpid(), 9)
        return done

    monkeypatch.setattr(_convert, "run", dying)
    exec(re.sub("s3://(one|two)", bucket, recipe), {})
    assert len(contents(f"{bucket}/deaths")[0]) == 2

    options = "--only embedding --cast f16 --round".split()
    command = [ROOT / "target/debug/tensorwire", "convert", f"{bucket}/events", *options]
    subprocess.run([*command, "-o", "expected/"], check=True)
    names, uploads = contents(f"{bucket}/half-events")
    assert names == [f"year={year}/part-0.parquet" for year in range(6)] and not uploads
    for name in names:
        stored = client.get_object(Bucket="one", Key=f"{prefix}/half-events/{name}")["Body"].read()
        assert stored == Path("expected", name).read_bytes()


def test_tasks_write_the_shards_of_a_checkpoint_and_of_a_store(bucket):
    tw.save(f"{bucket}/in/model.safetensors", WEIGHTS, max_shard_size="10MB")
    tw.save(f"{bucket}/one/model.safetensors", {"old": np.eye(2), "older": 1}, max_shard_size=1)
    outputs = {
        "folder/": {},
        "one/model.safetensors": {"max_shard_size": "20MB"},
        "a.zarr": {"chunks": [100, -1], "shards": [400, -1]},
    }
    for output, options in outputs.items():
        tw.ray.convert(f"{bucket}/in", f"{bucket}/{output}", cast="f16", **options)
        result = f"{bucket}/{output.split('/')[0]}"
        assert tw.diff(result, WEIGHTS, atol=0, all=True) == []
        names, uploads = contents(result)
        assert not uploads and not any("unfinished" in name for name in names)


def test_one_file_does_not_overwrite_its_table(bucket):
    for name in "ab":
        tw.save(f"{bucket}/t/{name}.parquet", {"id": np.arange(3)}, rows="first-axis")
    with pytest.raises(tw.Error, match="b.parquet, which the Dataset has not read"):
        write_rows(read_rows(f"{bucket}/t/a.parquet"), f"{bucket}/t/", mode="overwrite")
