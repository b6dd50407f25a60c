"""The installed C library: its examples, its interface, numpy's DLPack and pyarrow's C data."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from conftest import ROOT, assert_same, convert, noise, tensorwire
from languages import SANITIZED, STRICT_C, cpp, python, run, typescript

C = ROOT / "bindings" / "c"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run(C / "install", folder, "--locked")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PKG_CONFIG_PATH", str(folder / "lib" / "pkgconfig"))
        patch.setenv("LD_LIBRARY_PATH", str(folder / "lib"))
        patch.setenv("PATH", f"{ROOT / 'target/languages/bin'}{os.pathsep}{os.environ['PATH']}")
        yield folder
    shutil.rmtree(folder)


def compiled(compiler, source, *options):
    flags = run("pkg-config", "--cflags", "--libs", "tensorwire").split()
    run(compiler, *options, *STRICT_C, *SANITIZED, source, *flags, "-o", "program")
    return [Path("program").absolute()]


def with_pkg_config(prefix):
    return compiled("cc", "relay.c", "-std=c99")


def with_cmake(prefix):
    flags = " ".join(STRICT_C + SANITIZED)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={flags}")
    run("cmake", "--build", "build")
    return ["build/relay"]


def go(prefix):
    settings = {"CGO_ENABLED": "1", "CC": "cc", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    assert run("gofmt", "-l", "go") == ""
    for command in [["vet"], ["build", "-o", "../relay-go"]]:
        run("go", *command, "relay.go", cwd="go", env=os.environ | settings)
    return ["./relay-go"]


def java(prefix):
    run("javac", "-Xlint:all", "-Werror", "Relay.java")
    return ["java", "--enable-native-access=ALL-UNNAMED", "Relay"]


@pytest.mark.parametrize("build", [with_pkg_config, with_cmake, go, java])
def test_each_example_builds_outside_the_checkout(prefix, build):
    shutil.copytree(C / "examples", ".", dirs_exist_ok=True)
    relay = build(prefix)
    columns = np.asfortranarray(np.arange(6, dtype="f4").reshape(2, 3))
    np.savez("in.npz", ids=np.arange(3), matrix=columns, bias=np.float32([-0.25]))
    printed = run(*relay, "in.npz", "out.parquet")
    assert printed == "ids i64 3:\nmatrix f32 2 3: 0 1 2 3 4 5\nbias f32 1: -0.25\n"
    tensorwire("diff", "in.npz", "out.parquet")
    failed = subprocess.run([*relay, "absent.npz", "out.npy"], capture_output=True, text=True)
    assert failed.returncode == 1 and failed.stderr.startswith("error: absent.npz: ")


def test_the_interface_under_the_sanitizers(prefix):
    program = compiled("c++", C / "tests" / "api.cpp", "-std=c++17")
    assert run(*program).strip() == run("pkg-config", "--modversion", "tensorwire").strip()


def test_the_manuals_programs_run(prefix):
    shutil.copytree(ROOT / "samples", "samples")
    manual = (ROOT / "docs" / "c.md").read_text()
    blocks = re.findall(r"^```(c|cpp)\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    assert len(blocks) == 2
    for language, source in blocks:
        Path(f"main.{language}").write_text(source)
        assert run(*compiled("cc" if language == "c" else "c++", f"main.{language}"))


def test_one_tensor_goes_through_every_language_bit_for_bit(prefix):
    shutil.copytree(C / "examples", ".", dirs_exist_ok=True)
    values = noise("f4", 4, 5, 6).copy()
    values.view("u4")[0, 0, :4] = [0x7FA00001, 0xFFC12345, 0x80000000, 1]
    np.savez("in.npz", **{"größe": np.asfortranarray(values)})
    first = convert("in.npz", "0.fbb", "--dim-names", "N,,W", "--metadata", "unit=µm")
    consumer = ROOT / "examples" / "consumers" / "consumer"
    programs = [cpp(consumer), python(consumer), typescript(consumer), go(prefix), java(prefix)]
    files = [first, "1.fbb", "2.fbb", "3.fbb", "4.parquet", "5.arrow"]
    for program, source, target in zip(programs, files, files[1:], strict=False):
        run(*program, source, target, errors="replace")
    assert Path(convert(files[-1], "last.fbb")).read_bytes() == Path(first).read_bytes()
    assert_same(np.load(convert(files[-1], "last.npz", "--drop-dim-names"))["größe"], values)


@pytest.fixture
def call(prefix):
    library = ctypes.CDLL(prefix / "lib" / "libtensorwire_c.so")

    def call(name, *arguments, makes=True):
        function, out = getattr(library, name), ctypes.c_void_p()
        function.restype = ctypes.c_void_p
        if error := function(*arguments, *[ctypes.byref(out)] * makes):
            library.tw_error_message.restype = ctypes.c_char_p
            raise ValueError(library.tw_error_message(ctypes.c_void_p(error)).decode())
        return out

    return call


@pytest.mark.parametrize("step", [1, -1])
def test_dlpack_shares_memory_with_numpy_both_ways_but_gives_no_reversed_axis(call, step):
    api = ctypes.pythonapi
    api.PyCapsule_GetPointer.restype, api.PyCapsule_New.restype = ctypes.c_void_p, ctypes.py_object
    array = noise("c8", 3, 4).T[::step]
    capsule = ctypes.py_object(array.__dlpack__(max_version=(1, 0)))
    managed = ctypes.c_void_p(api.PyCapsule_GetPointer(capsule, b"dltensor_versioned"))
    api.PyCapsule_SetName(capsule, b"used_dltensor_versioned")
    tensor = call("tw_tensor_from_dlpack", managed, False)

    class Exported:
        def __init__(self, copy):
            self.managed = call("tw_tensor_to_dlpack", tensor, copy)

        def __dlpack__(self, **_):
            return api.PyCapsule_New(self.managed, b"dltensor_versioned", None)

    for copy in [False, True]:
        back = np.from_dlpack(Exported(copy))
        assert_same(back, array)
        # PyTorch aborts on a negative stride.
        assert min(back.strides) > 0
        is_copy = copy or step < 0
        assert np.shares_memory(back, array) != is_copy and back.flags.writeable == is_copy


def test_arrow_c_data_shares_memory_with_pyarrow_both_ways(call):
    schema, array, stream = (ctypes.create_string_buffer(80) for _ in range(3))
    images = pa.FixedShapeTensorArray.from_numpy_ndarray(noise("f4", 5, 2, 3))
    batch = pa.record_batch({"id": pa.array(range(5)), "image": images})
    batch._export_to_c(ctypes.addressof(array), ctypes.addressof(schema))
    tensors = call("tw_tensors_from_arrow", schema, array, None)
    with pytest.raises(ValueError, match="released before"):
        call("tw_tensors_from_arrow", schema, array, None)

    call("tw_tensors_to_arrow", tensors, None, schema, array, makes=False)
    back = pa.RecordBatch._import_from_c(ctypes.addressof(array), ctypes.addressof(schema))
    assert back["id"].to_pylist() == list(range(5)) and back["image"].type == images.type
    assert back["image"].buffers()[-1].address == images.buffers()[-1].address

    pa.table({"x": pa.chunked_array([[1], [2, 3]])}).to_reader()._export_to_c(
        ctypes.addressof(stream)
    )
    joined = call("tw_tensors_from_arrow_stream", stream, None)
    call("tw_save", b"x.json", joined, None, makes=False)
    assert json.loads(Path("x.json").read_text())["data"] == [1, 2, 3]

    loaded = call("tw_load", convert("x.json", "x.arrow", "--metadata", "k=v").encode(), None)
    call("tw_tensors_to_arrow", loaded, None, schema, array, makes=False)
    back = pa.RecordBatch._import_from_c(ctypes.addressof(array), ctypes.addressof(schema))
    assert back.schema.metadata == {b"k": b"v"}
