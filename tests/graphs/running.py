"""A project whose plans are in Beads."""

from tests.graphs.tracker import Tracker
from tests.support.daemon import task


class BeadsProject:
    def __init__(self, project, options):
        self.project = project
        self.bd = Tracker(project.repo.path, project.folder / "beads", options)
        self.root = self.bd.create("Reach it", "--type=epic")

    def add(self, name, *options, work=None, parent=None, **settings):
        """A bead for the task that `task(name, work)` would give."""
        made = task(name, work)
        own = {"id": name, "writes": made["writes"], "check": f"test -f {name}.txt"} | settings
        options += (f"--description={made['prompt']}",)
        return self.bd.create(made["title"], *options, parent=parent or self.root, **own)

    def approve(self, bead=None, **options):
        return self.project.post(
            "beads/approve", bead=bead or self.root, path=self.bd.path, **options
        )

    def approved(self):
        """Approve, and wait until Beads has that on record."""
        self.approve()
        self.project.wait()

    def start(self):
        self.approved()
        self.project.post("start")

    def request(self):
        """The one request with which the root halts."""
        status = self.project.wait()
        assert status["state"] == "USER_ACTION_REQUIRED"
        [request] = status["requests"]
        return request

    def completes(self):
        status = self.project.wait()
        assert status["state"] == "GOAL_COMPLETE", status["requests"]
        return status
