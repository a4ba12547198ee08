"""A study: everything that a study file can say."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from data_prep.settings import DataSettings, Section
from orchestrator.study.ensembles import members_by_ensemble, with_members
from orchestrator.study.faults import KeyFault, unknown
from orchestrator.study.methods import Method
from orchestrator.study.report_settings import ReportSettings

DEFAULT_OUTER_FOLDS = 5

Share = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_SHARES = TypeAdapter(tuple[Share, Share, Share])
WrittenMethod = Annotated[Method, PlainValidator(Method.parse), PlainSerializer(Method.written)]


class FoldSettings(Section):
    outer: int | None = Field(None, ge=2, le=100)
    inner: Literal["shared"] | int = "shared"
    repeats: int = Field(1, ge=1, le=100)
    split: tuple[Share, Share, Share] | Literal["column"] | None = None  # train, validation, test; or the manifest's
    # auto: test the average of a network's inner models. false: test one of them
    refit: bool | Literal["auto"] = "auto"

    @field_validator("refit", mode="wrap")
    @classmethod
    def _auto_or_a_boolean(cls, refit: Any, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(refit)
        except ValueError:
            raise ValueError(f"expected auto, true or false, found {refit!r}") from None

    @field_validator("inner", mode="before")
    @classmethod
    def _shared_or_a_count(cls, inner: Any) -> Any:
        if inner != "shared" and not (str(inner).isdecimal() and 2 <= int(inner) <= 100):
            raise ValueError(f"expected `shared` or a number of folds from 2 to 100, found {inner!r}")
        return inner

    @field_validator("split", mode="before")
    @classmethod
    def _ratio_as_papers_write_it(cls, split: Any) -> Any:
        if split in (None, "column"):
            return split
        return _SHARES.validate_python(split.split(":") if isinstance(split, str) else split)

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if self.split and (self.outer or self.inner != "shared"):
            raise KeyFault("a single `split` replaces `outer` and `inner`: leave them out", "split")
        return self


def tested_inner_fold(outer: int, inner_folds: int) -> int:
    """Without a refit, the place of the inner fold whose model is tested. No two outer folds test the same one."""
    return outer % inner_folds


class SearchSettings(Section):
    candidates: int = Field(16, ge=1, le=10_000)
    metric: Literal["auroc", "auprc", "accuracy", "balanced_accuracy", "f1_weighted", "f1_macro"] = "auroc"
    halving: bool = True
    design: Literal["screening", "thirds"] = "screening"  # thirds: successive halving on every fold, as in format 1
    validate_fixed: bool = True  # inner fits for a method with no range, which its threshold and calibration need


class Resources(Section):
    cpus_per_fit: int = Field(1, ge=1, le=1024)  # also the fit's threads
    gpus_per_fit: float | None = Field(None, ge=0, le=1)  # left out: from measured memory, where there are GPUs
    wait_minutes: float = Field(20, gt=0, le=10**6)  # for a node, while the cluster has none that can run a fit


class Study(Section):
    data: DataSettings
    methods: dict[str, WrittenMethod] = Field(min_length=1, max_length=100)
    folds: FoldSettings = FoldSettings()
    seed: int = Field(0, ge=0)
    label_fractions: list[Annotated[float, Field(gt=0, le=1)]] = Field([1.0], min_length=1, max_length=100)
    equal_steps: bool = True  # false: every label fraction trains for its own epochs, from its own seed
    baseline: str = ""
    search: SearchSettings = SearchSettings()
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    resources: Resources = Resources()
    report: ReportSettings = ReportSettings()
    note: str | None = None

    @property
    def ensembles(self) -> dict[str, list[str]]:
        """Each ensemble's members, none of which is an ensemble."""
        return members_by_ensemble(self.methods)

    @property
    def fitted_methods(self) -> dict[str, Method]:
        """Those that have fits of their own: all but the ensembles."""
        ensembles = self.ensembles
        return {name: method for name, method in self.methods.items() if name not in ensembles}

    @field_validator("methods")
    @classmethod
    def _check_methods(cls, methods: dict[str, Method], info: ValidationInfo) -> dict[str, Method]:
        """Only a reader of study files gives a check: a finished run's recipe files may be gone, or not be trusted."""
        check = (info.context or {}).get("check_method", lambda method: method)
        checked = {}
        for name, written in with_members(methods).items():
            try:
                checked[name] = check(written)
            except KeyFault as fault:
                raise KeyFault(str(fault), name, *fault.keys) from None
        return checked

    @field_validator("label_fractions")
    @classmethod
    def _in_order(cls, fractions: list[float]) -> list[float]:
        return sorted(set(fractions))

    @field_validator("baseline")
    @classmethod
    def _names_a_method(cls, baseline: str, info: ValidationInfo) -> str:
        methods = info.data.get("methods", {baseline: None})
        if baseline and baseline not in methods:
            raise ValueError(unknown(baseline, methods, "method"))
        return baseline or next(iter(methods))
