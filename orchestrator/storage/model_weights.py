"""A fit's weights made whole, from what the run folder stores of them."""

from pathlib import Path

from data_prep.errors import InputError
from orchestrator.storage.records import FitStore
from trainables.contract.references import WeightsFile
from trainables.contract.request import RecipeError


def network_weights(run: Path, key: str) -> bytes:
    """One safetensors file, with every model of an average and the tensors that are still the pretrained file's."""
    from trainables.networks.stored_weights import whole_weights

    copies = (WeightsFile.read(file) for file in sorted((run / "inputs").glob("*/*")) if file.is_file())
    try:
        return whole_weights(FitStore(run).weights_of_each_model(key), copies)
    except RecipeError as error:
        mend = "`nestfold run` copies them again, if they are unchanged. Or put that file in a folder there."
        raise InputError(f"{run / 'inputs'}: {error}. {mend}") from None
