"""AutoGraph: Python control flow on tensors becomes graph control flow.

`trial` first tries the function unconverted, where that is safe.

At conversion, `source` finds a function's syntax tree, `jumps` and `patterns` reduce it to `if`,
`while` and `for`, `liveness` finds the names that matter after each, and `rewriting` turns those
statements into closures and calls of `runtime`.

While tracing, such a call runs as plain Python unless its condition is a tensor. Then `branches`
or `loops` traces the closures, `snapshots` sees what they changed, wherever that lives, and `forms`
turns those changes into outputs of the If or While node.
"""
