"""Index keys, in which one path lies within another exactly when the other's key is a prefix of its own."""

EVERYTHING = "."


def is_named(path: str) -> bool:
    """`@merge` is a resource. `@types/node` and `./@odd` are paths."""
    return path.startswith("@") and "/" not in path


def key(path: str) -> str:
    if is_named(path):
        return f"{path}/"
    inner = path.removeprefix("./").rstrip("/")
    return "/" if inner == EVERYTHING else f"/{inner}/"


def above(path_key: str) -> list[str]:
    return [path_key[: end + 1] for end, char in enumerate(path_key[:-1]) if char == "/"]


def end(path_key: str) -> str:
    """The first string after all that begin with the key."""
    return path_key[:-1] + "0"


def overlap(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)
