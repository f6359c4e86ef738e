"""Interceptors that do what the running test puts in `first` and `second`."""

first = second = None


def run_first(call):
    return first and first(call)


def run_second(call):
    return second and second(call)
