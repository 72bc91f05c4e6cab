"""Time the workloads of real size in JAX, PyTorch, folx and CasADi.

    python scale.py [--peer NAME]... [--device cpu|cuda] [WORKLOAD ...]

Prints one JSON line per peer and workload, as bench.py does. Each workload is written once, over
the few operations in `Library`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, pairwise
from types import SimpleNamespace as Library
from typing import Any

import numpy as np
from bench import RNG, mlp, mlp_params, normal
from constrained import constrained_solve, nlp_lagrangian
from harness import Call, begin, bind_jax, bind_torch, parse_flags, show, timings

Workload = tuple[Callable[..., Any], tuple[Any, ...]]


def cross_entropy(lib: Library, logits: Any, labels: Any) -> Any:
    return -lib.take(lib.log_softmax(logits), labels[..., None]).mean()


def gpt_params(width: int = 256, layers: int = 4, vocabulary: int = 4096, places: int = 128) -> list[np.ndarray]:
    norm = [np.ones(width, np.float32), np.zeros(width, np.float32)]
    params = [normal(vocabulary, width, scale=0.02), normal(places, width, scale=0.02)]
    for _ in range(layers):
        params += norm + mlp_params(width, 3 * width) + mlp_params(width, width)
        params += norm + mlp_params(width, 4 * width, width)
    return [p.copy() for p in params + norm]


def gpt_loss(lib: Library, params: Any, tokens: Any, adapters: Any = None) -> Any:
    """Pre-norm blocks, causal heads of 64, exact GELU, and an output tied to the embedding.

    `adapters` has LoRA's two factors for the place of each weight that has them.
    """

    def linear(x: Any, i: int) -> Any:
        y = x @ params[i] + params[i + 1]
        return y + (x @ adapters[i][0]) @ adapters[i][1] if adapters else y

    rows, length = tokens.shape[0], tokens.shape[1] - 1
    x = params[0][tokens[:, :-1]] + params[1][:length]
    for i in range(2, len(params) - 2, 12):
        qkv = linear(lib.layer_norm(x, params[i], params[i + 1]), i + 2).reshape(rows, length, 3, -1, 64)
        heads = lib.attention(*(qkv[:, :, j].swapaxes(1, 2) for j in range(3)))
        x = x + linear(heads.swapaxes(1, 2).reshape(x.shape), i + 4)
        x = x + linear(lib.gelu(linear(lib.layer_norm(x, params[i + 6], params[i + 7]), i + 8)), i + 10)
    return cross_entropy(lib, lib.layer_norm(x, *params[-2:]) @ params[0].T, tokens[:, 1:])


def tokens(*shape: int) -> np.ndarray:
    return RNG.integers(4096, size=shape)


def hvp_gpt(lib: Library) -> Workload:
    """A Hessian-vector product of a GPT with 4.2 million parameters, on 8 × 128 tokens."""

    def hvp(params: Any, v: Any, batch: Any) -> Any:
        return lib.hvp(lambda p: gpt_loss(lib, p, batch), params, v)

    return hvp, (gpt_params(), gpt_params(), tokens(8, 129))


def maml_gpt(lib: Library) -> Workload:
    """The exact meta-gradient of that GPT through 8 SGD steps, each on its own 4 × 128 tokens."""

    def outer(params: Any, batches: Any) -> Any:
        def step(params: Any, batch: Any) -> Any:
            slopes = lib.inner_grad(lambda p: gpt_loss(lib, p, batch), params)
            return [p - 0.01 * g for p, g in zip(params, slopes)]

        return gpt_loss(lib, lib.fold(step, params, batches[:-1]), batches[-1])

    return lambda params, batches: lib.grad(lambda p: outer(p, batches), params), (gpt_params(), tokens(9, 4, 129))


def private_gpt(lib: Library) -> Workload:
    """DP-SGD on that GPT: the sum of 32 gradients of 32 tokens, each clipped to norm 1."""

    def clipped_sum(params: Any, batch: Any) -> Any:
        each = lib.per_sample(lambda p, row: gpt_loss(lib, p, row[None]), params, batch)
        scales = 1 / (sum((g.reshape(32, -1) ** 2).sum(1) for g in each) ** 0.5).clip(1.0)
        return [scales @ g.reshape(32, -1) for g in each]

    return clipped_sum, (gpt_params(), tokens(32, 33))


def lora_distilgpt2(lib: Library) -> Workload:
    """The gradient of rank-8 adapters on distilgpt2's linear layers, on 4 × 128 tokens."""
    base = gpt_params(768, 6, 50_257, 1024)
    places = [i for i in range(2, len(base)) if base[i].ndim == 2]
    sizes = [shape for i in places for shape in ((base[i].shape[0], 8), (8, base[i].shape[1]))]

    def gradient(factors: Any, base: Any, batch: Any) -> Any:
        def loss(factors: Any) -> Any:
            return gpt_loss(lib, base, batch, {i: factors[2 * k : 2 * k + 2] for k, i in enumerate(places)})

        return lib.grad(loss, factors)

    return gradient, ([normal(*size, scale=size[0] ** -0.5) for size in sizes], base, RNG.integers(50_257, size=(4, 129)))


def kernel(outputs: int, inputs: int, size: int) -> np.ndarray:
    return normal(outputs, inputs, size, size, scale=(inputs * size * size) ** -0.5)


def maml_resnet(lib: Library) -> Workload:
    """The meta-gradient of a ResNet-12 (32 to 256 channels) through 3 steps, on 2 tasks of 5 + 25 images of 84 × 84."""
    params = []
    for before, after in pairwise((3, 32, 64, 128, 256)):
        for inputs, size in (before, 3), (after, 3), (after, 3), (before, 1):
            params += [kernel(after, inputs, size), np.ones(after, np.float32), np.zeros(after, np.float32)]

    def loss(params: Any, x: Any, y: Any) -> Any:
        def layer(x: Any, i: int) -> Any:
            return lib.batch_norm(lib.conv(x, params[i], 1), params[i + 1], params[i + 2])

        for i in range(0, 48, 12):
            x = lib.max_pool(lib.relu(layer(lib.relu(layer(lib.relu(layer(x, i)), i + 3)), i + 6) + layer(x, i + 9)))
        return cross_entropy(lib, x.mean((2, 3)) @ params[-2] + params[-1], y)

    def task(params: Any, xs: Any, ys: Any, xq: Any, yq: Any) -> Any:
        for _ in range(3):
            params = [p - 0.01 * g for p, g in zip(params, lib.inner_grad(lambda p: loss(p, xs, ys), params))]
        return loss(params, xq, yq)

    def meta_gradient(params: Any, *tasks: Any) -> Any:
        each = [lib.grad(lambda p, i=i: task(p, *(t[i] for t in tasks)), params) for i in range(2)]
        return [(a + b) / 2 for a, b in zip(*each)]

    labels = np.tile(np.arange(5), (2, 5))
    data = normal(2, 5, 3, 84, 84), labels[:, :5], normal(2, 25, 3, 84, 84), labels
    return meta_gradient, (params + mlp_params(256, 5), *data)


def penalty_conv(lib: Library) -> Workload:
    """The gradient of a critic's gradient penalty: 3 convolutions of stride 2, on 64 images of 32 × 32."""

    def critic(params: Any, x: Any) -> Any:
        for weight in params[:3]:
            x = lib.leaky_relu(lib.conv(x, weight, 2), 0.2)
        return (x.reshape(64, -1) @ params[3]).sum()

    def penalty(params: Any, x: Any) -> Any:
        (slopes,) = lib.inner_grad(lambda x: critic(params, x[0]), [x])
        return (((slopes**2).sum((1, 2, 3)) ** 0.5 - 1) ** 2).mean()

    params = [kernel(64, 3, 3), kernel(128, 64, 3), kernel(256, 128, 3), normal(4096, 1, scale=0.02)]
    return lambda params, x: lib.grad(lambda p: penalty(p, x), params), (params, normal(64, 3, 32, 32))


def molecules(atoms: int) -> tuple[np.ndarray, ...]:
    sources = RNG.integers(atoms, size=16 * atoms)
    targets = (sources + RNG.integers(1, atoms, size=16 * atoms)) % atoms
    return normal(atoms, 3), normal(atoms, 64), sources, targets


def forces_gnn(lib: Library) -> Workload:
    """The gradient of a loss on forces, for 3 rounds of messages among 500 atoms with 8,000 edges."""

    def energy(params: Any, positions: Any, h: Any, sources: Any, targets: Any) -> Any:
        distances = ((positions[sources] - positions[targets]) ** 2).sum(1)[:, None] ** 0.5
        basis = lib.exp(-((distances - params[0]) ** 2))
        for i in range(1, 25, 8):
            messages = h[sources] * mlp(params[i : i + 4], basis, lib.silu)
            h = h + mlp(params[i + 4 : i + 8], lib.segment_sum(messages, targets, h) / 16, lib.silu)
        return (h @ params[-2] + params[-1]).sum()

    def loss(params: Any, positions: Any, *graph: Any) -> Any:
        (slopes,) = lib.inner_grad(lambda r: energy(params, r[0], *graph), [positions])
        return (slopes**2).mean()

    params = [np.linspace(0, 5, 32, dtype=np.float32)]
    for _ in range(3):
        params += mlp_params(32, 64, 64) + mlp_params(64, 64, 64)
    return lambda params, *graph: lib.grad(lambda p: loss(p, *graph), params), (params + mlp_params(64, 1), *molecules(500))


def laplacian_mlp(lib: Library) -> Workload:
    """The exact Laplacian of a 100-256-256-256-1 tanh network, at 128 points."""

    def laplacians(params: Any, points: Any) -> Any:
        return lib.vmap(lib.laplacian(lambda x: mlp(params, x, lib.tanh)[0]))(points)

    return laplacians, (mlp_params(100, 256, 256, 256, 1), normal(128, 100))


def gp_likelihood(lib: Library) -> Workload:
    """The gradient of a Gaussian process's log likelihood in 8 length scales and the noise: 1,000 points, f64."""

    def loss(params: Any, x: Any, y: Any, identity: Any) -> Any:
        z = x * lib.exp(params[0])
        squares = (z**2).sum(1)
        factor = lib.cholesky(lib.exp(z @ z.T - (squares[:, None] + squares) / 2) + lib.exp(params[1]) * identity)
        return (lib.solve_lower(factor, y) ** 2).sum() / 2 + lib.log(factor.diagonal()).sum()

    data = RNG.standard_normal((1000, 8)), RNG.standard_normal((1000, 1)), np.eye(1000)
    return lambda params, *data: lib.grad(lambda p: loss(p, *data), params), ([np.zeros(8), np.zeros(1)], *data)


def runge_kutta(lib: Library, length: int) -> Workload:
    """The gradient of 100 Runge-Kutta steps of y' = tanh y - rate y, in the start and in the rates."""

    def loss(start: Any, widths: Any) -> Any:
        def slope(y: Any) -> Any:
            return lib.tanh(y) - start[1] * y

        def step(y: Any, h: Any) -> Any:
            a = slope(y)
            b = slope(y + a * (h / 2))
            c = slope(y + b * (h / 2))
            return y + (a + (b + c) * 2 + slope(y + c * h)) * (h / 6)

        return (lib.fold(step, start[0], widths) ** 2).sum()

    data = [normal(length), abs(normal(length))], np.full(100, 0.01, np.float32)
    return lambda start, widths: lib.grad(lambda s: loss(s, widths), start), data


def rk4_short(lib: Library) -> Workload:
    return runge_kutta(lib, 1000)


def rk4_long(lib: Library) -> Workload:
    return runge_kutta(lib, 100_000)


def log_sum_exp(lib: Library) -> Workload:
    """The gradient of the log-sum-exp of a million values."""
    return lambda x: lib.grad(lambda x: lib.logsumexp(x[0]), x), ([normal(1_000_000)],)


WORKLOADS = (hvp_gpt, maml_gpt, private_gpt, lora_distilgpt2, maml_resnet, penalty_conv, forces_gnn, laplacian_mlp, gp_likelihood)
VECTORS = (rk4_short, rk4_long, log_sum_exp)


def jax_library(recompute: bool = False) -> Library:
    import jax
    import jax.numpy as jnp

    def standardise(x: Any, axes: Any, scale: Any, shift: Any) -> Any:
        x = x - x.mean(axes, keepdims=True)
        return x * jax.lax.rsqrt((x * x).mean(axes, keepdims=True) + 1e-5) * scale + shift

    def attention(q: Any, k: Any, v: Any) -> Any:
        scores = jnp.where(jnp.tri(q.shape[2], dtype=bool), q @ k.mT * q.shape[3] ** -0.5, -jnp.inf)
        return jax.nn.softmax(scores) @ v

    def fold(step: Any, start: Any, rows: Any) -> Any:
        step = jax.checkpoint(step) if recompute else step
        return jax.lax.scan(lambda carry, row: (step(carry, row), None), start, rows)[0]

    jax.config.update("jax_enable_x64", True)
    lib = Library(exp=jnp.exp, log=jnp.log, tanh=jnp.tanh, cholesky=jnp.linalg.cholesky, vmap=jax.vmap, bind=bind_jax)
    lib.relu, lib.leaky_relu, lib.silu, lib.log_softmax = jax.nn.relu, jax.nn.leaky_relu, jax.nn.silu, jax.nn.log_softmax
    lib.gelu, lib.take = partial(jax.nn.gelu, approximate=False), partial(jnp.take_along_axis, axis=-1)
    lib.attention, lib.fold, lib.logsumexp = attention, fold, jax.nn.logsumexp
    lib.layer_norm = lambda x, scale, shift: standardise(x, -1, scale, shift)
    lib.batch_norm = lambda x, scale, shift: standardise(x, (0, 2, 3), scale[:, None, None], shift[:, None, None])
    lib.conv = lambda x, w, stride: jax.lax.conv(x, w, (stride, stride), [(w.shape[2] // 2,) * 2] * 2)
    lib.max_pool = lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    lib.segment_sum = lambda values, rows, like: jnp.zeros_like(like).at[rows].add(values)
    lib.solve_lower = partial(jax.scipy.linalg.solve_triangular, lower=True)
    lib.grad = lib.inner_grad = lambda f, x: jax.grad(f)(x)
    lib.hvp = lambda f, x, v: jax.jvp(jax.grad(f), (x,), (v,))[1]
    lib.per_sample = lambda f, x, rows: jax.vmap(jax.grad(f), (None, 0))(x, rows)
    lib.laplacian = lambda f: lambda x: jax.hessian(f)(x).trace()
    return lib


def folx_library() -> Library:
    from folx import forward_laplacian

    lib = jax_library()
    lib.laplacian = lambda f: lambda x: forward_laplacian(f)(x).laplacian
    return lib


def torch_library(compile_graph: bool = False) -> Library:
    from functools import reduce

    import torch
    import torch.nn.functional as F
    from torch import func
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def attention(q: Any, k: Any, v: Any) -> Any:
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    def backward(f: Any, x: Any, create_graph: bool = False) -> Any:
        x = [leaf if leaf.requires_grad else leaf.detach().requires_grad_() for leaf in x]
        return torch.autograd.grad(f(x), x, create_graph=create_graph, materialize_grads=True)

    bind = partial(bind_torch, compile_graph=compile_graph)
    lib = Library(exp=torch.exp, log=torch.log, tanh=torch.tanh, cholesky=torch.linalg.cholesky, vmap=func.vmap, bind=bind)
    lib.relu, lib.leaky_relu, lib.silu, lib.gelu = F.relu, F.leaky_relu, F.silu, F.gelu
    lib.log_softmax, lib.take = partial(F.log_softmax, dim=-1), lambda x, at: x.gather(-1, at)
    lib.attention, lib.fold = attention, lambda step, start, rows: reduce(step, rows, start)
    lib.layer_norm = lambda x, scale, shift: F.layer_norm(x, scale.shape, scale, shift)
    lib.batch_norm = lambda x, scale, shift: F.batch_norm(x, None, None, scale, shift, True)
    lib.conv = lambda x, w, stride: F.conv2d(x, w, None, stride, w.shape[2] // 2)
    lib.max_pool, lib.logsumexp = partial(F.max_pool2d, kernel_size=2), partial(torch.logsumexp, dim=0)
    lib.segment_sum = lambda values, rows, like: torch.zeros_like(like).index_add(0, rows, values)
    lib.solve_lower = partial(torch.linalg.solve_triangular, upper=False)
    lib.per_sample = lambda f, x, rows: func.vmap(func.grad(f), (None, 0))(x, rows)
    lib.laplacian = lambda f: lambda x: func.hessian(f)(x).trace()
    if compile_graph:
        lib.grad = lib.inner_grad = lambda f, x: func.grad(f)(x)
        lib.hvp = lambda f, x, v: func.jvp(func.grad(f), (x,), (v,))[1]
    else:  # Eager mode is fastest with double backward, which torch.compile does not support.
        lib.grad, lib.inner_grad = backward, partial(backward, create_graph=True)
        lib.hvp = lambda f, x, v: backward(lambda x: sum((g * w).sum() for g, w in zip(lib.inner_grad(f, x), v)), x)
    return lib


def calls(make: Callable[[], Library], only: tuple[Any, ...] = WORKLOADS + VECTORS) -> Iterator[tuple[str, Callable[[], Call]]]:
    for workload in only:
        yield workload.__name__.replace("_", "-"), lambda w=workload: (lib := make()).bind(*w(lib))  # type: ignore[misc]


def forces_varying() -> Call:
    """`forces-gnn` with another number of atoms, from 400 to 599, on each of 200 calls."""
    lib = torch_library()
    f, (params, *_) = forces_gnn(lib)
    batches = cycle([lib.bind(f, (params, *molecules(atoms))) for atoms in RNG.permutation(200) + 400])
    return lambda: next(batches)()


PEERS = {
    "jax": lambda: calls(jax_library),
    "jax-checkpoint": lambda: calls(partial(jax_library, recompute=True), (maml_gpt, rk4_short, rk4_long)),
    "torch": lambda: [*calls(torch_library), ("forces-varying", forces_varying)],
    "torch-compile": lambda: calls(partial(torch_library, True), (hvp_gpt, private_gpt, lora_distilgpt2, penalty_conv, forces_gnn)),
    "folx": lambda: calls(folx_library, (laplacian_mlp,)),
    "casadi": lambda: [("nlp-lagrangian", nlp_lagrangian), ("nlp-lagrangian-dense", nlp_lagrangian), ("constrained-solve", constrained_solve)],
}


def main() -> None:
    for peer in parse_flags(__doc__, PEERS).peer:
        for workload, prepare in PEERS[peer]():
            if begin(workload, peer):
                show(timings(workload, peer, prepare(), least_calls=3))


if __name__ == "__main__":
    main()
