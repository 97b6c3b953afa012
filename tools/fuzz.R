# Runs many cases of one of the tests' generators, and lists those that went wrong.
# Usage: Rscript tools/fuzz.R problems|calls|damage|transforms [count [first seed]]

library(representer)
for (file in list.files("tests/testthat", "^helper", full.names = TRUE)) source(file)

arguments <- c(commandArgs(TRUE), NA, NA)
count <- if (is.na(arguments[2])) 1e5 else as.numeric(arguments[2])
seeds <- seq(if (is.na(arguments[3])) 1 else as.numeric(arguments[3]), length.out = count)
objects <- make_call_objects()
cases <- make_fixture_cases()
run <- switch(match.arg(arguments[1], c("problems", "calls", "damage", "transforms")),
  problems = run_problem_trial,
  calls = function(seed) suppressMessages(run_call_trial(seed, objects)),
  damage = function(seed) run_mutation_trial(seed, cases),
  transforms = function(seed) run_transform_trial(seed, cases$auto)
)

outcomes <- vapply(seeds, function(seed) {
  setTimeLimit(cpu = 20)
  on.exit(setTimeLimit())
  outcome <- tryCatch(run(seed), error = function(error) paste("WRONG:", conditionMessage(error)))
  if (startsWith(outcome, "WRONG")) cat("Seed", seed, outcome, "\n")
  sub("^WRONG.*", "wrong", outcome, useBytes = TRUE)
}, "")
print(as.data.frame(table(outcomes)), row.names = FALSE)
if (any(outcomes == "wrong")) quit(status = 1)
