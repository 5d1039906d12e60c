"""Let an LLM agent stop to ask a person, survive any wait or crash, and do nothing twice."""

from typing import TYPE_CHECKING

from purra_interaction import _pickles

_pickles.alias_old_modules()

if TYPE_CHECKING:
    from purra_interaction._public import *  # noqa: F403
else:
    # Loaded on first use, so that the command line imports only what one command needs.
    def __getattr__(name: str) -> object:
        import purra_interaction._public as public

        if name == "__all__" or name in public.__all__:
            globals()[name] = getattr(public, name)
        if name not in globals():  # where that import has also put the submodules
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
