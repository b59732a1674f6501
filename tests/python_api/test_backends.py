import pytest

import dygrad
from dygrad.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("owner", "name", "flag", "default"),
    [
        (dygrad.backends.cuda.matmul, "allow_tf32", "FLAGS_cublas_allow_tf32", False),
        (dygrad.backends.cudnn, "allow_tf32", "FLAGS_cudnn_allow_tf32", False),
        (dygrad.backends.cudnn, "deterministic", "FLAGS_cudnn_deterministic", False),
        (dygrad.backends.cudnn, "enabled", "FLAGS_use_cudnn", True),
    ],
)
def test_a_switch_is_its_flag(owner, name, flag, default):
    assert getattr(owner, name) is default
    setattr(owner, name, not default)
    assert dygrad.get_flags(flag) == {flag: not default}
    dygrad.set_flags({flag: default})
    assert getattr(owner, name) is default
    with pytest.raises(InvalidArgumentError, match="true or false"):
        setattr(owner, name, "perhaps")
    with pytest.raises(AttributeError):
        setattr(owner, name + "d", True)


def test_matmul_precision():
    for given, allowed in (("high", True), ("medium", True), ("highest", False)):
        dygrad.set_float32_matmul_precision(given)
        assert dygrad.backends.cuda.matmul.allow_tf32 is allowed
        assert dygrad.get_float32_matmul_precision() == ("high" if allowed else "highest")
    with pytest.raises(InvalidArgumentError, match="'highest', 'high' or 'medium'"):
        dygrad.set_float32_matmul_precision("low")
