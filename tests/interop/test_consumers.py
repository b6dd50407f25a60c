"""Bundles against flatc, and against the programs of examples/consumers/."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, convert, run_example, tensorwire

FLATBUFFERS = ROOT / "target" / "flatbuffers"
CONSUMERS = ROOT / "examples" / "consumers"


def run(*command):
    return subprocess.check_output(command, text=True)


def flatc(*arguments):
    run(FLATBUFFERS / "bin" / "flatc", *arguments)


@pytest.fixture(autouse=True)
def beside_the_schemas(in_temporary_folder):
    tensorwire("schema", "-o", "schemas")
    shutil.copytree(CONSUMERS, ".", dirs_exist_ok=True)


def cpp():
    flatc("--cpp", "--gen-all", "schemas/bundle.fbs")
    includes = ["-I.", "-isystem", FLATBUFFERS / "include"]
    run("c++", "-std=c++17", "-Wall", "-Werror", *includes, "consumer.cpp", "-o", "consumer")
    return ["./consumer"]


def python():
    flatc("--python", "schemas/tensor.fbs", "schemas/bundle.fbs")
    return ["python", "consumer.py"]


def typescript():
    flatc("--ts", "--gen-all", "schemas/bundle.fbs")
    modules = Path(os.environ["NODE_PATH"])
    Path("node_modules").symlink_to(modules)
    options = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
    run(modules / ".bin" / "tsc", *options, "consumer.ts")
    return ["node", "consumer.js"]


@pytest.mark.parametrize("build", [cpp, python, typescript])
def test_each_reads_our_bundle_and_writes_one_for_us(build):
    columns = np.asfortranarray(np.arange(6, dtype="f4").reshape(2, 3))
    np.savez("in.npz", ids=np.arange(3), matrix=columns, bias=np.float32([-0.25]))
    printed = run(*build(), convert("in.npz", "in.fbb"), "out.fbb")
    assert printed == "matrix 2 3: 0 1 2 3 4 5\nbias 1: -0.25\n"
    assert json.loads(Path(convert("out.fbb", "out.json")).read_text()) == {
        "name": "halves",
        "dtype": "f32",
        "shape": [2, 3],
        "dim_names": ["row", None],
        "data": [[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]],
    }


@pytest.mark.parametrize("bundle", sorted(ROOT.glob("tests/frozen/*/*.fbb")), ids=lambda p: p.stem)
def test_a_bundle_comes_back_from_the_json_of_flatc(bundle):
    flatc("--json", "--strict-json", "schemas/bundle.fbs", "--", convert(bundle, "ours.fbb"))
    flatc("--binary", "-o", "theirs", "schemas/bundle.fbs", "ours.json")
    theirs = Path(convert("theirs/ours.fbb", "a.jsonl")).read_text()
    assert theirs == Path(convert(bundle, "b.jsonl")).read_text()


def test_the_example_with_a_schema_of_its_own():
    assert run_example("request") == "request 7: [1, 2, 3, 4, 5, 6]\n"
