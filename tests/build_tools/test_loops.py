import pytest

from build_tools import loops


@pytest.fixture
def root(tmp_path):
    (tmp_path / "kernels/ops").mkdir(parents=True)
    return tmp_path


def test_gradient_loops_are_left_out_of_the_inference_build(root):
    (root / "kernels/ops/cube.py").write_text('unary("cube", NUMBERS, body="x * x * x")')
    (root / "kernels/ops/slopes.py").write_text(
        'binary("cube_grad", FLOATS, body="3 * x * cube(y) / y", training=True)'
    )
    for inference_only in False, True:
        text = "".join(path.read_text() for path in loops.generate(root, root / "out", inference_only))
        assert '"cube"' in text
        assert ('"cube_grad"' in text) != inference_only


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('unary("f", FLOATS, body=BODY)', "string literal"),
        ('unary("f", MINE, body="x")', "names from"),
        ('unary("f", FLOATS)', "lacks body"),
        ('unary("f", FLOATS, body="f(x)")', "calls itself"),
        ('unary("f", FLOATS, body="g(x)")', "g is not an elementwise op"),
        ('unary("f", FLOATS, body="exp(x, x)")', "does not take 2"),
        ('unary("f", FLOATS, body="x & x")', "bitwise_and is not"),
        ('unary("f", FLOATS, body="x > 0")', "result=bool_"),
        ('unary("f", NUMBERS, body="x * 0.5")', "integer_body"),
        ('elementwise("f", "a, b, c, d, e, g", FLOATS, body="a")', "at most 5"),
    ],
)
def test_a_faulty_declaration_is_reported_with_its_line(root, declaration, message):
    (root / "kernels/ops/faulty.py").write_text("\n" + declaration)
    with pytest.raises(ValueError, match=f"faulty.py:2: .*{message}"):
        loops.generate(root, root / "out", False)
