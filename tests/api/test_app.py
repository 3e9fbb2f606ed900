import json

from tests.support.daemon import task


def test_a_lone_surrogate_in_any_field_of_any_request_is_refused_by_name(project):
    project.approve(task("a"))
    daemon, journal = project.daemon, project.events()
    described = daemon.http.get("/openapi.json").json()
    headers = daemon.signed | {"content-type": "application/json"}
    tried = 0
    for path, methods in described["paths"].items():
        if not (body := methods.get("post", {}).get("requestBody")):
            continue
        model = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        for name in described["components"]["schemas"][model]["properties"]:
            for value in ("x\ud800", ["x\ud800"], {"x\ud800": 1}):
                reply = daemon.http.post(
                    path,
                    params={"repo": str(project.repo.path)},
                    headers=headers,
                    content=json.dumps({name: value}),
                )
                assert reply.status_code == 422, (path, name)
                assert reply.json()["message"].startswith(f"{name}: U+D800 is a lone surrogate")
                tried += 1

    assert tried > 100
    assert project.events() == journal
