from runvitals.analysis.rule import Case, Drafts, Evidence, Rule, Scope

RULE = Rule("gpu_oom", Scope.NODE)


def find(case: Case) -> Drafts[Evidence]:
    yield from ()
