"""The report's account of the network."""

from collections.abc import Iterator

from pydantic import BaseModel

from agentflowd.core.common import hostnames
from agentflowd.core.model import Root
from agentflowd.views.pages import Code, Paragraph, Part, Table, Verbatim


class Network(BaseModel):
    learnt: tuple[str, ...]
    denied: dict[str, str | None]  # With the task whose worker first met it. None: a check did.

    def parts(self) -> Iterator[Part]:
        if self.denied:
            yield Table(
                ["Denied host", "First tried by"],
                [[Code(host), task or "a check"] for host, task in self.denied.items()],
            )
            yield Paragraph("To allow those that you trust, add to the policy and approve again:")
            yield Verbatim("\n".join(("[sandbox]", *hostnames.allowing(self.denied))))
        if self.learnt:
            said = "Allowed because setup or verify reached them on the approved commit:"
            yield Paragraph([said, *map(Code, self.learnt)])


def of(root: Root) -> Network:
    return Network(learnt=root.hosts, denied=root.denied_hosts)
