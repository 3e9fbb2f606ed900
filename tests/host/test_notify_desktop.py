"""The real notify-send, on a message bus of the test's own."""

import html
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import anyio
import pytest

from agentflowd.core.model.facts import Notice
from agentflowd.host.notify import NotifySettings, deliver
from tests.support.tools import system_tool

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform != "linux", reason="notify-send is for Linux"),
]

BUS = """<busconfig><listen>unix:dir={}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
REPLIES = {
    "GetServerInformation": ("ssss", ("test", "test", "1", "1.2")),
    "GetCapabilities": ("as", (["body", "body-markup"],)),
    "Notify": ("u", (1,)),
}


@contextmanager
def private_bus():
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/bus.conf", "w") as config:
            config.write(BUS.format(folder))
        command = [system_tool("dbus-daemon"), f"--config-file={config.name}", "--print-address"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bus:
            try:
                yield bus.stdout.readline().strip()
            finally:
                bus.kill()


async def test_desktop_shows_the_text_as_written(monkeypatch, tmp_path):
    from jeepney import HeaderFields, message_bus, new_method_return
    from jeepney.io.blocking import open_dbus_connection

    system_tool("notify-send")
    notice = Notice(key="k", kind="halt", root="-u", title="x", body="<b>é</b> C:\\new &")
    shown = []

    def serve(desktop):
        while not shown:
            call = desktop.receive(timeout=60)
            member = call.header.fields.get(HeaderFields.member)
            if member in REPLIES:
                desktop.send(new_method_return(call, *REPLIES[member]))
            if member == "Notify":
                shown.extend(call.body[3:5])

    with private_bus() as address, open_dbus_connection(address) as desktop:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
        monkeypatch.setenv("HOME", str(tmp_path))
        desktop.send_and_get_reply(message_bus.RequestName("org.freedesktop.Notifications"))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(anyio.to_thread.run_sync, serve, desktop)
            assert await deliver(notice, NotifySettings(desktop=True)) == {}
    assert shown == ["-u: x", html.escape(notice.body)]
