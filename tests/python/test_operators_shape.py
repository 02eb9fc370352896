"""Operators that reshape, move, gather or make tensors, against NumPy."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper

from operator_cases import (
    ALL_TYPES,
    INT64_MAX,
    INT64_MIN,
    ONE_OF_EACH_SIZE,
    Case,
    check,
    check_refusal,
    ints,
    random_array,
    random_shape,
    zeros,
)


def random_tensors(rng, count, least_rank=1):
    for dtype in itertools.islice(itertools.cycle(ONE_OF_EACH_SIZE), count):
        yield random_array(rng, dtype, random_shape(rng, rng.integers(least_rank, 5)))


def random_axis(rng, x):
    return int(rng.integers(-x.ndim, x.ndim))


def test_views(tmp_path):
    x = np.arange(24, dtype=np.float32).reshape(2, 1, 3, 4, 1)
    cases = [
        Case("Identity", [x], x),
        Case("Dropout", [x], x),
        Case("Dropout", [x, np.float32(0.5), np.bool_(False)], [x, np.ones(x.shape, bool)]),
        Case("Dropout", [x, np.float32(0), np.bool_(True)], x),
        Case("Reshape", [x, ints(0, -1, 2)], x.reshape(2, 6, 2)),
        Case("Reshape", [zeros(1, 1), ints()], zeros()),
        Case("Reshape", [zeros(0, 4), ints(-1, 2)], zeros(0, 2)),
        Case("Reshape", [zeros(0, 4), ints(7, 0)], zeros(7, 0), {"allowzero": 1}),
        *(Case("Flatten", [x], x.reshape(int(np.prod(x.shape[:axis])), -1), {"axis": axis}) for axis in range(-5, 6)),
        Case("Flatten", [zeros()], zeros(1, 1), {"axis": 0}),
        Case("Squeeze", [x], x.squeeze()),
        Case("Squeeze", [x, ints(-1)], x.squeeze(-1)),
        Case("Unsqueeze", [x, ints(-1, 0, 3)], np.expand_dims(x, (-1, 0, 3))),
        Case("Unsqueeze", [zeros(), ints(0)], zeros(1)),
    ]
    check(cases, tmp_path)


def test_generators(tmp_path):
    x = zeros(2, 0, 4)
    bounds = [INT64_MIN, -2, 0, 1, 3, INT64_MAX]
    cases = [Case("Shape", [x], ints(*x.shape[a:b]), {"start": a, "end": b}) for a in bounds for b in bounds]
    cases += [
        Case("Shape", [zeros()], ints()),
        Case("Size", [zeros(3, 5)], np.int64(15)),
        Case("Size", [zeros()], np.int64(1)),
        Case("ConstantOfShape", [ints(2, 3)], zeros(2, 3)),
        Case("Range", list(ints(INT64_MIN, INT64_MAX, INT64_MAX)), ints(INT64_MIN, -1, INT64_MAX - 1)),
        Case("Range", list(ints(INT64_MAX, INT64_MIN, INT64_MIN)), ints(INT64_MAX, -1)),
        Case("Range", list(np.float32([0, 1.1, 0.25])), np.float32([0, 0.25, 0.5, 0.75, 1])),
    ]
    for dtype, shape in itertools.product(ALL_TYPES, [(), (0, 2), (3, 12000)]):
        value = numpy_helper.from_array(np.array([7], dtype))
        cases.append(Case("ConstantOfShape", [ints(*shape)], np.full(shape, 7, dtype), {"value": value}))
    for dtype in [np.int16, np.int32, np.int64, np.float16, np.float32, np.float64]:
        for numbers in [(0, 1500, 1), (10, -5, -4), (3, 3, 1), (5, 0, 2)]:
            cases.append(Case("Range", list(np.array(numbers, dtype)), np.arange(*numbers).astype(dtype)))
    check(cases, tmp_path)


def test_transpose(tmp_path):
    rng = np.random.default_rng(1)
    cases = []
    for x in random_tensors(rng, 40, least_rank=0):
        cases.append(Case("Transpose", [x], x.T))
    for dtype in ONE_OF_EACH_SIZE:
        x = random_array(rng, dtype, (2, 19, 5, 35))
        cases += [Case("Transpose", [x], x.transpose(p), {"perm": p}) for p in itertools.permutations(range(4))]
        for shape in [(2, 131, 150), (2, 3, 5000), (2, 5000, 3), (3, 64, 128)]:
            x = random_array(rng, dtype, shape)
            cases.append(Case("Transpose", [x], x.transpose(0, 2, 1), {"perm": [0, 2, 1]}))
    check(cases, tmp_path)


def test_slice(tmp_path):
    rng = np.random.default_rng(2)
    bounds = [INT64_MIN, -20, -3, -2, -1, 0, 1, 2, 4, 20, INT64_MAX]
    cases = []
    for x in random_tensors(rng, 300):
        axes = rng.permutation(x.ndim)[: rng.integers(1, 3)] - x.ndim * rng.integers(2)
        starts, ends = rng.choice(bounds, (2, len(axes)))
        steps = rng.choice([INT64_MIN, -2, -1, 1, 1, 3, INT64_MAX], len(axes))
        index = [slice(None)] * x.ndim
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            # Walking backwards, ONNX moves a start before the first element onto it, where NumPy takes nothing.
            index[axis] = slice(max(start, -x.shape[axis]), end, step)
        cases.append(Case("Slice", [x, starts, ends, axes, steps], x[tuple(index)]))
    x = random_array(rng, np.float32, (90, 700))
    cases += [
        Case("Slice", [x, np.int32([1, 3]), np.int32([-1, 650])], x[1:-1, 3:650]),
        Case("Slice", [x, ints(-1, -1), ints(INT64_MIN, 0), None, ints(-1, -2)], x[::-1, :0:-2]),
    ]
    check(cases, tmp_path)


def test_expand_and_tile(tmp_path):
    rng = np.random.default_rng(3)
    cases = []
    for x in random_tensors(rng, 60, least_rank=0):
        shape = (2, *(rng.choice([0, 3, 4]) if size == 1 else rng.choice([1, size]) for size in x.shape))
        cases.append(Case("Expand", [x, ints(*shape)], np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))))
        repeats = rng.choice([0, 1, 2, 3], x.ndim, p=[0.05, 0.35, 0.3, 0.3])
        cases.append(Case("Tile", [x, repeats], np.tile(x, repeats)))
    x = random_array(rng, np.float32, (70, 1))
    deep = random_array(rng, np.uint8, (2,) * 8)
    cases += [
        Case("Expand", [x, ints(3, 1, 333)], np.broadcast_to(x, (3, 70, 333))),
        Case("Expand", [x, ints()], x),
        Case("Tile", [deep, ints(*deep.shape)], np.tile(deep, deep.shape)),
        Case("Tile", [zeros(0, 2), ints(INT64_MAX, 2)], zeros(0, 4)),
    ]
    check(cases, tmp_path)


def test_concat_and_split(tmp_path):
    rng = np.random.default_rng(4)
    cases = []
    for x in [*random_tensors(rng, 60), random_array(rng, np.float32, (40, 50, 30))]:
        axis = random_axis(rng, x)
        size = x.shape[axis]
        cuts = np.sort(rng.integers(0, size + 1, rng.integers(4)))
        parts = np.split(x, cuts, axis)
        cases.append(Case("Concat", parts, x, {"axis": axis}))
        cases.append(Case("Split", [x, ints(*(part.shape[axis] for part in parts))], parts, {"axis": axis}))
        cases.append(Case("Split", [x], np.split(x, [(size + 1) // 2], axis), {"axis": axis, "num_outputs": 2}))
    check(cases, tmp_path)


def test_gathers(tmp_path):
    rng = np.random.default_rng(5)
    cases = []
    for x in [*(x for x in random_tensors(rng, 80) if x.size), random_array(rng, np.float32, (40, 50, 30))]:
        axis = random_axis(rng, x)
        size = x.shape[axis]
        index_type = rng.choice([np.int32, np.int64])
        indices = rng.integers(-size, size, random_shape(rng, rng.integers(3)), index_type)
        cases.append(Case("Gather", [x, indices], np.take(x, indices, axis), {"axis": axis}))

        shape = [int(rng.integers((dim + 1) // 2, dim + 1)) for dim in x.shape]
        corner = [slice(dim) for dim in shape]
        shape[axis], corner[axis] = size + 2, slice(None)
        indices = rng.integers(-size, size, shape, index_type)
        want = np.take_along_axis(x[tuple(corner)], indices, axis)
        cases.append(Case("GatherElements", [x, indices], want, {"axis": axis}))

        batch = int(rng.integers(x.ndim))
        sizes = x.shape[batch : rng.integers(batch, x.ndim) + 1]
        shape = x.shape[:batch] + random_shape(rng, rng.integers(3))
        columns = [rng.integers(-dim, dim, shape, index_type) for dim in sizes]
        want = x[(*np.indices(shape)[:batch], *columns)]
        cases.append(Case("GatherND", [x, np.stack(columns, -1)], want, {"batch_dims": batch}))
    check(cases, tmp_path)


DEEP = zeros(*[1] * 8)
REFUSALS = [
    (Case("Reshape", [zeros(2, 3), ints(4, -1)]), "cannot reshape [2, 3] to [4, -1]"),
    (Case("Reshape", [zeros(2, 3), ints(-1, -1)]), "cannot reshape"),
    (Case("Reshape", [zeros(6), ints(6, 0)]), "cannot reshape"),
    (Case("Reshape", [zeros(0), ints(0, -1)]), "cannot reshape"),
    (Case("Reshape", [zeros(0), ints(2**32, 2**32)]), "cannot reshape"),
    (Case("Reshape", [zeros(1), ints(*[1] * 9)]), "at most 8"),
    (Case("Flatten", [zeros(2)], None, {"axis": 2}), "axis 2 is out of range"),
    (Case("Squeeze", [zeros(2, 1), ints(0)]), "cannot squeeze axis 0"),
    (Case("Unsqueeze", [DEEP, ints(0)]), "more than 8 axes"),
    (Case("Dropout", [zeros(2), None, np.bool_(True)]), "training_mode"),
    (Case("Transpose", [zeros(2, 3)], None, {"perm": [0, 0]}), "no permutation"),
    (Case("Transpose", [zeros(2, 3)], None, {"perm": [0]}), "the input has 2"),
    (Case("Slice", [zeros(3), ints(0), ints(1), ints(0), ints(0)]), "step along axis 0 is 0"),
    (Case("Slice", [zeros(3), ints(0), ints(1, 2)]), "there are 1 starts"),
    (Case("Expand", [zeros(1), ints(-2)]), "negative dimension"),
    (Case("Expand", [zeros(1), ints(2**40, 2**40)]), "too large"),
    (Case("Tile", [zeros(3), ints(INT64_MAX)]), "cannot repeat"),
    (Case("Concat", [zeros(2, 3), zeros(2, 4)], None, {"axis": 0}), "cannot join [2, 3] and [2, 4]"),
    (Case("Concat", [zeros(2, 3), zeros(2)], None, {"axis": 1}), "cannot join"),
    (Case("Split", [zeros(5), ints(2, 2)], [0, 0]), "do not add up to 5"),
    (Case("Split", [zeros(5), ints(INT64_MAX, INT64_MAX)], [0, 0]), "do not add up to 5"),
    (Case("Split", [zeros(5)], [0, 0], {"num_outputs": 3}), "'num_outputs' is 3"),
    (Case("Gather", [zeros(3, 2), ints(0, 3)]), "index 3 is out of range [-3, 2]"),
    (Case("Gather", [zeros(3), ints(INT64_MIN)]), f"index {INT64_MIN} is out of range"),
    (Case("Gather", [zeros(0), ints(0)]), "index 0 is out of range"),
    (Case("Gather", [DEEP, zeros(1, 1, dtype=np.int64)]), "more than 8 axes"),
    (Case("GatherElements", [zeros(3), np.int32([-4])]), "index -4 is out of range [-3, 2]"),
    (Case("GatherElements", [zeros(2, 2), zeros(2, 3, dtype=np.int64)]), "do not fit"),
    (Case("GatherND", [zeros(5, 2), ints(4, 2)]), "index 2 is out of range [-2, 1] for axis 1"),
    (Case("GatherND", [zeros(5, 2), ints(0, 0, 0)]), "do not fit"),
    (Case("GatherND", [zeros(5, 2), ints(0)], None, {"batch_dims": 1}), "'batch_dims' is 1"),
    (Case("Range", list(ints(0, 5, 0))), "steps of 0"),
    (Case("Range", list(np.float32([0, np.inf, 1]))), "too large"),
    (Case("Range", list(np.float32([0, np.nan, 1]))), "no range"),
    (Case("ConstantOfShape", [ints(-1)]), "negative dimension"),
]


@pytest.mark.parametrize(("case", "message"), REFUSALS, ids=[case.op for case, _ in REFUSALS])
def test_refusals(case, message, tmp_path):
    check_refusal(case, message, tmp_path)
