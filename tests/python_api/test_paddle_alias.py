import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder of its own, with another package called paddle installed."""
    other = tmp_path / "site" / "paddle"
    other.mkdir(parents=True)
    (other / "__init__.py").write_text("IS_THE_OTHER_PADDLE = True")
    (other / "fluid.py").write_text("")
    path = os.pathsep.join(filter(None, [str(other.parent), os.environ.get("PYTHONPATH")]))

    def run(*arguments, script=None):
        if script is not None:
            (tmp_path / "project").mkdir(exist_ok=True)
            (tmp_path / "project" / "script.py").write_text(textwrap.dedent(script))
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": path},
            capture_output=True,
            text=True,
            timeout=120,
        )
        return result.returncode, result.stdout, result.stderr

    return run


SCRIPT = "project/script.py"
RUN = ("-m", "dygrad", "run", SCRIPT)


def test_every_module_is_the_same_object_under_both_names(python):
    script = """
        import importlib, importlib.util, pkgutil, sys
        import dygrad
        from dygrad._variant import ABSENT_PACKAGES

        dygrad.install_as_paddle()
        dygrad.install_as_paddle()
        import paddle
        import paddle.nn.functional as F
        from paddle.nn import functional

        assert paddle is dygrad and F is functional is dygrad.nn.functional

        def visit(package):
            for entry in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
                if entry.name.replace(".incubate", "") in ABSENT_PACKAGES:
                    continue
                # These need extras, or raise on purpose.
                if package.__name__ in ("dygrad.kernels.cuda", "dygrad.onnx", "dygrad._absent"):
                    continue
                before = dict(vars(package))
                module = importlib.import_module(entry.name.replace("dygrad", "paddle", 1))
                assert module is sys.modules[entry.name], entry.name
                assert module.__name__ == module.__spec__.name == entry.name
                assert all(vars(package)[key] is value for key, value in before.items()), entry.name
                if entry.ispkg:
                    visit(module)

        visit(dygrad)
        assert importlib.util.find_spec("paddle.fluid") is None
        try:
            import paddle.fluid
        except ModuleNotFoundError as error:
            print(error.name)
    """
    assert python(SCRIPT, script=script) == (0, "paddle.fluid\n", "")


def test_a_module_that_is_first_imported_as_paddle_runs_once(python, tmp_path):
    (tmp_path / "late").mkdir()
    (tmp_path / "late" / "__init__.py").write_text("from dygrad.late.thing import thing")
    (tmp_path / "late" / "thing.py").write_text("print(__name__)\ndef thing(): pass")
    script = """
        import paddle
        paddle.__path__.append(".")
        import paddle.late.thing
        import dygrad.late.thing
        assert callable(paddle.late.thing)
    """
    assert python(*RUN, script=script) == (0, "dygrad.late.thing\n", "")


def test_it_is_refused_once_another_paddle_is_imported(python):
    script = """
        import sys, paddle, dygrad
        try:
            dygrad.install_as_paddle()
        except RuntimeError as error:
            print(error)
        assert sys.modules["paddle"].IS_THE_OTHER_PADDLE and "paddle.kernels" not in sys.modules
    """
    status, output, _ = python(SCRIPT, script=script)
    assert status == 0
    assert "paddle is already imported" in output and "python -m dygrad run" in output


DESCRIBE_THE_PROCESS = """
    "The docstring."
    import atexit, pickle, sys

    class Local:
        pass

    print(sys.argv, sys.path, __name__, __file__, __doc__, __spec__, __package__, type(__builtins__))
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Local())))))
"""


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(DESCRIBE_THE_PROCESS, id="process"),
        pytest.param("raise SystemExit(7)", id="status"),
        pytest.param("raise SystemExit('why')", id="message"),
        pytest.param("def fail():\n    raise KeyError(1)\nfail()", id="traceback"),
        pytest.param("raise KeyboardInterrupt", id="interrupt"),
        pytest.param("x = = 1", id="syntax"),
        pytest.param("import sys\nsys.excepthook = lambda *e: print(e[2].tb_lineno)\n1 / 0", id="hook"),
    ],
)
def test_run_behaves_as_python_does(python, script):
    arguments = ("--help", "two words", "--", "-x")
    assert python(*RUN, *arguments, script=script) == python(SCRIPT, *arguments)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_child_processes_get_dygrad_too(python, method):
    script = """
        import multiprocessing, sys
        import paddle

        def report():
            print(paddle.__name__)

        if __name__ == "__main__":
            child = multiprocessing.get_context(sys.argv[1]).Process(target=report)
            child.start()
            child.join()
    """
    assert python(*RUN, method, script=script) == (0, "dygrad\n", "")


@pytest.mark.parametrize(
    ("arguments", "text"),
    [((), "usage"), (("run",), "usage"), (("walk", "x.py"), "usage"), (("run", "absent.py"), "absent.py")],
)
def test_a_wrong_command_line_is_explained(python, arguments, text):
    status, _, errors = python("-m", "dygrad", *arguments)
    assert status == 2
    assert text in errors and "Traceback" not in errors


def test_a_script_sees_the_version_of_paddles_api():
    code = "import dygrad; dygrad.install_as_paddle(); import paddle; print(paddle.__version__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "3.3.1"


def test_names_that_dygrad_lacks_import_only_under_the_name_paddle(python):
    script = """
        import abc, importlib.util, sys, typing
        import dygrad

        assert not hasattr(dygrad.static, "Program") and not hasattr(dygrad, "enable_static")
        dygrad.install_as_paddle()
        import paddle
        assert paddle.framework.io.EagerParamBase is paddle.nn.Parameter  # A dot loads that module.
        import paddle.distributed.fleet.meta_parallel.pipeline_parallel as pipeline
        from paddle.distributed.fleet.meta_parallel import PipelineLayer
        from paddle.nn.initializer.constant import Constant
        from paddle.static import Program
        import paddle.amp.auto_cast

        assert Constant is dygrad.nn.initializer.Constant and isinstance(paddle.amp.auto_cast, type)
        assert importlib.util.find_spec("dygrad.distributed.auto_parallel") is None
        assert importlib.util.find_spec("paddle.fluid") is None and not hasattr(paddle.nn, "Absent")
        assert not hasattr(paddle._C_ops, "fused_gemm_epilogue")
        assert not hasattr(paddle, "XPUPlace") and getattr(paddle.static, "Program", None) is None
        assert getattr(paddle.static, "Program") is Program
        assert not hasattr(Program, "blocks") and not Program and hasattr(paddle.base.core, "VarDesc")

        class Staged(PipelineLayer, abc.ABC):
            program: typing.Optional[Program] | Program | None

        class Mixed(paddle.nn.Layer, PipelineLayer):
            def __init__(self):
                paddle.nn.Layer.__init__(self)

        @pipeline.register
        def decorated():
            pass

        assert isinstance(Mixed(), PipelineLayer) and issubclass(Staged, PipelineLayer)
        assert not isinstance(1, (Program, PipelineLayer))
        for use in Program, Staged, decorated, paddle.enable_static, lambda: list(Program.blocks):
            try:
                use()
            except dygrad.errors.UnimplementedError as error:
                assert "dygrad does not implement it" in str(error)
            else:
                sys.exit(f"{use} gave a result")
    """
    assert python(SCRIPT, script=script) == (0, "", "")


@pytest.mark.training
def test_paddles_private_helpers_work(python):
    script = Path(__file__).with_name("paddle_helpers.py").read_text()
    script += "assert x.dtype == core.VarDesc.VarType.FP32 and isinstance(x.dtype, core.VarDesc.VarType)"
    assert python(*RUN, script=script) == (0, "", "")
