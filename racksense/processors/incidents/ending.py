"""When an incident is over, and what becomes of the faults that outlive its cause.

Nothing is decided while a recovery is under way: an incident is reviewed once its signals have been still for
a while. By then each of its faults has ended, is still raised, or is dormant.
"""

from collections import defaultdict
from itertools import takewhile
from typing import NamedTuple

from racksense.processors.incidents.assigning import assign, existing_case, merge_narrower
from racksense.processors.incidents.cases import Case
from racksense.processors.incidents.cluster import Cluster
from racksense.processors.incidents.faults import Explanation, Fault, fault_key
from racksense.processors.returns import healthy_ms_needed
from racksense.processors.rule_kinds import LOOKING_BACK
from racksense.schemas.catalog.causes import MENDED_BY_RESET, SILENCE, describe
from racksense.schemas.catalog.sharing import SYMPTOM_OF
from racksense.schemas.nodes import is_on_one_host, kind_of

# In the order in which they count, when several come at one moment.
ENDINGS = {
    "replaced": "The part was replaced.",
    "retired": "The part was retired.",
    "dismissed": "Cleared by an operator.",
    "rule_removed": "Ended as rule removed: nothing shows that the fault is over.",
    "recovered": "Healthy again.",
}
# So many leftovers get incidents at once. More may be a recovery in stages, and are given time.
_FEW_LEFTOVERS = 3
_NEXT_STAGE_MS = 600_000
# Leftovers that would need more incidents than this share one.
_MOST_HEIRS = 4
# Time for the window of a rule that looks back to empty.
_LOOKING_BACK_MS = 1_500_000


def review_later(cluster: Cluster, case: Case) -> None:
    """Call when it has changed. It may end at once."""
    if not case.faults:
        _end(cluster, case)
    elif _is_ended_by_hand(cluster, case):
        _hand_on(cluster, case, cluster.faults_of(case), is_over=True)
    else:
        # The faults of a wide incident end one by one, and each review looks at all that remain.
        spaced_ms = case.reviewed_ms + round(cluster.limits.correlation_wait_seconds * 1000)
        _review_at(cluster, case, max(_still_ms(cluster, case), spaced_ms, cluster.state.now_ms))


def review(cluster: Cluster, case: Case) -> None:
    if case.review_ms is None or cluster.state.now_ms < case.review_ms:
        return
    case.review_ms, case.reviewed_ms = None, cluster.state.now_ms
    if not case.faults:
        _end(cluster, case)
    elif cluster.state.now_ms < _still_ms(cluster, case):
        _review_at(cluster, case, _still_ms(cluster, case))
    elif not case.is_remnant:
        _sort_out(cluster, case)
    elif len(faults := cluster.faults_of(case)) == 1:
        _narrow(cluster, case, Explanation(faults[0].cause, faults[0].device), faults)


def _still_ms(cluster: Cluster, case: Case) -> int:
    return case.changed_ms + round(cluster.limits.correlation_window_seconds * 1000)


def _review_at(cluster: Cluster, case: Case, time_ms: int) -> None:
    """Or sooner, if a review is due before that."""
    if case.review_ms is None or time_ms < case.review_ms:
        case.review_ms = time_ms
        cluster.state.set_timer(time_ms, "review", case.id)


def _is_ended_by_hand(cluster: Cluster, case: Case) -> bool:
    """A person who has replaced or cleared the part need not wait for its host's reboot to be trusted."""
    if case.ending == "recovered" or not is_on_one_host(case.at):
        return False
    return not any(
        fault.is_stuck or case.is_about(fault.cause, fault.device) for fault in cluster.faults_of(case)
    )


def _end(cluster: Cluster, case: Case) -> None:
    # Each device lengthens its own recovery, but a group's fault may return on other devices each time.
    if case.returns and case.ending == "recovered" and not is_on_one_host(case.at):
        due_ms = case.changed_ms + healthy_ms_needed(case.returns, cluster.limits)
        if cluster.state.now_ms < due_ms:
            _review_at(cluster, case, due_ms)
            return
    cluster.book.resolve(case, case.ending, ENDINGS[case.ending])


def _sort_out(cluster: Cluster, case: Case) -> None:
    faults = cluster.faults_of(case)
    explained = {fault.key: _explain(cluster, case, fault) for fault in faults}
    # A symptom goes where its root goes.
    roots = {key: root if (root := fault_key(*why)) in case.faults else key for key, why in explained.items()}
    leaders = [fault for fault in faults if roots[fault.key] == fault.key]
    share = _share_of(case, faults)
    holders = {each.key for each in leaders if _holds(case, each, explained[each.key], share)}
    if holders:
        strays = {
            each.key
            for each in leaders
            if each.key not in holders
            and each.is_raised
            and not _is_bystander(case, each)
            and existing_case(cluster, each, explained[each.key]) is not case
            and not _is_widening(case, faults, explained[each.key])
        }
        leftovers = [fault for fault in faults if roots[fault.key] in strays]
        if not is_on_one_host(case.at):
            merge_narrower(cluster, case)
        if not leftovers:
            _narrow_to_one_device(cluster, case, faults)
    else:
        leftovers = faults
        if is_on_one_host(case.at) and _goes_on_in_place(cluster, case, leaders, explained):
            return
    if not leftovers:
        return
    due_ms = _still_ms(cluster, case) + _patience_ms(
        case, leftovers, {explained[each.key] for each in leftovers}
    )
    if cluster.state.now_ms < due_ms:
        _review_at(cluster, case, due_ms)
    else:
        _hand_on(cluster, case, leftovers, is_over=not holders)


def _is_widening(case: Case, faults: list[Fault], explanation: Explanation) -> bool:
    """The incident itself is about to get this explanation."""
    return explanation.cause == case.cause and any(
        fault.device == case.at and explanation.at in fault.groups[1:] for fault in faults
    )


def _is_bystander(case: Case, fault: Fault) -> bool:
    """The driver's verdict for another GPU's fault, which ends with the same reboot."""
    return fault.is_only_a_verdict and not case.is_about(fault.cause, fault.device)


def _explain(cluster: Cluster, case: Case, fault: Fault) -> Explanation:
    explanation = cluster.explain(fault)
    is_its_hosts = _is_bystander(case, fault) and explanation.at == fault.device
    return Explanation(fault.cause, fault.host) if is_its_hosts and fault.host else explanation


class Share(NamedTuple):
    """Of the devices that have had an incident's cause."""

    ever: int
    remaining: int
    raised: int


def _share_of(case: Case, faults: list[Fault]) -> Share:
    ever = {
        (each.cause, each.device) for each in case.signals.values() if case.is_about(each.cause, each.device)
    }
    own = [fault for fault in faults if case.is_about(fault.cause, fault.device)]
    return Share(len(ever), len(own), sum(fault.is_raised for fault in own))


def _holds(case: Case, fault: Fault, explanation: Explanation, share: Share) -> bool:
    """Whether the fault shows that the incident's cause is not over."""
    if fault.cause == case.cause and (fault.device == case.at or case.at in fault.also_on):
        return True
    if fault.cause == case.cause and is_on_one_host(case.at):
        return case.at in fault.groups
    # People mend these one by one, so that the others' recovery says nothing of it.
    if fault.cause == case.cause and fault.cause in MENDED_BY_RESET and kind_of(fault.device) == "gpu":
        return True
    # A host whose cooling has failed before stays to blame, whichever of its GPUs shows that last.
    if case.returns and is_on_one_host(case.at) and case.is_about(fault.cause, fault.device):
        return True
    # Most devices have proved healthy, which speaks for the cause that they shared.
    if 2 * share.remaining < share.ever:
        return False
    if not case.is_about(fault.cause, fault.device):
        return fault.is_raised and explanation == case.explanation
    if is_on_one_host(case.at):
        return True
    has_narrowed = explanation.at in takewhile(lambda group: group != case.at, fault.groups)
    is_one_of_few = 2 * share.raised < share.ever or share.raised == 1 < share.ever
    return not (fault.is_raised and has_narrowed and is_one_of_few)


def _narrow_to_one_device(cluster: Cluster, case: Case, faults: list[Fault]) -> None:
    """An incident that only one GPU or NIC still holds open is that device's."""
    own = [fault for fault in faults if case.is_about(fault.cause, fault.device)]
    if len(own) != 1 or not (is_on_one_host(case.at) or kind_of(own[0].device) == "gpu"):
        return
    if own[0].device != case.at and own[0].cause == case.cause and own[0].is_stuck:
        kept = [fault for fault in faults if fault.device == own[0].device or fault.is_stuck]
        _narrow(cluster, case, Explanation(case.cause, own[0].device), kept)


def _goes_on_in_place(
    cluster: Cluster, case: Case, leaders: list[Fault], explained: dict[str, Explanation]
) -> bool:
    """A host's incident stays open for what remains of it on the same device, or of the host's downtime."""
    lasting = [
        fault for fault in leaders if fault.is_stuck or fault.cause in describe(case.cause).explains_on_device
    ]
    if not lasting:
        return True  # They only wait to be trusted.
    left = {explained[fault.key] for fault in lasting}
    left = {each for each in left if each.cause != SILENCE} or left
    if len(left) > 1:
        return False
    (only,) = left
    is_same = (
        only.at == case.at
        or only.cause in (case.cause, SILENCE)
        or any(_is_bystander(case, fault) for fault in lasting)
    )
    return is_on_one_host(only.at) and is_same and _narrow(cluster, case, only, cluster.faults_of(case))


def _narrow(cluster: Cluster, case: Case, explanation: Explanation, kept: list[Fault]) -> bool:
    """False if another incident has that explanation."""
    if explanation == case.explanation and not case.is_remnant:
        return True
    if cluster.book.open_case(explanation):
        return False
    cluster.book.rename(case, explanation)
    case.keep_evidence_of(kept)
    case.ending = "recovered"
    cluster.book.publish(case, "update", f"What remains is {explanation.cause} at {explanation.at}.")
    return True


def _patience_ms(case: Case, leftovers: list[Fault], explanations: set[Explanation]) -> int:
    raised = [
        {signal.rule.partition(" ")[0] for signal in fault.signals.values() if signal.state == "raised"}
        for fault in leftovers
    ]
    if any(rules and rules <= LOOKING_BACK for rules in raised):
        return _LOOKING_BACK_MS
    is_few = len(explanations) <= _FEW_LEFTOVERS and case.explanation not in explanations
    return 0 if is_few and any(raised) else _NEXT_STAGE_MS


def _hand_on(cluster: Cluster, case: Case, leftovers: list[Fault], *, is_over: bool) -> None:
    """Those that need a person get incidents of their own. The others get one if they are raised again."""
    stuck = [fault for fault in leftovers if fault.is_stuck]
    if is_over:
        more = " What remains has an incident of its own." if stuck else ""
        cluster.book.resolve(case, case.ending, ENDINGS[case.ending] + more)
    else:
        for fault in leftovers:
            cluster.detach(fault)
        case.keep_evidence_of(cluster.faults_of(case))
        cluster.book.publish(
            case, "update", "What has not recovered with the rest has an incident of its own."
        )
    for fault in leftovers:
        with cluster.faults.changing(fault):
            fault.incident, fault.held = None, cluster.is_held(fault)
            fault.raised_ms = cluster.state.now_ms if fault.is_stuck and not fault.held else None
    stuck = [fault for fault in stuck if not fault.held]

    alike: dict[tuple[str, bool], list[Fault]] = defaultdict(list)
    for fault in stuck:
        if cluster.faults.by_key.get(fault_key(*cluster.explain(fault)), fault) is fault:
            alike[fault.cause, fault.is_raised].append(fault)
    for (_, is_raised), faults in alike.items():
        explanations = {cluster.explain(fault) for fault in faults}
        is_many = case.explanation in explanations or len(explanations) > _MOST_HEIRS
        if len(faults) > 1 and (is_many or not is_raised):
            _open_remnant(cluster, case, faults)
    for fault in stuck:
        if fault.incident is None:
            assign(cluster, fault, may_wait=False, parent=case.id)
    for heir in filter(None, map(cluster.case_of, stuck)):
        cluster.book.tell(heir)


def _open_remnant(cluster: Cluster, parent: Case, faults: list[Fault]) -> None:
    first = faults[0]
    at = next(group for group in first.groups if all(group in fault.groups for fault in faults))
    is_shared = SYMPTOM_OF.get(parent.cause) == first.cause
    explanation = Explanation(parent.cause if is_shared else first.cause, at)
    case = cluster.book.new_case(first, explanation, parent.id, is_remnant=True)
    cluster.book.take_in(case, faults)
    cluster.book.publish(case, "open", f"Opened for what has not recovered since {parent.id}.")
