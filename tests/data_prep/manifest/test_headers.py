from data_prep.manifest.headers import match_headers


def test_headers_match_whatever_their_case_and_separators_and_the_first_spelling_wins():
    spellings = {"patient": ["patient", "patient_id"], "label": ["label", "truth"], "fold": ["fold"]}
    match = match_headers(["Truth", "Patient - ID", "LABEL"], spellings)
    assert match == ({"patient": "Patient - ID", "label": "LABEL"}, {})


def test_two_columns_for_one_role_are_a_fault():
    faults = match_headers(["x min", "X_min", "y"], {"x_min": ["x_min"], "y": ["y"]}).faults
    assert faults == {"x_min": "the columns ['x min', 'X_min'] could each be the x_min; rename all but one"}
