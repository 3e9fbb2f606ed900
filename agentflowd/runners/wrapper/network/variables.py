"""Tells each kind of program where the proxy is."""

from collections.abc import Iterable, Mapping

from agentflowd.runners.wrapper.network.rules import LOOPBACK

_JAVA = (
    "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} "
    "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} "
    # Maven 3.9 heeds the above only when told to.
    "-Daether.connector.http.useSystemProperties=true"
)


def through(port: int, env: Mapping[str, str], overruling: Iterable[str]) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    usual = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(LOOPBACK)}
    java = f"{env.get('JAVA_TOOL_OPTIONS', '')} {_JAVA.format(port=port)}"
    changed = {
        "NODE_NO_WARNINGS": "1",  # Node 22 warns of the proxy at each start, and tests read stderr.
        **{name: value for name, value in env.items() if name.lower() not in (*usual, "all_proxy")},
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "AGENTFLOW_PROXY": url,
        "NODE_USE_ENV_PROXY": "1",
        "YARN_HTTP_PROXY": url,
        "YARN_HTTPS_PROXY": url,
        "JAVA_TOOL_OPTIONS": java.lstrip(),
    }
    for name in overruling:
        if "." in name:
            count = int(changed.get("GIT_CONFIG_COUNT") or 0)
            changed |= {"GIT_CONFIG_COUNT": str(count + 1), f"GIT_CONFIG_KEY_{count}": name}
            name = f"GIT_CONFIG_VALUE_{count}"
        changed[name] = url
    return changed
