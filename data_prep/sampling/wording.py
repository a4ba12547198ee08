"""The preprocessing in words, for a report's Methods and a model's card."""

from data_prep.settings import AUTO, Preprocessing, Rule

RULES = {
    "window": "clipped to the window from {low:g} to {high:g}",
    "percentiles": "clipped to each scan's percentiles {low:g} and {high:g}, padding aside",
    "minmax": "taken from each sample's lowest value to its highest",
    "robust": "clipped between zero (or percentile 0.5, if negative) and percentile 99.5 of the non-zero values",
    "full_range": "taken over the range of each file's bit depth",
}
AUTO_RULES = {
    "image": "taken as a viewer shows them (any CT slices from -1000 to 1000 HU)",
    "volume": f"clipped to -1000 to 1000 HU for CT, and otherwise {RULES['robust']}",
}


def describe(preprocessing: Preprocessing) -> str:
    """Whole sentences, in the past tense."""
    names, rules = preprocessing.channels, [_rule(rule, preprocessing) for rule in preprocessing.intensity]
    intensity = f"Intensities were {rules[0]}"
    if len(set(rules)) > 1:
        intensity = "Intensities were " + "; ".join(f"for {n}, {rule}" for n, rule in zip(names, rules, strict=True))
    channels = ""
    if len(names) > 1:
        placed = "by their positions in the scanner" if preprocessing.kind == "volume" else "as views of one field"
        channels = f" Each sample had the channels {', '.join(names)}, matched {placed}."
    return f"{_geometry(preprocessing)}{channels} {intensity}, and then scaled to [-1, 1]."


def mark_caveat(preprocessing: Preprocessing) -> str | None:
    if not preprocessing.crop:
        return None
    return (
        f"Every sample is cropped around its row's {preprocessing.crop}, so that mark is used at test time too. The "
        "scores are for classifying a place that someone has already marked, not for finding it, and every new case "
        f"needs its own {preprocessing.crop}."
    )


def _geometry(preprocessing: Preprocessing) -> str:
    volume = preprocessing.kind == "volume"
    scan, cells = ("scan", "voxels") if volume else ("image", "pixels")
    size = f"{' x '.join(map(str, preprocessing.shape))} {cells}"
    if spacing := preprocessing.spacing:
        unit = "of the file's pixels" if preprocessing.spacing_unit == "pixels" else "mm"
        size += f" of {' x '.join(f'{edge:g}' for edge in spacing)} {unit}"
    if preprocessing.regions:
        regions = ", ".join(f"{name} (mirrored)" if box.mirror else name for name, box in preprocessing.regions.items())
        return f"Each scan was rigidly registered to a template, and each region ({regions}) was resampled to {size}."
    if preprocessing.crop:
        centre = "the centre of its row's mask" if preprocessing.crop == "mask" else "its row's point"
        return f"Each sample was cropped around {centre}, at test time too, and resampled to {size}."
    if spacing:
        return f"Each {scan} was resampled to {size}, around its centre."
    if preprocessing.stretch:
        return f"Each {scan} was stretched to {size}."
    return f"Each {scan} was resized, keeping its shape, and padded to {size}."


def _rule(rule: Rule, preprocessing: Preprocessing) -> str:
    if rule == AUTO:
        return AUTO_RULES[preprocessing.kind]
    return RULES[rule.name].format(low=rule.bounds[0], high=rule.bounds[1])
