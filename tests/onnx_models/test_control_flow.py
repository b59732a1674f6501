"""Branches, loops and shapes that depend on values, against ONNX Runtime on other data than the trace had."""

import numpy as np
import pytest

import dygrad
from dygrad.errors import InvalidArgumentError, UnimplementedError
from tests.onnx_models.support import assert_same, converted, floats, parsed, runtime_of

CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "first": [0],
    "second": [1],
    "flat": [-1],
    "half": np.float32(0.5),
    "yes": True,
    "hundred": np.int64(100),
    "few": np.int64(4),
    "w": floats(4, 4) / 2,
}
IS_POSITIVE = "s = ReduceSum <keepdims = 0> (x) p = Greater(s, half)"
COUNT = "ks = Unsqueeze(k, first)"
PREFIX_SUM = """j = Unsqueeze(i, first) r = Slice(x, first, j) e = ReduceSum(r, first)
    u = Neg(v) d = Less(i, k)"""
APPEND = "f = Cast <to = 1> (i) r = Mul(x, f) u = SequenceInsert(v, r) d = Identity(c)"


def body(nodes, state="float[a, b]", extra=""):
    return f"<body = b (int64 i, bool c, {state} v) => (bool d, {state} u{extra}) {{ {nodes} }}>"


# Each has the inputs x, [n, 4] with n >= 3, and k, an integer from 0 to 3.
GRAPHS = {
    "If": f"""{IS_POSITIVE} y = If(p) <then_branch = a () => (float[a, b] u) {{ u = MatMul(x, w) }},
        else_branch = b () => (float[a, b] v) {{ v = Concat <axis = 1> (x, x) }}>""",
    "If on a count": """m = Greater(x, half) z = NonZero(m) n = Size(z) p = Greater(n, zero)
        y = If(p) <then_branch = a () => (float[a] u) { t = Transpose(z) u = GatherND(x, t) },
        else_branch = b () => (float[a] v) { v = Reshape(x, flat) }>""",
    "Loop with a count": f"y = Loop(k, , x) {body('t = MatMul(v, w) u = Tanh(t) d = Identity(c)')}",
    "Loop with a condition": f"""{IS_POSITIVE} y = Loop(, p, x)
        {body("u = Sub(v, half) t = ReduceSum <keepdims = 0> (u) d = Greater(t, half)")}""",
    "Loop that leaves early": f"""z, y = Loop(few, yes, x)
        {body("u = Neg(v) e = Identity(v) d = Less(i, k)", extra=", float[a, b] e")}""",
    "Loop that grows": f"y = Loop(k, yes, x) {body('u = Concat <axis = 1> (v, x) d = Identity(c)')}",
    "Loop over rows": f"""h = Shape(x) n = Gather(h, zero) z, t = Loop(n, yes, half)
        {body("r = Gather(x, i) e = Mul(r, v) u = Neg(v) d = Identity(c)", "float", ", float[4] e")}
        y = Add(t, x)""",
    "Loop with slices": f"""z, y = Loop(hundred, yes, half)
        {body(PREFIX_SUM, "float", ", float[1, 4] e")}""",
    "Loop with a sequence": f"""e = SequenceEmpty() n = Add(k, one) q = Loop(n, yes, e)
        {body(APPEND, "seq(float[a, b])")}
        t = ConcatFromSequence <axis = 1> (q) l = SequenceAt(q, k) y = Concat <axis = 1> (t, l)""",
    "sequence of rows": """q = SplitToSequence(x) r = SequenceErase(q, zero) l = SequenceAt(q, one)
        t = SequenceInsert(r, l, one) y = ConcatFromSequence <axis = 2, new_axis = 1> (t)""",
    "Scan": """v = Gather(x, zero) z, t = Scan(v, x) <num_scan_inputs = 1, scan_input_directions = [1],
        scan_output_axes = [1], body = b (float[4] a, float[4] r) => (float[4] u, float[4] e)
        { u = Add(a, r) e = Neg(u) }> s = Transpose(x) y = Mul(t, s)""",
    "NonZero": "m = Greater(x, half) y = NonZero(m)",
    "Compress": "r = Gather <axis = 1> (x, one) m = Greater(r, half) y = Compress <axis = 0> (x, m)",
    "Range": "n = Mul(k, k) y = Range(one, n, one)",
    "TopK": f"{COUNT} y, j = TopK <axis = 0> (x, ks)",
    "TopK of a count": """m = Greater(x, half) z = NonZero(m) n = Shape <start = 1> (z) f = Reshape(x, flat)
        y, j = TopK(f, n)""",
    "Slice": f"{COUNT} e = Add(ks, ks) y = Slice(x, ks, e, second)",
    "Pad": f"{COUNT} p = Concat <axis = 0> (first, ks, ks, second) y = Pad(x, p)",
    "Expand and Tile": f"""{COUNT} n = Shape(x) e = Concat <axis = 0> (ks, n) t = Expand(x, e)
        r = Concat <axis = 0> (second, second, ks) y = Tile(t, r)""",
    "Reshape": f"""{COUNT} t = Slice(x, first, ks) e = Concat <axis = 0> (second, ks, four)
        y = Reshape <allowzero = 1> (t, e)""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name, tmp_path):
    model = parsed(f"g (float[n, 4] x, int64 k) => (y) {{ {GRAPHS[name]} }}", four=[4], **CONSTANTS)
    ours, theirs = converted(model, tmp_path), runtime_of(model)
    for rows, k, shift in [(3, 2, 0), (3, 0, -9), (8, 1, 1), (8, 3, -1), (3, 3, 9), (70, 2, 0)]:
        feeds = floats(rows, 4) + shift, np.array(k)
        assert_same(ours(*feeds), theirs(*feeds))


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred, tmp_path):
    model = parsed(
        f"""g (float[n, m, 4] boxes, float[n, c, m] scores, int64[1] most, float[1] iou, float[1] least)
        => (int64[k, 3] y) {{ y = NonMaxSuppression <center_point_box = {centred}>
        (boxes, scores, most, iou, least) }}"""
    )
    ours, theirs = converted(model, tmp_path), runtime_of(model)
    for n, c, m, most, iou, least in [(1, 1, 9, 5, 0.5, -9), (2, 3, 200, 7, 0.1, 0), (1, 5, 90, 99, 0.3, 9)]:
        boxes = np.abs(floats(n, m, 4)) if centred else floats(n, m, 4)
        feeds = boxes, floats(n, c, m).round(1), np.array([most]), np.float32([iou]), np.float32([least])
        assert_same(ours(*feeds), theirs(*feeds))


def test_an_example_gives_the_values_that_are_read_as_sizes(tmp_path):
    model = parsed("g (float[12] x, int64[2] shape) => (y) { r = Reshape(x, shape) y = Softmax(r) }")
    with pytest.raises(InvalidArgumentError, match="--example|example="):
        converted(model, tmp_path)
    ours = converted(model, tmp_path, example={"shape": np.array([3, 4])})
    for shape in [[3, 4], [2, 6], [-1, 1]]:
        assert_same(ours(floats(12), np.array(shape)), runtime_of(model)(floats(12), np.array(shape)))
    with pytest.raises(InvalidArgumentError, match="reshape"):
        ours(floats(12), np.array([5, 5]))


def test_an_endless_loop_converts(tmp_path):
    nodes = body("u = Concat <axis = 0> (v, x) d = Identity(c)")
    model = parsed(f"g (float[2, 4] x, bool p) => (y) {{ n = Not(p) y = Loop(, n, x) {nodes} }}")
    assert_same(converted(model, tmp_path)(floats(2, 4), np.array(True)), [floats(2, 4)])


def test_export_refuses_a_branch_on_values(tmp_path):
    with pytest.raises(UnimplementedError, match="depends on values"):
        dygrad.onnx.export(lambda x: x[x > 0], tmp_path / "model", [dygrad.ones([3])])


@pytest.mark.parametrize("attributes", ["", "<sorted = 0>", "<axis = 0, sorted = 0>", "<axis = -2>"])
def test_unique(attributes, tmp_path):
    kind = "float[a, b]" if "axis" in attributes else "float[a]"
    model = parsed(
        f"g (float[n, 2] x) => ({kind} y, int64[c] i, int64[d] j, int64[c] k) "
        f"{{ y, i, j, k = Unique {attributes} (x) }}"
    )
    ours, theirs = converted(model, tmp_path), runtime_of(model)
    for rows in (1, 5, 40):
        assert_same(ours(floats(rows, 2).round()), theirs(floats(rows, 2).round()), 0)


def test_pytorchs_atan2_is_zero_at_the_origin(tmp_path):
    model = parsed(
        """g (float[n] y, float[n] x) => (float[n] phase, float[n] slope) {
        slope = Div(y, x) a = Atan(slope) up = Add(a, pi) down = Sub(a, pi) is_up = Greater(y, zero)
        left = Where(is_up, up, down) is_left = Less(x, zero) phase = Where(is_left, left, a) }""",
        pi=np.float32(np.pi),
        zero=np.float32(0),
    )
    y, x = np.float32([[0, 1, -1, 2, 0, np.nan], [0, -1, -2, 0, 3, 0]])
    phase, slope = converted(model, tmp_path)(y, x)
    assert_same([phase, slope], [np.arctan2(y, x), runtime_of(model)(y, x)[1]], 1e-6)
