"""What is asked of a real S3 server, and how often."""

import io
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy as st
from conftest import LARGE, MIB, SMALL, assert_gives, npy, refusal, tensorwire


def parquet(columns, **options):
    def column(array):
        if array.ndim == 1:
            return array
        return pa.ListArray.from_arrays(np.arange(len(array) + 1) * array.shape[1], array.ravel())

    table = pa.table({name: column(array) for name, array in columns.items()})
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def wait_a_little(_):
    time.sleep(0.05)


def test_listing_takes_few_requests_and_a_small_tensor_few_bytes(s3, relay):
    layers = {f"layer{n}": LARGE[n * 50 : n * 50 + 50] for n in range(100)}
    s3["m.safetensors"] = st.save(layers | {"layer5a": SMALL})
    s3["t.parquet"] = parquet({"e": LARGE} | {f"c{n}": LARGE[:, n].copy() for n in range(20)})
    for name, tensors in [("m.safetensors", 101), ("t.parquet", 21)]:
        relay.reset()
        assert f"total: {tensors} tensors" in tensorwire("inspect", s3 / name)
        assert len(relay.requests) <= 4
    for expected, name, *options in [
        (SMALL, "m.safetensors", "--select", "layer5a"),
        (LARGE[:, 7], "t.parquet", "--select", "c7"),
        (LARGE[2510:2512], "m.safetensors", "--select", "layer50", "--slice", "10:12"),
    ]:
        relay.reset()
        assert_gives(expected, s3 / name, *options)
        assert relay.sent < expected.nbytes + MIB // 4


@pytest.mark.parametrize("target", ["safetensors", "fb", "npz", "arrow"])
def test_many_tensors_are_fetched_once_in_few_requests_side_by_side(s3, relay, target):
    Path("m.safetensors").write_bytes(st.save({f"t{n}": LARGE[n::500].copy() for n in range(500)}))
    s3["m.safetensors"] = Path("m.safetensors").read_bytes()
    relay.fault = wait_a_little
    tensorwire("convert", s3 / "m.safetensors", "-o", f"m.{target}")
    tensorwire("diff", "m.safetensors", f"m.{target}")
    assert relay.sent < LARGE.nbytes * 1.05 and len(relay.requests) < 60
    assert relay.most_under_way >= 2


@pytest.mark.parametrize(
    "format", ["compact", "tensor", "fbb", "arrows", "arrow", "parquet", "npz", "pb", "json"]
)
def test_every_format_is_read_about_once(s3, relay, format):
    np.save("a.npy", array := LARGE[:300])
    tensorwire("convert", "a.npy", "-o", f"a.{format}")
    s3[f"a.{format}"] = data = Path(f"a.{format}").read_bytes()
    assert_gives(array, s3 / f"a.{format}")
    assert relay.sent < len(data) * 1.2 and len(relay.requests) < 12


def test_views_fetch_what_they_need_and_nothing_many_times(s3, relay):
    array = np.concatenate([LARGE] * 4).reshape(-1, 81920)
    s3["a.npy"] = npy(array)
    for expected, most, *options in [
        (array.T, 1.1, "--transpose", "1,0"),
        (array[:, :100], 0.02, "--slice", ":,:100"),
        (array[::-1], 1.1, "--slice", "::-1"),
        (array[100:150], 0.21, "--slice", "100:150"),
    ]:
        relay.reset()
        assert_gives(expected, s3 / "a.npy", *options)
        assert relay.sent < array.nbytes * most, options


def test_one_column_of_many_parts(s3, relay):
    for part in range(40):
        rows = LARGE[part * 125 : part * 125 + 125]
        columns = {"e": rows[:, :256].copy(), "other": rows}
        s3[f"t.parquet/year={part // 4}/part-{part}.parquet"] = parquet(columns)
    s3["t.parquet/_SUCCESS"] = s3["t.parquet/year=0/"] = b""
    relay.fault = wait_a_little
    assert_gives(LARGE[:, :256], s3 / "t.parquet", "--select", "e")
    assert len(relay.requests) <= 12 + 2 * 40 + 1 and relay.sent < LARGE.nbytes * 0.55
    tensorwire("convert", s3 / "t.parquet/", "-o", "all.parquet")
    assert pq.read_table("all.parquet")["year"][-1].as_py() == "9"


def test_a_listing_follows_its_pages(s3):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: s3.__setitem__(f"{n}.npy", npy(np.int16(n))), range(1003)))
    assert_gives(np.arange(1003, dtype="i2"), s3.url, "--stack")


def test_shards_are_opened_side_by_side_and_only_if_wanted(s3, relay):
    places = {f"t{n}": f"m-{n + 1:05}-of-00030.safetensors" for n in range(30)}
    for name, file in places.items():
        s3[file] = st.save({name: SMALL})
    s3["m.safetensors.index.json"] = json.dumps({"weight_map": places})
    relay.fault = wait_a_little
    assert "30 tensors" in tensorwire("inspect", s3.url) and relay.most_under_way > 10
    relay.reset()
    assert_gives(SMALL, s3 / "m.safetensors.index.json", "--select", "t7")
    assert len(relay.requests) == 3


@pytest.mark.parametrize("name", ["a b+c%20ü#.npy", "what?.npy"])
def test_a_key_is_taken_as_it_is_typed(s3, name):
    s3[name] = npy(SMALL)
    assert_gives(SMALL, s3 / name)
    assert_gives(SMALL, s3.url)


def test_an_empty_object_is_a_file(s3):
    s3["a.compact"] = b""
    assert "no tensors" in tensorwire("inspect", s3 / "a.compact")


@pytest.mark.parametrize("change", ["replace", "shorten", "remove"])
def test_an_object_that_changes_is_an_error(s3, relay, change):
    s3["a.npy"] = npy(LARGE)

    def meanwhile(request):
        if request.number == 1 and change == "remove":
            s3.client.delete_object(Bucket="one", Key=s3.prefix + "a.npy")
        elif request.number == 1:
            s3["a.npy"] = npy(LARGE + 1 if change == "replace" else SMALL)
        time.sleep(0.5 * (request.number > 1))

    relay.fault = meanwhile
    assert "a.npy: tensor 0: it has changed" in refusal("convert", s3 / "a.npy", "-o", "b.npy")
    assert not Path("b.npy").exists()


def test_faults_pass_and_a_download_goes_on_where_it_stopped(s3, relay):
    s3["a.npy"] = npy(LARGE)
    faults = {0: 503, 1: "cut", 3: (429, {"Retry-After": 1}), 4: "cut", 5: 500, 6: "cut"}
    relay.fault = lambda request: faults.get(request.number)
    assert_gives(LARGE, s3 / "a.npy")
    assert relay.sent < LARGE.nbytes + 10_000
    relay.reset()
    relay.fault = lambda request: "cut" if 0 < request.number < 12 else None
    assert_gives(LARGE[:200], s3 / "a.npy", "--slice", ":200")


def test_a_server_that_keeps_failing_is_given_up(s3, relay):
    relay.fault = lambda _: 503
    assert "503 Service Unavailable" in refusal("inspect", s3 / "a.npy")
    assert len(relay.requests) == 8


def test_a_reader_who_may_not_list_can_read(s3, relay):
    s3["a.npy"] = npy(SMALL)
    relay.fault = lambda request: 403 if "list-type" in request.target else None
    assert_gives(SMALL, s3 / "a.npy")
    assert "403 Forbidden" in refusal("inspect", s3.url)
