import pyarrow as pa

from replay.routing import Router


def route(router, *pairs):
    jobs, owners = zip(*pairs, strict=True)
    routed = router.route(pa.table({"job": pa.array(jobs, pa.string()), "owner": pa.array(owners, pa.string())}))
    return routed["family"].to_pylist()


def test_a_job_stays_with_the_owner_that_it_was_first_seen_with():
    router = Router()
    a, b, orphan, no_job = route(router, ("a", "ann"), ("b", "ann"), ("c", None), (None, None))
    assert a == b != orphan
    assert no_job == 0
    assert route(router, ("a", None), ("c", "ann")) == [a, orphan]
    assert router.next_seq == 6


def test_a_stored_pin_outranks_first_sight():
    assert route(Router(pin=lambda sighted: dict.fromkeys(sighted["job"].to_pylist(), 7)), ("a", "ann")) == [7]
