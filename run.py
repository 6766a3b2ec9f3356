#!/usr/bin/env python3
"""Set up fastclust in .venv, then run its demo, tests or linters.

  python3 run.py demo [OPTIONS]       segment a photograph; options go to `fastclust demo`
  python3 run.py test [OPTIONS]       run the tests; options go to pytest
  python3 run.py sanitize [OPTIONS]   the same under AddressSanitizer and UBSan (Linux and GCC)
  python3 run.py lint                 run ruff, cython-lint, mypy and import-linter

It needs Python 3.11 or later and a C++ compiler.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
RECORD = VENV / "fastclust-install.json"
MIN_PYTHON = (3, 11)


def demo(options: "list[str]") -> int:
    install(extras=set())
    return subprocess.call([PYTHON, "-m", "fastclust", "demo", *options])


def test(options: "list[str]") -> int:
    install(extras={"test"})
    return subprocess.call([PYTHON, "-m", "pytest", *options], cwd=ROOT)


def sanitize(options: "list[str]") -> int:
    """Test a checked build, which has an environment of its own and is rebuilt incrementally."""
    import tomllib

    runtimes = [compiler_library(name) for name in ("libasan.so", "libstdc++.so")]
    venv = ROOT / ".venv-sanitize"
    python = venv / "bin" / "python"
    if not python.exists():
        make_venv(venv)
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    settings = ["-Cbuild-dir=build/sanitize", "-Cinstall.strip=false"]
    settings.append("-Ccmake.define.FASTCLUST_SANITIZE=ON")
    print("Building the checked kernels; the first time, this takes many minutes.", flush=True)
    pip_install(python, [*tools, "cmake", "ninja"])
    os.environ["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path()])
    pip_install(python, ["--no-build-isolation", *settings, "-e", ".[test]"])
    environment = {
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=4:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        **os.environ,
        "LD_PRELOAD": " ".join(runtimes),
    }
    # pytest's usual capture would swallow the report of a sanitizer that ends the process.
    command = [str(python), "-m", "pytest", "--capture=sys", *options]
    return subprocess.call(command, cwd=ROOT, env=environment)


def compiler_library(name: str) -> str:
    compiler = os.environ.get("CXX", "c++")
    path = subprocess.getoutput(f"{compiler} -print-file-name={name}")
    if not Path(path).is_absolute() or not Path(path).exists():
        sys.exit(f"run.py: {compiler} has no {name}. Set CXX to GCC's g++, on Linux.")
    return path


def lint(options: "list[str]") -> int:
    if options:
        sys.exit("run.py: lint takes no options.")
    install(extras={"dev", "test"})
    checks = [
        ("ruff", ["check"]),
        ("ruff", ["format", "--check"]),
        ("cython-lint", [str(path) for path in sources(".pyx", ".pxd")]),
        ("mypy", []),
        ("lint-imports", []),
    ]
    # cython-lint looks for pycodestyle on the PATH.
    os.environ["PATH"] = os.pathsep.join([str(SCRIPTS), *os.get_exec_path()])
    failed = [
        tool
        for tool, arguments in checks
        if subprocess.call([SCRIPTS / tool, *arguments], cwd=ROOT) != 0
    ]
    print(f"Failed: {', '.join(failed)}" if failed else "All linters passed.")
    return 1 if failed else 0


def install(extras: "set[str]") -> None:
    """Make an editable install with `extras`, unless an up-to-date one is there."""
    if not (PYTHON.exists() and RECORD.exists()):
        make_venv(VENV)
        RECORD.write_text(json.dumps({"build": None, "extras": []}))
    record = json.loads(RECORD.read_text())
    wanted = {"build": build_fingerprint(), "extras": sorted(extras.union(record["extras"]))}
    if record == wanted:
        return
    print("Building fastclust and installing it in .venv; this takes a few minutes.", flush=True)
    RECORD.write_text(json.dumps({**record, "build": None}))  # in case this install breaks off
    target = f".[{','.join(wanted['extras'])}]" if wanted["extras"] else "."
    pip_install(PYTHON, ["-e", target])
    RECORD.write_text(json.dumps(wanted))


def make_venv(folder: Path) -> None:
    set_up(
        [sys.executable, "-m", "venv", folder],
        f"Could not make {folder.name}. On Debian and Ubuntu, install python3-venv.",
    )


def pip_install(python: Path, arguments: "list[str]") -> None:
    set_up(
        [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments],
        "The install failed. It needs a C++ compiler, Python's headers and a package index.",
    )


def set_up(command: "list[str | Path]", advice: str) -> None:
    if subprocess.call(command, cwd=ROOT) != 0:
        sys.exit(f"run.py: {advice}")


def build_fingerprint() -> str:
    """Hash the names and contents of the files that the compiled kernels depend on."""
    kernels = sources(".pyx", ".pxd", ".pxi", ".h", ".hpp", ".c", ".cpp")
    digest = hashlib.sha256()
    for path in [ROOT / "pyproject.toml", ROOT / "CMakeLists.txt", *kernels]:
        digest.update(os.fsencode(path) + path.read_bytes())
    return digest.hexdigest()


def sources(*suffixes: str) -> "list[Path]":
    return sorted(path for path in (ROOT / "fastclust").rglob("*") if path.suffix in suffixes)


def main(arguments: "list[str]") -> int:
    # Annotations in this file are quoted so that an older Python gets as far as this message.
    if sys.version_info < MIN_PYTHON:
        sys.exit(f"run.py: Use Python 3.11 or later, not {sys.version.split()[0]}.")
    commands = {"demo": demo, "test": test, "sanitize": sanitize, "lint": lint}
    if not arguments or arguments[0] not in commands:
        print(__doc__)
        return 0 if arguments in (["-h"], ["--help"]) else 2
    try:
        return commands[arguments[0]](arguments[1:])
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
