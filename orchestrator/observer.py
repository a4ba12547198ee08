"""How long work reports on itself."""

from orchestrator.progress import Progress


class Observer:
    """Hears everything and shows nothing."""

    def tell(self, message: str) -> None:
        pass

    def preparing(self, done: int, total: int) -> None:
        pass

    def fitting(self, progress: Progress) -> None:
        pass

    def fitted(self, fits: int) -> None:
        pass
