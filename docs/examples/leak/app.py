"""A web application whose C library leaks. docs/inspect.md finds the leak."""

import ctypes
from collections.abc import Callable

greet = ctypes.CDLL("./libgreet.so").greet


def app(environ: dict[str, str], start: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    page = ctypes.create_string_buffer(1024)
    greet(environ["PATH_INFO"][1:].encode(), page, ctypes.c_size_t(len(page)))
    start("200 OK", [("Content-Type", "text/plain")])
    return [page.value]
