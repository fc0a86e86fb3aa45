"""Count the programs that XLA compiles."""

import contextlib

import jax


@contextlib.contextmanager
def counting_compiles():
    """Yields a list, which gains an entry for each program."""
    programs = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            programs.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield programs
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
