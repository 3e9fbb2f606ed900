"""Runs the daemon in the foreground."""

import argparse
import gc
import sys
import warnings
from importlib.metadata import version


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="agentflowd",
        description="Runs the daemon in the foreground. Its state is under $AGENTFLOW_HOME "
        "(default ~/.local/state/agentflow). agentflowctl starts it for you when needed.",
    )
    parser.add_argument(
        "--version", action="version", version=f"agentflowd {version('agentflowd')}"
    )
    try:
        parser.parse_args()
    except SystemExit:
        try:
            print(end="", flush=True)  # At exit, Python would report a failure with a traceback.
        except OSError as error:
            sys.stdout = None
            raise SystemExit(f"agentflowd could not write: {error.strerror}") from None
        raise

    gc.disable()
    _import_without_extras()
    import anyio
    import structlog

    from agentflowd.api.server import serve
    from agentflowd.core.common import Refusal
    from agentflowd.host import memory
    from agentflowd.host.daemon_log import configure_logging
    from agentflowd.host.service import load_variables
    from agentflowd.places import Home

    memory.settle()
    try:
        home = Home.from_environment()
        load_variables(home)
        configure_logging()
        anyio.run(serve, home, backend_options={"use_uvloop": True})
    except (Refusal, OSError) as error:
        if not structlog.is_configured() or sys.stderr.isatty():
            raise SystemExit(str(error)) from None
        structlog.get_logger().error(str(error), reason=getattr(error, "reason", None))
        raise SystemExit(1) from None


def _import_without_extras() -> None:
    """Rich tracebacks and reloading, which are never used, would cost a tenth of the memory."""
    extras = [name for name in ("rich", "watchfiles") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(extras))  # type: ignore[arg-type]
    import structlog  # noqa: F401
    import uvicorn  # noqa: F401

    for name in extras:
        del sys.modules[name]
    from pydantic import BaseModel
    from pydantic.warnings import UnsupportedFieldAttributeWarning

    BaseModel.model_config["defer_build"] = True  # Also for FastAPI's own, which are seldom used.
    # FastAPI silences this only while it declares a route, and the models are now built later.
    warnings.simplefilter("ignore", UnsupportedFieldAttributeWarning)


if __name__ == "__main__":
    main()
