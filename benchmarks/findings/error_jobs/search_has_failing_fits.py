"""Some trials of a search raise in the pool's workers. The parent logs them, and keeps the best."""

import logging
from concurrent.futures import ProcessPoolExecutor

from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid, cross_val_score


def trial(parameters):
    rows, labels = make_classification(6000, 60, random_state=0)
    model = LogisticRegression(**parameters)
    return cross_val_score(model, rows, labels, error_score="raise").mean()


if __name__ == "__main__":
    grid = ParameterGrid({"C": [0.01, 0.1, 1], "solver": ["saga", "lbfgs"], "l1_ratio": [0, 1]})
    scores = []
    with ProcessPoolExecutor(2) as pool:
        for future in [pool.submit(trial, parameters) for parameters in grid]:
            try:
                scores.append(future.result())
            except ValueError:
                logging.exception("skipping a trial")
    assert 0 < len(scores) < len(grid)
    print("best", max(scores))
