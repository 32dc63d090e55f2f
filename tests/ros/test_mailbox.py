from concurrent.futures import ThreadPoolExecutor

from foveanet_ros.node.mailbox import Mailbox


def test_the_newest_item_replaces_the_others():
    mailbox = Mailbox()
    for item in "abc":
        mailbox.put(item)
    assert (mailbox.take(), mailbox.dropped) == ("c", 2)


def test_an_item_put_back_gives_way_only_to_a_newer_one():
    mailbox = Mailbox()
    mailbox.put_back("old")
    assert (mailbox.take(), mailbox.dropped) == ("old", 0)
    mailbox.put("new")
    mailbox.put_back("old")
    assert (mailbox.take(), mailbox.dropped) == ("new", 1)


def test_closing_wakes_the_taker():
    mailbox = Mailbox()
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(mailbox.take)
        mailbox.close()
        assert taken.result(timeout=60) is None
