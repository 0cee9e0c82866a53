"""Each kind of image file gives the pixels that a viewer shows."""

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from facerec_cli.core.errors import FacerecError, UnreadableError, VideoError
from facerec_cli.core.inputs import heif, rasters
from facerec_cli.core.inputs.decoders import open_pages
from facerec_cli.core.inputs.images import Picture, rgb
from facerec_cli.core.inputs.sources import as_source
from tests.helpers import PROBES, scene
from tests.media import dng, encoded

pillow_heif.register_heif_opener()
pytestmark = pytest.mark.filterwarnings("ignore:Corrupt EXIF")

PHOTO = ImageOps.autocontrast(scene((320, 240), (PROBES / "s6/8.png", 20, 30, 150)).convert("L"))
COLOURED = Image.merge("RGB", [PHOTO, PHOTO.point(lambda v: 0.8 * v), PHOTO.point(lambda v: v / 2)])
OTHER = ImageOps.mirror(COLOURED)
GREY = np.asarray(PHOTO)


def assert_shows(content, expected, within=4):
    """Assert that `content` decodes to `expected`, with a mean difference below `within`."""
    picture = Picture(content)
    assert picture.size == expected.size[::-1]
    seen = rgb(picture.view(1)).astype(int)
    assert np.abs(seen - np.asarray(expected.convert("RGB"))).mean() < within


def stored_for(image, orientation):
    """Return the pixels that a file must store for this EXIF orientation to show `image`."""
    (exif := Image.Exif())[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    (image := image.copy()).info["exif"] = exif.tobytes()
    return ImageOps.exif_transpose(image)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("preview", "mosaic"), [(1, True), (0.25, True), (0.25, False)])
def test_raw_gives_the_full_upright_picture(orientation, preview, mosaic):
    assert_shows(dng(stored_for(COLOURED, orientation), orientation, preview, mosaic), COLOURED, 6)


def test_a_large_sensor_is_developed_at_half_size_with_boxes_in_its_pixels(monkeypatch):
    monkeypatch.setattr("facerec_cli.core.inputs.decoders.HALVED_FROM", 0)
    assert_shows(dng(COLOURED, preview=0.25), COLOURED, 6)


def test_real_samples(shared):
    assert Picture((shared / "samples/raw/canon_eos_6d.dng").read_bytes()).size == (816, 1224)
    assert Picture((shared / "samples/jxl/8bit-sRGB.jxl").read_bytes()).size == (1080, 1440)


def test_a_raw_file_that_libraw_refuses_is_not_searched_as_its_thumbnail():
    with pytest.raises(UnreadableError, match="RAW"):
        Picture(encoded(COLOURED, "TIFF", tiffinfo={254: 1, 50706: b"\1\4\0\0"}))


@pytest.mark.parametrize("make", ["Canon", "NIKON CORPORATION", "SONY", "Kodak"])
def test_a_tiff_that_names_a_camera_is_not_raw(make):
    for image in (COLOURED, COLOURED.convert("CMYK"), Image.fromarray(GREY.astype("u2") * 257)):
        content = encoded(image, "TIFF", tiffinfo={271: make, 272: "D1"})
        assert_shows(content, PHOTO if image.mode[0] == "I" else COLOURED)


def test_the_pages_before_a_missing_one_are_read():
    first, second = open_pages(FILES["plain tiff"][: 320 * 240 * 3 + 150])
    assert_shows(first, COLOURED)
    with pytest.raises(UnreadableError, match="page 2 is missing"):
        Picture(second)


def hot_pixel(samples, value):
    """Set the first three samples to an outlying value, in place, and return the array."""
    samples[0, :3] = value
    return samples


RANGES = {
    "12 of 16 bits": GREY.astype("u2") * 16,
    "a hot pixel": hot_pixel(GREY.astype("u2") * 4, 65535),
    "thermal": GREY.astype("u2") * 4 + 30_000,
    "signed": GREY.astype("i2") * 100 - 12_000,
    "32 bits": GREY.astype("u4") * 16_000_000,
    "unit floats": GREY.astype("f4") / 255,
    "floats about zero": GREY.astype("f8") / 128 - 1,
    "floats with gaps": hot_pixel(GREY.astype("f4"), [np.nan, np.inf, -3.4e38]),
    "half floats": GREY.astype("f2"),
    "coloured floats": np.dstack([GREY] * 3).astype("f4") / 255,
}


@pytest.mark.parametrize("samples", RANGES.values(), ids=RANGES)
def test_any_range_of_values(samples):
    assert_shows(
        imagecodecs.tiff_encode(samples, photometric="rgb" if samples.ndim == 3 else None), PHOTO
    )


@pytest.mark.parametrize("compression", ["none", "lzw"])
@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
def test_a_tiff_in_which_zero_is_white(kind, compression):
    samples = (255 - GREY).astype(kind) * (257 if kind == "u2" else 1)
    content = imagecodecs.tiff_encode(samples, photometric="miniswhite", compression=compression)
    assert_shows(content, PHOTO)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_transparency(kind):
    black, white = (Image.new("L", PHOTO.size, value) for value in (0, 255))
    assert_shows(encoded(Image.merge("RGBA", [black] * 3 + [ImageOps.invert(PHOTO)]), kind), PHOTO)
    assert_shows(encoded(Image.merge("RGBA", [white] * 3 + [PHOTO]), kind), PHOTO)
    assert_shows(encoded(Image.merge("RGBA", [PHOTO] * 3 + [black]), kind), black)


def test_transparency_by_palette():
    image = Image.frombytes("P", PHOTO.size, PHOTO.tobytes())
    image.putpalette([0] * 768)
    assert_shows(encoded(image, "PNG", transparency=bytes(range(255, -1, -1))), PHOTO)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_nothing_more(progressive):
    whole = encoded(COLOURED, quality=90, progressive=progressive)
    assert_shows(whole[:-2], COLOURED)
    assert_shows(whole[:-1], COLOURED)
    for share in (0.2, 0.5, 0.9):
        with pytest.raises(UnreadableError, match="cut off"):
            Picture(whole[: int(share * len(whole))])


def test_a_jpeg_with_a_makers_data_in_place_of_its_end_marker():
    whole, trailer = encoded(COLOURED, quality=90), b"\0\0Panorama\xff\x02\xff\xd8SEFT"
    assert_shows(whole[:-2] + trailer, COLOURED)
    with pytest.raises(UnreadableError):
        Picture(whole[: len(whole) // 2] + trailer)


def test_damaged_exif_does_not_spoil_a_photo():
    for exif in (b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\x09\0\x12\x01"):
        assert_shows(encoded(COLOURED, exif=exif), COLOURED)


def grid(image, orientation=1):
    """Write a HEIC as a phone does: in tiles, with a thumbnail."""
    (exif := Image.Exif())[0x0112] = orientation
    options = {"tile_size": 128, "thumbnails": [96], "enc_params": {"preset": "ultrafast"}}
    stored = stored_for(image, orientation)
    return encoded(stored, "HEIF", exif=exif.tobytes(), quality=80, **options)


@pytest.fixture
def grids(monkeypatch):
    """Record whether FFmpeg's result was accepted, for each grid that it decodes."""
    accepted, decode = [], heif._decode_grid

    def spy(*arguments):
        pixels = decode(*arguments)
        accepted.append(pixels is not None)
        return pixels

    monkeypatch.setattr(heif, "_decode_grid", spy)
    return accepted


@pytest.mark.parametrize("orientation", range(1, 9))
def test_ffmpeg_decodes_a_grid_in_any_orientation(orientation, grids):
    assert_shows(grid(COLOURED, orientation), COLOURED)
    assert grids == [True]


def test_an_iphones_heic_is_the_picture_that_libheif_gives(shared, grids):
    path = shared / "samples/phone/iphone_13_pro_max.HEIC"
    assert_shows(path.read_bytes(), Image.open(path), within=1)
    assert grids == [True]


@pytest.mark.parametrize("change", [reversed, lambda tiles: tiles[1:], lambda tiles: tiles * 2])
def test_libheif_decodes_a_grid_whose_tiles_are_not_as_expected(change, grids, monkeypatch):
    tiles = heif._tiles
    monkeypatch.setattr(heif, "_tiles", lambda content: change(list(tiles(content))))
    assert_shows(grid(COLOURED), COLOURED)
    assert grids == [False]


def test_a_grid_that_is_cut_off_is_an_error():
    content = grid(COLOURED)
    for share in (0.3, 0.6, 0.8):
        with pytest.raises(UnreadableError):
            Picture(content[: int(share * len(content))])


def test_only_a_camera_vouches_for_the_orientation(shared):
    for name in ("phone/iphone_hdr_NO.jpg", "raw/canon_eos_6d.dng"):
        assert Picture((shared / "samples" / name).read_bytes()).oriented_by_camera
    scan = encoded(COLOURED, exif=stored_for(COLOURED, 1).getexif())
    assert not Picture(scan).oriented_by_camera


def test_a_jpeg_is_turned_by_its_xmp_if_exif_says_nothing():
    content = encoded(stored_for(COLOURED, 6), xmp=b'<x tiff:Orientation="6"/>', quality=90)
    assert_shows(content, COLOURED)


def test_a_cmyk_jpeg():
    assert_shows(encoded(COLOURED.convert("CMYK"), quality=90), COLOURED)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_views_of_a_large_jpeg_lie_exactly_where_they_were_asked_for(orientation):
    rng = np.random.default_rng(orientation)
    upright = np.zeros((2203, 2605), np.uint8)
    upright[1000:1100, 1500:1600] = 255
    (exif := Image.Exif())[0x0112] = orientation
    picture = Picture(encoded(stored_for(Image.fromarray(upright), orientation), exif=exif))
    for scale in sorted(rng.uniform(0.1, 1.2, 6)):
        pixels, corner, exact = picture.around(rng.normal((1550, 1050), 10), 150, scale)
        down, across = np.indices(pixels.shape) + 0.5
        centre = np.array([np.average(each, weights=pixels) for each in (across, down)])
        assert corner + centre / exact == pytest.approx((1550, 1050), abs=0.2 / scale)


SEVERAL = {"save_all": True, "append_images": [OTHER]}
FILES = {
    "tiff": encoded(COLOURED, "TIFF", compression="tiff_lzw", **SEVERAL),
    "plain tiff": encoded(COLOURED, "TIFF", **SEVERAL),
    "heic": encoded(OTHER, "HEIF", save_all=True, append_images=[COLOURED], primary_index=1),
    "jxl": imagecodecs.jpegxl_encode(np.stack([COLOURED, OTHER]), effort=1),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_every_page(content):
    for page, expected in zip(open_pages(content), (COLOURED, OTHER), strict=True):
        assert_shows(page, expected)


@pytest.mark.parametrize("content", [*FILES.values(), dng(COLOURED)], ids=[*FILES, "raw"])
def test_half_a_file_is_an_error(content):
    with pytest.raises(UnreadableError):
        list(map(Picture, open_pages(content[: len(content) // 2])))


@pytest.mark.parametrize("content", [*FILES.values(), dng(COLOURED)], ids=[*FILES, "raw"])
def test_every_decoder_keeps_the_limit(content, monkeypatch):
    monkeypatch.setattr(rasters, "MAX_PIXELS", 320 * 240 - 1)
    with pytest.raises(UnreadableError, match="320 x 240 pixels is over the limit"):
        open_pages(content)


@pytest.mark.parametrize(
    "content",
    [
        *(encoded(PHOTO.convert(mode), "PNG") for mode in ("P", "RGBA")),
        *(encoded(PHOTO, kind) for kind in ("JPEG", "HEIF")),
        *(imagecodecs.tiff_encode(GREY.astype(kind)) for kind in ("u2", "f4")),
    ],
    ids=range(6),
)
def test_a_huge_image_is_held_reduced(content, monkeypatch):
    monkeypatch.setattr(rasters, "MAX_DECODED_PIXELS", 320 * 240 / 4)
    monkeypatch.setattr(rasters, "BAND_ROWS", 50)
    monkeypatch.setattr("facerec_cli.core.inputs.images.SMALL_PIXELS", 0)
    assert Picture(content).decoded_scale == 0.5
    assert_shows(content, PHOTO)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "P", "CMYK", "1"])
def test_a_huge_tiff_of_any_kind_is_read_without_pillow(mode, orientation, monkeypatch):
    image = COLOURED.convert(mode, dither=Image.Dither.NONE)
    content = encoded(stored_for(image, orientation), "TIFF", tiffinfo={274: orientation})
    monkeypatch.setattr(rasters, "MAX_DECODED_PIXELS", 320 * 240 / 4)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    seen = rgb(Picture(content).view(0.5)).astype(int)
    assert np.abs(seen - np.asarray(image.convert("RGB").reduce(2))).mean() < 2


def test_pillows_limit_is_named_where_it_applies(monkeypatch):
    content = encoded(COLOURED.resize((2000, 1100)), "WEBP", method=0)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**6)
    with pytest.raises(UnreadableError, match="limit of 2 megapixels for this format"):
        Picture(content)


def test_every_png_is_the_same_from_either_decoder(shared):
    for path in (shared / "formats/png").glob("*.png"):
        assert np.array_equal(
            rgb(Picture(path.read_bytes()).view(1)),
            rasters.to_displayable(Image.open(path)).convert("RGB"),
        )
    whole = encoded(PHOTO, "PNG")
    with pytest.raises(UnreadableError, match="cut off"):
        Picture(whole[: len(whole) // 2])


def test_previews_and_thumbnails_are_no_pages():
    small = COLOURED.resize((80, 60))
    small.encoderinfo = {"tiffinfo": {254: 1}}
    for kind in ("TIFF", "MPO"):
        (page,) = open_pages(encoded(COLOURED, kind, save_all=True, append_images=[small]))
        assert_shows(page, COLOURED)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_is_a_video_whose_first_frame_can_serve_as_a_photo(kind):
    content = encoded(COLOURED, kind, **SEVERAL)
    with pytest.raises(VideoError):
        open_pages(content)
    assert_shows(content, COLOURED)


def test_images_in_memory():
    turned = stored_for(COLOURED, 6)
    turned.getexif()[0x0112] = 6
    backwards = np.asarray(COLOURED)[..., ::-1].copy()[..., ::-1]
    for given in (COLOURED, turned, backwards, np.asarray(COLOURED.convert("RGBA"))):
        assert_shows(as_source(given).read(), COLOURED, within=1e-9)
    for given in (GREY, GREY[..., None], Image.fromarray(GREY.astype("u2") * 257)):
        assert_shows(as_source(given).read(), PHOTO, within=1e-9)
    assert_shows(as_source(bytearray(encoded(PHOTO))).read(), PHOTO)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (GREY / 255, "uint8, not float64"),
        (np.stack([GREY] * 3), "transpose"),
        (np.zeros((2, 8, 8, 3), "u1"), r"shape \(2, 8, 8, 3\)"),
        (GREY[:0], "empty"),
        (None, "not NoneType"),
    ],
)
def test_wrong_images_in_memory(given, cause):
    with pytest.raises(FacerecError, match=cause):
        as_source(given)
