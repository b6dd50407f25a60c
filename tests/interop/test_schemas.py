"""Random schemas and messages, with flatc as the judge of both directions."""

import json
import random
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import assert_same, convert, tensorwire
from languages import flatc

NUMBERS = {"bool": "?", "byte": "i1", "uint8": "u1", "short": "i2", "ushort": "u2", "int32": "i4"}
NUMBERS |= {"uint": "u4", "long": "i8", "ulong": "u8", "float": "f4", "float64": "f8"}
TO_MESSAGE = ["--to", "flatbuffer-message"]


class Schema:
    """Each type is a function that draws a value: its JSON, and its arrays by their paths."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), ["namespace a.b;"]
        self.lines.append("enum E: short { X = -3, Y = 0, Z }")
        self.numbers = {**NUMBERS, "E": "i2"}
        self.inline = {name: self.number(name) for name in self.numbers}
        self.pointed = {"string": self.string}
        for index in range(3):
            self.add_struct(f"S{index}")
        for index in range(4):
            self.add_table(f"T{index}")
        self.text = "\n".join([*self.lines, "root_type T3;"])

    def number(self, name):
        def draw():
            dtype = np.dtype(self.numbers[name])
            if name == "E" or dtype.kind == "b":
                value = self.random.choice([-3, 0, 1] if name == "E" else [False, True])
            elif dtype.kind == "f":
                value = self.random.randint(-999, 999) / 8
            else:
                # flatc loses a larger default on its way into a .bfbs.
                value = self.random.randint(
                    np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
                )
            return value, {"": np.array(value, dtype)}

        return draw

    def string(self):
        value = "".join(self.random.choices('aé宽 "', k=self.random.randrange(6)))
        return value, {"": np.array(value)}

    def stacked(self, draw, count):
        like, drawn = draw()[1], [draw() for _ in range(count)]
        arrays = {
            path: np.array([one[path] for _, one in drawn], first.dtype.type).reshape(
                count, *first.shape
            )
            for path, first in like.items()
        }
        return [value for value, _ in drawn], arrays

    def add_struct(self, name):
        kinds = self.random.choices(list(self.inline), k=self.random.choice([1, 3]))
        fields = [
            (self.random.choice(kinds), self.random.choice([0, 0, 1, 3]))
            for _ in range(self.random.randint(1, 4))
        ]
        body = [f"f{at}: {f'[{kind}:{n}]' if n else kind};" for at, (kind, n) in enumerate(fields)]
        aligned = self.random.choice(["", "(force_align: 16)"]) if name == "S2" else ""
        self.lines.append(f"struct {name} {aligned} {{ {' '.join(body)} }}")
        is_uniform = (
            all(kind in self.numbers for kind, _ in fields)
            and len({self.numbers[kind] for kind, _ in fields}) == 1
        )

        def draw():
            drawn = [
                self.stacked(self.inline[kind], n) if n else self.inline[kind]()
                for kind, n in fields
            ]
            value = {f"f{at}": one for at, (one, _) in enumerate(drawn)}
            if is_uniform:
                return value, {"": np.concatenate([arrays[""].ravel() for _, arrays in drawn])}
            return value, {
                f".f{at}{path}": one
                for at, (_, arrays) in enumerate(drawn)
                for path, one in arrays.items()
            }

        self.inline[name] = draw

    def add_table(self, name):
        members = self.random.sample([*self.pointed, "S0", "S1"], 2)
        self.lines.append(f"union U{name} {{ A: {members[0]} = 2, B: {members[1]} = 9 }}")
        forms = [
            "default",
            *self.random.choices(
                ["default", "null", "one", "vector", "union", "unions"], [2, 1, 4, 5, 1, 1], k=7
            ),
        ]
        fields = [self.field(f"f{at}", form, f"U{name}", members) for at, form in enumerate(forms)]
        lines, slot = [], -1
        for form, (line, _) in zip(forms, fields, strict=True):
            slot += 2 if form.startswith("union") else 1
            lines.append(f"{line} (id: {slot});")
        if self.random.random() < 0.5:
            lines = [f"{line};" for line, _ in fields]
        else:
            self.random.shuffle(lines)
        self.lines.append(f"table {name} {{ {' '.join(lines)} }}")

        def draw():
            value, arrays = {}, {}
            for _, draw_field in fields:
                own_value, own_arrays = draw_field(self.random.random() < 0.8)
                value, arrays = value | own_value, arrays | own_arrays
            return value, arrays

        self.pointed[name] = draw

    def field(self, name, form, union, members):
        """Its line, and a function that draws it, present or absent."""
        types = self.inline | self.pointed
        pools = [self.numbers] if form in ["default", "null"] else [self.inline, self.pointed]
        kind = self.random.choice(list(self.random.choice(pools)))
        default, fallback = types[kind]() if kind in self.numbers and form != "null" else (None, {})
        below = lambda path, arrays: {f".{path}{rest}": one for rest, one in arrays.items()}  # noqa: E731

        def each(draws):
            drawn = [draw() for draw in draws]
            arrays = [below(f"{name}.{at}", one) for at, (_, one) in enumerate(drawn)]
            return [value for value, _ in drawn], {k: v for one in arrays for k, v in one.items()}

        def draw(is_present):
            picks = self.random.choices([0, 1], k=self.random.randint(1, 2))
            tags, names = np.uint8([2, 9])[picks], ["AB"[pick] for pick in picks]
            if not is_present:
                absent = {
                    "union": below(f"{name}_type", {"": np.uint8(0)}),
                    "unions": {},
                    "vector": {},
                }
                return {}, absent.get(form, below(name, fallback))
            if form == "unions":
                values, arrays = each(types[members[pick]] for pick in picks)
                return {f"{name}_type": names, name: values}, arrays | {f".{name}_type": tags}
            if form == "union":
                value, arrays = types[members[picks[0]]]()
                return {f"{name}_type": names[0], name: value}, below(name, arrays) | {
                    f".{name}_type": tags[0]
                }
            if form == "vector" and kind.startswith("T"):
                values, arrays = each([types[kind]] * len(picks))
                return {name: values}, arrays
            value, arrays = (
                self.stacked(types[kind], self.random.randrange(4))
                if form == "vector"
                else types[kind]()
            )
            return {name: value}, below(name, arrays)

        spelled = {"vector": f"[{kind}]", "union": union, "unions": f"[{union}]"}
        plain = f"{kind} = {json.dumps(default)}" if kind in self.numbers else kind
        return f"{name}: {spelled.get(form, plain)}", draw


def as_flatc_reads_it(message):
    options = ["--strict-json", "--defaults-json", "--raw-binary", "--no-warnings"]
    flatc("--json", *options, "-o", "read", "s.fbs", "--", message)
    return json.loads(Path("read", message).with_suffix(".json").read_text())


@pytest.mark.parametrize("seed", range(25))
def test_flatc_and_we_read_what_the_other_writes(seed):
    schema = Schema(seed)
    value, arrays = schema.pointed["T3"]()
    Path("s.fbs").write_text(schema.text)
    Path("theirs.json").write_text(json.dumps(value))
    flatc("--binary", "--no-warnings", "s.fbs", "theirs.json")
    flatc("--binary", "--no-warnings", "--schema", "s.fbs")
    for form in ["fbs", "bfbs"]:
        with np.load(convert("theirs.bin", "all.npz", "--schema", f"s.{form}")) as ours:
            assert sorted(ours) == sorted(path[1:] for path in arrays)
            for path, array in arrays.items():
                if array.dtype.kind == "U":
                    assert ours[path[1:]].tolist() == array.tolist()
                else:
                    assert_same(ours[path[1:]], array)
        convert("all.npz", f"{form}.bin", "--schema", f"s.{form}", *TO_MESSAGE)
    assert Path("fbs.bin").read_bytes() == Path("bfbs.bin").read_bytes()
    assert as_flatc_reads_it("fbs.bin") == as_flatc_reads_it("theirs.bin")


def test_a_log_becomes_a_table_and_the_table_the_log_again():
    Path("s.fbs").write_text(
        "table Scan { id: uint; ranges: [float]; tag: string; } root_type Scan;"
    )
    scans = [{"id": at, "ranges": [at, 0.5], "tag": "x" * at} for at in range(5)]
    for scan in scans:
        Path(f"{scan['id']}.json").write_text(json.dumps(scan))
    flatc("--binary", "--size-prefixed", "s.fbs", *(f"{at}.json" for at in range(5)))
    Path("log.fb").write_bytes(b"".join(Path(f"{at}.bin").read_bytes() for at in range(5)))
    assert "--size-prefixed" in tensorwire("inspect", "log.fb", "--schema", "s.fbs", status=1)

    log = ["--schema", "s.fbs", "--size-prefixed"]
    assert pq.read_table(convert("log.fb", "log.parquet", *log, "--stack")).to_pylist() == scans
    convert("log.parquet", "again.bin", *log, "--unstack", *TO_MESSAGE)
    assert (
        pq.read_table(convert("again.bin", "again.parquet", *log, "--stack")).to_pylist() == scans
    )
