import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.support.clients import http, watching


async def measured(web, **options):
    response = await web.get("/metrics", **options)
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert "zebra" not in response.text
    return {
        (sample.name.removeprefix("tallyboard_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


async def test_metrics_count_what_happened_and_hold_nothing_that_a_caller_wrote(world, serve):
    token, narrow = await world.token("zebra", "planner"), await world.token("n", "reader", ["other"])
    url = await serve(await world.process())
    async with http(url, token) as web, watching(url, token):

        async def call(name, **given):
            await web.post(f"/v1/tools/{name}", json=given)

        await call(
            "add_tasks", tasks=[{"id": f"zebra{n}", "title": "zebra", "topic": "zebra"} for n in range(3)]
        )
        await call("claim_task", id="zebra0", ttl_s=60)
        await call("claim_task", id="zebra0", agent="zebra2")
        await call("claim_paths", paths=["zebra/a", "zebra/b"], agent="zebra2")
        await call("status", zebra=1)
        await call("zebra")
        assert (await web.get("/metrics", headers={"Authorization": ""})).status_code == 401
        await web.get("/healthz", headers={"Host": "zebra.example"})
        found = await measured(web)
        assert {
            ("commands_total", "add_tasks"): 1,
            ("commands_total", "claim_task"): 2,
            ("queries_total", "status"): 1,
            ("refusals_total", "held", "claim_task"): 1,
            ("refusals_total", "invalid", "status"): 1,
            ("refusals_total", "not_found", "unknown"): 1,
            ("turned_away_total", "token"): 1,
            ("turned_away_total", "forbidden"): 1,
            ("turned_away_total", "rate"): 0,
            ("tasks", "ready"): 2,
            ("claims", "task"): 1,
            ("claims", "path"): 2,
            ("streams",): 1,
            ("journal_events",): len(await world.events()),
        }.items() <= found.items()
        assert found["commit_seconds_count",] >= 4
        assert found["commit_seconds_sum",] > 0
        world.clock.advance(61)
        assert {("tasks", "ready"): 3, ("claims", "task"): 0}.items() <= (await measured(web)).items()
        assert (await measured(web, headers={"Authorization": f"Bearer {narrow}"}))["tasks", "ready"] == 0


async def test_without_the_extra_the_rest_works_and_metrics_say_what_to_install(world, serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    async with http(await serve(), await world.token("ann")) as web:
        response = await web.get("/metrics")
        assert response.status_code == 501
        assert "`metrics` extra" in response.json()["message"]
        assert (await web.get("/v1/events", headers={"Authorization": ""})).status_code == 401
        assert (await web.post("/v1/tools/join")).is_success
