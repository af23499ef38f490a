"""A scikit-learn search whose score is the GPU that it ran on."""

import os
import time
from glob import glob

import joblib
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import lwj.joblib  # noqa: F401


def gpu(*_):
    open(f"arrived.{os.getpid()}", "w").close()
    while len(glob("arrived.*")) < 2:
        time.sleep(0.01)
    return int(os.environ["CUDA_VISIBLE_DEVICES"])


search = GridSearchCV(
    DecisionTreeClassifier(), {"max_depth": [1, 2, 3]}, scoring=gpu, cv=2, error_score="raise"
)
with joblib.parallel_config(backend="lwj", gpus_per_task=1, name="search"):
    results = search.fit(*load_iris(return_X_y=True)).cv_results_
print(*sorted({int(score) for split in (0, 1) for score in results[f"split{split}_test_score"]}))
