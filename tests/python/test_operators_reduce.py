"""Reductions, ArgMax and ArgMin against NumPy."""

import itertools

import numpy as np
import pytest

from operator_cases import ALL_TYPES, FLOATS, INT64_MIN, NUMBERS, Case, check, check_refusal, ints, random_array, zeros

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WIDE_INTEGERS = [np.int32, np.int64, np.uint32, np.uint64]
LAYOUTS = [
    ((), None),
    ((7,), [0]),
    ((2, 3, 4), None),
    ((2, 3, 4), [-1]),
    ((2, 3, 4), [2, 0]),
    ((2, 3, 1), [1]),
    ((2, 1, 4), [1]),
    ((2, 3, 2, 3, 2), [1, -2]),
    ((2, 0, 4), [1]),
    ((2, 0), [1]),
    ((0, 3), [1]),
]
LARGE_LAYOUTS = [((40, 1100), [1]), ((30, 1100), [0]), ((3, 50, 7, 33), [0, 2]), ((3, 50, 7, 33), [1, 3])]


def ends(dtype):
    if dtype == np.bool_:
        return False, True
    return (-np.inf, np.inf) if dtype in FLOATS else (np.iinfo(dtype).min, np.iinfo(dtype).max)


REDUCTIONS = [
    ("ReduceSum", np.sum, FLOATS + WIDE_INTEGERS),
    ("ReduceProd", np.prod, FLOATS + WIDE_INTEGERS),
    ("ReduceL1", lambda x, **how: np.sum(abs(x), **how), FLOATS + WIDE_INTEGERS),
    ("ReduceSumSquare", lambda x, **how: np.sum(x * x, **how), FLOATS + WIDE_INTEGERS),
    ("ReduceMean", np.mean, FLOATS),
    ("ReduceL2", lambda x, **how: np.sqrt(np.sum(x * x, **how)), FLOATS),
    ("ReduceLogSum", lambda x, **how: np.log(np.sum(x, **how)), FLOATS),
    ("ReduceLogSumExp", lambda x, **how: np.log(np.sum(np.exp(x), **how)), FLOATS),
    ("ReduceMax", lambda x, **how: np.max(x, initial=ends(x.dtype)[0], **how), ALL_TYPES),
    ("ReduceMin", lambda x, **how: np.min(x, initial=ends(x.dtype)[1], **how), ALL_TYPES),
]


@pytest.mark.parametrize(("op", "oracle", "dtypes"), REDUCTIONS, ids=[row[0] for row in REDUCTIONS])
def test_reduction(op, oracle, dtypes, tmp_path):
    rng = np.random.default_rng(1)
    cases = []
    for dtype, (shape, axes) in itertools.product(dtypes, LAYOUTS + LARGE_LAYOUTS):
        x = random_array(rng, dtype, shape)
        x = abs(x) if op == "ReduceLogSum" else x
        keepdims = int(rng.integers(2))
        exact = x.astype(float) if dtype in FLOATS else x
        want = oracle(exact, axis=axes and tuple(axes), keepdims=bool(keepdims)).astype(dtype)
        ulps = 1000 if dtype == np.float64 else 1
        cases.append(Case(op, [x, ints(*axes)] if axes else [x], want, {"keepdims": keepdims}, ulps, floor=1))
    check(cases, tmp_path)


def test_corners(tmp_path):
    x = np.float32([[1, np.nan, 3], [-1, -2, 4]])
    flat = {"keepdims": 0}
    cases = [
        Case("ReduceSum", [x, ints()], x, {"noop_with_empty_axes": 1}),
        Case("ReduceSumSquare", [x], x * x, {"noop_with_empty_axes": 1}),
        Case("ReduceSum", [x[1], ints()], np.float32([1])),
        Case("ReduceMax", [x, ints(1)], np.float32([np.nan, 4]), flat),
        Case("ReduceMin", [x, ints(0)], np.float32([-1, np.nan, 3]), flat),
        Case("ReduceMean", [np.int32([-7, 0])], np.int32(-3), flat),
        Case("ReduceMean", [np.int32([2**31 - 1] * 3)], np.int32(2**31 - 1), flat),
        Case("ReduceMean", [ints()], np.int64(0), flat),
        Case("ReduceL2", [ints(3, -4, 1)], np.int64(5), flat),
        Case("ReduceLogSumExp", [np.float32([1e4, 1e4, -np.inf])], np.float32(1e4 + np.log(2)), flat, ulps=1),
        Case("ReduceSum", [np.full(10**6, 0.1, np.float32)], np.float32(1e5), flat, ulps=1),
    ]
    check(cases, tmp_path)


@pytest.mark.parametrize(("op", "oracle"), [("ArgMax", np.argmax), ("ArgMin", np.argmin)])
def test_positions(op, oracle, tmp_path):
    rng = np.random.default_rng(2)
    arrays = [random_array(rng, dtype, (3, 20, 5)) for dtype in NUMBERS]
    arrays += [rng.choice(np.array([0.0, -0.0, -1, np.inf, -np.inf, np.nan], dtype), (3, 3, 30)) for dtype in FLOATS]
    arrays.append(random_array(rng, np.float32, (9, 50, 60)))
    cases = []
    for x, axis, last in itertools.product(arrays, [0, 1, -1], [0, 1]):
        keepdims = int(rng.integers(2))
        want = oracle(np.flip(x, axis) if last else x, axis, keepdims=bool(keepdims))
        want = x.shape[axis] - 1 - want if last else want
        cases.append(Case(op, [x], want, {"axis": axis, "keepdims": keepdims, "select_last_index": last}))
    check(cases, tmp_path)


REFUSALS = [
    (Case("ReduceSum", [zeros(2, 3), ints(2)]), "axis 2 is out of range for a tensor of rank 2"),
    (Case("ReduceSum", [zeros(2, 3), ints(INT64_MIN)]), "out of range"),
    (Case("ReduceSum", [zeros(2, 3), ints(1, -1)]), "axis 1 twice"),
    (Case("ReduceSum", [zeros(2, 3), zeros(1)]), "must be int32 or int64"),
    (Case("ReduceSum", [zeros(2, dtype=np.bool_)]), "may not be bool"),
    (Case("ReduceSum", [zeros(2)], None, {"keepdims": 2}), "'keepdims' is 2"),
    (Case("ArgMax", [zeros(0, 3)]), "no element to choose"),
    (Case("ArgMin", [zeros()]), "out of range for a tensor of rank 0"),
]


@pytest.mark.parametrize(("case", "message"), REFUSALS, ids=[case.op for case, _ in REFUSALS])
def test_refusals(case, message, tmp_path):
    check_refusal(case, message, tmp_path)
