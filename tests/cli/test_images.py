"""Images as inputs, against Pillow."""

import numpy as np
import onnx
import pytest
from onnx_cases import kiln, parse
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(1).integers(0, 256, (12, 20, 4), np.uint8)
PICTURE = Image.fromarray(PIXELS)


def run(folder, file, value, *flags):
    onnx.save(parse(f"g ({value} x) => ({value} y) {{ y = Identity(x) }}"), folder / "model.onnx")
    return kiln(
        "run", folder / "model.onnx", "-i", folder / file, "-o", folder / "y.npy", "--backend", "reference", *flags
    )


def read(folder, file, value, *flags):
    text = run(folder, file, value, *flags)
    assert "wrote" in text, text
    return np.load(folder / "y.npy")


@pytest.mark.parametrize(
    ("mode", "file"),
    [(mode, "a.png") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    + [("L", "a.jpeg"), ("RGB", "A.JPG"), ("CMYK", "a.jpg")],
)
def test_every_colour_type(tmp_path, mode, file):
    PICTURE.convert(mode).save(tmp_path / file, progressive=True)
    expected = np.asarray(Image.open(tmp_path / file).convert("RGBA"))
    np.testing.assert_allclose(read(tmp_path, file, "uint8[h, w, 4]"), expected, atol=0 if "png" in file else 2)


def test_sixteen_bits_are_kept(tmp_path):
    depths = np.arange(240, dtype=np.uint16).reshape(12, 20) * 271
    Image.fromarray(depths).save(tmp_path / "a.png")
    np.testing.assert_allclose(read(tmp_path, "a.png", "float[1, 1, h, w]")[0, 0], depths / 65535, atol=1e-6)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_it_whatever_the_name(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PICTURE.convert("RGB").save(tmp_path / "photo", kind, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "photo")))
    np.testing.assert_allclose(read(tmp_path, "photo", "uint8[h, w, 3]"), expected, atol=2)


def before(marker, padding):
    return lambda file: file.replace(marker, padding + marker, 1)


QUIRKS = {
    "after the start": before(b"\xff\xe0", bytes(2)),
    "before EXIF": before(b"\xff\xe1", bytes(3)),
    "before a table": before(b"\xff\xdb", b"junk"),
    "fill bytes": before(b"\xff\xda", b"\xff" * 9),
    "before the end": lambda file: file[:-2] + bytes(100) + file[-2:],
    "after the end": lambda file: file + b"trailer",
    "no end": lambda file: file[:-2],
    "JFIF 2": lambda file: file.replace(b"JFIF\0\1", b"JFIF\0\2"),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_jpeg_with_a_quirk_has_the_same_pixels_and_is_still_refused_when_cut(tmp_path, quirk):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.convert("RGB").save(tmp_path / "clean.jpg", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "clean.jpg")))
    odd = QUIRKS[quirk]((tmp_path / "clean.jpg").read_bytes())
    (tmp_path / "odd.jpg").write_bytes(odd)
    np.testing.assert_allclose(read(tmp_path, "odd.jpg", "uint8[h, w, 3]"), expected, atol=2)
    (tmp_path / "cut.jpg").write_bytes(odd[:-130])
    assert "the JPEG is damaged" in run(tmp_path, "cut.jpg", "uint8[h, w, 3]")


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_preprocessing(tmp_path, resize):
    picture = PICTURE.convert("RGB")
    picture.save(tmp_path / "a.png")
    expected = {
        "stretch": picture.resize((30, 30), Image.BILINEAR),
        "crop": picture.crop((4, 0, 16, 12)).resize((30, 30), Image.BILINEAR),
        "letterbox": ImageOps.pad(picture, (30, 30), Image.BILINEAR),
    }[resize]
    flags = ["--resize", resize, "--channels", "bgr", "--scale", "1", "--mean", "10,20,30", "--deviation", "2"]
    planes = (np.asarray(expected)[..., ::-1] - np.float32([10, 20, 30])).transpose(2, 0, 1) / 2
    np.testing.assert_allclose(read(tmp_path, "a.png", "float[n, 3, 30, 30]", *flags), planes[None], atol=0.6)


def test_what_does_not_fit_is_named(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    assert "axes" in run(tmp_path, "a.png", "float[10]")
    assert "expected 1 or 3 numbers, got 2" in run(tmp_path, "a.png", "float[1, 3, 8, 8]", "--mean", "1,2")
    assert read(tmp_path, "a.png", "float[n, a, b, c]", "--layout", "nhwc").shape == (1, 12, 20, 3)
    for kind in ("PNG", "JPEG"):
        PICTURE.convert("RGB").save(tmp_path / "cut", kind)
        (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-100])
        assert f"the {kind} is damaged" in run(tmp_path, "cut", "float[1, 3, 8, 8]")
