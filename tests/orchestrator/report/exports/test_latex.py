from orchestrator.report.exports.latex import escaped


def test_latex_specials_are_escaped():
    assert escaped("a_b & 5% \\x{é}") == r"a\_\allowbreak{}b \& 5\% \textbackslash{}x\{\'{e}\}"
