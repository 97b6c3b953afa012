# Where pngquant is installed, it gives each figure a palette, which keeps the installed package
# within CRAN's 5 MB.
if (nzchar(Sys.which("pngquant"))) {
  knitr::knit_hooks$set(pngquant = knitr::hook_pngquant)
  knitr::opts_chunk$set(pngquant = "--nofs --quality=0-70")
}
