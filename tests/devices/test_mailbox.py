"""Messages and their encoding, over a stand-in for MPI that hands back what it is sent."""

import collections
from types import SimpleNamespace

import numpy as np
import pytest

import weirflow as wf
from weirflow.devices.mailbox import Mailbox
from weirflow.devices.wire import pack
from weirflow.runtime.list_items import items_of, list_of

DONE = SimpleNamespace(Test=lambda: True)


@pytest.fixture
def mailbox():
    sent = collections.deque()
    world = SimpleNamespace(
        Isend=lambda part, *_: sent.append(np.frombuffer(part, np.uint8)) or DONE,
        Iprobe=lambda *_: bool(sent),
        Irecv=lambda room, *_: np.copyto(room, sent.popleft()) or DONE,
    )
    status = SimpleNamespace(Get_source=lambda: 1, Get_count=lambda: len(sent[0]))
    return Mailbox(SimpleNamespace(COMM_WORLD=world, Status=lambda: status, ANY_SOURCE=-1), 0)


def test_nested_lists_with_gaps_survive(mailbox):
    value = list_of(5, {3: list_of(2, {1: wf.constant([b"a", b""])})})
    mailbox.send(1, pack(1, 2, 3, 4, (5, 6), value))
    (message,) = mailbox.receive(1)
    assert (message.says, message.fingerprint, message.key, message.path) == (2, 3, 4, (5, 6))
    length, outer = items_of(message.value)
    assert (length, list(outer)) == (5, [3])
    assert items_of(outer[3])[1][1].numpy().tolist() == [b"a", b""]


def test_a_large_tensor_is_sent_from_where_it_lies_and_arrives_whole(mailbox):
    value = wf.reshape(wf.range(10_000.0), [100, 100])[50:]
    head, enclosure = pack(1, 0, 0, 0, (), value)
    assert np.shares_memory(enclosure, np.asarray(value))
    mailbox.send(1, [head])
    assert not mailbox.receive(1)
    mailbox.send(1, [enclosure])
    np.testing.assert_array_equal(mailbox.receive(1)[0].value, value, strict=True)


def test_earlier_runs_are_dropped_and_later_ones_kept(mailbox):
    for run in (1, 2, 3):
        mailbox.send(1, pack(run, 0, 0, 0, (), None))
    assert [[message.run for message in mailbox.receive(run)] for run in (2, 1, 3)] == [
        [2],
        [],
        [3],
    ]


@pytest.mark.parametrize("value", [[1.0, 2.0], [b"abc"]])
def test_a_message_that_is_cut_short_is_refused(mailbox, value):
    (head,) = pack(1, 0, 0, 0, (7,), wf.constant(value))
    for size in range(1, len(head)):
        mailbox.send(1, [head[:size]])
        with pytest.raises(wf.errors.DataLossError):
            mailbox.receive(1)
