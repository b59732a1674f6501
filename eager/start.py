"""Importing this switches recording on. The rules follow on first use, to keep `import dygrad` quick."""

from dygrad.eager import debugging, recorder, rules  # noqa: F401
from dygrad.kernels.core.tensor import set_rule_loader
from dygrad.kernels.table import import_families


def load_rules() -> None:
    import_families(rules)


set_rule_loader(load_rules)
