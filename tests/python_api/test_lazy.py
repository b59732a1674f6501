import importlib
import re
import subprocess
import sys

import pytest

import dygrad
from dygrad._binding import lazy as _lazy


@pytest.mark.parametrize(
    "module", [name for name in _lazy.FAMILIES if re.match(r"dygrad\.tensor\.(?!_norms)", name)]
)
def test_the_table_lists_each_family_in_full(module):
    family = importlib.import_module(module)
    methods, functions = (group.split() for group in _lazy.FAMILIES[module])
    assert sorted(methods + functions) == sorted(family.__all__)
    assert [
        name for name in family.__all__ if vars(dygrad.Tensor).get(name) is getattr(family, name)
    ] == methods
    for name in family.__all__:
        assert getattr(dygrad, name) is getattr(dygrad.tensor, name) is getattr(family, name)
        assert name in dir(dygrad)


def test_linalg_methods():
    found = [n for n in dygrad.linalg.__all__ if hasattr(dygrad.Tensor, n) and not hasattr(dygrad, n)]
    assert found == _lazy.LINALG_METHODS.split()


def test_a_family_loads_at_its_first_use():
    code = """if True:
        import sys, dygrad
        assert not set(dygrad._binding.lazy.FAMILIES) & set(sys.modules)
        x = dygrad.to_tensor([[4.0]])
        assert x.cholesky().item() == 2 and dygrad.Tensor.argsort(x).item() == 0
        from dygrad import lgamma
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_saved_program_loads_only_the_ops_that_it_needs(tmp_path):
    dygrad.jit.save(dygrad.nn.Linear(2, 3), str(tmp_path / "net"), [dygrad.static.InputSpec([None, 2])])
    code = """if True:
        import sys, dygrad
        predictor = dygrad.inference.create_predictor(dygrad.inference.Config(sys.argv[1]))
        assert predictor.run([dygrad.ones([4, 2])])[0].shape == [4, 3]
        assert "dygrad.kernels.ops.fft" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, tmp_path / "net"], check=True)


def test_a_package_is_whole_after_ctrl_c_cut_its_first_import_short():
    code = """if True:
        import sys, dygrad
        class Interrupt:
            def find_spec(self, name, *rest):
                if name == "dygrad.nn.layer.vision":
                    sys.meta_path.remove(self)
                    raise KeyboardInterrupt
        sys.meta_path.insert(0, Interrupt())
        try:
            dygrad.nn
        except KeyboardInterrupt:
            assert dygrad.nn.layer.norm.LayerNorm is dygrad.nn.LayerNorm
        else:
            sys.exit("the import was not interrupted")
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_star_import_brings_the_functions_that_load_later():
    code = """if True:
        import dygrad
        from dygrad import *
        assert tile is dygrad.tile and range(2).stop == 2
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_later_load_keeps_a_method_that_the_user_set():
    code = """if True:
        import dygrad
        dygrad.Tensor.sort = lambda x: "mine"
        x = dygrad.to_tensor([2, 1])
        assert x.argsort().tolist() == [1, 0] and x.sort() == "mine"
    """
    subprocess.run([sys.executable, "-c", code], check=True)
