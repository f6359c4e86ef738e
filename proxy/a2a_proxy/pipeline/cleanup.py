"""Frees the stack frames that an exception holds, without waiting for the cycle collector."""


def forget_frames(error: BaseException) -> None:
    """Cuts a handled error, and those that led to it, off from the frames that they passed through.

    A frame that has the error in a variable is a cycle with it, which would keep every body in those frames.
    """
    chain: list[BaseException | None] = [error]
    while chain:
        if link := chain.pop():
            chain += link.__context__, link.__cause__
            link.__traceback__ = link.__context__ = link.__cause__ = None
