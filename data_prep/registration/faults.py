"""Judging a registered crop."""

from data_prep.sampling.samples import CropQuality
from data_prep.settings import DataSettings

FAILED = "registration failed: {}. It may show other anatomy, or too little, or a contrast too unlike the template's"


def crop_fault(quality: CropQuality, settings: DataSettings) -> str | None:
    """Why a registered crop must not be used, if there is a reason."""
    faults = []
    if (match := quality.match) < settings.min_match:
        faults.append(FAILED.format(f"it matches the template by {match:.2f} (`min_match`: {settings.min_match})"))
    elif quality.doubt:
        faults.append(FAILED.format(quality.doubt))
    if (coverage := quality.coverage) < settings.min_coverage:
        faults.append(
            f"{1 - coverage:.0%} of the crop lies outside the scan or in blank padding "
            f"(`min_coverage`: {settings.min_coverage})"
        )
    return "; ".join(faults) or None
