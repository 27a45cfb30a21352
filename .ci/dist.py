"""Builds the last commit's source archive and wheel twice, compares the bytes, and writes checksums."""

import argparse
import gzip
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from build import ProjectBuilder
from build.env import DefaultIsolatedEnv
from pyproject_hooks import quiet_subprocess_runner

ROOT = Path(__file__).resolve().parents[1]


def git(*words: str) -> bytes:
    return subprocess.run(["git", "-C", ROOT, *words], check=True, stdout=subprocess.PIPE).stdout


def committed(name: str) -> str:
    return git("show", f"HEAD:{name}").decode()


def check_tag(tag: str, version: str, changelog: str) -> None:
    if tag != f"v{version}":
        sys.exit(f"The tag is {tag}, but pyproject.toml has version {version}. Tag it v{version}.")
    heading = re.findall(r"^## (.*)", changelog, re.MULTILINE)[0]
    if heading != version:
        sys.exit(f"The newest heading of CHANGELOG.md is '{heading}'. Make it '{version}', and tag that.")


def normalize(archive: Path, epoch: int) -> None:
    """Into a source archive, setuptools writes the time of the build and the name of the user."""
    plain = archive.rename(archive.with_suffix(".plain"))
    with (
        tarfile.open(plain) as source,
        gzip.GzipFile(archive, "wb", mtime=epoch) as packed,
        tarfile.open(fileobj=packed, mode="w") as target,
    ):
        for member in sorted(source, key=lambda member: member.name):
            member.mtime, member.pax_headers = epoch, {}
            member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
            member.mode = 0o755 if member.mode & 0o100 else 0o644
            target.addfile(member, source.extractfile(member))
    plain.unlink()


def unpack(archive: bytes, folder: Path) -> Path:
    folder.mkdir(parents=True)
    # With -m the files get the present time, so a build that records it shows up as a difference.
    subprocess.run(["tar", "-xzmf", "-", "-C", folder], input=archive, check=True)
    return next(folder.iterdir())


def build(tools: DefaultIsolatedEnv, folder: Path, epoch: int) -> list[Path]:
    def make(kind: str, source: Path) -> Path:
        builder = ProjectBuilder.from_isolated_env(tools, source, runner=quiet_subprocess_runner)
        return Path(builder.build(kind, folder / "out"))

    commit = git("-c", "tar.umask=022", "archive", "--format=tar.gz", "--prefix=source/", "HEAD")
    archive = make("sdist", unpack(commit, folder / "commit"))
    normalize(archive, epoch)
    # From the archive, which shows that it is complete.
    return [archive, make("wheel", unpack(archive.read_bytes(), folder / "archive"))]


def checksums(files: list[Path]) -> str:
    return "".join(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("--tag", help="Fail unless the version and the changelog agree with this tag.")
    options = parser.parse_args()
    project = tomllib.loads(committed("pyproject.toml"))
    if options.tag:
        check_tag(options.tag, project["project"]["version"], committed("CHANGELOG.md"))
    if git("status", "--porcelain"):
        print("Changes that are not committed are left out.", file=sys.stderr)
    epoch = int(git("log", "-1", "--no-show-signature", "--format=%ct"))
    os.environ["SOURCE_DATE_EPOCH"] = str(epoch)
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as scratch, DefaultIsolatedEnv() as tools:
        # A wheel names the release of setuptools that made it.
        pins = re.findall(r"^setuptools==\S+", committed("constraints.txt"), re.MULTILINE)
        tools.install([*project["build-system"]["requires"], *pins])
        first, second = (build(tools, Path(scratch, name), epoch) for name in ("first", "the/second one"))
        print(f"First build:\n{checksums(first)}Second build:\n{checksums(second)}", end="")
        if checksums(first) != checksums(second):
            sys.exit("The two builds differ, so nothing was written.")
        options.out.mkdir(parents=True, exist_ok=True)
        for file in first:
            shutil.copy(file, options.out)
        (options.out / "SHA256SUMS").write_text(checksums(first))
    print(f"The bytes are equal. The files and SHA256SUMS are in {options.out}.")


if __name__ == "__main__":
    main()
