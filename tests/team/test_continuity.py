from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.log.chain import link_of
from mcp_audit.team.db.continuity import Chain
from tests.team.examples import calls, chained

LOG = chained(calls(6))


def follow(lines, chain=None):
    chain = chain or Chain("log")
    for line in lines:
        chain.follow(link_of(line))
    return chain


def breaks(chain):
    return [(found.rule, found.n) for found in chain.breaks]


@given(st.permutations(LOG))
def test_an_honest_log_in_any_order_ends_whole_with_every_gap_filled(lines):
    chain = follow(lines)
    assert [(span.first, span.last, span.hash) for span in chain.spans] == [(1, 12, link_of(LOG[-1]).hash)]
    assert sorted(breaks(chain)) == sorted(("chain_gap", n) for n in chain.filled)


@given(st.integers(0, 10), st.permutations(range(12)))
def test_lines_from_two_versions_of_a_log_never_pass_for_one(last_kept, order):
    other = chained(calls(6))
    mixed = LOG[: last_kept + 1] + other[last_kept + 1 :]
    assert ("chain_fork", last_kept + 2) in breaks(follow(mixed[index] for index in order))


def test_history_sent_after_a_late_start_is_no_gap():
    assert breaks(follow([*LOG[8:], *LOG[:8]])) == []


def test_a_gap_that_is_partly_filled_is_still_open():
    chain = follow([LOG[0], LOG[5], LOG[4]])
    assert (breaks(chain), chain.filled) == ([("chain_gap", 6)], [])


@given(st.integers(2, 6), st.permutations(range(3, 8)))
def test_another_version_of_the_missing_lines_closes_no_gap_but_the_real_ones_do(last_kept, order):
    other = [*LOG[: last_kept + 1], *chained(calls(6), after=LOG[last_kept])]
    chain = follow([*LOG[:3], *LOG[8:], *(other[index] for index in order)])
    assert chain.filled == [] and "chain_fork" in dict(breaks(chain))
    # A real line may be dropped along with the false ones that follow it, and is then needed again.
    assert follow(LOG[3:8] * 2, chain).filled == [9]


def test_a_gap_that_the_last_release_stored_can_be_filled():
    saved = follow([*LOG[:3], *LOG[8:]]).saved_spans().replace(",0]", ",false]").replace(",9]", ",true]")
    assert "true" in saved and follow(LOG[3:8], Chain("log", saved)).filled == [9]


def test_a_rewind_is_one_break_however_far_the_new_branch_runs():
    assert breaks(follow([*LOG, *chained(calls(8), after=LOG[3])])) == [("chain_rewind", 5)]


def test_forgotten_lines_may_come_again_but_must_lead_to_the_same_head():
    saved = follow(LOG).saved_spans()
    assert breaks(follow(LOG, Chain("log", saved, pruned=12))) == []
    rewritten = chained(calls(4), after=LOG[3])
    assert breaks(follow(rewritten, Chain("log", saved, pruned=12))) == [("chain_rewind", 12)]
