"""Compares figures with their goals, and gives the benchmark its exit status.

A goal that is known to be missed has a limit too: the figure in the docs, with room for noise. Within it the miss is
printed and the exit status stays 0, so that status 1 always means a new regression. Each benchmark lists its goals
and limits at its top.
"""


class Goals:
    """Each method returns the words to print beside the figure."""

    def __init__(self):
        self.exit_status = 0

    def at_most(self, figure, goal, ceiling=None):
        return f"≤ {goal:g} " + self._judge(lambda bound: figure <= bound, goal, ceiling or goal)

    def at_least(self, figure, goal, floor=None):
        return f"≥ {goal:g} " + self._judge(lambda bound: figure >= bound, goal, floor or goal)

    def _judge(self, is_within, goal, limit):
        if is_within(goal):
            return "met"
        if is_within(limit):
            return f"a known miss, within its limit of {limit:g}"
        self.exit_status = 1
        return "MISSED" if limit == goal else f"MISSED, and past its limit of {limit:g}"
