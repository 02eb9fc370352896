"""Padding, scattering, sorting, masks, running totals and packing, against NumPy."""

import itertools

import numpy as np
import pytest

from operator_cases import (
    ALL_TYPES,
    INT64_MAX,
    INT64_MIN,
    NUMBERS,
    ONE_OF_EACH_SIZE,
    Case,
    check,
    check_refusal,
    ints,
    random_array,
    random_shape,
    zeros,
)


def full_shape(rng, rank):
    return tuple(max(size, 1) for size in random_shape(rng, rank))


def few_values(rng, dtype, shape):
    """So that there are ties."""
    return np.asarray(rng.choice(random_array(rng, dtype, 5), shape))


def pad_case(rng, dtype, mode, shape):
    x = random_array(rng, dtype, shape)
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]
    pads = np.zeros((2, x.ndim), np.int64)
    for axis in axes:
        pads[:, axis] = rng.integers(-(max(shape[axis] - 1, 0) // 2), 8, 2)
    kept = x[tuple(slice(max(-a, 0), size + min(b, 0)) for size, a, b in zip(shape, *pads, strict=True))]
    value = random_array(rng, dtype, ())
    want = np.pad(kept, np.maximum(pads.T, 0), mode, **({"constant_values": value} if mode == "constant" else {}))
    if rng.random() < 0.5:
        return Case("Pad", [x, pads.ravel(), value], want, {"mode": mode})
    return Case("Pad", [x, pads[:, axes].ravel(), value, axes - x.ndim], want, {"mode": mode})


def test_pad(rng, tmp_path):
    cases = [
        Case("Pad", [ints(1, 2), ints(-3, 4)], ints(0, 0, 0)),
        Case("Pad", [ints(1, 2), ints(4, -3), ints(7)], ints(7, 7, 7)),
        Case("Pad", [ints(1, 2), ints(0, 0)], ints(1, 2)),
        Case("Pad", [zeros(0, 2), ints(1, 0, 1, 0)], zeros(2, 2)),
    ]
    for mode in ["constant", "reflect", "edge", "wrap"]:
        cases.append(pad_case(rng, np.float32, mode, (3, 20, 30, 31)))
        for dtype, rank in itertools.product(ONE_OF_EACH_SIZE, [1, 2, 3, 4]):
            cases.append(pad_case(rng, dtype, mode, (random_shape if mode == "constant" else full_shape)(rng, rank)))
    check(cases, tmp_path)


def scattered(data, places, updates, reduction):
    """`places` indexes the data as NumPy does."""
    if reduction == "mean":
        sums, counts = data.astype(float if data.dtype.kind == "f" else object), np.ones(data.shape, int)
        np.add.at(sums, places, updates.astype(sums.dtype))
        np.add.at(counts, places, 1)
        return (sums / counts if data.dtype.kind == "f" else sums // counts.astype(object)).astype(data.dtype)
    result = data.astype(float if data.dtype.kind == "f" else data.dtype)
    if reduction == "none":
        result[places] = updates
    else:
        {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction].at(result, places, updates)
    return result.astype(data.dtype)


def test_scatters(rng, tmp_path):
    cases = [
        Case(
            "ScatterND",
            [ints(1, 2), zeros(2, 0, dtype=np.int64), np.eye(2, dtype=np.int64)],
            ints(2, 3),
            {"reduction": "add"},
        )
    ]
    for dtype, reduction in itertools.product(ALL_TYPES, ["none", "add", "mul", "max", "min", "mean"]):
        if dtype == np.bool_ and reduction == "mean":
            continue
        data = random_array(rng, dtype, (3, 4, 5))
        indices = rng.integers(-4, 4, (2, 3, 4), np.int32)
        updates = random_array(rng, dtype, indices.shape)
        first, _, last = np.indices(indices.shape)
        want = scattered(data, (first, indices, last), updates, reduction)
        cases.append(Case("ScatterElements", [data, indices, updates], want, {"axis": -2, "reduction": reduction}, 1))
        tuples = rng.integers(-3, 3, (2, 3, rng.integers(1, 4)))
        updates = random_array(rng, dtype, (2, 3, *data.shape[tuples.shape[-1] :]))
        want = scattered(data, tuple(np.moveaxis(tuples, -1, 0)), updates, reduction)
        cases.append(Case("ScatterND", [data, tuples, updates], want, {"reduction": reduction}, 1))
    check(cases, tmp_path)


def test_top_k(rng, tmp_path):
    odd = np.array([1, np.nan, -np.inf, np.inf], np.float32)
    cases = [
        Case("TopK", [odd, ints(2)], [odd[[1, 3]], ints(1, 3)]),
        Case("TopK", [odd, ints(3)], [odd[[2, 0, 3]], ints(2, 0, 3)], {"largest": 0}),
    ]
    for dtype, largest, rank in itertools.product(NUMBERS, [0, 1], [0, 1, 3]):
        x = few_values(rng, dtype, random_shape(rng, rank) if rank else (90, 200))
        axis = int(rng.integers(-x.ndim, x.ndim))
        k = rng.integers(0, x.shape[axis] + 1)
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
        cases.append(
            Case("TopK", [x, ints(k)], [np.take_along_axis(x, order, axis), order], {"axis": axis, "largest": largest})
        )
    check(cases, tmp_path)


def test_unique(rng, tmp_path):
    cases = [
        Case("Unique", [zeros(0)], [zeros(0), ints(), ints(), ints()]),
        Case("Unique", [ints(2, 1, 2)], ints(1, 2)),
    ]
    for dtype, axis, is_sorted in itertools.product(ALL_TYPES, [None, 0, -1], [0, 1]):
        x = few_values(rng, dtype, (2, 40) if axis else (40, 2))
        values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(firsts)) if is_sorted else np.argsort(firsts)
        want = [values.take(order, axis), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]]
        cases.append(Case("Unique", [x], want, {"axis": axis, "sorted": is_sorted}))
    check(cases, tmp_path)


def test_selections(rng, tmp_path):
    cases = [
        Case("NonZero", [np.array([-0.0, np.nan, 1e-300])], ints([1, 2])),
        Case("NonZero", [np.array(3)], zeros(0, 1, dtype=np.int64)),
    ]
    for dtype, shape in itertools.product(ALL_TYPES, [(700,), (3, 0), (4, 5, 30)]):
        x = random_array(rng, dtype, shape) * (rng.random(shape) < 0.5)
        cases.append(Case("NonZero", [x], np.array(np.nonzero(x))))
        for axis in [None, 0, -1]:
            condition = rng.random(rng.integers((x.size if axis is None else shape[axis]) + 1)) < 0.5
            cases.append(Case("Compress", [x, condition], np.compress(condition, x, axis), {"axis": axis}))
    check(cases, tmp_path)


def test_masks(rng, tmp_path):
    cases = []
    for dtype, k in itertools.product(ONE_OF_EACH_SIZE, [INT64_MIN, -2, 0, 1, 4, INT64_MAX]):
        x = random_array(rng, dtype, random_shape(rng, 3))
        near = max(-99, min(k, 99))
        cases.append(Case("Trilu", [x, np.array(k)], np.triu(x, near)))
        cases.append(Case("Trilu", [x, np.array(k)], np.tril(x, near), {"upper": 0}))
        cases.append(Case("EyeLike", [zeros(*x.shape[1:], dtype=dtype)], np.eye(*x.shape[1:], near, dtype), {"k": k}))
    for dtype, axis in itertools.product(ONE_OF_EACH_SIZE, [0, 1, -1]):
        indices, values = rng.integers(-6, 6, (3, 5)), random_array(rng, dtype, 2)
        hot = (indices[..., None] == np.arange(4)) | (indices[..., None] == np.arange(-4, 0))
        want = np.moveaxis(np.where(hot, values[1], values[0]), -1, axis)
        cases.append(Case("OneHot", [indices.astype(np.float32), np.array(4.0), values], want, {"axis": axis}))
    check(cases, tmp_path)


def test_blocks_and_steps(rng, tmp_path):
    cases = []
    for dtype, side, mode in itertools.product(ONE_OF_EACH_SIZE, [1, 2, 3], ["DCR", "CRD"]):
        n, c, h, w = random_shape(rng, 4)
        x = random_array(rng, dtype, (n, c, h, side, w, side))
        stacked = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)).reshape(n, c * side**2, h, w)
        spread = x.reshape(n, c, h * side, w * side)
        cases.append(Case("SpaceToDepth", [spread], stacked, {"blocksize": side, "mode": mode}))
        cases.append(Case("DepthToSpace", [stacked], spread, {"blocksize": side, "mode": mode}))
    for dtype in ONE_OF_EACH_SIZE:
        x, update, numbers = random_array(rng, dtype, (3, 5, 2)), random_array(rng, dtype, (3, 2, 2)), ints(0, 4, 5)
        turned, written = x.copy(), x.copy()
        for row, number in enumerate(numbers):
            turned[row, :number] = x[row, :number][::-1]
            written[row, (number + np.arange(2)) % 5] = update[row]
        cases.append(Case("ReverseSequence", [x, numbers], turned, {"batch_axis": 0, "time_axis": 1}))
        cases.append(Case("ReverseSequence", [x.swapaxes(0, 1).copy(), numbers], turned.swapaxes(0, 1)))
        cases.append(Case("TensorScatter", [x, update, numbers], written, {"mode": "circular"}))
    check(cases, tmp_path)


def test_running_totals(rng, tmp_path):
    cases = []
    shapes = [((2, 0), 0), ((1100,), 0), ((3, 1100), -2), ((2, 300, 3), 1)]
    for dtype, (shape, axis) in itertools.product([np.float32, np.float64, np.int32, np.uint64], shapes):
        x = random_array(rng, dtype, shape)
        x = 1 + x / 100 if x.dtype.kind == "f" else x | 1
        wide = x.astype(float) if x.dtype.kind == "f" else x
        for op, function in [("CumSum", np.cumulative_sum), ("CumProd", np.cumulative_prod)]:
            for exclusive, reverse in itertools.product([0, 1], repeat=2):
                flipped = axis if reverse else ()
                totals = function(np.flip(wide, flipped), axis=axis, dtype=wide.dtype, include_initial=True)
                want = np.flip(np.delete(totals, -exclusive, axis), flipped).astype(dtype)
                cases.append(Case(op, [x, np.array(axis)], want, {"exclusive": exclusive, "reverse": reverse}, 1))
        if x.dtype.kind == "f":
            cases.append(
                Case("LogCumSumExp", [x], np.logaddexp.accumulate(wide, axis).astype(dtype), {"axis": axis}, 8)
            )
    check(cases, tmp_path)


def test_broadcasts_over_short_rows(rng, tmp_path):
    cases = []
    for dtype, width in itertools.product([np.float32, np.int32], [3, 128, 129]):
        x = few_values(rng, dtype, (2, 9000 // width, width))
        for shape in [(width,), (2, 1, width), (x.shape[1], 1), (2, 1, 1)]:
            y = rng.choice(x.ravel(), shape)
            cases += [Case("Sub", [y, x], y - x), Case("Less", [x, y], x < y)]
    check(cases, tmp_path)


def packed(row, radix, digits, dtype):
    """With the whole row as one of Python's integers."""
    width = (radix**digits - 1).bit_length()
    groups = [
        sum(int(code) * radix**i for i, code in enumerate(row[at : at + digits])) for at in range(0, len(row), digits)
    ]
    words = -(-len(groups) * width // np.iinfo(dtype).bits)
    whole = sum(group << (i * width) for i, group in enumerate(groups))
    return np.frombuffer(whole.to_bytes(words * dtype().itemsize, "little"), dtype)


def test_packing(rng, tmp_path):
    cases = []
    for (radix, digits), (dtype, code), axis in itertools.product(
        [(8, 1), (256, 1), (3, 5), (3, 39)], [(np.uint8, 2), (np.uint32, 12)], [0, -1]
    ):
        codes = rng.integers(0, radix, (41, 3), np.uint8)
        words = np.apply_along_axis(packed, axis, codes, radix, digits, dtype).copy()
        layout = {"axis": axis} | (
            {"bits": radix.bit_length() - 1} if digits == 1 else {"radix": radix, "group_size": digits}
        )
        cases.append(Case("Pack", [codes], words, layout | {"output_type": code}))
        cases.append(Case("Unpack", [words, np.array(codes.shape[axis])], codes, layout))
    check(cases, tmp_path)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Pad", [zeros(2), ints(1)]), "1 pads for 1 axes"),
        (Case("Pad", [zeros(2), ints(-2, -1)]), "cannot pad a length of 2"),
        (Case("Pad", [zeros(2), ints(INT64_MAX, INT64_MIN)]), "cannot pad a length of 2"),
        (Case("Pad", [zeros(0), ints(1, 1)], None, {"mode": "edge"}), "no elements to pad with"),
        (Case("Pad", [zeros(2), ints(1, 1)], None, {"mode": "symmetric"}), "'mode' is 'symmetric'"),
        (Case("ScatterElements", [zeros(2), ints(2), zeros(1)]), "index 2 is out of range"),
        (Case("ScatterND", [zeros(2, 3), ints([0]), zeros(1, 2)]), "the indices call for [1, 3]"),
        (Case("TopK", [zeros(2), ints(3)]), "cannot take 3 of 2"),
        (Case("Compress", [zeros(1), np.ones(2, bool)]), "does not fit an axis of 1"),
        (Case("OneHot", [ints(0), ints(-1), zeros(2)]), "[1, -1]"),
        (Case("DepthToSpace", [zeros(1, 3, 1, 1)], None, {"blocksize": 2}), "whole blocks of side 2"),
        (Case("ReverseSequence", [zeros(2, 1), ints(3)]), "length 3 is out of range"),
        (Case("TensorScatter", [zeros(1, 2, 1), zeros(1, 1, 1), ints(2)]), "cannot write 1 steps from 2"),
        (Case("CumSum", [zeros(2), np.array(1)]), "axis 1 is out of range"),
        (Case("Pack", [np.array([4], np.uint8)], None, {"bits": 2}), "code 4 is not below the radix"),
        (Case("Unpack", [np.array([4], np.uint8), np.array(5)], None, {"bits": 2}), "5 codes take 2 words"),
        (Case("BitCast", [zeros(2)], None, {"to": 7}), "differ in width"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_refusals(case, message, tmp_path):
    check_refusal(case, message, tmp_path)
