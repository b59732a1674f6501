"""Writes random nests of transforms as Python source. Every variable is a 2 x 2 matrix.

The source takes its transforms from `T`, which is dygrad.func or the loops, and in places from `loops`.
A function may use any variable of those around it, which is what confuses perturbations.
"""

import random
import re

# In a template, A, B and C are variables, and R is the new one.
SMOOTH = [
    "R = A.sin()",
    "R = A.tanh() * B",
    "R = A * B",
    "R = A + B",
    "R = 0.5 - A",
    "R = (A * B + C).cos() * A",
    "R = A / (B * B + 1)",
    "R = A @ B.t() / 2",
    "R = A * B.sum(0)",
    "R = A * B.mean()",
    "R = F.softmax(A, 0) * B",
    "R = F.linear(A, B, C[0]).tanh()",
    "R = dygrad.where(MASK, A, B)",
    "R = dygrad.concat([A[:1], B[1:]])",
    "R = dygrad.stack(A.unbind(1)[::-1]) * B",
    "R = A[ROWS] * B",
    "R = A.cumsum(1) * B.logsumexp(0)",
    "R = (A.astype('complex128') * (B + 1j)).imag() * B",
    "R = F.layer_norm(A, [2], B[0], C[1], 1.0)",
    "R = F.conv1d(A[None], B[:, :, None])[0]",
    "R = F.cross_entropy(A, ROWS) * B",
    "R = dygrad.linalg.solve(A.tanh() + 3 * dygrad.eye(2, dtype='float64'), B)",
    "R = dygrad.index_add(A, ROWS, 0, B)",
    "R = A.roll(1, 1).tril() + B",
    "R, R_ = layers.Product.apply(A, B); R = R + R_ * B",
    "R = layers.Product.apply(A, B)[1]",
    "R = layers.Tanh.apply(A, 0.5) * B",
    "R = A",
    "R = A.t()",
    "R = A.flip([0])",
    "R = A[1].expand([2, 2])",
    "R = A.t().reshape([4])[1:3] * B",
    "R = A.diagonal()[:, None] + B",
]
WRITES = [
    "R = A * B; R[0] = A[1].sin()",
    "R = A * B; R.t()[1].multiply_(B[0])",
    "R = A * B; R.tanh_(); R.add_(A)",
    "R = A + B; R[:, 0] = 0.5",
    "R = A * B; R[ROWS[:1]] = A[:1]",
    "R = A * B; R[0] = R[:, 1]",
    "R_ = A * B; R = R_.t(); R_.multiply_(A)",
    "R_ = A * B; R = R_.sin(); R_[1] = B[0]; R = R * R_",
    "R_ = A * B; R = R_.clone(); R_.scale_(3.0); R = R * R_",
    "R_ = A * B; R = R_ + 0; R.multiply_(A); R = R + R_",
    "R = dygrad.zeros_like(A); R[1] = A[0] * A[1]",
    "R = A.new_ones([2, 2]); R.reshape([4])[1:3] = A[0]",
]
# Inside vmap, these may write a batch into a tensor that has none.
WRITES_TO_ANY = [
    "R = dygrad.zeros([2, 2], 'float64'); R[0] = A[1]; R[1] = B[0]",
    "R_ = dygrad.ones([2, 2], 'float64'); R = R_.t(); R_[0].multiply_(A[0])",
    "R = A.clone(); R[:, 1] = B[0]",
    "R = A.sin(); R.multiply_(B)",
]
WRITES_TO_ARGUMENTS = ["P.sin_()", "P[0] = P[1] * P[0]", "P.t()[0].scale_(2.0)", "P[1].add_(B[0])"]
NOT_BATCHED = "cannot be written into one that is not batched"
DETACHES = [
    "R = layers.Reversal.apply(A) * A",
    "R = A.detach() * B",
    "R = A * B; R.stop_gradient = True; R = R * A",
    "R = A * B; R.detach_(); R = R * A",
    "R_ = A * B; R = R_.detach(); R_.scale_(2.0); R = R * R_",
    "R = A * B; R[0] = A[1].detach()",
]
AUTOCAST = (
    "with dygrad.amp.auto_cast(dtype='float16'): R = A.tanh().float() @ B.tanh().float()\n"
    "assert R.dtype == dygrad.float16; R = R.astype('float64')"
)

# Each has the parameters of a function G of P and Q, how G returns its result Y, and the call.
# BATCH is a batch of matrices along the axis IN.
TRANSFORMS = {
    "grad": [
        ("P", "Y.sin().sum()", "R = T.grad(G)(ARG)"),
        ("P, Q", "(Y * Q).mean()", "R = T.grad(G)(ARG, B); R.tanh_()"),
        ("P", "Y[0, 1], [Y]", "R, (R_, [R__]) = T.grad_and_value(G, has_aux=True)(ARG); R = R * R_ + R__"),
        (
            "P, Q",
            "(Y * Q).sum()",
            "R = T.grad(lambda p: G(p['a'], *p['b']))({'a': ARG, 'b': [B]}); R = R['a'] * R['b'][0]",
        ),
    ],
    "vjp": [
        ("P", "Y", "R = T.vjp(G, ARG)[0]"),
        ("P", "Y", "R, R_ = T.vjp(G, ARG); R = R * R_(B)[0] + R_(C)[0]"),
        ("P, Q", "{'y': Y, 'q': Q}", "R = T.vjp(G, ARG, B)[1]({'y': C, 'q': A}); R = R[0] - 2 * R[1]"),
    ],
    "jvp": [
        ("P", "Y", "R = T.jvp(G, (ARG,), (B,))[1]"),
        ("P", "Y", "R, R_ = T.jvp(G, (ARG,), (B,)); R_.sin_(); R = R * R_ + B"),
        (
            "P, Q",
            "[Y, Q]",
            "R, R_ = T.jvp(lambda p: G(*p), ([ARG, B],), ([C, A],)); R = R[0] * R_[1] + R_[0]",
        ),
    ],
    "vmap": [
        ("P", "Y", "R_ = BATCH; R = T.vmap(G, IN, OUT, CHUNK)(R_); R = FOLDED * R_.mean(IN)"),
        ("P, Q", "Y", "R = T.vmap(G, (IN, None), OUT, CHUNK)(BATCH, B); R = FOLDED"),
        (
            "P, Q",
            "{'y': Y}",
            "R = T.vmap(lambda p: G(*p), ([IN, IN],), OUT, CHUNK)([BATCH, BATCH])['y']; R = FOLDED",
        ),
    ],
    "recompute": [("P, Q", "Y * Q", "R = dygrad.autograd.recompute(G, A, B)")],
    "jacrev": [("ROW", "Y[1]", "R = T.jacrev(G, CHUNK)(A[0])")],
    "jacfwd": [("ROW", "Y[:, 0]", "R = T.jacfwd(G)(A[1])")],
    "hessian": [("ROW", "Y.sin().sum()", "R = T.hessian(G)(A[:, 0])")],
}
FORWARD = {"jvp", "jacfwd", "hessian"}


class Nest:
    """`source` defines `nest(T, x, y)`. `refusals` are parts of the error messages that it may end in."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count, self.refusals = 0, set()
        self.is_fused, self.has_backward = self.chance(0.3), self.chance(0.5)
        self.may_detach, self.may_cast = self.chance(0.4), self.chance(0.05)
        self.depth = self.random.choice([1, 2, 2, 3, 3, 3, 3, 4, 4])
        lines, result = self.body(["x", "y"], ["x", "y"], self.depth, frozenset())
        self.source = "\n".join(["def nest(T, x, y):", *indented([*lines, f"return {result}"])])

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def filled(self, template, own, scope, **fields):
        """A favours the latest variable, so that the result depends on most statements."""
        fields = {"A": own[-1], "B": self.random.choice(scope), "C": self.random.choice(scope)} | fields
        if self.chance(0.15):
            fields["A"], fields["B"] = fields["B"], fields["A"]
        return substituted(template, fields).split("\n")

    def body(self, own, outer, depth, around):
        """Statements with one transform among them, if `depth` allows. `around` names the open ones."""
        own, lines = list(own), []
        steps = [False] * self.random.randint(0 if depth else 1, 2) + [True] * bool(depth)
        for is_transform in self.random.sample(steps, len(steps)):
            result, scope = self.name("v"), own + outer
            # Forward mode passes through no_grad, which the loops cannot.
            is_unrecorded = self.may_detach and not around & FORWARD and self.chance(0.15)
            if is_transform:
                new = self.transform(
                    result, own, scope, depth, around | {"no_grad"} if is_unrecorded else around
                )
            else:
                is_view = is_unrecorded and self.chance(0.4)
                new = self.filled("R = A.t()" if is_view else self.statement(around), own, scope, R=result)
            if is_unrecorded:
                new = ["with dygrad.no_grad():", *indented(new), f"{result} = {result} * {own[-1]}"]
            lines += new
            own.append(result)
        return lines, own[-1]

    def statement(self, around):
        if self.may_cast and self.chance(0.3):
            return AUTOCAST
        if self.may_detach and self.chance(0.2):
            return self.random.choice(DETACHES)
        if self.chance(0.03 if "vmap" in around else 0.1):
            self.refusals |= {NOT_BATCHED} if "vmap" in around else set()
            return self.random.choice(WRITES_TO_ANY)
        return self.random.choice(WRITES if self.chance(0.25) else SMOOTH)

    def transform(self, result, own, scope, depth, around):
        choice = self.random.choice
        (kind,) = self.random.choices(list(TRANSFORMS), [4, 2, 5, 6, 2, 1, 2, 1])
        parameters, returned, call = choice(TRANSFORMS[kind])
        names = {"G": self.name("f"), "P": self.name("p"), "Q": self.name("q"), "ROW": self.name("row")}
        inner = [names["Q"]] * ("Q" in parameters) + [names["P"]]
        first, argument = [], "A"
        if parameters == "ROW":
            first = self.filled("P = ROW * B + ROW[:, None]", own, scope, **names)
        elif self.chance({"recompute": 0, "grad": 0.02, "vjp": 0.02}.get(kind, 0.1)):
            write = choice(WRITES_TO_ARGUMENTS)
            first = self.filled(write, own, scope, **names)
            self.refusals |= {NOT_BATCHED} if "B" in write and "vmap" in around else set()
            argument = "R_a"
            call = f"R_a = A * 1; {call}; R = R + R_a"
            self.refusals |= {"modified an argument"} if kind in ("grad", "vjp") else set()
        if around and "no_grad" not in around and self.chance(0.12):
            call = call.replace("T.", "loops.")
        lines, last = self.body(inner, scope, depth - (kind != "recompute"), around | {kind})
        header, footer = substituted(f"def G({parameters}):\nreturn {returned}", names | {"Y": last}).split(
            "\n"
        )
        size = choice([1, 2, 2, 3])
        fields = {
            "ARG": argument,
            "BATCH": f"dygrad.stack([{', '.join(['A', 'B * A', 'C'][:size])}], IN)",
            "FOLDED": f"(R.moveaxis(OUT, -1) * WEIGHTS[:{size}]).sum(-1)",
            "CHUNK": f"chunk_size={choice([None, None, None, 1, 2])}",
        }
        axes = {"IN": str(choice([0, 0, 1, 2, -1])), "OUT": str(choice([0, 0, 1, -1]))}
        call = self.filled(substituted(call, fields), own, scope, R=result, **names, **axes)
        return [
            header,
            *indented([*first, *lines, footer]),
            *call,
            *[f"{result} = {result}.sin()"] * choice([0, 1]),
        ]


def substituted(template, fields):
    return re.sub(r"\b[A-Z]+(?![A-Za-z])", lambda found: fields.get(found[0], found[0]), template)


def indented(lines):
    return [f"    {line}" for line in lines]
