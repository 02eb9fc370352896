"""Folders and archives of images: jobs on them, their labels, and what is refused."""

import json
import struct
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

from archives import FORMS, pack
from photos import (
    FREE,
    IMAGENET,
    PROCESSORS,
    RAW,
    classifier,
    dump,
    encodings,
    normalised,
    photo,
    png,
    saved,
    taker,
    tool,
)
from service import Service, assert_problem, form, npz
from support import quantd, run_ort

PHOTOS = [photo(10, 14, seed) for seed in range(24)]
FILES = {f"set/{i}.png": saved(each) for i, each in enumerate(PHOTOS)}
SETTINGS = {"resize": 10, "crop": 8} | IMAGENET
TENSORS = np.stack([normalised(each.crop((3, 1, 11, 9)), **IMAGENET) for each in PHOTOS])
JPEG = saved(photo(40, 40), "JPEG")
PNG = saved(photo(4, 4))


def quantize(folder, data, status=0, **config):
    """`data` is a file's bytes, or a path."""
    onnx.save(classifier(), folder / "m.onnx")
    if isinstance(data, bytes):
        (folder / "set.bin").write_bytes(data)
        data = folder / "set.bin"
    arguments = ["--calibration", data, "--config", json.dumps({"precision": "int8"} | config)]
    arguments += ["-o", folder / "out.onnx", "--report", folder / "r.json"]
    done = quantd("quantize", folder / "m.onnx", *arguments, status=status)
    return done.stderr if status else ((folder / "out.onnx").read_bytes(), json.loads((folder / "r.json").read_text()))


def test_every_container_gives_the_result_of_the_arrays(tmp_path):
    want, _ = quantize(tmp_path, npz(x=TENSORS))
    litter = {
        "set/README": b"Photos",
        "set/sources.tsv": b"a\tb\n",
        "__MACOSX/set/._0.png": b"x",
        "set/Thumbs.db": b"x",
    }
    annotations = {f"set/{i}.{suffix}": b"0 1 2\n" for i in range(len(PHOTOS)) for suffix in ("csv", "txt")}
    for kind in FORMS:
        assert quantize(tmp_path, pack(kind, FILES | litter | annotations), preprocess=SETTINGS)[0] == want
    (tmp_path / "set").mkdir()
    for name, content in FILES.items():
        (tmp_path / name).with_suffix("").write_bytes(content)
    assert quantize(tmp_path, tmp_path / "set", preprocess=SETTINGS)[0] == want


@pytest.mark.parametrize("suffix", [".png", ""])
def test_texts_beside_images_are_no_tables(suffix, tmp_path):
    notes = {f"{i}.{kind}": b"0 1 2\n" for i in range(3) for kind in ("txt", "csv", "json", "xml")}
    files = {f"{i}{suffix}": PNG for i in range(3)} | notes | {"labels.csv": f"file,label\n0{suffix},1\n".encode()}
    assert quantize(tmp_path, pack("tar", files), precision="keep")[1]["fidelity"]["samples"] == 3
    assert "'plot.png'" in quantize(tmp_path, pack("tar", {"1.csv": b"1,2", "2.csv": b"3,4", "plot.png": PNG}), 1)


def test_the_service_fills_the_settings_in_and_still_warns(tmp_path):
    with Service(tmp_path) as service:
        order = {"model": service.upload(classifier())}
        order["calibration"] = service.post("/datasets", 201, data=pack("deflated zip", FILES)).json()["id"]

        def run(config):
            job = service.finish(service.post("/quantize", 202, json=order | {"config": config}).json()["id"])
            warnings = service.get(f"/jobs/{job['id']}/report").json()["warnings"]
            return job, " ".join(warning for warning in warnings if "'preprocess'" in warning)

        job, warnings = run({"precision": "int8"})
        filled = job["config"]["preprocess"]
        assert filled == {
            "resize": [8, 8],
            "filter": "bilinear",
            "crop": False,
            "rounding": "torchvision",
            "scale": pytest.approx(1 / 255),
            "mean": 0,
            "std": 1,
            "channel_order": "rgb",
            "layout": "nchw",
            "assumed": ["resize", "mean", "std"],
        }
        assert "rgb values from 0 to 1" in warnings
        assert "stretched to 8 x 8" in warnings
        again, same_warnings = run(job["config"])
        assert (again["config"], again["result"], same_warnings) == (job["config"], job["result"], warnings)

        edited, warnings = run(job["config"] | {"preprocess": filled | SETTINGS})
        assert (edited["config"]["preprocess"]["assumed"], warnings) == ([], "")
        assert service.get(f"/jobs/{edited['id']}/model").content == quantize(tmp_path, npz(x=TENSORS))[0]

        for files, config, code, cause in [
            (FILES | {"set/z.jpg": JPEG[:-200]}, {}, "invalid_data", "image 'set/z.jpg': it cannot be decoded"),
            (FILES, {"preprocess": {"crop": 9}}, "invalid_config", "'crop' gives 9 x 9"),
            (FILES, {"budget": {"max_accuracy_drop": 0.1}}, "data_required", "a folder for each class"),
        ]:
            assert_problem(
                service.post("/quantize", 422, files=form(classifier(), pack("zip", files), config)), code, cause
            )


def test_settings_without_images_and_a_lone_image_are_refused(tmp_path):
    assert "this job has none" in quantize(tmp_path, npz(x=TENSORS), 1, preprocess=SETTINGS)
    assert "a single image" in quantize(tmp_path, JPEG, 1)


def test_only_what_was_assumed_is_warned_of():
    assert dump([PNG], taker([1, 4, 4, 3], "uint8")).warnings == []
    assert dump([PNG], preprocess={"resize": False, "mean": 0}).warnings == []
    (warning,) = dump([PNG], preprocess=IMAGENET).warnings
    assert "kept their own" in warning
    (warning,) = dump([PNG] * 5, taker([2, 3, 4, 4]), preprocess=IMAGENET).warnings
    assert "the last 1 images" in warning


def claiming(height, width):
    start = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:start] + struct.pack(">HH", height, width) + JPEG[start + 4 :]


def with_many_scans():
    file = saved(photo(), "JPEG", progressive=True)
    return file[:-2] + file[file.rindex(b"\xff\xda") : -2] * 200 + file[-2:]


BAD_FILES = {
    "empty": (b"", "it is empty"),
    "web page": (b"<html>404</html>", "neither a JPEG nor a PNG"),
    "cut jpeg": (JPEG[:-200], "truncated"),
    "cut png": (PNG[:-30], "truncated"),
    "jpeg with a gap": (JPEG[:-400] + JPEG[-2:], "premature end of data"),
    "png with a flipped bit": (PNG[:-25] + bytes([PNG[-25] ^ 1]) + PNG[-24:], "cannot be decoded"),
    "endless jpeg": (with_many_scans(), "many scans"),
    "huge jpeg": (claiming(65000, 65000), "65000 x 65000 pixels are too many"),
    "huge png": (png(np.zeros((1, 1, 3), np.uint8), size=(1, 2**31 - 1)), "pixels are too many"),
    "boastful jpeg": (claiming(16000, 16000), "cannot hold"),
    "webp": (saved(photo(), "WEBP"), "WebP; convert it"),
    "gif": (saved(photo(), "GIF"), "GIF; convert it"),
    "bmp": (saved(photo(), "BMP"), "BMP; convert it"),
    "tiff": (saved(photo(), "TIFF"), "TIFF; convert it"),
    "heic": (b"\0\0\0\x18ftypheic" + bytes(20), "HEIC; convert it"),
    "sliver": (saved(Image.new("L", (200_000, 1))), "too thin"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_image_is_named(name):
    file, cause = BAD_FILES[name]
    error = dump({"a.png": PNG, "b/bad.jpg": file}, status=1, preprocess={"resize": 8}).error
    assert error.startswith("invalid_data")
    assert "image 'b/bad.jpg'" in error
    assert cause in error


FIXED = ["n", 3, 8, 8]
VIT = PROCESSORS["vit"]


@pytest.mark.parametrize(
    ("model", "config", "cause"),
    [
        (taker(), {"preprocess": "imagenet"}, "it must be an object"),
        (taker(), {"preprocess": {"means": 0}}, "the nearest is 'mean'"),
        (taker(), {"preprocess": {"resize": 0}}, "'resize' must be"),
        (taker(), {"preprocess": {"resize": True}}, "'resize' must be"),
        (taker(), {"preprocess": {"crop": [8, 8, 3]}}, "'crop' must be"),
        (taker(), {"preprocess": {"scale": 255}}, "to divide by 255"),
        (taker(), {"preprocess": {"std": [1, 0, 1]}}, "'std' must be above 0"),
        (taker(), {"preprocess": {"mean": [0.5, 0.5]}}, "'mean' must be"),
        (taker(), {"preprocess": {"mean": [123.7, 116.3, 103.5]}}, 'add "scale": 1'),
        (taker(), {"preprocess": {"std": 1e-60}}, "cannot hold"),
        (taker(), {"batch_size": 2}, "cannot share a batch"),
        (taker(FIXED), {"preprocess": {"resize": [9, 8]}}, "'resize' gives 9 x 8"),
        (taker(FIXED), {"preprocess": {"resize": 7}}, "too small"),
        (taker(FIXED), {"preprocess": {"resize": 8, "crop": False}}, "image '1': it comes to 8 x 10"),
        (taker(FIXED), {"preprocess": {"layout": "nhwc"}}, "layout 'nhwc' does not fit"),
        (taker(FIXED), {"preprocess": {"channel_order": "gray"}}, "is for grey images"),
        (taker(FIXED, "uint8"), {"preprocess": IMAGENET}, "leave them out"),
        (taker([1, 1, 8, 8]), {"preprocess": IMAGENET}, "one number each"),
        (taker([1, 3, 8, 3]), {}, "give 'layout' as nchw or nhwc"),
        (taker([1, 784]), {}, "is no image"),
        (taker([4, 3, 8, 8]), {}, "takes 4 images at once"),
        (taker([1, 3, 8, 8]), {"batch_size": 2}, "fixes the batch"),
        (taker(input_ids=("int64", ["n", 77])), {}, "'input_ids'"),
        (taker(), VIT | {"precision": "int8"}, "put the latter in 'preprocess'"),
        (taker(), VIT | {"do_thumbnail": True}, "'do_thumbnail'"),
        (taker(), VIT | {"do_pad": True}, "'do_pad'"),
        (taker(), VIT | {"size": {"max_height": 8, "max_width": 8}}, "'max_height'"),
        (taker(), VIT | {"resample": 9}, "'resample' must be"),
        (taker(), VIT | {"image_processor_type": "DonutImageProcessor"}, "'DonutImageProcessor'"),
        (taker(), {"do_resize": True, "size": 224}, "without an 'image_processor_type'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_fit_is_refused(model, config, cause):
    assert cause in dump([PNG, photo()], model, status=1, **config).error


def labelled(paths, classes, table=None, **config):
    files = dict.fromkeys(paths, PNG) | (table or {})
    return dump(files, taker(FREE, classes=classes), preprocess=RAW | {"resize": False}, **config)


@pytest.mark.parametrize(
    ("folders", "classes", "labels", "warning"),
    [
        (["Zebra", "ant", "c2", "c10"], 4, [0, 1, 3, 2], None),
        (["pets/cat/images", "pets/dog/images"], 2, [0, 1], None),
        (["train/cat", "train/dog", "val/cat"], 2, [0, 1, 0], None),
        (["test_set/cat", "training_set/cat", "training_set/dog"], 2, [0, 0, 1], None),
        (["bus", "train"], None, [0, 1], None),
        (["007", "12", "999"], 1000, [7, 12, 999], None),
        (["1", "2", "3"], 3, [0, 1, 2], None),
        (range(11), 11, list(range(11)), "taken by their numbers"),
        (range(1, 11), 10, [0, *range(2, 10), 1], "sorted as text"),
        (["cat", "dog"], 1000, [], "there are 2 classes, such as 'dog', but the model scores 1000"),
        (["5", "1000"], 1000, [], "but the model scores 1000"),
        (["pets", "pets/cat", "pets/dog"], 2, [-1, 0, 1], "such as 'pets/a.png'"),
        (["train", "val"], 2, [], None),
    ],
)
def test_folders_give_labels(folders, classes, labels, warning):
    got = labelled([f"{folder}/a.png" for folder in folders], classes)
    assert got.labels == labels
    assert [warning in each for each in got.warnings] == ([True] if warning else [])


def test_a_photo_beside_the_splits_does_not_make_them_classes():
    assert labelled(["preview.png", "train/cat/a.png", "train/dog/a.png", "val/cat/a.png"], 2).labels == [-1, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "text", "labels", "warning"),
    [
        ("labels.tsv", "file\tclass_index\tlabel\ny/b.png\t0\tn1\nx/a.png\t2\tn2\n", [2, 0], None),
        ("Labels.CSV", '\ufeffLabel;File\r\n1;"C:\\photos\\a.png"\r\n\r\n2;./b.png\r\n', [1, 2], None),
        ("metadata.csv", "file_name,label\na.png,1\ngone.png,2\n", [1, -1], "such as 'y/b.png'"),
        ("labels.csv", "file,label\na.png,2.0\nb.png,0.0\n", [2, 0], None),
        ("labels.csv", "file,label\na.png,1\nb.png,-100\n", [1, -1], "such as 'y/b.png'"),
        ("labels.csv", "file,label\na.png,dog\nb.png,cat\n", [], "but the model scores 3"),
        ("labels.csv", "file,label\na.png,1\na.png,2\n", [], "two classes"),
        ("labels.csv", "file,label\nc.png,1\n", [], "none of its rows"),
        ("labels.csv", "a.png,1\nb.png,2\n", [], "'labels.csv': its first row must name"),
    ],
)
def test_a_table_gives_labels(name, text, labels, warning):
    got = labelled(["x/a.png", "y/b.png"], 3, {name: text.encode()})
    assert got.labels == labels
    assert [warning in each for each in got.warnings] == ([True] if warning else [])


@pytest.mark.parametrize("batch_size", [1, 4, 5])
def test_the_feeds_that_are_held_out_span_the_classes(batch_size):
    got = labelled([f"{name}/{i}.png" for name in "abcd" for i in range(16)], 4, batch_size=batch_size)
    assert sorted(got.labels) == list(np.arange(64) // 16)
    assert {label for feed in got.feeds[7::8] for label in feed["labels"]} == {0, 1, 2, 3}


def test_labels_that_the_source_disagrees_with_do_not_pass_in_silence(tmp_path):
    answers = run_ort(classifier(), {"x": TENSORS})[0].argmax(axis=1)
    for shift in (0, 1):
        table = "file,label\n" + "".join(f"{i}.png,{(answer + shift) % 3}\n" for i, answer in enumerate(answers))
        data = pack("zip", FILES | {"set/labels.csv": table.encode()})
        # A model that learns nothing from its data is judged on all of it.
        _, report = quantize(tmp_path, data, precision="keep", preprocess=SETTINGS, budget={"max_accuracy_drop": 0.5})
        assert any("0 of 24" in warning for warning in report["warnings"]) == bool(shift)


def test_a_progressive_jpeg_counts_against_the_memory_limit(tmp_path):
    # The pixels take 12 MB, and the library's coefficients twice that.
    black = Image.new("RGB", (2000, 2000))
    with Service(tmp_path, "--check-memory", "24MiB") as service:
        for progressive, status in (False, 202), (True, 413):
            files = {"a.jpg": saved(black, "JPEG", progressive=progressive, subsampling=0)}
            service.post("/quantize", status, files=form(classifier(), pack("zip", files), {"precision": "w8"}))


def test_failed_allocations_and_damage_are_clean_errors(tmp_path):
    kinds = encodings()
    files = {f"{i}": kinds[name] for i, name in enumerate(["jpeg YCCK", "jpeg progressive", "png orientation 6"])}
    files["labels.csv"] = b"file,label\n0,cat\n1,dog\n"
    files["preprocessor_config.json"] = json.dumps(PROCESSORS["mobilevit"]).encode()
    files |= {"3": kinds["jpeg orientation 5"], "4": kinds["png 16-bit alpha interlaced"]}
    onnx.save(taker(classes=2, pixel_mask=("int64", None)), tmp_path / "model")
    (tmp_path / "data").write_bytes(pack("gnu", files))
    done = subprocess.run(
        [tool("strain_files"), "model", "data", "result"], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
