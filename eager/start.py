"""Importing this gives every op its rule, and switches recording on."""

from dygrad.eager import debugging, recorder, rules  # noqa: F401
from dygrad.kernels.table import import_families

import_families(rules)
