library(testthat)
library(representer)

test_check("representer")
