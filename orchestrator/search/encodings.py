"""A frozen encoder as a study's linear fits share it, and where its features lie in the run folder."""

from dataclasses import dataclass, field
from pathlib import Path

from data_prep.cohort.prepared import Cohort
from orchestrator.hashing import digest
from orchestrator.storage.feature_files import FEATURES_FOLDER
from trainables.contract.references import RecipeReference, WeightsFile
from trainables.contract.request import SettingValues

ARRAYS = ("features", "places")


@dataclass(frozen=True)
class Encoding:
    """Two with one key are equal, whichever method or candidate they came from."""

    key: (
        str  # hashes all that decides a sample's features, but for its pixels: the encoder's settings, weights and code
    )
    recipe: RecipeReference = field(compare=False)
    settings: SettingValues = field(compare=False)  # all of one candidate's, of which only the encoder's count
    pretrained: WeightsFile | None = field(compare=False)


def feature_files(run: Path, encoding: Encoding, cohort: Cohort) -> dict[str, Path]:
    """For `FitRequest.arrays`. Where an encoder gives no places, their array has no columns."""
    name = digest(encoding.key, cohort.pixel_hashes)[:32]
    return {array: run / FEATURES_FOLDER / f"{name}.{array}.npy" for array in ARRAYS}
