from hypothesis import given
from hypothesis import strategies as st

from agentflowd.core.common.text import fitted


@given(st.lists(st.text("x", max_size=40)), st.integers(0, 200))
def test_texts_are_abridged_only_as_far_as_the_room_demands(texts, room):
    kept, whole = "".join(fitted(texts, room)).count("x"), sum(map(len, texts))

    assert kept == whole if whole <= room else room - len(texts) < kept <= room
