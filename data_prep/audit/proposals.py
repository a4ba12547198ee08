"""The few pairs of scans worth comparing: those whose landmarks match, and agree on how one lies over the other."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from data_prep.audit.landmarks import Landmarks, landmarks
from data_prep.audit.neighbours import close_pairs

LEAST_LIKENESS = 0.8  # of two landmarks
LEAST_VOTES = 3
WHOLE_LIKENESS = 0.9  # two whole thumbnails this alike need no other vote
MOST_TURNS = 2  # of a pair, as a head matches its own mirror image nearly as well
MOST_PROPOSALS = 5  # that a scan makes under other patients, and again under its own
MOST_ZOOM = 2.3


def proposals(thumbnails: Iterable[np.ndarray], patients: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Two scans, and roughly the affine matrix from places in the first to places in the second."""
    each = list(map(landmarks, thumbnails))
    scans = np.repeat(np.arange(len(each), dtype=np.int32), [len(own.widths) for own in each])
    marks = Landmarks(*map(np.concatenate, zip(*each, strict=True)))
    del each
    votes = _agreeing(_votes(marks, scans, patients), marks)
    groups = votes.groupby("pose")
    pairs = groups.agg(a=("a", "first"), b=("b", "first"), votes=("weight", "sum"))
    pairs = pairs[pairs["votes"] >= LEAST_VOTES].sort_values("votes", ascending=False, kind="stable")
    pairs = pairs.groupby(["a", "b"]).head(MOST_TURNS)
    sides = pd.DataFrame({"scan": pairs[["a", "b"]].to_numpy().ravel()})
    sides["own"] = np.repeat(patients[pairs["a"]] == patients[pairs["b"]], 2)
    rank = sides.groupby(["scan", "own"]).cumcount().to_numpy().reshape(-1, 2).min(axis=1)
    members, matched = groups.indices, votes[["i", "j"]].to_numpy()
    for pose, a, b, _ in pairs[rank < MOST_PROPOSALS].itertuples():
        yield int(a), int(b), _pose(marks, *matched[members[pose]].T)


def _votes(marks: Landmarks, scans: np.ndarray, patients: np.ndarray) -> pd.DataFrame:
    """Matches of landmark i in scan a with j in b. Those of a pair that imply one turn share a `pose`."""
    i, j = close_pairs(marks.descriptions, scans, patients[scans], LEAST_LIKENESS).T
    plausible = np.abs(np.log(marks.widths[j] / marks.widths[i])) < np.log(MOST_ZOOM)
    i, j = i[plausible], j[plausible]
    weight, is_whole = np.ones(len(i), int), np.diff(scans, prepend=-1) > 0
    wholes = np.flatnonzero(is_whole[i] & is_whole[j])
    likeness = (marks.descriptions[i[wholes]].astype(np.float32) * marks.descriptions[j[wholes]]).sum(axis=1)
    weight[wholes[likeness >= WHOLE_LIKENESS]] = LEAST_VOTES
    turns = (marks.turns[j].mT @ marks.turns[i]).reshape(len(i), marks.turns[0].size)
    turn = (turns + 1) @ 3 ** np.arange(turns.shape[1])
    pose = (scans[i].astype(np.int64) * len(patients) + scans[j]) * 3 ** turns.shape[1] + turn
    votes = pd.DataFrame({"a": scans[i], "b": scans[j], "i": i, "j": j, "weight": weight, "pose": pose})
    return votes[votes.groupby("pose")["weight"].transform("sum") >= LEAST_VOTES]


def _agreeing(votes: pd.DataFrame, marks: Landmarks) -> pd.DataFrame:
    """The votes that lie near their pose's median zoom and shift."""
    i, j, pose = (votes[column].to_numpy() for column in ("i", "j", "pose"))
    zoom = pd.Series(marks.widths[j] / marks.widths[i])
    usual = zoom.groupby(pose).transform("median").to_numpy()
    turned = np.einsum("nab,nb->na", marks.turns[j].mT @ marks.turns[i], marks.places[i])
    shift = pd.DataFrame(marks.places[j] - usual[:, None] * turned)
    astray = (shift - shift.groupby(pose).transform("median")).abs().max(axis=1)
    return votes[((astray < 0.08) & (np.abs(np.log(zoom / usual)) < 0.25)).to_numpy()]


def _pose(marks: Landmarks, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """A line for each axis through the landmarks' places, whose slope leans towards the ratio of their widths."""
    turn = marks.turns[j[0]].T @ marks.turns[i[0]]
    source, target = marks.places[i] @ turn.T, marks.places[j]
    centred, lean = source - source.mean(axis=0), 0.02
    zoom = np.median(marks.widths[j] / marks.widths[i])
    slopes = ((centred * target).sum(axis=0) + lean * zoom) / ((centred**2).sum(axis=0) + lean)
    pose = np.eye(len(turn) + 1)
    pose[:-1, :-1], pose[:-1, -1] = slopes[:, None] * turn, (target - slopes * source).mean(axis=0)
    return pose
