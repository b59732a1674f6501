import numpy as np
import pytest

import dygrad
from dygrad import to_tensor


def test_where_with_only_a_condition_gives_indices():
    rows, columns = dygrad.where(to_tensor([[0, 1], [2, 3]]))
    assert (rows.tolist(), columns.tolist()) == ([0, 1, 1], [1, 0, 1])
    with pytest.raises(ValueError, match="both x and y"):
        dygrad.where(to_tensor([True]), 1)


def test_where_of_two_numbers_has_their_default_dtype():
    condition = to_tensor([True, False])
    assert dygrad.where(condition, 1, 0).dtype is dygrad.int64
    assert dygrad.where(condition, 1.5, 0).tolist() == [1.5, 0]


def test_where_in_place_writes_x():
    x = to_tensor([1.0, 2.0])
    assert dygrad.where_(to_tensor([True, False]), x, 5) is x
    assert x.tolist() == [1, 5]


def test_increment_writes_in_place():
    x = to_tensor([2**60])
    assert dygrad.increment(x) is x
    assert x.item() == 2**60 + 1
    with pytest.raises(ValueError, match="one element"):
        dygrad.increment(to_tensor([1, 2]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nan_to_num_defaults_to_the_ends_of_the_range(dtype):
    largest = dygrad.nan_to_num(to_tensor([np.inf, -np.inf], dtype)).numpy()
    assert np.isfinite(largest).all() and largest[0] == -largest[1]
    assert np.isinf((largest.view(f"u{largest.itemsize}") + 1).view(largest.dtype)).all()


def test_clip_with_fractional_bounds_makes_floats_of_integers():
    assert to_tensor([3, -3, 1]).clip(0.5, 1.5).tolist() == [1.5, 0.5, 1]


def test_a_bound_of_one_element_keeps_the_shape():
    assert to_tensor(3.0).clip(to_tensor([0.0]), to_tensor([1.0])).tolist() == 1


def test_round_at_extreme_decimals():
    x = to_tensor([1.25e30, 0.0, -3.5])
    assert x.round(400).tolist() == x.round(20).tolist() == x.tolist()
    assert x.round(-400).tolist() == to_tensor([5, 0, -7]).round(-400).tolist() == [0, 0, 0]


def test_add_n_of_halves_rounds_once():
    terms = [to_tensor([value], "float16") for value in (2048, 1, 1, 0)]
    assert dygrad.add_n(terms).item() == 2050


def test_bitwise_functions_take_out_by_position():
    out = to_tensor([0, 0])
    assert dygrad.bitwise_and(to_tensor([6, 5]), to_tensor([3, 4]), out) is out
    assert out.tolist() == [2, 4]


def test_other_spellings_are_methods_too():
    x = to_tensor([-3.0, 4.0])
    assert x.mul(x).sub(1).div(2).mod(5).clamp(max=3).tolist() == [3, 2.5]
    assert x.gt(0).tolist() == [False, True]
