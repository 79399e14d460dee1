"""Each question about an image, against the dense covariance in float64."""

import numpy as np
import pytest
import torch
from scipy import stats

import lrd
from lrd import exploring

TASK = lrd.Task("inpainting", (3, 6, 7), 3, (1, 4, 2, 6))
PIXELS = [(row, column) for row in range(1, 4) for column in range(2, 6)]


def random_gaussian(seed=0, rank=5, diagonal=1.0):
    rng = np.random.default_rng(seed)
    parts = rng.normal(size=36), rng.normal(size=(36, rank)), diagonal * rng.uniform(0.1, 3, 36)
    return lrd.LowRankGaussian(*map(torch.from_numpy, parts)), np.diag(parts[2]) + parts[1] @ parts[1].T


def conditioned(mean, covariance, seen, values):
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return mean + gain @ (values - mean[seen]), covariance - gain @ covariance[seen]


def test_a_pixels_entries_are_those_that_the_task_selects():
    image = torch.arange(3 * 6 * 7).view(3, 6, 7)
    for row, column in PIXELS:
        entries = exploring.pixel_entries(TASK, (row, column))
        assert torch.equal(TASK.select(image)[entries], image[:, row, column])
    with pytest.raises(lrd.LrdError, match="outside the predicted box"):
        exploring.pixel_entries(TASK, (0, 2))


def test_walking_and_shares_follow_the_svd():
    g, covariance = random_gaussian()
    vectors, values, _ = np.linalg.svd(g.cov_factor.numpy(), full_matrices=False)
    step = (exploring.walk(g, [2.0, 0, -1.0]) - g.mean).numpy()
    np.testing.assert_allclose(np.abs(vectors.T @ step), values * [2, 0, 1, 0, 0], atol=1e-9)
    shares = exploring.variance_shares(g, g.directions(5).singular_values)
    np.testing.assert_allclose(shares, values**2 / np.trace(covariance))
    with pytest.raises(lrd.LrdError, match="there are 5 directions"):
        exploring.walk(g, [1.0] * 6)


def test_rows_of_the_correlation_factor_multiply_to_correlations():
    g, covariance = random_gaussian()
    rows, stddev = exploring.correlation_factor(g).numpy(), np.sqrt(np.diag(covariance))
    apart = ~np.eye(36, dtype=bool)
    np.testing.assert_allclose((rows @ rows.T)[apart], (covariance / np.outer(stddev, stddev))[apart])


@pytest.mark.parametrize("seed", range(3))
def test_revealing_is_gaussian_conditioning(seed):
    g, covariance = random_gaussian(seed)
    told = {(1, 2): [0.1, 0.2, 0.3], (3, 4): [1.0, -1.0, 0.5]}
    seen = [entry for pixel in told for entry in exploring.pixel_entries(TASK, pixel)]
    mean, expected = conditioned(g.mean.numpy(), covariance, seen, np.ravel(list(told.values())))
    after = exploring.reveal(g, TASK, told)
    np.testing.assert_allclose(after.mean, mean, atol=1e-9)
    np.testing.assert_allclose(exploring.covariance_of(after, range(36)), expected, atol=1e-9)
    changed = exploring.reveal(g.independent(), TASK, told).mean != g.mean
    assert changed.nonzero().flatten().tolist() == sorted(seen)


@pytest.mark.parametrize("seed", range(3))
def test_the_suggested_pixel_removes_the_most_variance(seed):
    g, covariance = random_gaussian(seed)
    removed = [
        np.trace(covariance - conditioned(np.zeros(36), covariance, exploring.pixel_entries(TASK, p), 0)[1])
        for p in PIXELS
    ]
    np.testing.assert_allclose(exploring.PixelChooser(g, TASK).variance_removed(), removed)
    best, second = (PIXELS[index] for index in np.argsort(removed)[:-3:-1])
    assert exploring.most_informative_pixel(g, TASK) == best
    assert exploring.most_informative_pixel(g, TASK, [best]) == second
    assert exploring.most_informative_pixel(g, TASK, PIXELS) is None


@pytest.mark.parametrize("rank", [0, 2])
def test_a_singular_covariance_can_be_told_more_values_than_it_has_columns(rank):
    g, _ = random_gaussian(rank=rank, diagonal=0)
    truth = g.sample(generator=torch.Generator().manual_seed(0))
    after = exploring.reveal(g, TASK, {p: truth[exploring.pixel_entries(TASK, p)] for p in PIXELS[:3]})
    assert (after.mean - truth).square().mean().sqrt() < 1e-3
    assert exploring.most_informative_pixel(after, TASK, PIXELS[:3]) in PIXELS[3:]


def test_a_regions_mean_and_interval():
    g, covariance = random_gaussian()
    inside = [exploring.pixel_entries(TASK, (row, column))[1] for row in (1, 2) for column in (2, 3, 4)]
    expected = stats.norm(g.mean[inside].mean(), np.sqrt(covariance[np.ix_(inside, inside)].mean()))
    mean = exploring.region_mean(g, TASK, (-1, 3, 0, 5), channel=1)
    np.testing.assert_allclose(exploring.interval(mean, 0.9), expected.interval(0.9), rtol=1e-5)
    values, probabilities = exploring.quantile_table(lambda level: exploring.interval(mean, level))
    np.testing.assert_allclose(expected.cdf(values), probabilities, atol=6e-5)
    with pytest.raises(lrd.LrdError, match="no predicted pixel"):
        exploring.region_mean(g, TASK, (4, 6, 0, 7))


@pytest.mark.parametrize("grey", [0.0, 0.05, 0.5, 0.95, 1.0])
def test_a_colour_hint_takes_the_pixels_brightness_and_keeps_its_hue(grey):
    red, green, blue = colour = exploring.with_brightness([0.1, 0.3, 0.9], grey).tolist()
    assert np.dot(colour, [0.299, 0.587, 0.114]) == pytest.approx(grey, abs=1e-6)
    assert -1e-6 <= red <= green <= blue <= 1 + 1e-6
    assert blue - green == pytest.approx(3 * (green - red), abs=1e-6)
    assert blue > red or grey in (0, 1)


def test_an_ellipse_lies_one_standard_deviation_out():
    g, covariance = random_gaussian()
    offsets = (exploring.ellipse(g, (3, 8)) - g.mean[[3, 8], None]).numpy()
    distances = (offsets * np.linalg.solve(covariance[np.ix_([3, 8], [3, 8])], offsets)).sum(0)
    np.testing.assert_allclose(distances, 1, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_each_suggested_pixel_is_the_best_given_those_before_it(seed):
    g, covariance = random_gaussian(seed)

    def variance_left(pixels):
        return np.trace(conditioned(np.zeros(36), covariance, exploring.entries_of(TASK, pixels), 0)[1])

    chosen = []
    for _ in range(4):
        chosen.append(min(set(PIXELS[1:]) - set(chosen), key=lambda pixel: variance_left([*chosen, pixel])))
    assert exploring.suggested_pixels(g, TASK, 4, skip=PIXELS[:1]) == chosen
    assert sorted(exploring.suggested_pixels(g, TASK, 100)) == PIXELS
