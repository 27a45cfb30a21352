"""A refusal on the page: the form's own words, and a button for the remedy."""

import pytest

from tests.support.person import expect

pytestmark = pytest.mark.web


async def test_a_refusal_names_the_forms_field_and_offers_a_view(world, person):
    await world.add("taken")
    await person.sign_in()
    await person.press("New task")
    await person.dialog.get_by_label("Title").fill("Fix the build")
    await person.dialog.get_by_label("Id", exact=True).fill("taken")
    await person.press("Add task")
    await expect(person.dialog.get_by_role("alert")).to_contain_text("or edit that task.")
    await person.dialog.get_by_label("Id", exact=True).fill("")
    await person.dialog.get_by_label("Assignee").fill("two words")
    await person.press("Add task")
    alert = person.dialog.get_by_role("alert")
    await expect(alert).to_contain_text("Assignee: A name is")
    await expect(alert).not_to_contain_text("tasks[0]")
    await person.dialog.get_by_label("Assignee").fill("")
    await person.dialog.get_by_label("After", exact=True).fill("nothing")
    await person.press("Add task")
    await expect(alert).to_contain_text("There is no task 'nothing'.")
    await expect(alert).not_to_contain_text("status")
    await person.press("See the tasks", alert)
    await expect(person.dialog).to_have_count(0)
    await expect(person.page).to_have_url(f"{person.url}/#/tasks")
    await person.press("New task")
    await expect(person.dialog.get_by_label("Title")).to_have_value("Fix the build")


async def test_a_remedys_button_calls_its_operation(world, person):
    async def expect_nothing(route):
        await route.continue_(post_data={"id": "a", "state": "cancelled"})

    await person.page.route("**/edit_task", expect_nothing, times=1)
    await world.add("a")
    await person.keep_notices()
    await person.sign_in()
    await person.visit("tasks?open=task:a")
    await person.press("Cancel task")
    await expect(person.dialog).to_be_visible()
    ann = world.agent("ann")
    await ann.end(await ann.take())
    await person.press("Cancel task", person.dialog)
    await expect(person.dialog.get_by_role("alert")).to_contain_text("cancelled. Reopen it first.")
    await person.press("Reopen", person.dialog)
    await expect(person.page.get_by_role("status").filter(has_text="Reopen: done.")).to_be_visible()
    assert (await world.task("a"))["state"] == "ready"
