"""A regular package, or the `tools` package that Detectron2 installs would hide this one."""
