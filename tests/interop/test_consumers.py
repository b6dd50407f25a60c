"""Bundles against flatc, the helpers of `tensorwire schema`, and examples/consumers/."""

import json
import random
import runpy
from pathlib import Path

import flatbuffers
import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
from conftest import (
    ROOT,
    assert_same,
    convert,
    message,
    noise,
    read_message,
    run_example,
    tensorwire,
)
from languages import cpp, flatc, java, python, run, typescript

BUNDLES = sorted(ROOT.glob("tests/frozen/*/*.fbb"))
REWRITE = ROOT / "tests" / "interop" / "helpers" / "rewrite"
# Only the helpers refuse these: they have no option to raise a limit.
LIMITS = ("pass 2 GiB", "passes 2^53")


def as_we_write_it(path):
    """None if the command refuses the bundle."""
    Path("ours.fbb").unlink(missing_ok=True)
    limit = ["--max-expansion-bytes", "1MiB"]
    tensorwire(
        "convert", path, "--from", "flatbuffer-bundle", "-o", "ours.fbb", *limit, status=None
    )
    return Path("ours.fbb").read_bytes() if Path("ours.fbb").exists() else None


def from_json(name, **fields):
    """A bundle of one table, which flatc writes as it is told."""
    table = {"type_type": "Int", "type": {"bitWidth": 16}, "cells": list(range(24))}
    table |= {"data": {"offset": 0, "length": 24}, **fields}
    table["shape"] = [{"size": size} for size in fields.get("shape", [3, 4])]
    table["strides"] = [{"bytes": stride} for stride in fields.get("strides", [])]
    Path(f"{name}.json").write_text(json.dumps({"tensors": [table]}))
    flatc("--binary", ROOT / "schema" / "bundle.fbs", f"{name}.json")
    return Path(f"{name}.fbb")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Good and damaged bundles, each with what the command makes of it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("bundles"))
        narrow = {"type_type": "FixedSizeBinary", "type": {"byteWidth": 1}, "shape": [24]}
        good = [
            *BUNDLES,
            from_json("columns", strides=[2, 6]),
            from_json("gaps", shape=[2, 2], strides=[12, 5], data={"offset": 1, "length": 23}),
            from_json("broadcast", shape=[5, 1, 4], strides=[0, 99, 2]),
            from_json("bools", type_type="Bool", type={}, shape=[24]),
            from_json("stray-bits", **narrow, extension={"dtype": "int2"}),
            from_json("empty", shape=[0, 3], data={"offset": 0, "length": 0}),
            from_json("scalar", shape=[], data={"offset": 2, "length": 2}),
        ]
        bad = [
            from_json("short", shape=[4, 4]),
            from_json("long", shape=[2, 4]),
            from_json("backward", strides=[-2, 6]),
            from_json("far", strides=[2**62, 2**62]),
            from_json("few-strides", strides=[2]),
            from_json("overflow", shape=[2**62, 2**62, 0]),
            from_json("outside", data={"offset": 2**63 - 1, "length": 24}),
            from_json("opaque", **narrow),
            from_json("misfit", extension={"dtype": "bf16"}),
            from_json("unknown", extension={"dtype": "constructor"}),
        ]
        seeded, files = random.Random(24), [path.read_bytes() for path in good + bad]
        for _ in range(700):
            data = bytearray(seeded.choice(files[: len(good)]))
            at = seeded.randrange(len(data))
            data[at] = seeded.choice([0, 1, 4, 0x80, 0xFF, data[at] ^ 1, data[at] ^ 8])
            files.append(bytes(data[:at] if seeded.random() < 0.05 else data))
        ours = []
        for data in files:
            Path("case").write_bytes(data)
            ours.append(as_we_write_it("case"))
    assert all(ours[: len(good)]) and not any(ours[len(good) : len(good + bad)])
    return list(zip(files, ours, strict=True))


@pytest.mark.parametrize("build", [cpp, python, typescript])
def test_a_helper_agrees_with_the_library_on_good_and_damaged_tables(build, cases):
    rewrite = build(REWRITE)
    paths = [Path(f"{index}.fbb") for index in range(len(cases))]
    for path, (data, _) in zip(paths, cases, strict=True):
        path.write_bytes(data)
    refusals = dict(line.split(" ", 1) for line in run(*rewrite, *paths).splitlines())
    for path, (_, ours) in zip(paths, cases, strict=True):
        if refusal := refusals.get(path.name):
            assert ours is None or refusal.endswith(LIMITS), (path, refusal)
        else:
            assert ours and as_we_write_it(f"{path}.out") == ours, path

    printed = run(*rewrite)
    assert printed.startswith("6 é\n") and (build is python or "dtype i16, not f32" in printed)
    assert "taken as" not in printed
    made = Path(convert("made.fbb", "made.jsonl")).read_text().splitlines()
    labels = {"name": "matrix", "dim_names": ["row", None], "metadata": {"unit": "m"}}
    assert list(map(json.loads, made)) == [
        {"dtype": "i16", "shape": [3, 2], "data": [[1, 4], [2, 5], [3, 6]], **labels},
        {"dtype": "string", "shape": [3], "data": ["a", "", "é"]},
    ]
    cells = Path("made.fbb").read_bytes().index(np.int16([1, 4, 2, 5, 3, 6]).tobytes())
    assert cells % (16 if build is cpp else 64) == 0


def as_text(path, format):
    return tensorwire("convert", path, "--from", format, "--to", "json", "-o", "-")


@pytest.mark.parametrize("build", [cpp, python, typescript, java])
def test_a_helper_reads_and_writes_frames(build):
    rewrite, formats = build(REWRITE), ["flatbuffer", "arrow-tensor"]
    inputs = {
        convert(bundle, f"{index}-{format}.frames", "--to", format): format
        for index, bundle in enumerate(BUNDLES)
        for format in formats
    }
    columns = noise("i2", 3, 5).T
    whole = message(columns, ["x", "y"])
    Path("pyarrow.frames").write_bytes(whole)
    cuts = [Path(f"cut-{size}.frames") for size in range(1, len(whole) - 8, 7)]
    for index, cut in enumerate(cuts):
        cut.write_bytes(whole[: 1 + 7 * index])
    printed = run(*rewrite, *inputs, "pyarrow.frames", *cuts)
    assert [Path(line.split()[0]) for line in printed.splitlines()] == cuts
    for path, source in inputs.items():
        for format in formats:
            assert as_text(f"{path}.{format}", format) == as_text(path, source)
    back = read_message(Path("pyarrow.frames.arrow-tensor").read_bytes())
    assert_same(back.to_numpy(), columns)
    assert back.dim_names == ["x", "y"]


def test_the_python_helper_reads_a_tensor_in_a_union():
    tensorwire("schema", "--lang", "python", "-o", ".")
    Path("app.fbs").write_text(
        'include "tensor.fbs"; union Any { tensorwire.Tensor } table Root { value: Any; }'
    )
    flatc("--python", "--gen-all", "--gen-onefile", "app.fbs")
    helper, generated = map(runpy.run_path, ["tensorwire_table.py", "app_generated.py"])
    builder = flatbuffers.Builder()
    tensor = helper["add"](builder, helper["View"].of([1.5, 2]))
    generated["RootStart"](builder)
    generated["RootAddValueType"](builder, 1)
    generated["RootAddValue"](builder, tensor)
    builder.Finish(generated["RootEnd"](builder))
    value = generated["Root"].GetRootAs(builder.Output()).Value()
    assert helper["read"](value).numpy().tolist() == [1.5, 2]


def test_the_python_helper_takes_lists_exactly_or_not_at_all():
    helper = runpy.run_path(ROOT / "schema" / "helpers" / "tensorwire_table.py")
    for exact in [[["a\0", ""]], [b"a\0"], "a\0", [2**53, 0.5], [2**64 - 1], [True, False]]:
        assert helper["View"].of(exact).numpy().tolist() == exact
    for inexact in [
        ["a", 1],
        ["a", b"b"],
        [2**53 + 1, 0.5],
        [(np.int64(2**53 + 1),), (0.5,)],
        [2**63 + 1, -1],
        [np.ones(1, ml_dtypes.float8_e4m3fn), np.int8([101])],
        [np.ma.array([1, 2], mask=[0, 1])],
        pa.array([1, None]),
    ]:
        with pytest.raises(helper["TableError"]):
            helper["View"].of(inexact)


@pytest.mark.parametrize("build", [cpp, python, typescript])
def test_each_example_passes_tensors_through_its_own_table(build):
    columns = np.asfortranarray(np.arange(6, dtype="f4").reshape(2, 3))
    np.savez("in.npz", ids=np.arange(3), matrix=columns, bias=np.float32([-0.25]))
    consumer = build(ROOT / "examples" / "consumers" / "consumer")
    printed = run(*consumer, convert("in.npz", "in.fbb"), "out.fbb")
    assert printed == "ids i64 3:\nmatrix f32 2 3: 0 1 2 3 4 5\nbias f32 1: -0.25\n"
    assert as_we_write_it("out.fbb") == Path("in.fbb").read_bytes()


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: path.stem)
def test_a_bundle_comes_back_from_the_json_of_flatc(bundle):
    tensorwire("schema", "-o", "schemas")
    flatc("--json", "--strict-json", "schemas/bundle.fbs", "--", convert(bundle, "ours.fbb"))
    flatc("--binary", "-o", "theirs", "schemas/bundle.fbs", "ours.json")
    theirs = Path(convert("theirs/ours.fbb", "a.jsonl")).read_text()
    assert theirs == Path(convert(bundle, "b.jsonl")).read_text()


def test_the_example_with_a_schema_of_its_own():
    assert run_example("request") == "request 7: [1, 2, 3, 4, 5, 6]\n"


def test_the_example_of_two_processes():
    assert run_example("shared_memory").endswith(" bytes: [1.5, 1.5, 1.5, 1.5, 1.5, 1.5]\n")
