"""The same samples in every format of arrays and every arrangement of files give the same result."""

import gzip
import json
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from archives import pack
from array_files import npy, npys, pb, safetensors
from service import Service, npz
from support import QUANTD, make_model, quantd

RANDOM = np.random.default_rng(0)
COUNT = 16
BF16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
X = (RANDOM.integers(-100, 100, (COUNT, 1, 4, 16)) / 32).astype(np.float32)  # Exact in every float type.
MASK = RANDOM.integers(0, 2, (COUNT, 16))
LABELS = RANDOM.integers(0, 4, COUNT)
BOTH = {"x": X, "mask": MASK}
WEIGHTS = RANDOM.normal(size=(64, 16)).astype(np.float32)
LITTER = ["__MACOSX/set/._x.npy", "set/.DS_Store", "set/Icon\r", "set/Desktop.ini", "set/x.npy:Zone.Identifier"]
STRAYS = dict.fromkeys([*LITTER, "set/Thumbs.db", "set/.cache/x.lock", ".gitattributes", "README.md", "LICENSE"], b"?")


def classifier(masked=False, shape=("n", 1, 4, 16)):
    nodes = [helper.make_node("Reshape", ["x", "rows"], ["flat"]), helper.make_node("MatMul", ["flat", "w"], ["y"])]
    inputs = {"x": ("float32", list(shape))}
    if masked:
        inputs["mask"] = ("float32", [shape[0], 16])
        nodes.append(helper.make_node("Mul", ["y", "mask"], ["masked"]))
    return make_model(nodes, inputs, [nodes[-1].output[0]], {"w": WEIGHTS, "rows": np.array([-1, 64])})


def place(path, data):
    """Bytes are a file, and a dictionary of them a folder."""
    for name, content in data.items() if isinstance(data, dict) else [("", data)]:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def quantize(folder, model, data, *options, status=0, **config):
    """The result's bytes and the report; or the error."""
    onnx.save(model, folder / "m.onnx")
    data = data if isinstance(data, Path) else place(folder / "data", data)
    files = ["--calibration", data, "-o", folder / "out.onnx", "--report", folder / "r.json"]
    config = json.dumps({"precision": "int8"} | config)
    done = quantd("quantize", folder / "m.onnx", *files, "--config", config, *options, status=status)
    return done.stderr if status else ((folder / "out.onnx").read_bytes(), json.loads((folder / "r.json").read_text()))


MODELS = {
    "one input": (classifier(), {}),
    "two inputs": (classifier(masked=True), {}),
    "labelled": (classifier(), {"budget": {"max_accuracy_drop": 1}}),
    "fixed batch": (classifier(shape=(2, 1, 4, 16)), {}),
    "batch_size": (classifier(masked=True), {"batch_size": 3}),
}


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    clean = npz(x=X, mask=MASK, labels=LABELS)
    folder = tmp_path_factory.mktemp("clean")
    return {name: quantize(folder, model, clean, **config) for name, (model, config) in MODELS.items()}


def each(pattern, make):
    """A file for each sample."""
    return {pattern.format(i): make(i) for i in range(COUNT)}


def each_of_pair(pattern):
    return {pattern.format(name=name, i=i): npy(array[i]) for name, array in BOTH.items() for i in range(COUNT)}


def under(top, files):
    return {top + name: content for name, content in files.items()}


PAIR = npys(**BOTH)
SAMPLES = each("sample_{}.npy", lambda i: npy(X[i]))
SHARDS = [slice(0, 5), slice(5, 5), slice(5, 6), slice(6, COUNT)]
TEST_SETS = (
    each("net/test_data_set_{}/input_0.pb", lambda i: pb(X[i : i + 1]))
    | each("net/test_data_set_{}/input_1.pb", lambda i: pb(MASK[i : i + 1], "another name"))
    | each("net/test_data_set_{}/output_0.pb", pb)
    | {"net/model.onnx": classifier().SerializeToString(), "net/weights": b"?"}
)

FORMS = {
    "one input": {
        "arr_0": npz(arr_0=X),
        "a lone array beside strings": npz(images=X, names=np.array(["a"] * COUNT)),
        "npy": npy(X),
        "npy, big-endian, in Fortran order": npy(np.asfortranarray(X.astype(">f8"))),
        "npy.gz": gzip.compress(npy(X)),
        "a lone tensor": pb(X),
        "no axis of channels": npy(X[:, 0]),
        "a stack of feeds": npy(X[:, None]),
        "an npy zipped up": pack("deflated zip", {"Calib.NPY": npy(X)}),
        "an npz zipped up": pack("deflated zip", {"set/calib.npz": npz(x=X)} | STRAYS),
        "an npz in a folder": {"calib.npz": npz(x=X)},
        "a file for each sample": SAMPLES | {"notes.txt": b"?"},
        "those in a zip": pack("zip", SAMPLES),
        "those with no numbers": {f"{chr(97 + i)}.npy": npy(X[i : i + 1]) for i in range(COUNT)},
        "an array for each sample": npz(**{f"arr_{i}": X[i] for i in range(COUNT)}),
        "feeds with no batch axis": each("{}.npz", lambda i: npz(x=X[i])),
    },
    "two inputs": {
        "Fortran order": npz(x=np.asfortranarray(X), mask=np.asfortranarray(MASK)),
        "that, compressed": pack("deflated zip", npys(x=np.asfortranarray(X), mask=np.asfortranarray(MASK))),
        "unused arrays of other types": npz(x=X, mask=MASK, text=["a"], z=[1j], records=np.zeros(1, "i4,f4")),
        "safetensors": safetensors(x=X, mask=MASK),
        "bfloat16 and bool": safetensors(x=X.astype(BF16), mask=MASK.astype(bool)),
        "float16, with a length like a pickle's start": safetensors(0x280, x=X.astype(np.float16), mask=MASK),
        "a length like a zip's start": safetensors(0x4B50, x=X, mask=MASK),
        "a folder of arrays": under("set/", PAIR | npys(names=["a"])) | STRAYS,
        **{form: pack(form, under("set/", PAIR) | STRAYS) for form in ("pax", "tar.gz", "deflated zip")},
        "a zip from macOS": pack("zip", PAIR | {"__MACOSX/._x.npy": b"?"}),
        "a zip from Windows": pack("zip", {"Set\\x.NPY": npy(X), "Set\\mask.NPY": npy(MASK)}),
        "test_data_set folders": TEST_SETS,
        "those in a tar.gz": pack("tar.gz", TEST_SETS),
        "tensors by name": {"input_0.pb": pb(MASK, "mask"), "input_1.pb": pb(X, "x")},
    },
    "labelled": {
        "a lone array and labels": npz(images=X, labels=LABELS),
        "samples and all labels": SAMPLES | npys(labels=LABELS),
        "samples and their labels": SAMPLES | each("labels/{}.npy", lambda i: npy(LABELS[i])),
        "shards": {f"{i}.safetensors": safetensors(x=X[part], labels=LABELS[part]) for i, part in enumerate(SHARDS)},
    },
    "fixed batch": {
        "a file for each sample": SAMPLES,
        "npz shards": {f"{i}.npz": npz(x=X[part]) for i, part in enumerate(SHARDS)},
    },
    "batch_size": {
        "a folder for each sample": each_of_pair("{i}/{name}.npy"),
        "a folder for each input": each_of_pair("{name}/{i}.npy"),
        "numbers after": each_of_pair("{name}_{i}.npy"),
        "numbers before": each("{}-x.npy", lambda i: npy(X[i])) | npys(mask=MASK),
        "shards of two types": {
            f"part-{i}": safetensors(x=X[part].astype(["f2", "f4"][i % 2]), mask=MASK[part])
            for i, part in enumerate(SHARDS)
        },
    },
}


@pytest.mark.parametrize(("kind", "form"), [(kind, form) for kind, forms in FORMS.items() for form in forms])
def test_a_form_gives_the_same_result(kind, form, references, tmp_path):
    model, config = MODELS[kind]
    result, report = quantize(tmp_path, model, FORMS[kind][form], **config)
    assert result == references[kind][0]
    assert report["fidelity"] == references[kind][1]["fidelity"]


def test_a_folder_of_links_is_the_same_here_and_on_a_service(references, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    blobs = place(tmp_path / "blobs", PAIR)
    snapshot = place(tmp_path / "snapshot", {"README.md": b"?", "notes.txt": b"?"})
    for name in PAIR:
        (snapshot / name).symlink_to(f"../blobs/{name}")
    here = quantize(tmp_path, classifier(masked=True), snapshot)
    with Service(tmp_path) as service:
        there = quantize(tmp_path, classifier(masked=True), snapshot, "--server", service.url)
        private = place(tmp_path / "private", {"key": bytes(64)})
        assert "'key'" in quantize(tmp_path, classifier(), private, "--server", service.url, status=1)
        assert len(service.get("/datasets").json()["items"]) == 1
    assert here[0] == there[0] == references["two inputs"][0]
    assert here[1]["inputs"] == there[1]["inputs"]
    assert any("calibration: not read as data: 'notes.txt'" in warning for warning in there[1]["warnings"])

    (blobs / "x.npy").unlink()
    assert "'x.npy' is a link to a file that is not there" in quantize(tmp_path, classifier(), snapshot, status=1)
    (blobs / "loop").symlink_to(".")
    assert "'loop' is a link to a folder above it" in quantize(tmp_path, classifier(), blobs, status=1)


@pytest.mark.parametrize("inputs", [["1"], ["1", "2"]])
def test_no_sample_is_taken_for_a_tensor_that_has_its_number(inputs, tmp_path):
    nodes = [helper.make_node("Sum", inputs, ["3"]), helper.make_node("MatMul", ["3", "4"], ["5"])]
    model = make_model(nodes, dict.fromkeys(inputs, ("float32", ["n", 64])), ["5"], {"4": WEIGHTS})
    arrays = {name: X.reshape(COUNT, 64) * int(name) for name in inputs}
    folder = "{}/" if len(inputs) > 1 else ""
    files = {f"{folder.format(name)}{i}.npy": npy(row) for name in inputs for i, row in enumerate(arrays[name])}
    (tmp_path / "clean").mkdir()
    results = quantize(tmp_path, model, files), quantize(tmp_path / "clean", model, npz(**arrays))
    assert len({(content, json.dumps(report["fidelity"])) for content, report in results}) == 1


@pytest.mark.parametrize("shards", [False, True])
def test_labels_are_read_though_an_output_has_their_name(shards, references, tmp_path):
    model = classifier()
    model.graph.node[-1].output[0] = model.graph.output[0].name = "labels"
    halves = {f"{i}.safetensors": safetensors(x=X[i : i + 8], labels=LABELS[i : i + 8]) for i in (0, 8)}
    files = halves if shards else {"x.npy": npy(X), "labels.npy": npy(LABELS)}
    _, report = quantize(tmp_path, model, files, **MODELS["labelled"][1])
    assert report["fidelity"]["outputs"]["labels"] == references["labelled"][1]["fidelity"]["outputs"]["y"]


def test_a_missing_sample_does_not_shift_the_labels(tmp_path):
    files = {f"images/{i + (i >= 3)}.npy": npy(X[i]) for i in range(COUNT)}
    files |= {f"labels/{i}.npy": npy(LABELS[i]) for i in range(COUNT)}
    assert "'labels/3.npy' would go with 'images/4.npy'" in quantize(tmp_path, classifier(), files, status=1)


def test_a_shard_that_is_not_named_as_one_gets_a_warning(tmp_path):
    _, report = quantize(tmp_path, classifier(), npys(x=X, x2=X))
    assert any("'x2.npy' is not used" in warning for warning in report["warnings"])


def test_an_array_for_an_output_is_no_rival_for_the_only_input(references, tmp_path):
    assert quantize(tmp_path, classifier(), npz(samples=X, y=X))[0] == references["one input"][0]


def test_samples_of_differing_lengths_are_feeds(tmp_path):
    model = classifier(shape=("n", "tokens", 64))
    samples = [RANDOM.normal(size=(1, 1 + i % 3, 64)) for i in range(COUNT)]
    feeds = quantize(tmp_path, model, pack("pax", each("{}.npz", lambda i: npz(x=samples[i]))))
    files = quantize(tmp_path, model, pack("pax", each("{}.npy", lambda i: npy(samples[i][0]))))
    assert files[0] == feeds[0]


def test_each_feed_gets_its_own_label(tmp_path):
    model = classifier(shape=("n", "height", "width"))
    samples = each("{}.npy", lambda i: npy(X[i].reshape([(4, 16), (8, 8), (2, 32)][i % 3])))
    right = (X.reshape(COUNT, 64) @ WEIGHTS).argmax(1)
    reports = [
        quantize(tmp_path, model, data, budget={"max_accuracy_drop": 1})[1]
        for data in (pack("pax", samples | npys(labels=right)), npz(x=X[:, 0], labels=right))
    ]
    assert reports[0]["fidelity"] == reports[1]["fidelity"]


@pytest.mark.parametrize(
    ("shape", "config"), [(("sequence", 1, 4, 16), {}), ((COUNT, 1, 4, 16), {"batch_size": 2})], ids=str
)
def test_an_only_feed_stays_whole_where_it_cannot_be_cut(shape, config, tmp_path):
    report = quantize(tmp_path, classifier(shape=shape), pack("pax", {"0.npz": npz(x=X)}), **config)[1]
    assert (report["fidelity"]["samples"], report["fidelity"]["held_out"]) == (COUNT, False)


def test_one_sample_gets_its_batch_axis_if_nothing_else_fits(tmp_path):
    assert quantize(tmp_path, classifier(shape=("n", 4, 16)), npy(X[0, 0]))[1]["fidelity"]["samples"] == 1
    message = quantize(tmp_path, classifier(shape=("n", "tokens", 64)), npy(X.reshape(COUNT, 64)), status=1)
    assert "could mean [1, 16, 64] or [16, 1, 64]" in message


@pytest.mark.parametrize("shape", [(3, 5, 7, 2), (1100, 9), (70_000, 3), (5, 700, 700)], ids=str)
def test_fortran_order_in_one_window_or_many(shape, tmp_path):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    onnx.save(
        make_model([helper.make_node("Neg", ["x"], ["y"])], {"x": ("int32", shape)}, {"y": ("int32", shape)}),
        tmp_path / "m.onnx",
    )
    inputs = place(tmp_path / "in", npys(x=np.asfortranarray(x)))
    quantd("run", tmp_path / "m.onnx", "--inputs", inputs, "-o", tmp_path / "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], -x)


def test_a_tensor_that_starts_like_a_model_is_none(tmp_path):
    tensor = pb(np.resize(X, (0x12 << 7, 64)))
    assert tensor[0:3:2] == b"\x08\x12"
    assert quantize(tmp_path, classifier(shape=("n", 64)), tensor, batch_size=288)[1]["fidelity"]["samples"] == 288


def without(files, *names):
    return {name: content for name, content in files.items() if name not in names}


IN_FOLDERS = FORMS["batch_size"]["a folder for each sample"]
REFUSALS = {
    "a Python pickle": pickle.dumps(X),
    "from torch.save": pack("zip", {"calib/data.pkl": pickle.dumps(1), "calib/data/0": bytes(4)}),
    "file 'x.pt': the file is from torch.save": {"x.pt": pickle.dumps(0x1950A86A20F9469CFC6C, 2)},
    "file 'x.npy': it holds pickled Python objects": npys(x=np.array([[1], [1, 2]], object)),
    "Parquet": b"PAR1\x15\x04\x15\x10",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "save the sheet as CSV": pack("deflated zip", {"[Content_Types].xml": b"<Types/>", "xl/workbook.xml": b""}),
    "TFRecord": bytes.fromhex("000000000000000029039807d8ea82a2"),
    "an ONNX model": classifier().SerializeToString(),
    "archive within a folder": {"calib.tar": pack("pax", PAIR)},
    "no .npy array, so it is an archive within": pack("pax", {"a.zip": pack("zip", {"0.npz": npz(x=X)})}),
    "the folder has no data files": STRAYS,
    "file 'x.npy': it is in another format than 'mask.npz'": {"mask.npz": npz(mask=MASK), "x.npy": npy(X)},
    "no array for the model's input 'mask' (float32 [n, 16]), but 'm.npy' (int64 [16, 16])": npys(x=X, m=MASK),
    "array 'mask' holds strings": npys(x=X, mask=["a"] * COUNT),
    "15 files for 'mask', but 16 for 'x'": without(IN_FOLDERS, "3/mask.npy"),
    "'4/mask.npy' would go with '3/x.npy'": without(IN_FOLDERS, "3/mask.npy", "4/x.npy"),
    "1 files for 'mask', but 2 for 'x'": {name: IN_FOLDERS[name] for name in ("0/x.npy", "1/x.npy", "1/mask.npy")},
    "feed '3/x.npy': array 'x' has shape [5]": IN_FOLDERS | {"3/x.npy": npy(np.ones(5))},
    "input_2.pb': the model has no input left": TEST_SETS | {"net/test_data_set_0/input_2.pb": pb(1)},
    "array 'mask': the file is truncated": safetensors(x=X, mask=MASK)[:-1],
    "float16 [16, 1, 4, 16] takes 2048 bytes": safetensors(x=X, mask=MASK).replace(b"F32", b"F16"),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause, tmp_path):
    assert cause in quantize(tmp_path, classifier(masked=True), REFUSALS[cause], status=1)


@pytest.mark.parametrize("arrays", [{"arr_0": X, "arr_1": LABELS}, {"noisy": X, "clean": X}], ids=["ranks", "names"])
def test_different_things_do_not_pass_for_samples(arrays, tmp_path):
    assert "no array for the model's input 'x'" in quantize(tmp_path, classifier(), npz(**arrays), status=1)


def first_two(files):
    return {name: content for name, content in files.items() if re.search(r"(^|_)[01]/", name)}


STRAINED = {
    "joined": pack("deflated zip", first_two(IN_FOLDERS) | npys(labels=LABELS[:2])),
    "tensors": pack("zip", first_two(TEST_SETS)),
    "Fortran": pack("deflated zip", {"only.npz": npz(x=np.asfortranarray(X[:2]), mask=MASK[:2])}),
    "safetensors": gzip.compress(safetensors(x=X[:2], mask=MASK[:2])),
}


@pytest.mark.parametrize("form", STRAINED)
def test_failed_allocations_and_damage_are_clean_errors(form, tmp_path):
    tool = Path(QUANTD).parent / "tests" / "unit" / "strain_files"
    if not tool.exists():
        pytest.skip("strain_files is not built")
    inputs = {"x": ("float32", ["n", 1, 4, 16]), "mask": ("float32", ["n", 16])}
    place(tmp_path, {"model": make_model([], inputs, inputs).SerializeToString(), "data": STRAINED[form]})
    done = subprocess.run([tool, "model", "data", "result"], cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
