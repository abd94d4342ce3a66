from shunt.listing import first_few, in_a_sentence


def test_a_list_is_cut_short_only_when_it_is_too_long():
    assert [in_a_sentence(names, 2) for names in ("", "a", "ab", "abcd")] == ["", "a", "a, b", "a, b and 2 more"]
    assert [first_few(names, 2) for names in ("ab", "abc")] == [["a", "b"], ["a", "b", "and 1 more"]]
