"""Segment a photograph by the modes of its 273,280 pixels' colours.

The photograph, flower.jpg, comes with scikit-learn (CC BY 2.0, by danielbuechele on Flickr).
Run: python examples/segmentation.py [plot.png]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image

import jaxdist as jd

BANDWIDTHS = (32, 16)  # The window's radius, in colour levels out of 255.


def main():
    image = load_sample_image("flower.jpg")
    figure = Figure(figsize=(13, 3.3), layout="constrained")
    original, *panels = figure.subplots(1, 1 + len(BANDWIDTHS))
    original.imshow(image)
    original.set_title("original")
    for panel, bandwidth in zip(panels, BANDWIDTHS, strict=True):
        result = jd.mean_shift(image.reshape(-1, 3), bandwidth, kernel="epanechnikov", seeds="bins")
        panel.imshow(np.uint8(result.centers[result.labels]).reshape(image.shape))
        panel.set_title(title := f"bandwidth {bandwidth}: {result.num_clusters} colours")
        print(title)
    for panel in figure.axes:
        panel.set_axis_off()

    path = Path(sys.argv[1] if len(sys.argv) > 1 else "build/segmentation.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
