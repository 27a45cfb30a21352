"""What a real run did to the files under one folder, as strace saw it. That includes SQLite and git."""

import os
import re
import stat
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.crashes.power.disk import Change, Disk, File, Folder, Names, Resize, Sync, Write

# Those that are not modelled fail the recording if they touch the folder.
_CALLS = """
    ?open openat ?creat write pwrite64 writev pwritev pwritev2 ftruncate truncate fallocate sendfile
    copy_file_range fsync fdatasync ?rename ?renameat renameat2 ?link linkat ?unlink unlinkat ?mkdir mkdirat
    ?rmdir ?symlink symlinkat chdir"""
# Another process may see these before strace sees them end.
_AS_THEY_BEGIN = ("rename", "unlink", "rmdir", "mkdir")
_LINE = re.compile(r"(\d+) +(?:<\.\.\. \w+ resumed>(.*)|(\w+\(.*))")
_UNFINISHED = " <unfinished ...>"
_CALL = re.compile(r"(\w+)\((.*)\) += (-?\d+|\?)(<[^>]*>)?.*")
_ESCAPED = re.compile(r'["<]([^">]*)')


class Call(NamedTuple):
    # Lines of the trace.
    began: int
    ended: int
    thread: str
    name: str
    arguments: list[str]
    result: int
    opened: str | None


def record(root, command, said, **options):
    """Runs the command. Whatever it appends to the file `said` counts as acknowledged from then on."""
    root, trace = Path(root), said.with_name("trace")
    reader = _Reader(Disk(root), said)
    strace = ["strace", "-f", "-qq", "-y", "-xx", "-s", str(1 << 24), "--seccomp-bpf", "-o", trace]
    line = [*strace, "-e", "signal=none", "-e", "trace=" + ",".join(_CALLS.split()), *command]
    done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, said.read_text()[-600:] + done.stdout + done.stderr
    with trace.open() as lines:
        calls = list(_calls(lines))
    trace.unlink()
    for call in sorted(calls, key=_position):
        reader.read(call)
    return reader.disk


def _position(call):
    return call.began if call.name.startswith(_AS_THEY_BEGIN) else call.ended


def _calls(lines):
    unfinished = {}
    for number, line in enumerate(lines):
        if not (found := _LINE.fullmatch(line.rstrip("\n"))):
            continue
        thread, rest, text = found.groups()
        began = number
        if text and text.endswith(_UNFINISHED):
            unfinished[thread] = number, text.removesuffix(_UNFINISHED)
            continue
        if rest is not None:
            began, start = unfinished.pop(thread)
            text = start + rest
        if (call := _CALL.fullmatch(text)) and call[3] != "?":
            yield Call(began, number, thread, call[1], call[2].split(", "), int(call[3]), call[4])


def _bytes(argument):
    return bytes.fromhex(_ESCAPED.search(argument)[1].replace("\\x", ""))


def _text(argument):
    return os.fsdecode(_bytes(argument))


class _Reader:
    """Follows the folder as the processes saw it, to learn which file each call meant."""

    def __init__(self, disk, said):
        self.disk, self._said = disk, str(said)
        self._names = {folder: dict(names) for folder, names in disk.first_names.items()}
        self._sizes = {file: len(data) for file, data in disk.first_data.items()}
        # Where `write` goes on. None is the end. One for each file is enough, or the replay would differ.
        self._offsets = {}
        self._folders = {}

    def read(self, call):
        self._call, name, arguments = call, call.name, call.arguments
        if arguments[0].startswith("AT_FDCWD<"):
            self._folders[call.thread] = _text(arguments[0])
        if call.result < 0:
            return
        if name == "chdir":
            self._folders[call.thread] = self._paths()[0]
        elif name in ("open", "openat"):
            self._open(_text(call.opened), arguments[2 if name == "openat" else 1])
        elif name in ("write", "pwrite64"):
            self._write(int(arguments[3]) if name == "pwrite64" else None)
        elif name in ("ftruncate", "truncate"):
            if file := self._find(_text(arguments[0])):
                self._resize(file, int(arguments[1]))
        elif name in ("fsync", "fdatasync"):
            if node := self._find(path := _text(arguments[0])):
                self.disk.syncs.append(Sync(call.began, call.ended, node, path))
        elif name.startswith("mkdir"):
            self._name((self._paths()[0], Folder()))
        elif name.startswith(("unlink", "rmdir")):
            self._name((self._paths()[0], None))
        elif name.startswith(("rename", "link")):
            old, new = self._paths()
            self._name((new, self._find(old)), *([(old, None)] if name.startswith("rename") else []))
        else:
            touched = [_text(one) for one in arguments if one.endswith(">")]
            assert not any(map(self._find, touched)), f"{name} is not modelled: {touched}"

    def _paths(self):
        paths, base = [], self._folders.get(self._call.thread, "")
        for argument in self._call.arguments:
            if argument.startswith('"'):
                paths.append(os.path.normpath(os.path.join(base, _text(argument))))
                assert os.path.isabs(paths[-1]), self._call
            elif "<" in argument:
                base = _text(argument)
        return paths

    def _find(self, path):
        if not f"{path}/".startswith(f"{self.disk.path}/"):
            return None
        node = self.disk.root
        for name in path[len(str(self.disk.path)) :].split("/")[1:]:
            node = self._names.get(node, {}).get(name)
        return node

    def _change(self, node, what):
        self.disk.changes.append(Change(_position(self._call), self._call.ended, node, what))

    def _name(self, *named):
        entries = [(self._find(os.path.dirname(path)), os.path.basename(path), node) for path, node in named]
        if entries := [entry for entry in entries if entry[0]]:
            for folder, name, node in entries:
                self._names.setdefault(folder, {})[name] = node
            self._change(entries[0][0], Names(entries))

    def _open(self, path, flags):
        if "O_RDONLY" in flags and "O_CREAT" not in flags:
            return
        if "O_CREAT" in flags and not self._find(path):
            self._name((path, File(bool(int(self._call.arguments[-1], 8) & stat.S_IXUSR))))
        if file := self._find(path):
            self._offsets[file] = None if "O_APPEND" in flags else 0
            if "O_TRUNC" in flags and self._sizes.get(file):
                self._resize(file, 0)

    def _resize(self, file, size):
        self._sizes[file] = size
        self._change(file, Resize(size))

    def _write(self, offset):
        target, data = self._call.arguments[:2]
        # A pipe has no path, and a file that was deleted has a mark after it.
        path = _text(target) if target.endswith(">") and "<\\x2f" in target else ""
        if path == self._said:
            self.disk.said.append((self._call.began, _bytes(data).decode()))
        elif file := self._find(path):
            size, written = self._sizes.get(file, 0), _bytes(data)[: self._call.result]
            if offset is None and (offset := self._offsets[file]) is not None:
                self._offsets[file] += len(written)
            offset = size if offset is None else offset
            self._sizes[file] = max(size, offset + len(written))
            self._change(file, Write(offset, written))
