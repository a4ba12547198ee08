"""How long work reports on itself."""


class Observer:
    """Hears everything and shows nothing."""

    def tell(self, message: str) -> None:
        pass

    def preparing(self, done: int, total: int) -> None:
        pass

    def fitting(self, done: int, total: int, seconds_left: float | None) -> None:
        pass
