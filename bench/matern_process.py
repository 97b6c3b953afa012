"""Fits scikit-learn's Gaussian process with a Matern lengthscale for each column.

Usage: python3 bench/matern_process.py <train.csv> <test.csv>, with the response in the first column.
Prints the seconds that the fit took, and then the predictions.
"""
import sys
import time
import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

warnings.simplefilter("ignore")
train, test = (np.loadtxt(path, delimiter=",", skiprows=1) for path in sys.argv[1:3])
centre, scale = train[:, 1:].mean(axis=0), train[:, 1:].std(axis=0, ddof=1)
kernel = ConstantKernel() * Matern(np.ones(len(centre)), nu=2.5) + WhiteKernel()
start = time.perf_counter()
fit = GaussianProcessRegressor(kernel, normalize_y=True)
fit.fit((train[:, 1:] - centre) / scale, train[:, 0])
print(time.perf_counter() - start, *fit.predict((test[:, 1:] - centre) / scale), sep="\n")
