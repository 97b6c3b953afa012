# The options under which all C must compile without a warning. Sourced by scripts that run in src/.
flags=(
  -std=gnu99 -I. -isystem "$(Rscript -e 'cat(R.home("include"))')"
  -Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -Werror
)
