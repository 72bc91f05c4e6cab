"""The problems with equality constraints of scale.py, in CasADi and in f64.

Run on its own, this prints the optimum of `constrained-solve`, which a test of the example holds.
"""

import contextlib
import tempfile
from typing import Any

import numpy as np
from bench import RNG
from harness import Call

JIT = {"jit": True, "jit_cleanup": False, "compiler": "shell", "jit_options": {"flags": ["-O1"], "cleanup": False}}


def nlp_lagrangian() -> Call:
    """A Lagrangian's gradient and sparse Hessian, and the constraints' sparse Jacobian.

    A car (x, y, heading; speed, turn) is steered through 100 steps: 500 unknowns and 297 constraints.
    The first call compiles the code to C, which is CasADi at its fastest.
    """
    import casadi as ca

    def prepare() -> tuple[Any, ...]:
        z, multipliers = ca.SX.sym("z", 500), ca.SX.sym("m", 297)
        cost, gaps = 0, []
        for k in range(0, 500, 5):
            x, y, heading, speed, turn = (z[k + i] for i in range(5))
            cost += speed**2 + turn**2 + ca.exp(-((x - 1) ** 2) - (y - 1) ** 2)
            if k < 495:
                moves = speed * ca.cos(heading), speed * ca.sin(heading), speed * ca.tanh(turn)
                gaps += [z[k + 5 + i] - z[k + i] - 0.1 * move for i, move in enumerate(moves)]
        constraints = ca.vertcat(*gaps)
        results = [*ca.hessian(cost + ca.dot(multipliers, constraints), z), ca.jacobian(constraints, z)]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            f = ca.Function("f", [z, multipliers], results, JIT)
        buffer, run = f.buffer()
        inputs, outputs = [RNG.standard_normal(500), RNG.standard_normal(297)], [np.zeros(r.nnz()) for r in results]
        for i, array in enumerate(inputs):
            buffer.set_arg(i, array.data)
        for i, array in enumerate(outputs):
            buffer.set_res(i, array.data)
        return run, f, buffer, inputs, outputs

    kept: list[Any] = []

    def call() -> Any:
        if not kept:
            kept.extend(prepare())
        return kept[0]()

    return call


def constrained_solve(times: int = 60) -> Call:
    """One fit of the `constrained` example by IPOPT, from the same guess and to the same tolerance."""
    import casadi as ca

    k = np.arange(times)
    arc = 20 * np.stack([np.sin(0.05 * k), 1 - np.cos(0.05 * k)], 1)
    seen = arc + 0.1 * np.stack([np.sin(1.7 * k * k), np.cos(1.7 * k * k)], 1)
    first, last = np.maximum(k - 2, 0), np.minimum(k + 2, times - 1)
    dx, dy = (seen[last] - seen[first]).T
    guess = np.column_stack([seen, np.unwrap(np.arctan2(dy, dx)), np.hypot(dx, dy) / (last - first), np.zeros(times)])

    def prepare() -> Any:
        z, sightings = ca.SX.sym("z", 5, times), ca.SX.sym("s", 2, times)
        cost = ca.sumsqr(z[:2, :] - sightings) + 10 * ca.sumsqr(z[3:, 1:] - z[3:, :-1])
        moves = ca.vertcat(z[3, :-1] * ca.cos(z[2, :-1]), z[3, :-1] * ca.sin(z[2, :-1]), z[4, :-1])
        problem = {"x": ca.vec(z), "p": ca.vec(sightings), "f": cost, "g": ca.vec(z[:3, 1:] - z[:3, :-1] - moves)}
        return ca.nlpsol("fit", "ipopt", problem, {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-8}})

    kept: list[Any] = []

    def call() -> Any:
        if not kept:
            kept.append(prepare())
        return kept[0](x0=guess.ravel(), p=seen.ravel(), lbg=0, ubg=0)

    return call


if __name__ == "__main__":
    optimum = constrained_solve()()
    print("cost", float(optimum["f"]), "last unknowns", optimum["x"].full().ravel()[-5:].tolist())
