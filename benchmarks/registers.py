"""Synthetic registers with planted errors, whose lawful class pairs do not form blocks."""

import numpy as np
import pandas as pd


def generate_register(seed, row_count, error_rate, source_count=30, target_count=12):
    """Return `id, use, category, is_error`. `is_error` marks the parcels whose pair is not lawful.

    Each use has one to three lawful categories. At `error_rate`, a parcel gets the category of another parcel.
    """
    random = np.random.default_rng(seed)
    category_weights = random.dirichlet(np.ones(target_count))
    shares = np.zeros((source_count, target_count))
    for row in shares:
        main, *secondary = random.choice(target_count, random.integers(1, 4), replace=False, p=category_weights)
        row[secondary] = random.uniform(0.1, 0.3, len(secondary))
        row[main] = 1 - row.sum()
    joint = shares * random.lognormal(size=(source_count, 1))
    uses, categories = np.divmod(random.choice(joint.size, row_count, p=joint.ravel() / joint.sum()), target_count)
    categories = np.where(random.random(row_count) < error_rate, random.choice(categories, row_count), categories)
    return pd.DataFrame(
        {
            "id": np.arange(row_count).astype(str),
            "use": np.char.add("use ", uses.astype(str)),
            "category": np.char.add("category ", categories.astype(str)),
            "is_error": shares[uses, categories] == 0,
        }
    )


def compute_f1(listed_ids, error_ids):
    """Return the F1 of a list. An empty list of a register without errors scores 1."""
    listed, errors = set(listed_ids), set(error_ids)
    return 2 * len(listed & errors) / (len(listed) + len(errors)) if listed or errors else 1.0
