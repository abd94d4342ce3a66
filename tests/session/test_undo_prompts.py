import pytest

from shunt.session.prompts import asks_to_undo


@pytest.mark.parametrize(
    "prompt",
    [
        "undo that",
        "Undo",
        "No, revert your last change and use a dict instead.",
        "That made it slower. Please roll it back.",
        "can you revert the changes you just made?",
        "throw all of that away",
        "this is wrong\nput it back the way it was",
        "git is a mess now, just undo what you did",
    ],
)
def test_an_order_to_take_the_work_back(prompt):
    assert asks_to_undo(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "add an undo button",
        "Undo is broken in the editor pane",
        "don't revert that",
        "why did you revert it?",
        "remove the debug prints",
        "revert the debug logging, we found the bug",
        "The tests fail now. Fix them.",
        "rollback.py needs a docstring",
        "",
    ],
)
def test_other_prompts(prompt):
    assert not asks_to_undo(prompt)
