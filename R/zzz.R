# Hooks that R calls when it loads and unloads the package.

.onLoad <- function(libname, pkgname) {
  is_child <- if (isNamespaceLoaded("parallel")) get0("isChild", asNamespace("parallel"))
  threaded_process$id <- if (is.function(is_child) && is_child()) NA else Sys.getpid()
  add_parsnip_hook()
  add_ggeffects_hook()
}

.onUnload <- function(libpath) {
  remove_parsnip_hook()
  remove_ggeffects_hook()
}
