"""The config: this project's keys, with Detectron2's where they are needed, and how it is read."""

from fsdet.config.defaults import add_fsdet_config, get_config

__all__ = ["add_fsdet_config", "get_config"]
