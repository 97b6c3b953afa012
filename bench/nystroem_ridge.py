"""Fits scikit-learn's Nystroem features and ridge regression.

Usage: python3 bench/nystroem_ridge.py <train> <test> <columns> <centres> <gamma> <alpha>. Each file
holds a column-major matrix of doubles whose last column is the response.
Prints the seconds that the fit took, and then the predictions.
"""
import sys
import time

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

columns, centres = map(int, sys.argv[3:5])
gamma, alpha = map(float, sys.argv[5:7])
train, test = (np.fromfile(path).reshape(columns, -1).T for path in sys.argv[1:3])
model = make_pipeline(
    StandardScaler(),
    Nystroem(gamma=gamma, n_components=centres, random_state=1),
    Ridge(alpha=alpha, copy_X=False),
)
start = time.perf_counter()
model.fit(train[:, :-1], train[:, -1])
print(time.perf_counter() - start, *model.predict(test[:, :-1]), sep="\n")
