import numpy as np

from jaxgac.data.normalizer import Normalizer

rng = np.random.default_rng(0)
A, B = rng.normal(3, 2, (300, 4)).astype(np.float32), rng.normal(-1, 5, (100, 4)).astype(np.float32)


def test_a_mixture_has_the_statistics_of_the_joined_data():
    joined = np.concatenate([A, B])
    for normalizer in (Normalizer.fit([(3, A), (1, B)]), Normalizer.fit([(1, A)]).follow(B, 0.25)):
        np.testing.assert_allclose(normalizer, [joined.mean(0), joined.std(0)], rtol=1e-5)


def test_a_constant_entry_keeps_its_units():
    normalizer = Normalizer.fit([(1, np.tile(np.float32([0, 1.3]), (50, 1)))])
    np.testing.assert_allclose(normalizer(np.array([1, 2.3])), [1, 1], rtol=1e-5)
