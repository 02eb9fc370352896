"""Tables and JSON Lines. `run` on an identity model shows the tensors that a file gives."""

import gzip
import io
import json
import os
import subprocess
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest
from onnx import helper

from archives import pack
from service import Service, npz
from support import QUANTD, make_model, quantd
from tables import encode, save_table

SEED = int(os.environ.get("QUANTD_TEST_SEED", "1"))
ONE = {"x": ("float32", ["n", 1])}
PAIR = {"x": ("float32", ["n", 2])}
NAMED = {"age": ("int64", ["n", 1]), "size": ("float32", ["n"])}
IDS = {"ids": ("int64", ["n", "length"])}


def read(content, inputs, folder, status=0):
    """The tensors that a model with these inputs gets from a file, by name; or the error."""
    nodes = [helper.make_node("Identity", [name], [f"{name}/same"]) for name in inputs]
    onnx.save(make_model(nodes, inputs, {f"{name}/same": kind for name, kind in inputs.items()}), folder / "same.onnx")
    (folder / "in").write_bytes(content.encode() if isinstance(content, str) else content)
    done = quantd("run", folder / "same.onnx", "--inputs", folder / "in", "-o", folder / "out.npz", status=status)
    if status:
        return done.stderr
    with np.load(folder / "out.npz") as outputs:
        return {name: outputs[f"{name}/same"] for name in inputs}


def assert_reads(content, want, folder):
    inputs = {name: (array.dtype, ["n", *array.shape[1:]]) for name, array in want.items()}
    for name, got in read(content, inputs, folder).items():
        np.testing.assert_array_equal(got, want[name], err_msg=repr(content), strict=True)


def savetxt(array, **options):
    np.savetxt(stream := io.StringIO(), array, **options)
    return stream.getvalue()


def random_columns(random):
    count = random.choice([1, 2, 3, 9, 80])
    return {
        "höhe_cm": [random.gauss(0, 10 ** random.randint(-9, 9)) for _ in range(count)],
        "user_id": [random.randint(-(2**63), 2**63 - 1) for _ in range(count)],
        "is_member": [random.random() < 0.5 for _ in range(count)],
        "score": [random.random() for _ in range(count)],
    }


@pytest.mark.parametrize("by_name", [False, True])
def test_every_dialect_gives_the_same_tensors(by_name, tmp_path):
    random = Random(SEED)
    for _ in range(120):
        columns = random_columns(random)
        want = {name: np.array(numbers) for name, numbers in columns.items()}
        if not by_name:
            want = {"x": np.stack([array.astype(np.float64) for array in want.values()], 1).astype(np.float32)}
        assert_reads(save_table(columns, random, by_name), want, tmp_path)


def test_every_way_to_write_json_lines_gives_the_same_tensors(tmp_path):
    random = Random(SEED)
    for _ in range(40):
        columns = random_columns(random)
        lines = []
        for row in zip(*columns.values(), strict=True):
            members = [*zip(columns, row, strict=True), ("text", 'a "}" \\'), ("more", {"score": [None, "]"]})]
            random.shuffle(members)
            separators = random.choice([(",", ":"), (" , ", " :\t")])
            lines.append(json.dumps(dict(members), ensure_ascii=random.random() < 0.5, separators=separators))
        text = random.choice(["\n", "\n\n"]).join(lines) + random.choice(["", "\n", "\n \n"])
        assert_reads(encode(text, random), {name: np.array(numbers) for name, numbers in columns.items()}, tmp_path)


X = np.array([[0.5, -2], [3, 4.25]], np.float32)
SAME_AS_X = {
    "savetxt": savetxt(X),
    "savetxt with a header and a footer": savetxt(X, header='My 2" data\nof May\na b', footer="end"),
    "savetxt with labels": savetxt(np.c_[[1, 0], X], delimiter=",", header="label,a,b"),
    "savetxt with a tight comment": savetxt(np.c_[[1, 0], X], delimiter="\t", header="label\ta\tb", comments="#"),
    "savetxt with a mismatched header": savetxt(X, delimiter=",", header="a b"),
    "aligned": "   a      b\n 0.5  \t -2\n   3   4.25  \n",
    "pandas without names": ",0,1\n0,0.5,-2.0\n1,3.0,4.25\n",
    "pandas without names or index": "0,1\n0.5,-2.0\n3.0,4.25\n",
    "pandas with only a label named": "0,1,label\n0.5,-2,1\n3,4.25,0\n",
    "a title with a year": "Report,2024\n\nname,a,b\nu,0.5,-2\nv,3,4.25\n",
    "a title with a comma, over semicolons": "Sales, in May\na;b\n0,5;-2\n3;4,25\n",
    "a title with a quote": 'The 5" disks\na,b\n0.5,-2\n3,4.25\n',
    "many comments": "# Note\n" * 100 + "a,b\n# More\n0.5,-2\n3,4.25\n",
    "a name that could mean missing": "Na,Mg\n0.5,-2\n3,4.25\n",
    "blanks after commas": 'a, b\n0.5, "-2"\n3,\t4.25\u00a0\n',
    "other spellings": ".5,\u22122.\n+0003,425E-2\n",
    "three decimals, and one that settles the comma": "0,500;-2,000\n3,000;4,250\n",
    "three decimals after points": "0.500;-2.000\n3;4.250\n",
    "a trailing separator on some rows": "a,b\n0.5,-2,\n3,4.25\n",
    "an empty text at the end": "0.5,-2,\n3,4.25,late\n",
    "numbered names": "id,x_10,X_9\n7,-2,0.5\n8,4.25,3\n",
    "a column named like the input": "x,y\n0.5,-2\n3,4.25\n",
    "labels that are words": "a,b,label\n0.5,-2,cat\n3,4.25,dog\n",
    "UTF-16 without a mark": "a\tb\r\n0.5\t-2\r\n3\t4.25\r\n".encode("utf-16-le"),
    "UTF-16 with a pair of surrogates": "a\t\U0001f600\n0.5\t-2\n3\t4.25".encode("utf-16"),
    "joined files": "\ufeff0.5,-2\n\ufeff3,4.25\n",
    "a long line": f"a,b,note\n0.5,-2,{'z' * 100_000}\r\n3,4.25,z\n",
    "bare lists": "[0.5, -2]\n[3, 4.25]\n",
    "objects": '{"x": [0.5, -2], "label": "cat"}\n{"X": [3, 4.25], "label": "dog"}\n',
    "objects with a batch axis": '{"x": [[0.5, -2]]}\n{"x": [[3, 4.25]]}\n',
    "one whole feed": '{"x": [[0.5, -2], [3, 4.25]]}',
}


@pytest.mark.parametrize("way", SAME_AS_X)
def test_an_ordinary_way_to_save_changes_nothing(way, tmp_path):
    assert_reads(SAME_AS_X[way], {"x": X}, tmp_path)


def test_values_take_the_shapes_of_their_inputs(tmp_path):
    image = np.arange(2, 10, dtype=np.uint8).reshape(2, 1, 2, 2)
    for content in ["2,3,4,5\n6,7,8,9", "[2,3,4,5]\n[6,7,8,9]", "\n".join(json.dumps(one.tolist()) for one in image)]:
        assert_reads(content, {"x": image}, tmp_path)
    assert_reads("v[1],V,v[0]\n-2,1,0.5\n4.25,0,3", {"v": X, "V": np.array([[True], [False]])}, tmp_path)
    assert_reads("id;X\n1;0,5\n2;3", {"x": X[:, :1]}, tmp_path)
    assert_reads("sep=;\nx\n0,5\n3", {"x": X[:, :1]}, tmp_path)
    for content in ["rate,x_0,x_1\n8000,1,2", '{"rate": 8000, "x": [1, 2]}']:
        got = read(content, {"rate": ("int32", []), "x": ("float32", ["n", "width"])}, tmp_path)
        assert {name: array.tolist() for name, array in got.items()} == {"rate": 8000, "x": [[1, 2]]}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("line", ["{}\n", "[{}]\n"])
def test_numbers_round_as_in_numpy(dtype, line, tmp_path):
    random = Random(SEED)
    words = [f"{random.gauss(0, 10 ** random.randint(-30, 3)):.{random.randint(0, 25)}e}" for _ in range(2000)]
    words += ["NaN", "Infinity", "-Infinity", "-0", "4.9e-324", "1e-999", "0e999", "0." + "0" * 300 + "1"]
    # Just past a tie of float16, and of float32.
    words += ["1.00048828125001", "1.0000000596046447753906251"]
    want = np.array([[float(word)] for word in words]).astype(dtype)
    got = read("".join(map(line.format, words)), {"x": (dtype, ["n", 1])}, tmp_path)["x"]
    assert got.tobytes() == want.tobytes()


def test_integers_are_exact(tmp_path):
    want = {"a": np.array([-(2**63), 2**53 + 1]), "b": np.array([2**64 - 1, 1500], np.uint64)}
    assert_reads(f"a,b\n{-(2**63)},{2**64 - 1}\n{2**53 + 1}.00,1.5e3", want, tmp_path)
    assert_reads(f'{{"a": {-(2**63)}, "b": {2**64 - 1}}}\n{{"a": {2**53 + 1}, "b": 1500.0}}', want, tmp_path)


REFUSALS = [
    ("a;b\n1,234;5\n", PAIR, "line 2, column 1 ('a'): '1,234' is ambiguous"),
    ('a,b\n0.5,"1,234"\n', PAIR, "line 2, column 2 ('b'): '1,234' is ambiguous"),
    ("a;b\n1.234;5\n1;0,5\n", PAIR, "line 2, column 1 ('a'): '1.234' has a point, but line 3, column 2 ('b') has"),
    ("a;b\n950;5\n1.200;6\n", PAIR, "line 3, column 1 ('a'): '1.200' is ambiguous"),
    ("u,,,v\nu,1,2,v\nu,3,4,v\n", PAIR, "line 1, column 2: the value is empty"),
    ("a;b\n1.234,5;5\n", PAIR, "line 2, column 1 ('a'): '1.234,5' has thousands separators"),
    ("a,b\n1,5,2,5\n", PAIR, "line 2 has 4 cells, but the header on line 1 has 2; name every column, and put quotes"),
    ("1,5,2,5\n", PAIR, "If the commas are decimal ones"),
    ("a,b\n1,2\n3,\n", PAIR, "line 3, column 2 ('b'): the value is empty"),
    (",2\n3,4\n5,6\n", PAIR, "line 1, column 1: the value is empty"),
    ("NA,NA\n3,4\n5,6\n", PAIR, "line 1, column 1: the value is NA"),
    ('x\n1.5\n""\n2\n', ONE, "line 3, column 1 ('x'): the value is empty"),
    ("a,b,label\n1,2,0\n3,4,\n", PAIR, "line 3, column 3 ('label'): the value is empty"),
    ("a,b\r\n\r\n1,2\r\n3,4 kg\r\n", PAIR, "line 4, column 2 ('b'): '4 kg' is not a number"),
    ("1.5,oops\n3,4\n5,6\n", PAIR, "line 1, column 2: 'oops' is not a number"),
    ("a,b\n7\n1,2\n3,4\n", PAIR, "line 2 has 1 cell, but the header on line 1 has 2"),
    ("a,b\noops\n1,2\n3,4\n", PAIR, "line 2 has 1 cell"),
    ("7\n1,2\n3,4\n", PAIR, "line 2 has 2 cells, but the first row on line 1 has 1"),
    ("a,b\n1,2\na,b\n3,4\n5,6\n", PAIR, "line 3, column 1 ('a'): 'a' is not a number"),
    ("note,age,size,\nu,1,2,\nv,0,1,2\n", NAMED, "line 3 has 4 cells"),
    ('note,a,b\n"u,1,2\nv,3,4\n', PAIR, "line 2, column 1: its quote is never closed"),
    ('note,a,b\nt,1,2\n"u,1,2\n"v",3,4\n', PAIR, "line 3, column 1: its quote runs on into a text on line 4"),
    ("id,a,b\n1,2,3\n", PAIR, "3 columns of numbers ('id', 'a', 'b'), but the model's input 'x' is float32 [n, 2]"),
    ("1,2,3\n", PAIR, "add a header that calls"),
    ("a,b\n1,5%\n", PAIR, "column 2 ('b') has text, as on line 2"),
    ("0,1\n5,6\n", PAIR, "line 1 counts 0, 1"),
    ("age,AGE,size\n1,2,3\n", NAMED, "column 1 ('age') and column 2 ('AGE') could both be 'age'"),
    ("a,b,label,Labels\n1,2,3,4\n", PAIR, "column 3 ('label') and column 4 ('Labels') could both be 'labels'"),
    ("age,weight\n1,2\n", NAMED, "the header ('age', 'weight') has no column for the model's input 'size'"),
    ("1,2\n", NAMED, "no header"),
    ("age,size\n1.5,2\n", NAMED, "line 2, column 1 ('age'): 1.5 does not fit int64"),
    (f"age,size\n{2**63},2\n", NAMED, f"{2**63} does not fit int64"),
    ("age,size\n1,1e39\n", NAMED, "1e39 does not fit float32"),
    ("age,size\n1,1e999\n", NAMED, "1e999 does not fit float32"),
    ("a,b\n", PAIR, "no rows of numbers"),
    ("\n \n", PAIR, "no rows of numbers"),
    ("1,2\n" * 2000 + "3,\0", PAIR, "line 2001 has a NUL byte"),
    ("1,2\n".encode("utf-16")[:-1], PAIR, "UTF-16 text that is truncated"),
    ('{"x": [1, 2]}\n\n{"y": [1, 2]}', PAIR, "line 3: it has no key for the model's input 'x'"),
    ('{"x": [1, 2], "x": [1, 2]}', PAIR, "the keys 'x' and 'x' could both be"),
    ("[1, 2]\n[1, 2, 3]", PAIR, "line 2: 'x' has shape [3], but the model's input is float32 [n, 2]"),
    ("[1, 2]", NAMED, "bare list, but the model has 2 inputs"),
    ("[[1, 2], [3]]", IDS, "lists differ in length"),
    ("[1, [2]]", IDS, "lists differ in length or depth"),
    ("[" * 9 + "]" * 9, IDS, "nest more than 8"),
    ("[1, null]", PAIR, "line 1: 'x': the value is null"),
    ('["1", 2]', PAIR, "a text where the model takes a number"),
    ("[1, 2,]", PAIR, "where JSON has a number"),
    ("[1, 2] [3, 4]", PAIR, "where JSON has the end of the line"),
    ("{'x': [1, 2]}", PAIR, "single quotes"),
    ('[1, 2]\n{"x": [3, 4', PAIR, "line 2: it ends in the middle of a sample"),
    (json.dumps([{"x": [1, 2]}]), PAIR, "one JSON list of samples"),
    (json.dumps([{"x": [1, 2]}], indent=1), PAIR, "jq -c"),
    ('{"x": [1, 2], "label": 1}\n{"x": [1, 2]}', PAIR, "line 2: it has no label, unlike line 1"),
]


@pytest.mark.parametrize(("content", "inputs", "cause"), REFUSALS, ids=[cause for _, _, cause in REFUSALS])
def test_what_is_wrong_or_ambiguous_is_named(content, inputs, cause, tmp_path):
    assert cause in read(content, inputs, tmp_path, status=1)


# Jobs

SAMPLES = np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)
WEIGHTS = np.random.default_rng(1).normal(size=(4, 3)).astype(np.float32)
LABELS = (SAMPLES @ WEIGHTS).argmax(1) * (np.arange(64) % 5 > 0)
CONFIG = {"precision": "int8", "batch_size": 3, "budget": {"max_accuracy_drop": 1}}
ROWS = [",".join(map(str, [*row, label])) + "\n" for row, label in zip(SAMPLES, LABELS, strict=True)]
HEADER = "a,b,c,d,label\n"
CSV = HEADER + "".join(ROWS)
LINES = "".join(json.dumps({"x": x.tolist(), "label": int(y)}) + "\n" for x, y in zip(SAMPLES, LABELS, strict=True))


def table_of(rows):
    return (HEADER + "".join(rows)).encode()


def classifier(shape=("n", 4)):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return make_model(nodes, {"x": ("float32", shape)}, ["y"], {"w": WEIGHTS}).SerializeToString()


def quantize(content, folder, model=None, config=CONFIG):
    (folder / "model.onnx").write_bytes(model or classifier())
    (folder / "data").write_bytes(content)
    files = ["--calibration", folder / "data", "-o", folder / "out.onnx", "--report", folder / "report.json"]
    quantd("quantize", folder / "model.onnx", "--config", json.dumps(config), *files)
    report = json.loads((folder / "report.json").read_text())
    return (onnx.load(folder / "out.onnx").graph, report["fidelity"]), report["warnings"]


def test_text_gives_the_model_and_the_accuracy_that_arrays_give(tmp_path):
    want = quantize(npz(x=SAMPLES, labels=LABELS), tmp_path)[0]
    german = CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-16")
    shards = pack("zip", {"1.csv": table_of(ROWS[:40]), "2.csv": table_of(ROWS[40:])})
    for content in [CSV.encode(), german, shards, LINES.encode(), gzip.compress(LINES.encode())]:
        assert quantize(content, tmp_path)[0] == want


def test_what_is_left_out_is_in_the_report(tmp_path):
    rows = [f"{i},row,{row}" for i, row in enumerate(ROWS)]
    content = "My table\n,name,a,b,c,d,label\n" + "".join([*rows[:5], ",,,,,,\n", "# The rest\n", *rows[5:]])
    warnings = str(quantize(content.encode(), tmp_path)[1])
    for words in ["above line 2", "column 1 is an index", "'name') has text", "not used: 2, the first on line 8"]:
        assert words in warnings
    words = LINES.replace('"label": 1', '"label": "one"').encode()
    assert "not class numbers" in str(quantize(words, tmp_path, config={"precision": "int8"})[1])


def records_of(samples, labels):
    """As pandas writes a table, with a text beside it."""
    rows = [
        dict(zip("abcd", x.tolist(), strict=True)) | {"label": int(y)} for x, y in zip(samples, labels, strict=True)
    ]
    return [{"name": "Ada"} | row for row in rows]


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def test_records_are_read_in_the_order_of_the_first_line(tmp_path):
    first, *others = records_of(SAMPLES, LABELS)
    content = lines_of([first, *(dict(reversed(record.items())) for record in others)])
    assert quantize(content, tmp_path)[0] == quantize(npz(x=SAMPLES, labels=LABELS), tmp_path)[0]
    for damaged in ['{"a": 3}', '{"a": 3, "b": [4]}', "[3, 4]"]:
        assert "line 2: 'b'" in read('{"b": 1, "a": 2}\n' + damaged, PAIR, tmp_path, status=1)
    assert "no key for" in read('{"id": 1, "text": "Hello"}', IDS, tmp_path, status=1)
    assert "exactly 2 keys" in read('{"id": 1, "a": 2, "b": 3}', PAIR, tmp_path, status=1)


@pytest.mark.parametrize("inputs", [PAIR, {"x": ("float32", ["time", 2])}], ids=["joined", "feeds"])
@pytest.mark.parametrize(
    "shards",
    [[b"a,b\n1,2\n", b"3,4\n", b"b,a\n6,5\n"], [b'{"a": 1, "b": 2}', b"[3, 4]", b'{"b": 6, "a": 5}']],
    ids=["tables", "records"],
)
def test_shards_in_different_orders_are_refused(shards, inputs, tmp_path):
    nodes = [helper.make_node("Relu", ["x"], ["y"])]
    onnx.save(make_model(nodes, inputs, ["y"]), tmp_path / "model.onnx")
    (tmp_path / "data").write_bytes(pack("tar", {f"{i}.data": shard for i, shard in enumerate(shards)}))
    files = ["--calibration", tmp_path / "data", "-o", tmp_path / "out.onnx"]
    refusal = quantd("quantize", tmp_path / "model.onnx", *files, status=1).stderr
    assert "'2.data': it has 'b' where '0.data' has 'a'" in refusal


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("a,name,b\n1,Ada,2\n", "'name') has text"),
        ("0\n847\n1779\n", "line 1 counts from 0"),
        ("g,g,g\n0,1,2\n7,8,9\n", "line 2 counts from 0"),
    ],
)
def test_a_run_says_what_it_leaves_out_or_doubts(content, warning, tmp_path):
    read(content, IDS, tmp_path)
    done = quantd("run", tmp_path / "same.onnx", "--inputs", tmp_path / "in", "-o", tmp_path / "out.npz")
    assert warning in done.stderr


def test_shards_may_differ_in_what_does_not_matter(tmp_path):
    shards = {"1.csv": b"a,b\n1,2\n", "2.csv": b",A,name,B\n0,3,Bo,4\n"}
    assert read(pack("tar", shards), PAIR, tmp_path)["x"].tolist() == [[1, 2], [3, 4]]
    shards = {"1.csv": b"x_0,x_1\n1,2\n", "2.csv": b"x_1,x_0\n4,3\n"}
    assert read(pack("tar", shards), PAIR, tmp_path)["x"].tolist() == [[1, 2], [3, 4]]


def test_a_column_that_counts_the_rows_is_not_used_in_silence(tmp_path):
    rows = "".join(f"{i},{row}" for i, row in enumerate(ROWS))
    result, warnings = quantize(f"index,{HEADER}{rows}".encode(), tmp_path)
    assert result == quantize(CSV.encode(), tmp_path)[0]
    assert "('index') is an index" in str(warnings)
    assert "('id') counts the rows" in str(quantize(f"id,a,b,c,Unnamed: 0,label\n{rows}".encode(), tmp_path)[1])


@pytest.mark.parametrize(
    "content", ['# Tokens\n{"ids": [1, 2, 3, 4]}\n{"ids": [5, 6, 7, 8]}', "\tids\n0\t[101, 2054, 2003, 102]\n" * 2]
)
def test_a_list_is_not_cut_into_cells(content, tmp_path):
    assert "line 2 has a list" in read(content, IDS, tmp_path, status=1)


def test_lines_of_differing_lengths_are_a_feed_each(tmp_path):
    feeds = [SAMPLES[i : i + 1 + i % 5] for i in range(24)]
    job = {"model": classifier(("n", "length", 4)), "config": {"precision": "int8"}}
    want, _ = quantize(pack("tar", {f"{i}.npz": npz(x=x[None]) for i, x in enumerate(feeds)}), tmp_path, **job)
    assert quantize("\n".join(json.dumps(x.tolist()) for x in feeds).encode(), tmp_path, **job)[0] == want


def test_the_service_takes_text_and_refuses_a_bad_row_at_once(tmp_path):
    with Service(tmp_path) as service:
        for content in [CSV, LINES]:
            files = {"model": classifier(), "calibration": content, "config": json.dumps(CONFIG)}
            assert service.post("/quantize?wait=60", 200, files=files).json()["state"] == "succeeded"
        problem = service.post("/quantize", 422, files=files | {"calibration": CSV + "1,2,,4,0\n"}).json()
        assert "line 66, column 3 ('c')" in problem["detail"]


@pytest.mark.parametrize(
    "content",
    [
        'Title\r\n;a;b;c;d;note;Label\r\n0;1,5;2;3;4;"x\r\n""y""";1\r\n1;5;6;7;8;z;0\r\n'.encode("utf-16"),
        b'{"x": [[1, 2, 3, 4]], "label": 1, "caf\\u00e9": "a"}\n{"x": [[1, 2, 3, 4], [5, 6, 7, NaN]], "label": [0, 1]}',
        pack("tar", {f"{i}.jsonl": b'{"a": 1, "b": 2, "c": 3, "d": 4, "label": 1}' for i in range(2)}),
    ],
    ids=["table", "lines", "shards of records"],
)
def test_failed_allocations_and_damage_are_clean_errors(content, tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier())
    (tmp_path / "data").write_bytes(content)
    strain = Path(QUANTD).parent / "tests" / "unit" / "strain_files"
    subprocess.run([strain, *(tmp_path / name for name in ["model.onnx", "data", "out.tar"])], check=True)
