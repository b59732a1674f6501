import pytest

import dygrad


def test_multiplex_picks_each_row():
    x, index = dygrad.to_tensor([[1, 2], [3, 4]]), dygrad.to_tensor([[1], [0]])
    assert dygrad.multiplex([x, -x], index).tolist() == [[-1, -2], [3, 4]]
    with pytest.raises(ValueError, match=r"multiplex: index must lie in \[0, 2\), but it holds -1"):
        dygrad.multiplex([x, x], -index)
    with pytest.raises(ValueError, match="share one shape"):
        dygrad.multiplex([x, x[:1]], index)


def test_shard_index_gives_offsets():
    ids = dygrad.arange(5, dtype="int32")
    offsets = ids.shard_index(5, 2, 1)
    assert (offsets.tolist(), offsets.dtype) == ([-1, -1, -1, 0, 1], dygrad.int32)
    with pytest.raises(ValueError, match="input must lie in"):
        dygrad.shard_index(ids, 4, 2, 0)
    with pytest.raises(ValueError, match="shard_id"):
        dygrad.shard_index(ids, 5, 2, 2)
