import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from orchestrator.evaluation.cases import probabilities_of
from orchestrator.evaluation.probabilities import log_odds
from orchestrator.storage.records import FitStore, read_record
from orchestrator.storage.tables import read_as_written
from trainables.contract.recipe import Network
from trainables.inference.prediction import predict_groups


@pytest.mark.parametrize("flips", [False, True])
def test_the_order_of_huge_logits_survives_the_record_and_the_csv(tmp_path, flips):
    head = nn.Linear(8, 2, bias=False)
    head.weight.data = torch.tensor([[500.0], [0.0]]).expand(2, 8)
    pixels = np.float16([-1, -0.5, -0.01, 0, 0.005, 0.01, 0.05, 0.5, 1]).repeat(8).reshape(-1, 1, 2, 2, 2)
    network, rows = Network(nn.Flatten(), head), [np.arange(9)]
    result = predict_groups([[network]], pixels, rows, classes=2, flips=flips, precision=None, gradcam=False)
    FitStore(tmp_path).keep("key", result, 1.0)
    pd.DataFrame(read_record(tmp_path, "key").probabilities, columns=["p_a", "p_b"]).to_csv(tmp_path / "p.csv")
    odds = log_odds(probabilities_of(read_as_written(tmp_path / "p.csv"), ["a", "b"]))[:, 0]
    assert (np.diff(odds) > 0).all()
    assert odds[2:7] == pytest.approx(4000 * pixels[2:7].astype(float).mean((1, 2, 3, 4)), rel=1e-5)
