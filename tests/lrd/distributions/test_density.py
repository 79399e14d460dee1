"""The one pass behind `log_prob` and the losses: its derivatives, its waits, and `torch.compile`."""

from functools import partial

import pytest
import torch
from devices import CPU, STAND_IN, assert_close, current, generators, placed, waits_in
from torch.distributions import Distribution, MultivariateNormal

import lrd
from lrd import LowRankGaussian, LowRankMixture, LowRankStudentT, LrdError
from lrd.distributions import density, stacks


def drawn(batch=(3,), size=11, rank=4, dtype=torch.float64, scale=1.0, seed=0):
    """A mean, a factor, a diagonal and a value, on the CPU."""
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(seed), dtype=dtype)
    loc, factor, diag = normal(*batch, size), scale * normal(*batch, size, rank), normal(*batch, size).exp()
    return loc, factor, diag, loc + (factor * normal(*batch, 1, rank)).sum(-1) + normal(*batch, size)


def ours(loc, factor, diag, value):
    return LowRankGaussian(loc, factor, diag).log_prob(value)


def dense(loc, factor, diag, value):
    return MultivariateNormal(loc, factor @ factor.mT + diag.diag_embed()).log_prob(value)


def with_gradients(function, given):
    """The result, and the gradients of a sum in which its entries weigh differently."""
    leaves = [tensor.detach().requires_grad_() for tensor in given]
    result = function(*leaves)
    weights = torch.linspace(-1, 2, result.numel(), device=result.device).view(result.shape)
    return result, *torch.autograd.grad((result * weights).sum(), leaves, materialize_grads=True)


@pytest.fixture
def real_device():
    if current() == STAND_IN:
        pytest.skip("the stand-in cannot follow into torch's compiler or its autocast")


@pytest.mark.parametrize("by_columns", [False, True])
@pytest.mark.parametrize(("count", "size", "rank"), [(1, 203, 3), (5, 37, 2), (3, 150, 33), (7, 9, 0)])
@pytest.mark.parametrize("threads", [1, 3])
def test_any_cut_into_blocks_gives_the_dense_value_and_gradients(
    count, size, rank, by_columns, threads, monkeypatch
):
    for name in ("_ENTRIES_FOR_EACH_THREAD", "_ACCELERATOR_ENTRIES"):
        monkeypatch.setattr(stacks, name, 300)
    monkeypatch.setattr(stacks, "_MIN_PIECE_ROWS", 16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    loc, factor, diag, value = drawn((count,), size, rank)
    given = loc, factor.mT.contiguous().mT if by_columns else factor, diag, torch.stack([value, -value])
    assert_close(with_gradients(ours, placed(*given)), with_gradients(dense, given))


@pytest.mark.parametrize("seed", range(12))
def test_any_broadcast_gives_the_dense_value_and_gradients(seed):
    generator = torch.Generator().manual_seed(seed)
    batches = [torch.tensor([2, 3, 4]).where(torch.rand(3, generator=generator) < 0.5, 1) for _ in range(4)]
    given = [drawn(batch.tolist()[part % 2 :], seed=part)[part] for part, batch in enumerate(batches)]
    assert_close(with_gradients(ours, placed(*given)), with_gradients(dense, given))


@pytest.mark.parametrize("case", ["plain", "wide", "noiseless"])
def test_second_derivatives_and_batched_gradients_are_the_dense_ones(case):
    def derivatives(log_prob, given):
        def function(loc, factor, diag, value):
            has_noise = torch.arange(11, device=diag.device) != (2 if case == "noiseless" else -1)
            return log_prob(loc, factor, diag * has_noise, value)

        def total(factor, value):
            return function(given[0], factor, given[2], value).square().sum()

        each = partial(function, *given[:3])
        jacobian = torch.autograd.functional.jacobian(each, given[3], vectorize=current() != STAND_IN)
        return (
            with_gradients(function, given),
            jacobian,
            torch.autograd.functional.hvp(total, given[1::2], given[1::2]),
        )

    given = drawn(rank=14 if case == "wide" else 4)
    assert_close(derivatives(ours, placed(*given)), derivatives(dense, given))


@pytest.mark.parametrize("scale", [1, 1e2, 1e3, 1e4, 1e6])
def test_gradients_keep_their_digits_however_the_factor_outweighs_the_diagonal(scale):
    """With one column, Sherman and Morrison's formula can be written so that nothing cancels."""

    def rank_one(loc, factor, diag, value):
        column, residual = factor[..., 0], value - loc
        capacitance = 1 + (column.square() / diag).sum(-1)
        latent = (column * residual / diag).sum(-1) / capacitance
        misfit = ((residual - column * latent[..., None]).square() / diag).sum(-1)
        return -0.5 * (misfit + latent.square() + capacitance.log() + (2 * torch.pi * diag).log().sum(-1))

    given = drawn(size=500, rank=1, scale=scale)
    assert_close(with_gradients(ours, placed(*given)), with_gradients(rank_one, given), rtol=1e-6, atol=1e-6)


def test_unknown_entries_get_no_gradient_and_the_rest_that_of_their_marginal():
    loc, factor, diag, value = drawn(())
    kept = torch.arange(11) % 3 > 0

    def gappy(loc, factor, diag, value):
        return LowRankGaussian(loc, factor, diag).log_prob(value, missing="marginalize")

    found = with_gradients(gappy, placed(loc, factor, diag, value.where(kept, torch.nan)))
    assert_close(found, with_gradients(lambda *given: dense(*(part[kept] for part in given)), drawn(())))


def loss_at(progress):
    return lambda loc, factor, diag, value: lrd.scheduled_loss((loc, factor, diag), value, progress)


STEPS = {
    "gaussian": ours,
    "with gaps": lambda *given: LowRankGaussian(*given[:3]).log_prob(given[3], missing="marginalize"),
    "student's t": lambda *given: LowRankStudentT(LowRankGaussian(*given[:3]), 4, 0.7).log_prob(given[3]),
    "first loss": loss_at(0.0),
    "staged loss": loss_at(0.4),
    "last loss": loss_at(1.0),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_waits_for_the_device_once(name):
    if current() == CPU:
        pytest.skip("a CPU is not waited for")
    given = placed(*drawn(dtype=torch.float32))
    with_gradients(STEPS[name], given)  # CUDA's libraries start up
    assert waits_in(lambda: with_gradients(STEPS[name], given)) == 1


@pytest.mark.parametrize(
    ("part", "bad"), [(0, torch.nan), (1, torch.inf), (2, -1e-3), (2, torch.inf), (3, torch.nan)]
)
def test_invalid_numbers_are_named_by_their_first_use(part, bad):
    given = drawn()
    given[part][1, 2] = bad
    given, name = placed(*given), ["loc", "cov_factor", "cov_diag", "the value"][part]
    for step in (ours, STEPS["student's t"]):
        with pytest.raises(LrdError, match=name):
            step(*given)
    if part < 3:
        with pytest.raises(LrdError, match=name):
            LowRankGaussian(*given[:3]).sample()
    assert not LowRankGaussian(*given[:3], validate_args=False).log_prob(given[3])[1].isfinite()


def test_masks_values_and_generators_may_be_on_either_device():
    given, mask = drawn(()), torch.arange(11) < 4

    def answers(g, mask, value, generator):
        seen = g.condition(mask, value[:4], value[:4].square())
        samples = [
            d.sample((2,), generator).shape for d in (g, LowRankStudentT(g, 4), LowRankMixture(g[None]))
        ]
        return seen.variance, g.marginal(mask).entropy(), g.linear(mask).stddev, g.cdf(value), samples

    expected = answers(LowRankGaussian(*given[:3]), mask, given[3], None)
    for g in (LowRankGaussian(*given[:3]), LowRankGaussian(*placed(*given[:3]))):
        for generator in generators(0):
            assert_close(answers(g, mask, given[3], generator), expected)
            assert_close(answers(g, *placed(mask, given[3]), generator), expected)


@pytest.mark.usefixtures("real_device")
@pytest.mark.parametrize("name", STEPS)
def test_autocast_and_tf32_change_nothing(name):
    given = placed(*drawn(size=300, rank=16, dtype=torch.float32))
    expected, precision = with_gradients(STEPS[name], given), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(current().type, torch.bfloat16):
            found = with_gradients(STEPS[name], given)
    finally:
        torch.set_float32_matmul_precision(precision)
    assert_close(found, expected, rtol=0, atol=0)


@pytest.fixture
def compiled(real_device, monkeypatch):
    """`torch.compile` as one graph. On a CPU it stops short of generating C++, which takes a minute."""
    monkeypatch.setattr(Distribution, "_validate_args", True)  # which compiling turns off for good
    torch.compiler.reset()
    return partial(torch.compile, fullgraph=True, backend="aot_eager" if current() == CPU else "inductor")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*STEPS, "mixture", "entropy"])
def test_it_compiles_as_one_graph(name, compiled):
    step = (
        STEPS.get(name)
        or {
            "mixture": lambda *given: LowRankMixture(
                LowRankGaussian(*given[:3]), logits=given[3][:, 0]
            ).log_prob(given[3]),
            "entropy": lambda *given: LowRankGaussian(*given[:3]).entropy(),
        }[name]
    )
    graph = compiled(step)
    for scale in (1, 1e7):  # the same graph takes the careful way where it must
        given = placed(*drawn(scale=scale))
        assert_close(with_gradients(graph, given), with_gradients(step, given))


@pytest.mark.slow
def test_one_compiled_loss_serves_a_whole_run(compiled):
    graph = compiled(lambda *given, progress: loss_at(progress)(*given))
    for step in range(41):
        given = placed(*drawn((3 if step < 40 else 2,), dtype=torch.float32, seed=step))
        found = with_gradients(partial(graph, progress=step / 40), given)
        assert_close(found, with_gradients(loss_at(step / 40), given), rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_the_operators_keep_torchs_rules(real_device):
    loc, factor, diag, value = (tensor.requires_grad_() for tensor in placed(*drawn()))
    torch.library.opcheck(torch.ops.lrd.density.default, (value[None], loc[None], factor, diag, None, None))
    assert density.terms(value, loc, factor, diag).gram is not None
