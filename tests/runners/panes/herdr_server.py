"""A scripted Herdr: the few methods that the client calls, with replies as protocol 20 has them."""

import json
import socketserver
import threading


class HerdrServer(socketserver.UnixStreamServer):
    def __init__(self, path):
        super().__init__(path, _Handler)
        self.protocol, self.refuses = 20, None
        self.workspaces, self.panes, self.commands, self.exchanges = [], [], {}, []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, method, params):
        match method:
            case "ping":
                return {"type": "pong", "version": "0.8.0", "protocol": self.protocol}
            case "workspace.list":
                return {"type": "workspace_list", "workspaces": self.workspaces}
            case "workspace.create":
                common = _UNSEEN | {"workspace_id": "w1", "number": 1, "pane_count": 1}
                made = common | {"label": params["label"], "tab_count": 1, "active_tab_id": "w1:t0"}
                self.workspaces.append(made)
                tab = common | {"tab_id": "w1:t0", "label": "1"}
                created = {"workspace": made, "tab": tab, "root_pane": _pane(0, None)}
                return {"type": "workspace_created"} | created
            case "pane.list":
                return {"type": "pane_list", "panes": self.panes}
            case "layout.apply":
                self.panes.append(pane := _pane(len(self.commands) + 1, params["root"]["label"]))
                self.commands[pane["terminal_id"]] = params["root"]["command"]
                layout = {"workspace_id": "w1", "tab_id": pane["tab_id"], "zoomed": False}
                layout["focused_pane_id"] = pane["pane_id"]
                layout["root"] = params["root"] | {"pane_id": pane["pane_id"]}
                return {"type": "layout_apply", "layout": layout}
            case "pane.get":
                [pane] = [each for each in self.panes if each["pane_id"] == params["pane_id"]]
                return {"type": "pane_info", "pane": pane}
            case "pane.report_agent":
                return {"type": "ok"}
        raise AssertionError(method)


_UNSEEN = {"focused": False, "agent_status": "unknown"}


def _pane(number, label):
    ids = {"pane_id": f"w1:p{number}", "terminal_id": f"term{number}", "tab_id": f"w1:t{number}"}
    return _UNSEEN | ids | {"workspace_id": "w1", "revision": 0, "label": label}


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request = json.loads(self.rfile.readline())
        reply = {"id": request["id"]}
        if request["method"] == self.server.refuses:
            reply["error"] = {"code": "layout_apply_failed", "message": "no"}
        else:
            reply["result"] = self.server.answer(request["method"], request["params"])
        self.server.exchanges.append((request, reply))
        self.wfile.write(json.dumps(reply).encode() + b"\n")
