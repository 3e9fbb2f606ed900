"""The report, in Markdown and as a page."""

import json
import re
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentflowd.views import pages
from tests.support.daemon import task

HOSTILE = "<script>x</script> <img src=x> [a](b) *c* | `d`"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


def test_it_says_where_the_time_went_also_after_a_restart(own_project):
    project = own_project
    project.run(task("a"))
    shares = json.loads(project.ctl("report", "--json"))["time"]
    project.daemon.restart()

    again = json.loads(project.ctl("report", "--json"))["time"]
    assert {x["spent_on"] for x in shares if x["seconds"]} == {"agents", "checks", "daemon"}
    assert again == shares and round(sum(x["share"] for x in shares), 6) == 1
    assert sum(map(int, re.findall(r"\| (\d+)% \|", project.ctl("report")))) == 100


def test_it_gives_the_whole_account_and_workers_text_stays_text(project, tmp_path):
    def says(**result):
        return f"answer '{json.dumps(result)}'"

    objection = says(verdict="changes-requested", findings=[{"text": f"Rude {HOSTILE}"}])
    once = f"test -e {project.signals}/ran || ! touch {project.signals}/ran"
    flaky = f"test -e b.txt || exit 0; {once}"
    project.policy(reviewer=True, limits={"launch_multiplier": 4})
    project.run(
        task(
            "a",
            f"echo $ATTEMPT > a.txt; touch conftest.py; {says(summary=f'Did {HOSTILE}')}",
            writes=["a.txt", "*.py"],
            review_script=f"[ $ATTEMPT != 1 ] || {objection}",
        ),
        task("b", check=flaky),
        task("c", says(outcome="blocked", question=f"Why {HOSTILE}")),
    )
    project.ctl("report", "--html", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    landed = project.events("task-finished")[0]["data"]["commit"][:12]

    for page in (Page(html), rendered(project.ctl("report"))):
        assert not {"script", "img", "a", "em", "link"} & set(page.tags)
        in_order = (
            *("Changes to tests", "conftest.py", f"Why {HOSTILE}", "agentflowctl answer R1"),
            *("What landed", f"Did {HOSTILE}", "Acceptance", "b/A1", "Flaky checks", flaky),
            *("Reviews", "changes-requested", f"Rude {HOSTILE}", "Sent back", "The review asks"),
            *("a, attempt 1", "sent back", "a, attempt 2", "delivered", "Usage"),
        )
        assert re.search(".*".join(map(re.escape, in_order)), page.text, re.DOTALL), page.text
        assert landed in page.text
    assert not re.search(r"https?:|url\(|@import", html)
    assert "Cannot write" in project.ctl("report", "--html", tmp_path / "no" / "such", status=1)
    (mine := tmp_path / "plan.toml").write_text("mine")
    assert "would replace it" in project.ctl("report", "--html", mine, status=1)
    assert mine.read_text() == "mine"


@given(st.text("ab1. \\`*_[]()<>|~&#!-+=:;\n", max_size=12).filter(str.strip))
def test_any_text_reads_the_same_after_markdown(text):
    words = " ".join(text.split())
    for span in (text, pages.Code(text)):
        for part in (pages.Paragraph(span), pages.Table([""], [[span]])):
            assert rendered(pages.markdown([part])).text.strip() == words
