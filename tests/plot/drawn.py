"""Read back what an axis holds."""

import numpy as np
from matplotlib.contour import ContourSet


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def curve(ax, label):
    (line,) = [line for line in ax.lines if line.get_label() == label]
    return line.get_xydata().T


def dots(ax, label):
    (found,) = [own for own in ax.collections if own.get_label() == label]
    return np.asarray(found.get_offsets())


def contours(ax):
    """Each level's vertices, from the outermost in."""
    (lines,) = [own for own in ax.collections if isinstance(own, ContourSet) and not own.filled]
    return [np.concatenate(path.to_polygons(closed_only=False)) for path in lines.get_paths()]


def assert_is_density(points, reference, method="pdf"):
    """Float32 values of a SciPy law, over nearly all of its mass."""
    x, y = points
    np.testing.assert_allclose(y, getattr(reference, method)(x), rtol=1e-4, atol=1e-7)
    assert reference.cdf(x[-1]) - reference.cdf(x[0] - 1e-6) > 0.99
