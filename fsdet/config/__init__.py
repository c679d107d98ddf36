"""Detectron2's config with this project's keys, and how it is read and checked."""

from fsdet.config.defaults import add_fsdet_config, get_config

__all__ = ["add_fsdet_config", "get_config"]
