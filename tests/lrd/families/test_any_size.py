"""A fitted model at other sizes than its own."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import lrd
from lrd.families.residual import label_head, tiles, windows
from lrd.families.residual import network as residual

UNTRAINED = {"steps": 0, "progress": False}


def identity(x):
    return x


def errors(count, *space):
    """Sums of white noise over five pixels a side, with an offset for each example and a little noise."""
    pool = getattr(functional, f"avg_pool{len(space)}d")
    smooth = pool(torch.randn(count, 1, *(side + 4 for side in space)), 5, 1) * 5 ** (len(space) / 2)
    offsets = torch.randn(count, 1, *(1,) * len(space))
    return smooth + 0.5 * offsets + 0.3 * torch.randn(count, 1, *space)


@pytest.fixture(scope="module")
def fitted():
    torch.manual_seed(0)
    return lrd.fit(identity, torch.zeros(300, 1, 16, 16), errors(300, 16, 16), rank=24, **UNTRAINED)


@pytest.mark.slow
@pytest.mark.parametrize("space", [(8, 8), (32, 32), (11, 45)])
def test_intervals_hold_at_other_sizes(fitted, space):
    torch.manual_seed(1)
    u, y = fitted.predict(torch.zeros(1, *space)), errors(1000, *space)
    low, high = u.interval(0.9)
    assert 0.87 < ((low <= y) & (y <= high)).float().mean() < 0.93
    for share in (2, 4):
        region = torch.zeros(1, *space, dtype=torch.bool)
        region[:, -space[0] // share :, -space[1] // share :] = True
        (low, high), means = u.region_interval(region, 0.9), y[:, region].mean(1)
        assert 0.83 < ((low <= means) & (means <= high)).float().mean() < 0.96


@pytest.mark.slow
@pytest.mark.parametrize("columns", [512, 16])
def test_neighbours_are_as_correlated_across_seams_as_within_windows(fitted, columns, monkeypatch):
    whole = fitted.predict(torch.zeros(1, 40, 40)).joint
    monkeypatch.setattr(windows, "MOST_FACTOR_ENTRIES", columns * 1600)
    joint = fitted.predict(torch.zeros(1, 40, 40)).joint
    assert joint.rank <= columns
    assert_close(joint.variance, whole.variance)
    rows = (joint.cov_factor / joint.stddev[:, None]).view(40, 40, -1)
    for turned in (rows, rows.transpose(0, 1)):
        between_columns = (turned[:, 1:] * turned[:, :-1]).sum(-1).mean(0)
        assert between_columns.min() > 0.85 * between_columns.median() > 0.55


@pytest.mark.slow
def test_what_belongs_to_a_place_keeps_its_place():
    torch.manual_seed(0)
    y = torch.randn(100, 8, 8) * torch.where(torch.arange(8) < 4, 1, 10)
    stddev = lrd.fit(identity, 0 * y, y, rank=1, **UNTRAINED).predict(torch.zeros(20, 20)).shaped.stddev
    assert stddev[:, :10].max() < 2 and stddev[:, 10:].min() > 6


@pytest.mark.slow
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_mixed_sizes_are_fitted_saved_and_calibrated(dims, tmp_path):
    torch.manual_seed(0)
    y = [errors(1, *(int(side) for side in torch.randint(5, 10, (dims,))))[0] for _ in range(40)]
    x = [torch.rand_like(own) for own in y]
    lrd.fit(torch.zeros_like, x, y, rank=4, steps=2, folder=tmp_path, progress=False)
    model = lrd.load(tmp_path, network=torch.zeros_like).calibrated(x[:6], y[:6]).with_novelty(x[:8], x[8:16])
    predictions = [model.predict(own) for own in x[-10:]]
    assert [u.shape for u in predictions] == [own.shape for own in y[-10:]]
    assert 0.75 < lrd.score(predictions, y[-10:])["coverage"][0.9] < 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    "network",
    [
        nn.Conv2d(2, 3, 3),
        nn.Conv2d(2, 1, 3, stride=2, padding=1),
        nn.Sequential(nn.Conv2d(2, 2, 3, padding=1), nn.Upsample(scale_factor=2)),
        nn.Sequential(nn.Conv2d(2, 2, 1), nn.AdaptiveAvgPool2d(3), nn.Flatten()),
    ],
)
def test_the_network_says_what_size_its_output_has(network):
    torch.manual_seed(0)
    x, other = torch.randn(10, 2, 8, 8), torch.randn(2, 2, 13, 18)
    y = network(x).detach()
    y += torch.randn_like(y)
    for model in (lrd.fit(network, x, y, rank=2, **UNTRAINED), lrd.fit_laplace(network, x, y)):
        assert_close(model.predict(other, samples=4).shaped.mean, network(other))
    with pytest.raises(lrd.LrdError, match="shape"):
        model.predict(torch.zeros(5, 8, 8))


@pytest.mark.slow
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_large_input_goes_through_the_network_in_tiles(channels_last, monkeypatch):
    torch.manual_seed(0)
    layers, seen = nn.Sequential(nn.Conv2d(3, 3, 5, 2, 2), nn.Upsample(scale_factor=4)), []

    def network(x):
        seen.append(x[0].numel() // 3)
        return layers(x.movedim(-1, 1)).movedim(1, -1) if channels_last else layers(x)

    x, large = (
        torch.randn(n, 3, *space).movedim(1, -1 if channels_last else 1)
        for n, space in ((8, (8, 8)), (1, (22, 34)))
    )
    y, wanted = network(x).detach(), network(large)
    model = lrd.fit(network, x, y + torch.randn_like(y), rank=1, **UNTRAINED)
    monkeypatch.setattr(residual, "LARGEST_WHOLE", 400)
    monkeypatch.setitem(tiles._SIDES, 2, (8, 4))
    seen.clear()
    assert_close(model.predict(large).shaped.mean, wanted)
    assert max(seen) == 16 * 16


@pytest.mark.slow
def test_large_examples_are_fitted_in_parts(monkeypatch):
    monkeypatch.setattr(windows, "_LARGEST_WHOLE", 100)
    monkeypatch.setitem(windows._CUT_SIDES, 3, 4)
    x = torch.randn(8, 6, 7, 8, generator=torch.Generator().manual_seed(0))
    model = lrd.fit(identity, x, x + x.flip(0) > 0, rank=2, logits=True, **UNTRAINED)
    assert model.card["data"]["examples"] == 8 * 2**3 and model.predict(x[0]).labels.shape == (6, 7, 8)


@pytest.mark.slow
def test_a_large_mask_gets_a_coarser_head_and_keeps_its_areas(monkeypatch):
    torch.manual_seed(0)
    x, large = (torch.linspace(-4, 4, side).expand(side, side) for side in (8, 60))
    model = lrd.fit(identity, x.expand(20, 8, 8), x > torch.randn(20, 1, 1), logits=True, **UNTRAINED)
    fine = model.predict(large).area_interval()
    monkeypatch.setattr(label_head, "MOST_FACTOR_ENTRIES", 40_000)
    assert model.networks[0].errors.cells((60, 60)) == [20, 20]
    assert_close(model.predict(large).area_interval(), fine, rtol=0.02, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("true_rank", "chosen"), [(3, 32), (50, 64)])
def test_the_rank_is_chosen_on_held_out_examples(true_rank, chosen):
    torch.manual_seed(0)
    y = torch.randn(400, true_rank) @ torch.randn(true_rank, 150) + torch.randn(400, 150)
    assert lrd.fit(identity, 0 * y, y, **UNTRAINED).predict(0 * y[0]).joint.rank == chosen
