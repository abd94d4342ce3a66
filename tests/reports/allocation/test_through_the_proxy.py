"""The report over what a running Shunt really records."""

from shunt.events import Call, Decision, Fact
from tests.support.allocation import nonzero, subgroups
from tests.support.judges import judging


def user(text):
    return {"role": "user", "content": text}


DONE = {"role": "assistant", "content": "Done."}
AIDER_FILES = [user("I am not sharing any files that you can edit yet."), DONE]
AGENTS = {
    "claude": ("messages", {"User-Agent": "claude-cli/2"}, [], "[Request interrupted by user]"),
    "codex": ("responses", {"originator": "codex_exec"}, [], "<turn_aborted>\nInterrupted.\n</turn_aborted>"),
    "opencode": ("chat", {"User-Agent": "opencode/1"}, [], "Tool execution aborted"),
    "aider": ("chat", {}, AIDER_FILES, "^C KeyboardInterrupt"),
}


def classes(shunt):
    (subgroup,) = subgroups(shunt.invoke_json("report"))
    return nonzero(subgroup["implicit"]["counts"])


def test_each_agents_turn_ends_aborts_and_continuation_reach_the_report(shunt):
    server = shunt.serve()
    for name, (dialect, headers, history, abort) in AGENTS.items():
        for turn, news in enumerate([[user("First")], [DONE, user("Second")], [DONE, user(abort), user("Third")]], 1):
            history = [*history, *news]
            conversation = {"input" if dialect == "responses" else "messages": history}
            assert server.ask(dialect=dialect, session=name, headers=headers, **conversation).status == 200
            call = shunt.await_events(Call, turn, name)[-1]
            exposure = {"fact": "exposed", "decision_id": call.decision_id, "turn": turn}
            assert server.send("POST", f"/admin/sessions/{name}/feedback", exposure).status == 200

    assert [decision.context.agent for decision in shunt.events(Decision)] == list(AGENTS)
    assert classes(shunt) == {"implicit-ok": 4, "negative": 4, "inconclusive": 4}


def test_a_judged_reply_has_a_label_takes_a_rating_and_is_charged_with_a_switch(shunt):
    shunt.write_models({})
    with judging("lower") as (url, _):
        shunt.set_router(judge={"url": url, "model": "judge"})
        server = shunt.serve(ANTHROPIC_API_KEY="dummy")
        message_id = server.ask("Rename it", session="s").json["id"]
    server.ask(session="s", model="pin/claude-opus-5-6", messages=[user("Rename it"), DONE, user("Again")])
    shunt.await_events(Fact)
    assert classes(shunt) == {"negative": 1}

    server.send("POST", "/admin/sessions/s/feedback", {"rating": "too-low", "message_id": message_id})
    label = server.send("GET", f"/admin/sessions/s/label?message={message_id}").json
    assert [label[key] for key in ("model", "depth", "effort", "feedback")] == [
        "claude-haiku-5-5",
        "lower",
        "low",
        "too-low",
    ]
    assert (label["snapshot"]["strategy"], label["snapshot"]["confidence"]) == ("claude", 0.55)
    assert classes(shunt) == {"explicit": 1}
