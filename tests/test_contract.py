"""Generated requests, well formed and not, get no 5xx and no reply outside the spec."""

from harness import BIN, run, wait_for

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def test_no_request_gets_a_reply_outside_the_spec(service, folder):
    # Ended, so that no `wait` holds a request up.
    spawn = service.spawn(command=["echo", "hello"])
    service.outcome(spawn)
    (folder / "schemathesis.toml").write_text(f"""
        # The stream never ends.
        [[operations]]
        include-path = "/api/v1/events"
        enabled = false
        [[operations]]
        include-path-regex = "^/api/v1/spawns/"
        parameters = {{ "path.id" = "{spawn["id"]}" }}
    """)
    # So that a generated command is never run, even if a generated user exists.
    service.write_profile("plain", 'title = "Harmless"\ncommand = ["true"]')
    wait_for(lambda: service.get("/profiles/plain").json()["title"] == "Harmless")
    options = {
        "--header": f"Authorization: Bearer {service.new_token('admin', 'generated')}",
        "--checks": ",".join(CHECKS),
        "--phases": "examples,coverage,fuzzing",
        "--max-examples": 30,
        "--seed": 1,
        "--generation-database": "none",
        "--suppress-health-check": "all",
        "--request-timeout": 60,
    }
    arguments = [part for option in options.items() for part in option]
    report = run(BIN / "schemathesis", "run", f"{service.url}/openapi.json", *arguments, cwd=folder)
    print(report.stdout)
    assert service.http("GET", "/readyz").ok
