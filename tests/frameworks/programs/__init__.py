"""A refund agent in each framework. `test_faults.py` puts every module here through its faults.

A program has `start(world)` and `resume(world)`. Each is called in a new process, and returns the
agent's last words, or None if it has paused. `world` is a `World`: its `reply` is the model, and
its `pay` is the body of a tool named `refund`. Each line that the gate needs ends in `# added`.
"""
