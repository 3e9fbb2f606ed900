"""The daemon's log: readable on a terminal, JSON lines anywhere else."""

import logging
import logging.handlers
import os
import sys

import structlog
from structlog.typing import Processor

MAX_LOG_BYTES = 8 << 20


class _CappedLog(logging.handlers.RotatingFileHandler):
    def doRollover(self) -> None:
        super().doRollover()
        # Whoever started us pointed both streams at this file: a crash must show in the new one.
        for descriptor in (1, 2):
            os.dup2(self.stream.fileno(), descriptor)  # type: ignore[union-attr]


def configure_logging() -> None:
    """Log to the file that $AGENTFLOW_LOG names, else to standard error."""
    path = os.environ.pop("AGENTFLOW_LOG", None)
    # The standard library's handlers survive a full disk; structlog's own writers would raise.
    logging.raiseExceptions = False
    handler = (
        _CappedLog(path, maxBytes=MAX_LOG_BYTES, backupCount=1, encoding="utf-8")
        if path
        else logging.StreamHandler()
    )
    readable = not path and sys.stderr.isatty()
    stamps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S" if readable else "iso", utc=not readable),
    ]
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                # Plain tracebacks: the richer ones print local variables, and so secrets.
                structlog.processors.format_exc_info,
                _console() if readable else structlog.processors.JSONRenderer(),
            ],
        )
    )
    # Libraries only warn: httpx logs every URL at INFO, and a webhook's URL is its password.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    own = logging.getLogger("agentflowd")
    own.setLevel(logging.INFO)
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: own,
    )


def _console() -> Processor:
    return structlog.dev.ConsoleRenderer(
        colors=not os.environ.get("NO_COLOR"),
        repr_native_str=True,  # A worker's words must not carry escape codes to the terminal.
        exception_formatter=structlog.dev.plain_traceback,
    )
