"""A worktree's submodules, without a write to the repository's configuration."""

from pathlib import Path

from tallyboard.fleet import git

# The commit that a submodule was given, which is no work of the task.
_START = "refs/tallyboard/start"


async def listed(folder: Path) -> dict[str, str]:
    """The path of each, by its name."""
    if not (folder / ".gitmodules").is_file():
        return {}
    pattern = r"^submodule\..*\.path$"
    rows = await git.run(folder, "config", "-z", "-f", ".gitmodules", "--get-regexp", pattern, check=False)
    named = dict(row.partition("\n")[::2] for row in rows.names)
    if not named:
        return {}
    staged = await git.run(folder, "--literal-pathspecs", "ls-files", "-z", "--stage", "--", *named.values())
    links = {row.partition("\t")[2] for row in staged.names if row.startswith("160000")}
    return {
        key.removeprefix("submodule.").removesuffix(".path"): path
        for key, path in named.items()
        if path in links
    }


async def update(folder: Path, origin: Path) -> None:
    """Each comes from its checkout under `origin` where there is one, which needs no network."""
    for name, path in (await listed(folder)).items():
        inside, local = folder / path, origin / path
        command = ["-c", f"submodule.{name}.active=true", "submodule", "update", "--checkout", "--force"]
        command += ["--", f":(literal){path}"]
        if (local / ".git").exists():
            # Git refuses local paths that a .gitmodules names. These two are the person's own.
            allow = ("-c", "protocol.file.allow=always")
            from_local = (*allow, "-c", f"submodule.{name}.url={local}", *command)
            if not (await git.run(folder, *from_local, check=False)).ok:
                if (inside / ".git").exists():
                    url = (await git.run(local, "remote", "get-url", "origin")).out
                    wanted = (await git.run(folder, "rev-parse", f":0:{path}")).out
                    await git.run(inside, *allow, "fetch", "--quiet", "--", url, wanted)
                await git.run(folder, *from_local)
        else:
            await git.run(folder, *command)
        if (inside / ".git").exists():
            await git.run(inside, "clean", "-ffdq")
            await git.run(inside, "update-ref", _START, "HEAD")
            await update(inside, local)


async def save(folder: Path, message: str) -> list[str]:
    """Keeps work that exists only inside a submodule, on a branch there. Says where each is."""
    kept = []
    for path in (await listed(folder)).values():
        if not ((inside := folder / path) / ".git").exists():
            continue
        kept += await save(inside, message)
        await git.run(inside, "add", "--all", "--ignore-errors", check=False)
        await git.run(inside, "commit", "--quiet", "--no-gpg-sign", "-m", message, check=False)
        head = (await git.run(inside, "rev-parse", "HEAD")).out
        fetched = await git.resolve(inside, _START)
        known = ("--remotes", "--tags", *([fetched] if fetched else []))
        if (await git.run(inside, "rev-list", "-1", head, "--not", *known)).out:
            await git.run(inside, "update-ref", f"refs/heads/tallyboard/saved/{head[:12]}", head)
            await git.run(inside, "update-ref", _START, head)
            kept.append(f"the branch tallyboard/saved/{head[:12]} of the submodule {inside}")
    return kept
