import re
from pathlib import Path

from agentflowd.runners.sandbox.access import Access
from agentflowd.runners.sandbox.backends import Seatbelt
from agentflowd.runners.wrapper.order import WrapperOrder


def test_the_seatbelt_profile_gives_each_path_the_level_that_was_described():
    """Reads the profile as Seatbelt does: the last rule that matches decides."""
    odd = '/work/w "1") (allow default'
    access = Access({"/work": "hide", odd: "write", "/work/files": "read", "/run/db": "connect"})
    access.levels |= {f"{odd}/.git": "read", "/usr": "read"}
    argv = Seatbelt().confine(WrapperOrder(["sh"], odd, {}, 1), access).argv
    profile, parameters = argv[2], dict(word.split("=", 1) for word in argv[4:-2:2])
    rules = re.findall(r'^\((allow|deny) (\S+) .*\(subpath \(param "(\w+)"\)', profile, re.M)
    listed = re.findall(r'^\(allow file-read-data \(literal \(param "(\w+)"', profile, re.M)
    assert [parameters[name] for name in listed] == ["/work", "/"]

    def allowed(path):
        verdicts = {}
        for verdict, operation, name in rules:
            if Path(path).is_relative_to(parameters[name]):
                verdicts[operation] = verdict
        return {operation for operation, verdict in verdicts.items() if verdict == "allow"}

    assert allowed("/usr/bin") == allowed("/work/files/a") == {"file-read-data"}
    assert allowed(f"{odd}/.git") == {"file-read-data"}
    assert allowed("/work/other") == allowed("/Users/me/Library") == set()
    assert allowed(f"{odd}/a") == {"file-read-data", "file-write*", "network-outbound"}
    assert allowed("/run/db") == {"file-read-data", "network-outbound"}
    assert "(deny file-write* file-read-data)" in profile and odd not in profile
    assert profile.count("(") == profile.count(")")
    assert argv[-2:] == ["--", "sh"]
