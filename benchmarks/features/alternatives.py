"""Baseline scripts for each job. Each function runs in its input directory, and imports its own dependencies.

They do only the core computation, with no input validation, row accounting or report.
"""

from benchmarks import overlay_peers


def _make_overlay_script(name):
    return lambda: getattr(overlay_peers, f"overlay_with_{name}")().to_csv("peer.csv")


overlay_with_sedonadb, overlay_with_duckdb, overlay_with_numpy, overlay_with_exactextract = map(
    _make_overlay_script, ("sedonadb", "duckdb", "numpy", "exactextract")
)


def join_deliveries():
    import pandas as pd

    uses, categories = (
        pd.read_csv(name, encoding="cp949", dtype=str, usecols=["고유번호", column]).drop_duplicates()
        for name, column in (("AL_D195_44.csv", "토지이용상황코드"), ("AL_D003_44.csv", "지목코드"))
    )
    uses.merge(categories, on="고유번호").value_counts(["토지이용상황코드", "지목코드"]).to_csv("peer.csv")


def describe_delivery():
    import pandas as pd

    print(pd.read_csv("AL_D195_44.csv", encoding="cp949", dtype=str).describe())


def cluster_classes():
    """Run the published method, and count the support of its merges in 100 resamples. No groups are recommended."""
    from collections import Counter

    import numpy as np
    import pandas as pd
    from scipy.cluster.hierarchy import linkage

    def compute_merges(table):
        rows, columns = np.sqrt(table.sum(1) + 1e-9)[:, None], np.sqrt(table.sum(0) + 1e-9)[:, None]
        left, _, right = np.linalg.svd(table / rows / columns.T, full_matrices=False)
        points = np.vstack([left / rows, right.T / columns])[:, 1 : 1 + int(np.log2(min(table.shape)))]
        clusters = [frozenset([index]) for index in range(len(points))]
        for first, second, *_ in linkage(points, "single").astype(int):
            clusters.append(clusters[first] | clusters[second])
        return clusters[len(points) :]

    table = pd.read_csv("counts.csv").pivot(index="source", columns="target", values="weight").fillna(0).to_numpy()
    rng = np.random.default_rng(0)
    merge_counts = Counter(hash(merge) for _ in range(100) for merge in compute_merges(rng.poisson(table)))
    pd.DataFrame([(sorted(merge), merge_counts[hash(merge)]) for merge in compute_merges(table)]).to_csv("peer.csv")


def compare_crosswalks():
    import pandas as pd

    first, second = (pd.read_parquet(f"{name}/crosswalk.parquet")[["source", "target"]] for name in ("first", "second"))
    print(first.merge(second, how="outer", indicator=True).query("_merge != 'both'"))


def export_mismatch_layer():
    import geopandas

    geopandas.read_parquet("result/mismatches.parquet").to_file("peer.gpkg", use_arrow=True)


def export_mismatch_workbook():
    import geopandas

    rows = geopandas.read_parquet("result/mismatches.parquet")
    points = rows.representative_point().to_crs(4326)
    rows.drop(columns="geometry").assign(x=points.x, y=points.y).to_excel("peer.xlsx", engine="xlsxwriter")


def translate_layer():
    import geopandas
    import pandas as pd

    pairs = pd.read_parquet("result/crosswalk.parquet").sort_values("source_share").groupby("source").target.last()
    layer = geopandas.read_file("parcels.gpkg", use_arrow=True)
    layer.assign(target=layer.use.map(pairs)).to_file("peer.gpkg", use_arrow=True)


def classify_image():
    from benchmarks.classify import classify_with_forest

    classify_with_forest("image.tif", "labels.gpkg", "peer.tif")


def classify_parcels():
    """Train on at most 30,000 parcels, like parcelwalk, and predict every parcel to find missing and suspect labels."""
    import pandas as pd
    from sklearn.ensemble import RandomForestClassifier

    table = pd.read_parquet("parcels.parquet")
    features, training_index = pd.get_dummies(table.drop(columns="use")), table.dropna().head(30_000).index
    forest = RandomForestClassifier(n_jobs=-1, random_state=0).fit(
        features.loc[training_index], table.use[training_index]
    )
    table.assign(predicted=forest.predict(features)).to_parquet("peer.parquet")


def rank_by_cosine():
    """Rank by cosine similarity, with parcelwalk's 8-bit sentence model applied to each label and definition."""
    import csv

    from parcelwalk.semantics.language import embeddings

    def encode_legend(name):
        with open(name, encoding="utf-8") as file:  # noqa: PTH123
            return model.encode([f"{row['label']}. {row['definition']}" for row in csv.DictReader(file)])

    model = embeddings.load_encoder()
    print((encode_legend("source.csv") @ encode_legend("target.csv").T).argsort(axis=1)[:, -10:])


def count_noun_verb_pairs():
    """Tag the text with spaCy, and count the noun-verb pairs that share a sentence."""
    from collections import Counter
    from pathlib import Path

    import spacy

    docs = spacy.load("en_core_web_sm", exclude=["ner"]).pipe(Path("rules.txt").read_text("utf-8").split("\n\n"))
    sentences = (sentence for doc in docs for sentence in doc.sents)
    print(
        Counter(
            (noun.lemma_, verb.lemma_)
            for sentence in sentences
            for noun in sentence
            for verb in sentence
            if (noun.pos_, verb.pos_) == ("NOUN", "VERB")
        )
    )


def compute_overlaps():
    import numpy as np
    import pandas as pd
    from scipy.spatial.distance import cdist

    first, second = (pd.read_csv(name, index_col=0) for name in ("first.csv", "second.csv"))
    source_sums, target_sums = first.to_numpy().sum(axis=1)[:, None], second.to_numpy().sum(axis=1)
    intersections = (source_sums + target_sums - cdist(first, second[first.columns], "cityblock")) / 2
    names = {"source": np.repeat(first.index, len(second)), "target": np.tile(second.index, len(first))}
    shares = {
        "overlap": (intersections / source_sums).ravel(),
        "similarity": (intersections / (source_sums + target_sums - intersections)).ravel(),
    }
    pd.DataFrame(names | shares).to_parquet("peer.parquet")


def compute_share_given_use():
    import pandas as pd

    column = pd.read_csv("first.csv", index_col=0)["use 7"]
    print(column["first 3"] / column.sum())


def count_mismatches():
    """Count mismatches by class pair. Each province has one release, so a glob finds the current ones."""
    import duckdb

    files = "read_parquet('workspace/*/releases/*/mismatches.parquet')"
    print(duckdb.sql(f"select source, target, count(*) from {files} group by all").fetchall())
