"""Einsum, determinants, Fourier transforms and random draws."""

import itertools

import numpy as np
import pytest
from onnx import helper

from operator_cases import NEWEST_OPSET, Case, check, check_refusal, ints, random_array, zeros
from support import make_model, ports_of, run_quantd


def whole_numbers(rng, dtype, shape):
    """Their sums of products are exact in any order, so results must be equal."""
    return np.asarray(rng.integers(-2, 3, shape)).astype(dtype)


def einsum_case(rng, dtype, equation, shapes):
    factors = [whole_numbers(rng, dtype, shape) for shape in shapes]
    want = np.einsum(equation, *[factor.astype(np.int64) for factor in factors])
    return Case("Einsum", factors, np.asarray(want).astype(dtype), {"equation": equation})


def random_equation(rng):
    sizes = dict(zip("abcXY", rng.choice([0, 1, 2, 3, 7], 5, p=[0.02, 0.13, 0.25, 0.3, 0.3]), strict=True))
    terms = [list(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))]
    result = list(rng.permutation(sorted({*itertools.chain(*terms)})))[: rng.integers(4)]
    shapes = [[sizes[letter] for letter in term] for term in terms]
    if rng.random() < 0.4:
        result.insert(rng.integers(len(result) + 1), "...")
        for term, shape in zip(terms, shapes, strict=True):
            place = rng.integers(len(term) + 1)
            term.insert(place, "...")
            shape[place:place] = [[], [3], [2, 1], [2, 3]][rng.integers(4)]
    arrow = " -> " + "".join(result) if rng.random() < 0.7 else ""
    return ",".join("".join(term) for term in terms) + arrow, shapes


def test_einsum(rng, tmp_path):
    dtypes = [np.float32, np.float32, np.float64, np.float16, np.int32, np.uint8]
    cases = [einsum_case(rng, dtype, *random_equation(rng)) for dtype in dtypes * 50]
    sizes = {"b": 2, "h": 3, "i": 70, "j": 33, "d": 19}
    for equation in ["bhid,bhjd->bhij", "bihd,bjhd->bhij", "bhdi,bhdj->bjhi", "bid,dh,bjh->bij", "bid->d", "i,j->ji"]:
        shapes = [[sizes[letter] for letter in term] for term in equation.split("->")[0].split(",")]
        cases.append(einsum_case(rng, np.float32, equation, shapes))
    cases.append(einsum_case(rng, np.float32, "ij,jk", [(2, 1), (3, 4)]))
    check(cases, tmp_path)


def test_determinants(rng, tmp_path):
    cases = [Case("Det", [np.array([[0, 1], [0, 2]], np.float32)], zeros())]
    for dtype, shape in itertools.product([np.float32, np.float64], [(1, 1), (2, 0, 0), (0, 2, 2), (2, 3, 9, 9)]):
        x = random_array(rng, dtype, shape)
        cases.append(Case("Det", [x], np.linalg.det(x.astype(float)).astype(dtype), ulps=1000))
    check(cases, tmp_path)


def as_parts(z, dtype):
    return (np.stack([z.real, z.imag], -1) if z.dtype.kind == "c" else z[..., None]).astype(dtype)


def as_numbers(parts):
    return parts.astype(float) @ [1, 1j] if parts.shape[-1] == 2 else parts[..., 0].astype(float)


def test_dft(rng, tmp_path):
    kinds = [
        (np.fft.fft, 1, 0, 0),
        (np.fft.fft, 2, 0, 0),
        (np.fft.ifft, 2, 1, 0),
        (np.fft.rfft, 1, 0, 1),
        (np.fft.irfft, 2, 1, 1),
    ]
    cases = []
    for length, (function, parts, inverse, onesided) in itertools.product([1, 2, 7, 31, 37, 74, 120, 512, 1009], kinds):
        dtype, axis = rng.choice([np.float32, np.float64]), int(rng.integers(2))
        x = np.moveaxis(random_array(rng, dtype, (max(1, length + rng.integers(-3, 4)), 3, parts)), 0, axis).copy()
        want = as_parts(function(as_numbers(x), length, axis), dtype)
        attributes = {"inverse": inverse, "onesided": onesided}
        cases.append(Case("DFT", [x, np.array(length), np.array(axis)], want, attributes, 16, np.abs(want).max()))
    check(cases, tmp_path)


def test_a_long_prime_length_is_not_quadratic(rng, tmp_path):
    x = random_array(rng, np.float32, (1, 200003, 1))
    want = as_parts(np.fft.fft(as_numbers(x)), np.float32)
    check([Case("DFT", [x], want, ulps=1, floor=1)], tmp_path)


def test_stft(rng, tmp_path):
    cases = []
    for parts, (length, step), has_window in itertools.product(
        [1, 2], [(16, 5), (41, 50), (100, 2**62)], [False, True]
    ):
        x, window = random_array(rng, np.float32, (2, 100, parts)), random_array(rng, np.float32, length)
        frames = np.lib.stride_tricks.sliding_window_view(as_numbers(x), length, 1)[:, :: min(step, 100)]
        want = as_parts((np.fft.rfft if parts == 1 else np.fft.fft)(frames * (window if has_window else 1)), np.float32)
        rest = [window] if has_window else [None, np.array(length)]
        for signal in [x, x[..., 0]] if parts == 1 else [x]:
            cases.append(Case("STFT", [signal, np.array(step), *rest], want, {"onesided": int(parts == 1)}, 1, 1))
    check(cases, tmp_path)


def test_draws_follow_their_distributions_and_their_seeds(tmp_path):
    count = 40000
    shares = np.array([[0.1, 0, 0.6, 0.3]], np.float32)
    feed = {
        "p": np.full(count, 0.25, np.float32),
        "logits": np.log(shares, where=shares > 0, out=shares - np.inf) + 500,
    }
    nodes = [
        helper.make_node("RandomUniform", [], ["uniform"], shape=[count], low=-1.0, high=3.0, seed=1.0),
        helper.make_node("RandomUniformLike", ["p"], ["same_seed"], low=-1.0, high=3.0, seed=1.0),
        helper.make_node("RandomNormal", [], ["normal"], shape=[count], mean=2.0, scale=3.0),
        helper.make_node("RandomNormalLike", ["p"], ["other_normal"]),
        helper.make_node("Bernoulli", ["p"], ["coins"], seed=2.0),
        helper.make_node("Multinomial", ["logits"], ["classes"], sample_size=count, seed=3.0),
    ]
    model = make_model(nodes, ports_of(feed), [node.output[0] for node in nodes], opset=NEWEST_OPSET)
    draws = run_quantd(model, feed, tmp_path, "--threads", 1)
    for first, second in zip(draws, run_quantd(model, feed, tmp_path, "--threads", 3), strict=True):
        np.testing.assert_array_equal(first, second)
    uniform, same_seed, normal, other_normal, coins, classes = draws
    np.testing.assert_array_equal(uniform, same_seed)
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.05)
    np.testing.assert_allclose(np.quantile(normal, [0.1587, 0.5, 0.9772]), [-1, 2, 8], atol=0.15)
    assert abs(np.corrcoef(normal, other_normal)[0, 1]) < 0.03
    assert coins.mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(np.bincount(classes[0]) / count, shares[0], rtol=0.06)


def einsum(equation, *factors):
    return Case("Einsum", list(factors), None, {"equation": equation})


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (einsum("i,j", zeros(2)), "2 factors, for 1 inputs"),
        (einsum("i->j", zeros(2)), "'j' is repeated, or is in no factor"),
        (einsum("i..->i", zeros(2)), "cannot be read from '..->i' on"),
        (einsum("...i...", zeros(2)), "two ellipses"),
        (einsum("i", zeros(2, 2)), "has 2 axes, and the equation gives it 1"),
        (einsum("i,i", zeros(2), zeros(3)), "has length 3, and its label has 2"),
        (Case("Det", [zeros(2, 3)]), "no square matrix"),
        (Case("DFT", [zeros(2, 3)]), "is no signal"),
        (Case("DFT", [zeros(2, 1), np.array(0)]), "length 0 is out of range"),
        (Case("DFT", [zeros(2, 1), None, np.array(-1)]), "cannot be transformed"),
        (Case("STFT", [zeros(1, 4, 1), np.array(0)]), "0 apart"),
        (Case("STFT", [zeros(1, 4, 1), np.array(1), zeros(5)]), "4 samples into frames of 5"),
        (Case("Multinomial", [zeros(1, 2) + np.nan]), "give no probabilities"),
        (Case("GroupedMatMul", [zeros(1, 2), zeros(2, 2, 2), ints([2])]), "group 2 is out of range"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_refusals(case, message, tmp_path):
    check_refusal(case, message, tmp_path)
