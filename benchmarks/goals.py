"""Compares figures with their goals, and gives the benchmark its exit status.

A goal that is known to be missed has a second limit, so that the figure cannot get worse unnoticed.
"""


class Goals:
    def __init__(self):
        self.exit_status = 0

    def at_most(self, figure, goal, ceiling=None):
        """Returns the words to print beside the figure."""
        tolerated = ceiling is not None and figure <= ceiling
        return self._judge(f"≤ {goal:g}", figure <= goal, tolerated, ceiling)

    def at_least(self, figure, goal, floor=None):
        tolerated = floor is not None and figure >= floor
        return self._judge(f"≥ {goal:g}", figure >= goal, tolerated, floor)

    def _judge(self, goal, met, tolerated, limit):
        if met:
            return f"{goal} met"
        if tolerated:
            return f"{goal} a known miss, within its limit of {limit:g}"
        self.exit_status = 1
        return f"{goal} MISSED" if limit is None else f"{goal} MISSED, and so is its limit of {limit:g}"
