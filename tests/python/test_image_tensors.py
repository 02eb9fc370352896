"""The tensors that images become, against Pillow's, and against torchvision's and Hugging Face's where installed."""

import json

import numpy as np
import pytest
from PIL import Image

from photos import (
    FREE,
    IMAGENET,
    PROCESSORS,
    RAW,
    dump,
    encodings,
    exif,
    normalised,
    opened,
    photo,
    planes,
    png,
    saved,
    taker,
)

SIZES = [(23, 30), (64, 33), (24, 24), (100, 17), (7, 12), (31, 90), (41, 48), (1, 9)]
PHOTOS = [photo(*size, seed) for seed, size in enumerate(SIZES)]
FILTERS = ["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]
HALVES = {"mean": 0.5, "std": 0.5}
OPENAI = {"mean": [0.48145466, 0.4578275, 0.40821073], "std": [0.26862954, 0.26130258, 0.27577711]}


def assert_same(got, want):
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        np.testing.assert_array_equal(ours, theirs, f"image {index}", strict=False)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_every_encoding_gives_pillows_pixels(mode):
    files = encodings()
    got = dump(files.values(), taker(["n", len(mode), "h", "w"]), preprocess=RAW).images
    for (name, file), pixels in zip(files.items(), got, strict=True):
        np.testing.assert_array_equal(pixels, planes(opened(file, mode)), name)


def test_16_bit_grey_is_scaled_where_pillow_clips(rng):
    deep = rng.integers(0, 1 << 16, (5, 7, 1), np.uint16)
    assert_same(dump([png(deep)], preprocess=RAW).images, [planes(np.repeat(deep >> 8, 3, axis=2))])


@pytest.mark.parametrize("name", FILTERS)
def test_resizing_gives_pillows_pixels(name):
    files = [*map(saved, PHOTOS), saved(photo(mode="L")), saved(photo(), exif=exif(7))]
    for height, width in [(24, 18), (5, 48), (75, 30)]:
        got = dump(files, preprocess=RAW | {"resize": [height, width], "filter": name}).images
        assert_same(got, [planes(opened(file).resize((width, height), FILTERS.index(name))) for file in files])


@pytest.mark.parametrize(
    ("size", "settings", "resized", "corner"),
    [
        ((30, 47), {"resize": 20, "crop": 16}, (20, 31), (2, 8)),  # 31.3 is cut, and 7.5 goes to the even side.
        ((44, 30), {"resize": 20, "crop": 16}, (29, 20), (6, 2)),  # So does 6.5.
        ((30, 47), {"resize": 20, "crop": 16, "rounding": "huggingface"}, (20, 31), (2, 7)),
        ((11, 30), {"crop": 16}, (11, 30), (-2, 7)),
        ((31, 90), {"resize": {"shortest_edge": 20, "longest_edge": 40}, "crop": 16}, (13, 40), (-1, 12)),
    ],
)
def test_sizes_and_crops_are_rounded(size, settings, resized, corner):
    top, left = corner
    want = photo(*size).resize(resized[::-1], Image.BILINEAR).crop((left, top, left + 16, top + 16))
    assert_same(dump([photo(*size)], preprocess=settings | IMAGENET).images, [normalised(want, **IMAGENET)])


@pytest.mark.parametrize(
    ("shape", "dtype", "settings", "arrange"),
    [
        (["n", 23, 30, 3], "uint8", {}, lambda pixels: pixels[None]),
        (["n", "h", "w", "channels"], "int32", {}, lambda pixels: pixels[None]),
        (["n", "h", "w", 3], "int8", {"mean": 128}, lambda pixels: pixels[None] - 128),
        (["a", "b", "c", "d"], "float16", RAW, lambda pixels: planes(pixels)[None]),
        (None, "float64", RAW | {"layout": "NHWC"}, lambda pixels: pixels[None]),
        ([3, 23, 30], "uint8", {}, planes),
        ([23, 30, 3], "uint8", {"channel_order": "bgr"}, lambda pixels: pixels[..., ::-1]),
        (["n", 23, 30], "uint8", {}, lambda _: np.asarray(photo().convert("L"))[None]),
        (
            FREE,
            "float32",
            {"channel_order": "bgr", "scale": 1, "mean": [104, 117, 123]},
            lambda pixels: planes(pixels[..., ::-1] - [104, 117, 123])[None],
        ),
    ],
)
def test_the_input_decides_layout_channels_and_type(shape, dtype, settings, arrange):
    (feed,) = dump([photo()], taker(shape, dtype), preprocess=settings).feeds
    np.testing.assert_array_equal(feed["x"], arrange(np.asarray(photo(), int)).astype(dtype), strict=True)


def test_a_fixed_size_implies_the_crop():
    got = dump(PHOTOS, taker([2, 3, 16, 12]), preprocess=IMAGENET | {"resize": 20})
    assert_same(got.images, dump(PHOTOS, preprocess=IMAGENET | {"resize": 20, "crop": [16, 12]}).images)
    assert (len(got.feeds), got.warnings) == (4, [])


@pytest.mark.parametrize(("mask_shape", "rows", "columns"), [(["n", "h", "w"], 10, 4), (["n", 4, 4], 2, 2)])
def test_a_mask_shows_the_padding_of_a_batch(mask_shape, rows, columns):
    model = taker(pixel_mask=("int64", mask_shape))
    (feed,) = dump([photo(10, 8), photo(20, 4)], model, preprocess=IMAGENET, batch_size=2).feeds
    want = np.zeros((2, 3, 20, 8), np.float32)
    want[0, :, :10], want[1, ..., :4] = (normalised(each, **IMAGENET) for each in (photo(10, 8), photo(20, 4)))
    np.testing.assert_array_equal(feed["x"], want)
    mask = np.zeros((2, 2 * rows, 2 * columns), np.int64)
    mask[0, :rows] = mask[1, :, :columns] = 1
    np.testing.assert_array_equal(feed["pixel_mask"], mask, strict=True)


DETR = {"resize": {"shortest_edge": 24, "longest_edge": 40}} | IMAGENET
MEANINGS = {
    "vit, old": {"resize": [24, 24]} | HALVES,
    "vit": {"resize": [20, 24]} | HALVES,
    "deit, old": {"resize": [27, 27], "crop": 24, "filter": "bicubic"} | HALVES,
    "convnext, old": {"resize": 27, "crop": 24, "filter": "bicubic"} | HALVES,
    "convnext, large": {"resize": [384, 384], "filter": "bicubic"} | HALVES,
    "clip, old": {"resize": 24, "crop": 24, "filter": "bicubic"} | OPENAI,
    "dinov2": {"resize": 27, "crop": 24, "filter": "bicubic"} | IMAGENET,
    "detr, old": DETR,
    "detr": DETR,
    "mobilevit": {"resize": 27, "crop": 24, "filter": "bicubic", "channel_order": "bgr", "mean": 0},
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_processor_file_in_each_of_its_places(name):
    processor, files = PROCESSORS[name], {f"photos/{i}.png": saved(each) for i, each in enumerate(PHOTOS[:6])}
    want = dump(files, preprocess=MEANINGS[name] | {"rounding": "huggingface"}).images
    beside = {"preprocessor_config.json": json.dumps(processor).encode("utf-8-sig")}
    for got in dump(files, preprocess=processor), dump(files, **processor), dump(files | beside):
        assert_same(got.images, want)
        assert got.warnings == []


def test_the_config_wins_over_a_file_in_the_dataset():
    files = {"a.png": saved(photo()), "b.png": saved(photo()), "preprocessor_config.json": b"{"}
    assert_same(dump(files, preprocess=RAW).images, [planes(photo())] * 2)
    assert "'preprocessor_config.json'" in dump(files, status=1).error


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_against_torchvision(name):
    transforms = pytest.importorskip("torchvision.transforms", reason="torchvision is not installed")
    mode = transforms.InterpolationMode(name)
    for resize, ours, crop in [
        (transforms.Resize(27, mode), 27, 24),
        (transforms.Resize(20, mode), 20, (21, 25)),
        (transforms.Resize((33, 28), mode), [33, 28], 25),
        (transforms.Resize(24, mode, max_size=40), {"shortest_edge": 24, "longest_edge": 40}, 24),
    ]:
        steps = [resize, transforms.CenterCrop(crop), transforms.ToTensor(), transforms.Normalize(**IMAGENET)]
        got = dump(PHOTOS, preprocess=IMAGENET | {"resize": ours, "crop": crop, "filter": name}).images
        assert_same(got, [transforms.Compose(steps)(each).numpy() for each in PHOTOS])


CLASSES = "ViT DeiT Beit ConvNext CLIP Bit Blip Siglip MobileNetV1 MobileNetV2 MobileViT Segformer Detr"
DEFAULTS = [f"{name}ImageProcessor" for name in f"{CLASSES} ConditionalDetr DeformableDetr RTDetr".split()]


@pytest.mark.parametrize("name", [*PROCESSORS, *DEFAULTS])
def test_against_transformers(name):
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    given = PROCESSORS.get(name, {"image_processor_type": name})
    kind = given.get("image_processor_type") or given["feature_extractor_type"]
    kind = kind.removesuffix("Fast").replace("FeatureExtractor", "ImageProcessor")
    processor = getattr(transformers, f"{kind}Pil").from_dict(given)
    want = [processor(each, return_tensors="np")["pixel_values"][0] for each in PHOTOS[:7]]
    for file in given, json.loads(processor.to_json_string()):
        for ours, theirs in zip(dump(PHOTOS[:7], preprocess=file).images, want, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
