"""The geometry of a fitted manifold: labelled in, labelled out."""
