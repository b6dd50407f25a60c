"""Builds programs in other languages, in the current folder."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, tensorwire

FLATBUFFERS = ROOT / "target" / "flatbuffers"
REQUEST = ROOT / "examples" / "request" / "request.fbs"
STRICT_C = ["-Wall", "-Wextra", "-Wconversion", "-Wpedantic", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def flatc(*arguments):
    run(FLATBUFFERS / "bin" / "flatc", *arguments)


def beside_the_helper(source, language, *options):
    shutil.copy(source, ".")
    tensorwire("schema", "--lang", language, "-o", ".")
    flatc(f"--{language}", "--gen-all", *options, "-I", ".", REQUEST)


def cpp(stem):
    beside_the_helper(f"{stem}.cpp", "cpp")
    options = ["-std=c++17", *STRICT_C, *SANITIZED, "-isystem", FLATBUFFERS / "include"]
    run("c++", *options, f"{stem.name}.cpp", "-o", stem.name)
    return [f"./{stem.name}"]


def python(stem):
    beside_the_helper(f"{stem}.py", "python", "--gen-onefile")
    # A folder of that name would hide our Python package.
    assert not Path("tensorwire/__init__.py").exists()
    return ["python", f"{stem.name}.py"]


def java(stem):
    runtime = os.environ.get("FLATBUFFERS_JAVA") or pytest.skip(
        "FLATBUFFERS_JAVA doesn't name the jar or the source folder of FlatBuffers' Java runtime"
    )
    beside_the_helper(f"{stem}.java", "java")
    run(
        "javac", "-cp", f".:{runtime}", "-d", "classes", "TensorwireTable.java", f"{stem.name}.java"
    )
    return ["java", "-cp", f"classes:{runtime}", stem.name.title()]


def typescript(stem):
    beside_the_helper(f"{stem}.ts", "ts")
    modules = Path(os.environ["NODE_PATH"])
    Path("node_modules").symlink_to(modules)
    options = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node"]
    run(modules / ".bin" / "tsc", *options, f"{stem.name}.ts")
    return ["node", f"{stem.name}.js"]
