"""`compat.v1.logging`: the standard logger named "weirflow"."""

from __future__ import annotations

import logging

DEBUG, INFO, WARN = logging.DEBUG, logging.INFO, logging.WARNING
ERROR, FATAL = logging.ERROR, logging.CRITICAL

_logger = logging.getLogger("weirflow")
if not _logger.hasHandlers():
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    _logger.addHandler(_handler)

debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, fatal, log = _logger.error, _logger.critical, _logger.log
set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel


def get_logger() -> logging.Logger:
    """The logger named "weirflow"."""
    return _logger
