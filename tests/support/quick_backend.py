"""A build backend for copies of this project, which needs no download. It leaves out the dependencies."""

import base64
import hashlib
import tomllib
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    settings = tomllib.loads(Path("pyproject.toml").read_text())
    project, name = settings["project"], f"tallyboard-{settings['project']['version']}"
    files = {
        f"tallyboard/{file}": file.read_bytes()
        for layer in settings["tool"]["setuptools"]["package-dir"].values()
        for file in Path(layer).rglob("*")
        if file.is_file()
    }
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: tallyboard\nVersion: {project['version']}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\ntallyboard = {project['scripts']['tallyboard']}\n",
    }
    files |= {f"{name}.dist-info/{file}": text.encode() for file, text in about.items()}
    record = [
        f"{file},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        for file, data in files.items()
    ]
    files[f"{name}.dist-info/RECORD"] = "\n".join([*record, f"{name}.dist-info/RECORD,,"]).encode()
    with zipfile.ZipFile(Path(wheel_directory, f"{name}-py3-none-any.whl"), "w") as wheel:
        for file, data in files.items():
            wheel.writestr(file, data)
    return Path(wheel.filename).name
