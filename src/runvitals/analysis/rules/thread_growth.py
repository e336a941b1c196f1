from runvitals.analysis.rule import Case, Drafts, Evidence, Rule, Scope

RULE = Rule("thread_growth", Scope.NODE)


def find(case: Case) -> Drafts[Evidence]:
    yield from ()
