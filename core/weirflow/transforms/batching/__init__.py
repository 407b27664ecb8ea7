"""Batching: one graph that does the work of many runs of another, the *lanes*.

A batched tensor has the lanes on a new first axis. A batched list has batched items, so its length
and the indices into it are the same in all lanes.

`analysis` finds which tensors are batched, `replay` copies the nodes, `lists` and `divergence`
see to lists and to control flow that differs between lanes, and `mapping` is the way in.
"""
