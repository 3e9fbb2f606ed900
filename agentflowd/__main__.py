"""Runs the daemon in the foreground."""

import argparse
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
    parser.parse_args()

    import anyio

    from agentflowd.api.server import serve
    from agentflowd.core.base import Refusal
    from agentflowd.host.logs import configure_logging
    from agentflowd.host.variables import load_variables
    from agentflowd.places import Home

    try:
        home = Home.from_environment()
        load_variables(home)
        configure_logging()
        anyio.run(serve, home, backend_options={"use_uvloop": True})
    except (Refusal, OSError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
