"""Each op that a .pdmodel file can name is spelled with the slots that Paddle 2 declares for it."""

import json
import os
import subprocess
import sys

from dygrad._paddle_programs.old_names import spelling_of
from dygrad._paddle_programs.ops import TABLE
from tests.paddle_models.support import PACKAGES

SLOTS = """
import json, paddle
def names(slots): return {slot.name: slot.dispensable for slot in slots}
protos = paddle.base.framework.get_all_op_protos()
print(json.dumps({op.type: [names(op.inputs), names(op.outputs)] for op in protos}))
"""


def test_operands_and_results_have_paddles_names():
    settings = os.environ | {"PYTHONPATH": str(PACKAGES)}
    run = subprocess.run([sys.executable, "-c", SLOTS], env=settings, capture_output=True, check=True)
    declared, wrong = json.loads(run.stdout), {}
    mapped = [op for op in declared if spelling_of(op).op in TABLE and op != "while"]
    for op in mapped:
        (inputs, outputs), spelling = declared[op], spelling_of(op)
        known = {slot.lstrip("*") for operand in spelling.operands for slot in operand}
        needed = {slot for slot, is_optional in inputs.items() if not is_optional}
        if needed - known or spelling.results[0].lstrip("*") not in outputs:
            wrong[op] = [*inputs], [*outputs]
    assert len(mapped) > 200 and not wrong, "\n".join(map(str, wrong.items()))
