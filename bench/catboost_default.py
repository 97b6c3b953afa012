"""Fits CatBoost with its default settings, on two threads.

Usage: python3 bench/catboost_default.py <train.csv> <test.csv>, with the response in the first
column. Text columns are categories. Prints the seconds that the fit took, and then the predictions:
for classes, the probabilities of each class in turn, in sorted order.
"""
import sys
import time

import catboost
import pandas

train, test = (pandas.read_csv(path) for path in sys.argv[1:3])
response = train.columns[0]
text_columns = [name for name in train if not pandas.api.types.is_numeric_dtype(train[name])]
has_classes = response in text_columns
model = (catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor)(
    cat_features=[name for name in text_columns if name != response],
    thread_count=2,
    verbose=0,
    allow_writing_files=False,
)
start = time.perf_counter()
model.fit(train.drop(columns=response), train[response])
seconds = time.perf_counter() - start
inputs = test.drop(columns=response)
predicted = model.predict_proba(inputs).T.ravel() if has_classes else model.predict(inputs)
print(seconds, *predicted, sep="\n")
