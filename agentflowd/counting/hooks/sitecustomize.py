"""Python imports this at start. It waits for a test runner to be imported, and then hooks it.

The hooks run in the project's own Python, whatever its version.
"""

import os
import sys

HERE = os.path.dirname(__file__)
FOLDER = os.path.dirname(HERE)
HOOKS = {
    "_pytest.config": "agentflow_pytest",
    "unittest.loader": "agentflow_unittest",
    "tox.tox_env.api": "agentflow_tox",
}


def load(name):
    """By its path: a program may have changed sys.path, and its tests may look at sys.modules."""
    scope = {"__name__": name, "load": load, "FOLDER": FOLDER}
    path = os.path.join(HERE, name + ".py")
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec"), scope)
    return scope


class Finder:
    def __init__(self):
        self.waiting = dict(HOOKS)

    def find_spec(self, name, path=None, target=None):
        hook = self.waiting.pop(name, None)
        if hook is None or os.environ.get("AGENTFLOW_COUNT") != FOLDER:
            return None
        from importlib.util import find_spec

        spec = find_spec(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = Loader(spec.loader, hook)
        return spec

    def invalidate_caches(self):
        pass


class Loader:
    def __init__(self, loader, hook):
        self.loader, self.hook = loader, hook

    def __getattr__(self, name):
        return getattr(self.loader, name)

    def exec_module(self, module):
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        try:
            load(self.hook)["install"](module)
        except Exception:
            pass  # A runner that has changed goes uncounted, and works.


def start():
    if sys.version_info[0] > 2 and os.environ.get("AGENTFLOW_COUNT") == FOLDER:
        sys.meta_path.insert(0, Finder())
    # Give way to the sitecustomize that this one hides.
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


start()
