import os
import shutil

import pytest

from agentflowd.core.model.facts import Outcomes
from tests.support.tools import TOOLS, scratch_tool, system_tool

SUITE = """
    package p;
    import org.junit.*;
    public class ATest {
        @Test public void passes() {}
        @Test public void fails() { Assert.fail(); }
        @Test public void raises() { throw new IllegalStateException(); }
        @Test @Ignore public void waits() {}
    }
"""
FILE = "libs/a/src/test/java/p/ATest.java"
A = "libs/a/p.ATest::"
COUNTED = Outcomes(passed={f"{A}passes"}, failed={f"{A}fails", f"{A}raises"}, skipped={f"{A}waits"})
POM = """
    <project><modelVersion>4.0.0</modelVersion>
    <groupId>p</groupId><artifactId>{}</artifactId><version>1</version>{}</project>
"""
MODULE = """
    <properties><maven.compiler.release>17</maven.compiler.release></properties>
    <dependencies><dependency>
      <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version>
    </dependency></dependencies>
    <build><plugins>
      <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
      <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.2</version></plugin>
    </plugins></build>
"""
# pytest stands for any program that writes a report, with its hook turned off.
REPORT = "env -u AGENTFLOW_COUNT pytest --junitxml={}"
PYTHON = Outcomes(passed={"test_a::test_a"})


@pytest.fixture
def mvn(project):
    system_tool("mvn")
    modules = "<packaging>pom</packaging><modules><module>libs/a</module></modules>"
    project.write({"pom.xml": POM.format("top", modules), FILE: SUITE})
    project.write({"libs/a/pom.xml": POM.format("a", MODULE)})
    command = f"mvn -B -Dmaven.repo.local={TOOLS}/maven"
    assert "Tests run: 4" in project.run(f"{command} test").output
    return command


@pytest.mark.thorough
@pytest.mark.xdist_group("maven")
def test_maven_is_read_and_its_earlier_reports_are_not(project, mvn):
    assert project.run_unchanged(f"{mvn} -q test").tests == COUNTED
    missing = project.run(f"{mvn} test -Dtest=Missing -Dsurefire.failIfNoSpecifiedTests=false")
    assert (missing.status, missing.tests) == (0, Outcomes())
    assert project.run(f"{mvn} test -DskipTests").tests == Outcomes()
    assert project.run(f"{mvn} compile").tests is None
    project.write({FILE: "class {"})
    assert project.run(f"{mvn} test").tests == Outcomes(broken={"a"})


@pytest.mark.thorough
@pytest.mark.xdist_group("maven")
def test_gradle_is_read(project, mvn):
    gradle = f"GRADLE_USER_HOME={TOOLS}/gradle-home {scratch_tool('gradle')} --no-daemon --offline"
    build = f"""
        plugins {{ id 'java' }}
        repositories {{ maven {{ url = uri('{TOOLS}/maven') }} }}
        dependencies {{ testImplementation 'junit:junit:4.13.2' }}
    """
    project.write({"settings.gradle": "include 'libs:a'", "libs/a/build.gradle": build})
    ran = project.run(f"{gradle} test")
    assert ran.tests == COUNTED, ran.output


@pytest.fixture
def python(project):
    project.write({"test_a.py": "def test_a(): pass"})


@pytest.mark.sample("report.xml", "node_modules")
@pytest.mark.parametrize(
    ("path", "tests"),
    [
        ("report.xml", PYTHON),
        ("made/for/it/junit.xml", PYTHON),
        ("build/test-results/unit/a.xml", PYTHON),
        ("node_modules/a/junit.xml", None),
    ],
)
def test_a_report_of_any_runner_is_read(project, python, path, tests):
    assert project.run(REPORT.format(path)).tests == tests


def test_an_earlier_or_linked_report_is_not_read(project, python):
    project.run(REPORT.format("report.xml"))
    assert project.run("true").tests is None
    os.mkdir(project.scratch / "outside")
    shutil.copy(project.top / "report.xml", project.scratch / "outside")
    links = "ln -s ../outside build; ln -s build/report.xml link.xml; touch link.xml"
    assert project.run(f"sleep 0.05; {links}").tests is None


@pytest.mark.parametrize(
    "spoil",
    ["head -c 150", "sed 's/?>/?><!DOCTYPE a [<!ENTITY b \"c\">]>/'", "sed s/utf-8/absent/"],
)
def test_a_spoilt_report_is_not_read(project, python, spoil):
    assert project.run(f"{REPORT.format('a.txt')}; {spoil} a.txt >a.xml").tests is None
