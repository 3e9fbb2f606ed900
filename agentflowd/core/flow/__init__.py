"""How any work starts, stops and waits. Every later topic builds on these moves.

- A root has one controller, and only the owner moves a halted or finished root.
- A request parks one task, with its dependants. The rest goes on.
- An attempt that ends keeps its work. An approach that fails too often is not tried again unasked.
- Work done under a claim that was lost never lands.
"""
