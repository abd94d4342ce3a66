from scripts import make_docs


def test_the_generated_pages_match_the_program():
    stale = [path.name for path, text in make_docs.pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `make docs`."
