"""PNG against Pillow."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_same, convert, noise, saved, tensorwire
from PIL import Image


def read(path, *options):
    return np.load(convert(path, "out.npy", *options))


def by_hand(path, shape, bits, colour, rows, interlace=0):
    """Pillow writes no 16 bits in colour, and nothing interlaced."""
    header = struct.pack(">IIBBBBB", shape[1], shape[0], bits, colour, 0, 0, interlace)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [b"IHDR" + header, b"IDAT" + pixels, b"IEND"]
    framed = [(len(own) - 4).to_bytes(4) + own + zlib.crc32(own).to_bytes(4) for own in chunks]
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


@pytest.mark.parametrize("kind", [["u1"], ["u2"], ["u1", 2], ["u1", 3], ["u1", 4]])
def test_pixels_are_exact_both_ways(kind):
    pixels = noise(kind[0], 301, 299, *kind[1:])
    Image.fromarray(pixels).save("a.png")
    assert_same(read("a.png"), pixels)
    assert_same(np.array(Image.open(convert(saved(pixels), "b.png"))), pixels)


def test_deep_colours_single_bits_and_interlacing():
    deep, bits = noise("u2", 11, 13, 3), noise("?", 11, 13)
    assert_same(read(by_hand("a.png", deep.shape, 16, 2, deep.byteswap())), deep)
    assert_same(read(convert("a.png", "b.png")), deep)
    Image.fromarray(bits).save("a.png")
    assert_same(read("a.png"), bits.astype("u1"))
    passes = zip([0, 0, 4, 0, 2, 0, 1], [8, 8, 8, 4, 4, 2, 2], [0, 4, 0, 2, 0, 1, 0], strict=True)
    steps = [8, 8, 4, 4, 2, 2, 1]
    parts = [bits[y::down, x::step] for (y, down, x), step in zip(passes, steps, strict=True)]
    by_hand("a.png", bits.shape, 1, 0, [np.packbits(row) for part in parts for row in part], 1)
    assert_same(read("a.png"), np.array(Image.open("a.png")).astype("u1"))


@pytest.mark.parametrize("colours", [2, 4, 16, 200])
def test_masks_keep_their_labels_and_palette(colours):
    masks = noise("u1", 11, 5, 7) % colours
    Path("masks").mkdir()
    for number, mask in enumerate(masks):
        image = Image.fromarray(mask)
        image.putpalette(noise("u1", colours, 3).tobytes())
        image.save(f"masks/{number}.png", transparency=1)
    assert_same(read("masks", "--stack"), masks)
    convert("masks", "all.zarr", "--stack")
    with Image.open(convert("all.zarr", "last.png", "--slice=-1")) as ours:
        assert ours.mode == "P"
        assert (
            ours.convert("RGBA").tobytes() == Image.open("masks/10.png").convert("RGBA").tobytes()
        )


@pytest.mark.parametrize(("mode", "key"), [("1", 255), ("L", 9), ("I;16", 300), ("RGB", (1, 2, 3))])
def test_greys_of_one_bit_and_a_transparent_colour_come_back(mode, key):
    image = Image.new(mode, (2, 1))
    image.putpixel((1, 0), key)
    image.save("a.png", transparency=0 if mode == "1" else key)
    with Image.open("a.png") as theirs, Image.open(convert("a.png", "b.png")) as ours:
        assert mode == "1" or ours.info["transparency"] == key
        assert ours.convert("RGBA").tobytes() == theirs.convert("RGBA").tobytes()


def test_a_stack_leaves_no_image_out_and_mixes_no_depths():
    Path("all").mkdir()
    for name in ["_DSC1", "DSC2"]:
        Image.new("L", (2, 2)).save(f"all/{name}.png")
    assert len(read("all", "--stack")) == 2
    Image.new("1", (2, 2)).save("all/DSC3.png")
    assert "palette" in tensorwire("convert", "all", "--stack", "-o", "a.npy", status=1)
    Image.new("L", (2, 2)).save("a.png", "JPEG")
    assert "JPEG" in tensorwire("inspect", "a.png", status=1)


def test_what_would_not_come_back_is_refused():
    frames = [Image.fromarray(pixels) for pixels in noise("u1", 2, 3, 3)]
    frames[0].save("a.png", save_all=True, append_images=frames[1:])
    assert "animation" in tensorwire("inspect", "a.png", status=1)
    for array in [noise("u1", 2, 2, 1), noise("u1", 4), noise("u1", 0, 2), noise("f4", 2, 2)]:
        assert "png" in tensorwire("convert", saved(array), "-o", "out", "--to", "png", status=1)
    by_hand("a.png", (60_000, 60_000), 8, 0, [])
    assert "too few" in tensorwire("inspect", "a.png", status=1)
