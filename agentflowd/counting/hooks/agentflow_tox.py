"""tox gives its commands few variables. This adds the two that the hooks need."""

import os


def install(api):
    own = api.ToxEnv.environment_variables.fget

    def with_hooks(self):
        variables = own(self)
        hooks = os.path.join(FOLDER, "python")
        paths = [path for path in variables.get("PYTHONPATH", "").split(":") if path]
        variables["PYTHONPATH"] = ":".join(paths if hooks in paths else [hooks, *paths])
        variables["AGENTFLOW_COUNT"] = FOLDER
        return variables

    api.ToxEnv.environment_variables = property(with_hooks)
