"""A stage that extends another, and has that one's settings."""

from typing import Any, ClassVar

from esnfault.nn.stage import Stage


class Wrapper(Stage):
    inner_kind: ClassVar[type[Stage]]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.inner: Any = self.inner_kind(**settings)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return cls.inner_kind.defaults()

    def settings(self) -> dict[str, Any]:
        return self.inner.settings()
