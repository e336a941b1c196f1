from runvitals.analysis.rule import Case, Drafts, Evidence, Rule, Scope

RULE = Rule("disk_full", Scope.NODE)


def find(case: Case) -> Drafts[Evidence]:
    yield from ()
