from runvitals.analysis.rule import Case, Drafts, Evidence, Rule, Scope

RULE = Rule("gpu_fault", Scope.NODE)


def find(case: Case) -> Drafts[Evidence]:
    yield from ()
