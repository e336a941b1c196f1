from runvitals.analysis.rule import Case, Drafts, Evidence, Rule, Scope

RULE = Rule("oversubscribed", Scope.NODE)


def find(case: Case) -> Drafts[Evidence]:
    yield from ()
