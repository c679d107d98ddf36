import numpy as np
import pytest
import shapely

from fsdet.evaluation.quadrilaterals import areas, shared_areas, untangled


def rectangles(rng, count):
    turn = np.exp(1j * rng.choice([0, np.pi / 2, 0.3, 1e-9], (count, 1)))
    points = turn * np.array([0, 30, 30 + 8j, 8j]) + 20_000
    return np.stack([points.real, points.imag], axis=2)


# Any four points may be concave or crossed; on a grid, or as twins, edges and corners coincide.
SHAPES = {
    "any": lambda rng, count: rng.uniform(0, 50, (count, 4, 2)),
    "grid": lambda rng, count: rng.integers(0, 5, (count, 4, 2)).astype(float),
    "twins": lambda rng, count: np.roll(rectangles(rng, count), rng.integers(4), axis=1),
}


@pytest.mark.parametrize("kind", SHAPES)
def test_areas_equal_shapelys(kind):
    rng = np.random.default_rng(0)
    a, b = (untangled(SHAPES[kind](rng, 3000)) for _ in "ab")
    one, other = shapely.make_valid(shapely.polygons([a, b]))
    np.testing.assert_allclose(areas(a), shapely.area(one), atol=1e-7)
    expected = shapely.area(shapely.intersection(one, other))
    np.testing.assert_allclose(shared_areas(a, b), expected, atol=1e-6)
    assert (expected > 0).mean() > 0.3
