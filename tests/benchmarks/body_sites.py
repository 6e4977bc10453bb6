"""How well 10 coordinates tell HMP's body sites, against Bray-Curtis PCoA and Hellinger PCA.

python -m tests.benchmarks.body_sites

No method sees a label. The classifier is tested on subject ids that it was not trained on.
"""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from skbio import DistanceMatrix
from skbio.stats.ordination import pcoa
from sklearn.decomposition import PCA
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import tmi_xr
from tests.benchmarks.common import DATA, machine, timed

SIZE = 10


def bray_curtis_pcoa(shares):
    distances = DistanceMatrix(squareform(pdist(shares, "braycurtis")))
    return pcoa(distances, dimensions=SIZE, warn_neg_eigval=False).samples.to_numpy()


def main():
    folder = DATA / "corpora"
    table = tmi_xr.read(folder / "hmp.biom", metadata=folder / "hmp_metadata.tsv")
    table = table.tmi.filter(min_depth=100, min_prevalence=5)
    counts = table["observed"].values
    shares = counts / counts.sum(axis=1, keepdims=True)
    table.tmi.fit(SIZE, tol=0.1).tmi.inpca(2)  # compiles

    def inpca():
        return table.tmi.fit(SIZE).tmi.inpca(SIZE)["embedding"].values

    methods = {
        "λ of fit(10)": lambda: table.tmi.fit(SIZE)["intensive"].values,
        "InPCA of fit(10)": inpca,
        "Bray-Curtis PCoA": lambda: bray_curtis_pcoa(shares),
        "Hellinger PCA": lambda: PCA(SIZE, random_state=0).fit_transform(np.sqrt(shares)),
    }
    subjects = table["host_subject_id"].values.astype(str)
    labellings = [table[name].values.astype(str) for name in ("body_site", "bodysite")]
    print(f"{dict(table.sizes)}, {len(set(subjects))} subject ids\n{machine()}")
    for name, method in methods.items():
        seconds, points = timed(method)
        print(f"{name}: {seconds:.1f} s")
        for sites in labellings:
            folds = cross_val_score(
                KNeighborsClassifier(15),
                np.asarray(points),
                sites,
                groups=subjects,
                cv=GroupKFold(5),
            )
            print(f"  {len(set(sites))} sites: {folds.mean():.3f} ± {folds.std(ddof=1):.3f}")


if __name__ == "__main__":
    main()
