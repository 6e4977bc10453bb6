"""How small neural networks learn the digits, seen through their predicted probabilities."""

import holoviews as hv
import xarray as xr
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import tmi_xr  # noqa: F401  (registers .tmi)

hv.extension("matplotlib")

images, digits = load_digits(return_X_y=True)
images, digits = images[:500] / 16, digits[:500]
layers = {"16": (16,), "128": (128,), "32, 32, 32": (32, 32, 32)}

predictions, names, runs = [], [], []
for name, sizes in layers.items():
    for seed in (0, 1):
        network = MLPClassifier(sizes, learning_rate_init=0.003, random_state=seed)
        for epoch in range(80):
            network.partial_fit(images, digits, classes=range(10))
            if epoch % 2 == 0:
                predictions.append(network.predict_proba(images))
                names.append(name)
                runs.append(f"{name}, seed {seed}")

# A snapshot is a product of 500 distributions over 10 classes: one for each image.
snapshots = xr.DataArray(
    predictions,
    dims=("sample", "image", "state"),
    coords={"hidden layers": ("sample", names), "run": ("sample", runs)},
)
paths = snapshots.tmi.inpca(3, independent="image")
print(f"Three modes explain {paths.explained_stress[2]:.0%} of the stress")

figure = paths.tmi.plot.embedding(color="hidden layers", trajectory="run")
hv.save(figure.opts(fig_size=250), "learning_paths.png", dpi=80)
