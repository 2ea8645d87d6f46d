import threading

import pytest

from tfgraph.threads import HeadStart


def test_a_head_start_stops_at_its_size_and_loses_nothing():
    makers = []

    def items():
        for number in range(1, 10):
            makers.append(threading.current_thread())
            yield number

    begun = HeadStart(items(), lambda each: each, 6)
    begun._call.result()
    assert len(makers) == 3 and threading.current_thread() not in makers
    assert list(begun) == list(range(1, 10))


def test_a_failure_comes_after_the_items_before_it():
    def items():
        yield from (1, 2)
        raise OSError("cut")

    begun, found = HeadStart(items(), lambda _: 1, 9), []
    begun._call.exception()
    with pytest.raises(OSError, match="cut"):
        found.extend(begun)
    assert found == [1, 2]
