"""A manifest for a model that reads only columns. It need name no file, and those that it names need not exist."""

from data_prep.manifest.headers import header_key
from data_prep.manifest.marks import CROP_ROLES
from data_prep.manifest.samples import Manifest, manifest_of
from data_prep.manifest.table import read_table
from data_prep.settings import DataSettings, Role


def read_without_scans(settings: DataSettings) -> Manifest:
    """Where it has the study's columns, its samples get the ids that a study gives. Else each row's is its number."""
    table = read_table(settings.manifest)
    headers = {header_key(header): header for header in table.columns}

    def has(*roles: str) -> bool:
        named: dict[str, str] = {str(role): header for role, header in settings.columns.items()}
        return all(header_key(named.get(role, role)) in headers for role in roles)

    wanted = settings.channels[0] if settings.channels else settings.columns.get("path", "path")
    path = headers.get(header_key(wanted), wanted)
    written = table[path] if path in table else [""] * len(table)
    table[path] = [cell or f"row_{number}" for number, cell in zip(table.index, written, strict=True)]
    columns: dict[Role, str] = {**settings.columns, "path": path}
    marked = settings.crop and (has(*CROP_ROLES[settings.crop][:2]) or (settings.crop == "point" and has("x_min")))
    plain: dict[str, object] = {"channels": [], "columns": columns, "crop": settings.crop if marked else None}
    plain["regions"] = settings.regions if has("region") else {}
    return manifest_of(table, settings.model_copy(update=plain), for_prediction=True, scans=False)
