"""A corpus drawn from known topics."""

import numpy as np

import tmi_xr


def planted(n_texts=300, n_topics=4, length=120, seed=0):
    """Return the table and the true shares. Topic t owns the words `t_0` … `t_9`."""
    rng = np.random.default_rng(seed)
    words = [f"{t}_{i}" for t in range(n_topics) for i in range(10)]
    words += [f"common{i}" for i in range(10)]
    profiles = np.hstack([np.kron(np.eye(n_topics), np.ones(10)) + 0.02, np.ones((n_topics, 10))])
    profiles *= rng.uniform(0.5, 1.5, len(words))
    profiles /= profiles.sum(axis=1, keepdims=True)
    shares = rng.dirichlet(np.linspace(0.4, 0.15, n_topics), n_texts)
    counts = rng.multinomial(length, shares @ profiles)
    table = tmi_xr.from_table(counts, sample=[f"text{i}" for i in range(n_texts)], state=words)
    return table.assign_coords(topic=("sample", shares.argmax(axis=1))), shares


def planted_texts(n_texts, n_topics=4):
    """Return such a corpus as strings, with some stop words."""
    counts = planted(n_texts, n_topics)[0]["observed"].to_pandas()
    return [" ".join(["The", *row.index.repeat(row), "of it"]) for _, row in counts.iterrows()]
