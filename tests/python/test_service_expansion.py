"""Small files that would unpack to huge ones. Each is refused, by every route that takes it, and leaves nothing."""

import gzip
import io
import struct
import tarfile
import zlib

import numpy as np
import pytest
from onnx import TensorProto

from archives import pack, tar_entry
from excess import MIB
from service import Service, assert_problem, dense_inputs, dense_model, form, npz

GIB = 2**30
MODEL = dense_model().SerializeToString()


@pytest.fixture(scope="module")
def checking(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("checking"), "--check-memory", "96MiB") as service:
        yield service
        assert service.files() == []
        service.finish(service.submit(MODEL, npz(x=dense_inputs()), precision="int8"))


def assert_model_refused(service, model, status, code, *words):
    assert_problem(service.post("/models", status, data=model), code, *words)
    assert_problem(service.post("/quantize", status, files=form(model)), code, *words)


def assert_data_refused(service, data, status, code, *words):
    assert_problem(service.post("/datasets", status, data=data), code, *words)
    assert_problem(service.post("/quantize", status, files=form(MODEL, data)), code, *words)


def deflate(start, zero_mib):
    """A stream that begins so, and goes on with zeros. After a full flush, one MiB's codes can be repeated."""
    packer = zlib.compressobj(9, wbits=-zlib.MAX_WBITS)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * zero_mib + packer.flush()


def zip_of(stream, size, names, are_apart=True):
    """Each member is that deflated stream, or they all share one copy of it. The checksums are never reached."""
    members, directory = b"", b""
    for name in map(str.encode, names):
        facts = struct.pack("<3H4I2H", 20, 0, 8, 0, 0, len(stream), size, len(name), 0)
        offset = len(members) if are_apart else 0
        directory += b"PK\1\2\x14\0" + facts + struct.pack("<3H2I", 0, 0, 0, 0, offset) + name
        if are_apart or not members:
            members += b"PK\3\4" + facts + name + stream
    end = struct.pack("<4H2IH", 0, 0, len(names), len(names), len(directory), len(members), 0)
    return members + directory + b"PK\5\6" + end


def npz_of_zeros(names, gib, **layout):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (gib << 22, 64)})
    stream = deflate(header.getvalue(), gib * 1024)
    return zip_of(stream, header.tell() + gib * GIB, [f"{name}.npy" for name in names], **layout)


def test_a_zip(checking):
    stream = deflate(b"", 2048)
    assert_model_refused(checking, zip_of(stream, 2 * GIB, ["model.onnx"]), 413, "too_large", "100 times", "plain tar")
    assert_data_refused(checking, zip_of(stream, 2 * GIB, ["feed.npz"]), 413, "too_large", "100 times", "plain tar")


def test_a_gzipped_tar(checking):
    entry = tarfile.TarInfo("model.onnx")
    entry.size = 4 * GIB
    bomb = gzip.compress(entry.tobuf()) + gzip.compress(bytes(MIB)) * 4096
    assert_problem(checking.post("/models", 413, data=bomb), "too_large", "100 times")


def test_an_npz(checking):
    assert_data_refused(checking, npz_of_zeros("xabcde", gib=3), 413, "too_large", "16 GiB", "uncompressed")


def test_feeds_that_are_harmless_one_by_one(checking):
    feed = npz_of_zeros("x", gib=2)
    archive = pack("tar.gz", {f"{number}.npz": feed for number in range(9)})
    assert_data_refused(checking, archive, 413, "too_large", "feed '8.npz'", "16 GiB")


def test_members_that_overlap(checking):
    assert_data_refused(checking, npz_of_zeros("xy", gib=1, are_apart=False), 422, "invalid_data", "overlap")
    archive = zip_of(deflate(b"", 8), 8 * MIB, ["model.onnx", "weights"], are_apart=False)
    assert_model_refused(checking, archive, 422, "invalid_model", "overlap")


def test_a_sparse_member(checking):
    extended = tar_entry("weights", tarfile.REGTYPE)
    extended.pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.realsize": str(100 * GIB)}
    for dialect, entry in ("gnu", tar_entry("weights", tarfile.GNUTYPE_SPARSE)), ("pax", extended):
        archive = pack(dialect, {"model.onnx": MODEL, "weights": entry})
        assert_model_refused(checking, archive, 422, "invalid_model", "'weights'", "sparse")


def test_too_many_entries(checking):
    archive = zip_of(deflate(b"", 0), 0, [f"{number:060000}.npz" for number in range(300)], are_apart=False)
    assert_data_refused(checking, archive, 422, "invalid_data", "zip directory", "as a tar")
    empty_files = gzip.compress(tarfile.TarInfo("a" * 96 + ".npz").tobuf() * 2048, 1) * 400
    assert_problem(checking.post("/datasets", 413, data=empty_files), "too_large", "--check-memory")


def test_too_many_data_files(checking):
    model, entries = dense_model(), []
    for name in map(str, range(20_001)):
        weight = model.graph.initializer.add(name=name, data_type=TensorProto.UINT8, dims=[1])
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=name)
        entry = tarfile.TarInfo(name)
        entry.size = 1
        entries.append(entry.tobuf(tarfile.USTAR_FORMAT) + bytes(512))
    archive = b"".join(entries) + pack("ustar", {"model.onnx": model.SerializeToString()})
    assert_problem(checking.post("/models", 413, data=archive), "too_large", "20000 data files")


def field(number, payload):
    """A protobuf field that has a length, which is padded to five bytes."""
    length = bytes(len(payload) >> shift & 0x7F | (shift < 28) << 7 for shift in range(0, 35, 7))
    return bytes([number << 3 | 2]) + length + payload


GRAPH_OF_MODEL, NODE_OF_GRAPH, ATTRIBUTE_OF_NODE, GRAPH_OF_ATTRIBUTE = 7, 1, 5, 6
EMPTY_NODE = bytes([NODE_OF_GRAPH << 3 | 2, 0])


def test_deep_protobuf(checking):
    graph = b""
    for _ in range(5000):
        graph = field(NODE_OF_GRAPH, field(ATTRIBUTE_OF_NODE, field(GRAPH_OF_ATTRIBUTE, graph)))
    assert_model_refused(checking, field(GRAPH_OF_MODEL, graph), 422, "invalid_model", "100 levels")


def test_protobuf_of_many_fields(checking):
    ir_version = b"\x08\x08"
    assert_problem(checking.post("/models", 422, data=ir_version * (2**23 + 1)), "invalid_model", "8388608 fields")


def test_protobuf_that_unpacks_to_much(checking):
    model = field(GRAPH_OF_MODEL, EMPTY_NODE * 1_000_000)
    assert_model_refused(checking, model, 413, "too_large", "--check-memory is 96MiB")


def test_a_sparse_weight(checking):
    model = dense_model()
    weight = model.graph.sparse_initializer.add(dims=[200 * MIB])
    weight.values.CopyFrom(TensorProto(name="thin", data_type=TensorProto.FLOAT, dims=[0]))
    assert_model_refused(checking, model.SerializeToString(), 413, "too_large", "'thin'", "--check-memory")
