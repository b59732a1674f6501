import pytest

import dygrad
import dygrad.nn.functional as F


def test_temporal_shift_stays_inside_each_video():
    x = dygrad.arange(1.0, 17.0).reshape([4, 4, 1, 1])
    expected = [[0, 6, 3, 4], [1, 0, 7, 8], [0, 14, 11, 12], [9, 0, 15, 16]]
    assert F.temporal_shift(x, 2).reshape([4, 4]).tolist() == expected
    with pytest.raises(ValueError, match="seg_num must divide"):
        F.temporal_shift(x, 3)
    with pytest.raises(ValueError, match="shift_ratio"):
        F.temporal_shift(x, 2, 0.6)
