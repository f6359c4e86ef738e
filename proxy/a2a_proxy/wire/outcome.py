"""The outcome of an answer or a stream's event: what it says about tasks."""

from msgspec import Struct

TERMINAL = frozenset({"completed", "canceled", "failed", "rejected"})
WAITING = frozenset({"input-required", "auth-required"})

# These members hold what was said. They can be of any size, and no outcome depends on them.
CONTENT = frozenset({"artifact", "artifacts", "content", "history", "metadata", "parts", "tasks"})


class Outcome(Struct):
    tasks: tuple[str, ...] = ()  # every one that it names
    contexts: tuple[str, ...] = ()
    task: str = ""  # the one that it is about
    state: str = ""
    is_message: bool = False
    is_error: bool = False
    is_doubtful: bool = False  # a lenient client could find the end of a turn in it
    error: str = ""  # This is the error's code, such as "-32002" or "HTTP 500", and never the agent's words.

    @property
    def ends_turn(self) -> bool:
        return self.is_message or self.state in TERMINAL or self.state in WAITING

    @property
    def needs_seal(self) -> bool:
        return self.ends_turn or self.is_doubtful
