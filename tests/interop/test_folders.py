"""A folder goes to a folder: a table, a saved dataset, a model, or loose files."""

import json
import os
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy as st
from conftest import convert, recipe, tensorwire
from table_files import ROWS, assert_equal, halved, mixed, parts, read, refused


def partitioned(folder="events"):
    table = mixed().append_column("year", pa.array([2023 + at // 120 for at in range(ROWS)]))
    pq.write_to_dataset(
        table, folder, ["year"], basename_template="part-{i}.parquet", use_threads=False
    )
    return pq.read_table(folder)


def files_of(folder):
    return sorted(
        str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()
    )


def test_the_recipe_for_one_column_of_a_partitioned_table():
    table = partitioned()
    recipe("-o half-events/")
    assert files_of("half-events") == files_of("events")
    assert_equal(pq.read_table("half-events"), halved(table))


def test_a_slice_of_a_folder_counts_the_rows_of_the_whole_table():
    table = partitioned()
    convert("events", "out/", "--slice", "100:250:3")
    assert pq.read_table("out").to_pylist() == table.to_pylist()[100:250:3]
    for options, why in [
        (["--slice", "::-1"], "reversed"),
        (["--slice", ":9", "--select", "id", "--to", "npy"], "must go to a table"),
        (["--exclude", "year"], "names of folders"),
        (["--only", "nowhere", "--cast", "f16"], "matches"),
        (["--concat"], "name a file"),
    ]:
        assert why in tensorwire("convert", "events", "-o", "other/", *options, status=1)
    assert "part of this table" in tensorwire("convert", "events", "-o", "events/half/", status=1)
    assert not os.path.exists("other")


def test_a_folder_is_replaced_only_when_asked_and_only_if_it_is_such_an_output():
    table = partitioned()
    os.mkdir("out")
    convert("events", "out/")
    assert "--overwrite" in tensorwire("convert", "events", "-o", "out/", status=1)
    tensorwire(
        "convert", "events", "-o", "out/", "--overwrite", "--only", "id", "--cast", "i8", status=1
    )
    assert (
        files_of("out") == files_of("events")
        and pq.read_table("out").to_pylist() == table.to_pylist()
    )

    os.rename("out/year=2023", "out/year=1999")
    for name in "notes.txt", "_backup.parquet", ".keep.parquet":
        Path("out", name).write_text("mine")
        assert name in tensorwire("convert", "events", "-o", "out/", "--overwrite", status=1)
        Path("out", name).unlink()
    convert("events", "out/", "--overwrite")
    assert files_of("out") == files_of("events")
    convert("out", "out/", "--overwrite", "--only", "embedding", "--cast", "f16")
    assert_equal(pq.read_table("out"), halved(table))
    assert "holds the input" in tensorwire(
        "convert", "out/year=2023", "-o", "out/", "--overwrite", status=1
    )


def test_a_saved_dataset_loads_with_its_new_dtype():
    features = datasets.Features(
        {
            "x": datasets.List(datasets.Value("float64")),
            "label": datasets.ClassLabel(names=["no", "yes"]),
        }
    )
    datasets.Dataset.from_dict({"x": [[0.5], [1, 2]], "label": [0, 1]}, features).save_to_disk(
        "in", num_shards=2
    )
    convert("in", "out/", "--cast-floats", "f32", "--rename", "label=answer")
    result = datasets.load_from_disk("out")
    assert result.features == {
        "x": datasets.List(datasets.Value("float32")),
        "answer": features["label"],
    }
    assert result[:] == {"x": [[0.5], [1, 2]], "answer": [0, 1]}


def test_a_models_folder_keeps_its_shards_and_its_other_files():
    weights = {name: np.full((2, 2), at, "f4") for at, name in enumerate(["h.q", "h.k", "norm"])}
    os.makedirs("in/pooling")
    st.save_file(weights, "whole.safetensors")
    convert("whole.safetensors", "in/model.safetensors", "--max-shard-size", "16")
    st.save_file({"w": weights["norm"]}, "in/pooling/model.safetensors")
    others = {
        "config.json": '{"most": Infinity, "text": {"dtype": "float32"}}',
        "pooling/config.json": "{}",
        "tokenizer.model": "?",
    }
    for name, text in (others | {".secret": "", "optimizer.pt": ""}).items():
        Path("in", name).write_text(text)

    said = tensorwire("convert", "in", "-o", "out/", "--cast-floats", "f16", "--except", "norm")
    assert "optimizer.pt" in said and "config.json" in said
    assert set(files_of("in")) - set(files_of("out")) == {".secret", "optimizer.pt"}
    assert all(Path("out", name).read_text() == text for name, text in others.items())
    assert (
        json.loads(Path("out/model.safetensors.index.json").read_text())["metadata"]["total_size"]
        == 32
    )
    assert st.load_file("out/pooling/model.safetensors")["w"].dtype == "f2"

    convert("in", "fused/", "--fuse", "qk=q,k", "--to", "pytorch")
    assert "pytorch_model-00002-of-00002.bin" in files_of("fused")
    convert("fused", "back/", "--split", "qk=q,k", "--to", "safetensors", "--max-shard-size", "1GB")
    tensorwire("diff", "back/model.safetensors", "whole.safetensors")

    os.symlink(os.path.abspath("whole.safetensors"), "in/vocab.txt")
    assert "--follow-links" in tensorwire("convert", "in", "-o", "linked/", status=1)


def test_loose_files_go_to_their_own_names():
    os.mkdir("in")
    for name in "ab":
        np.save(f"in/{name}.npy", np.arange(3))
    convert("in", "new/deep/", "--to", "arrow-tensor", "--cast", "u8")
    assert [Path(name).stem for name in files_of("new/deep")] == ["a", "b"]
    assert "both become" in tensorwire("convert", "in/a.npy", "in", "-o", "out/", status=1)


def test_parts_that_would_disagree_with_their_table_are_refused():
    first = {"id": [1], "v": [1.5], "s": ["a"], "e": [[1.0, 2.0]]}
    no_list = pa.array([None], pa.list_(pa.float64()))
    parts(
        "in",
        k_is_1=first,
        k_is_2={"v": [None], "id": [2], "s": pa.array([None], pa.string()), "e": no_list},
    )
    for options in "--select 0", "--fill-null 0 --except e", "--columns tensor":
        assert "by itself" in refused("in", "-o", "out/", *options.split())
    assert "among the parts" in refused("in", "-o", "out/", "--only", "id", "--reshape", "1,-1")
    assert "all the columns" in refused("in", "-o", "in/", "--overwrite", "--select", "k")
    assert '"k" already' in refused("in", "-o", "out/", "--rename", "id=k")
    os.rename("in/k=2", "in/k=__HIVE_DEFAULT_PARTITION__")
    assert "nulls of" in refused("in", "-o", "out/", "--drop-nulls")
    assert not os.path.exists("out")
    convert("in", "selected/", "--drop-nulls", "--select", "id")
    convert("in", "excepted/", "--drop-nulls", "--except", "k")
    convert("in", "out/", "--drop-nulls", "--only", "s")
    assert read("out/k=1/part.parquet").to_pydict() == first


def test_a_saved_dataset_gets_no_stale_fingerprint_or_format():
    rows = datasets.Dataset.from_dict({"x": [1, 2, 3, 4]})
    rows.with_format("numpy", columns=["x"]).save_to_disk("in")
    convert("in", "first/", "--slice", ":2")
    convert("in", "last/", "--slice", "2:", "--rename", "x=y")
    convert("in", "cast/", "--only", "x", "--cast", "i8")
    assert json.loads(Path("cast/state.json").read_text())["_format_columns"] == ["x"]
    loaded = [datasets.load_from_disk(folder) for folder in ["in", "first", "last"]]
    assert len({one._fingerprint for one in loaded}) == 3
    assert loaded[2][:]["y"].tolist() == [3, 4]
