"""The peers' virtual environment. This file needs only the standard library."""

import ast
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(os.environ.get("FASTCLUST_PEERS") or ROOT / ".venv-peers").absolute()
PYTHON = PEERS / "bin" / "python"
INSTALLED = PEERS / "installed.txt"

# The documented switches. oneDAL's and superkmeans' own kernels have none, and stay uncapped.
AVX2_CAPS = {
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX",
}


def enter(module: str, arguments: list[str]) -> None:
    """Replace this process by `module` running among the peers."""
    if INSTALLED.exists() or not PYTHON.exists():  # an environment made by others stays as it is
        install_peers()
    build_kernels()
    variables = {**os.environ, **peer_instruction_sets(), "PYTHONPATH": str(ROOT)}
    os.chdir(ROOT)
    os.execve(PYTHON, [PYTHON, "-m", module, *arguments], variables)


def requirements() -> list[str]:
    """The arguments of each `pip install`: fastclust's own needs, then each rows file's."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]  # whole commands are timed too
    lines = [shlex.join([*project["dependencies"], *extras["tables"], *extras["geo"]])]
    for file in sorted(Path(__file__).with_name("rows").glob("*.py")):
        for statement in ast.parse(file.read_bytes()).body:  # it cannot be imported yet
            match statement:
                case ast.Assign(targets=[ast.Name(id="REQUIREMENTS")], value=value):
                    lines += ast.literal_eval(value)
    return list(dict.fromkeys(lines))


def install_peers() -> None:
    if not INSTALLED.exists():
        if subprocess.call([sys.executable, "-m", "venv", PEERS]):
            sys.exit(f"Could not make {PEERS}. On Debian and Ubuntu, install python3-venv.")
        INSTALLED.touch()
    for line in requirements():
        if line in INSTALLED.read_text().splitlines():
            continue
        print(f"Installing in {PEERS}: {line}", file=sys.stderr)
        if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *shlex.split(line)]):
            print("That install failed; the run goes on without it.", file=sys.stderr)
            continue
        with INSTALLED.open("a") as record:
            print(line, file=record)


def build_kernels() -> None:
    """Bring the kernels in the source folder up to date, unless another tool put them there."""
    if (ROOT / ".venv").exists() or not any((ROOT / "fastclust" / "_kernels").glob("*.so")):
        subprocess.run([sys.executable, ROOT / "run.py", "build"], stdout=sys.stderr, check=True)


def peer_instruction_sets() -> dict[str, str]:
    if os.environ.get("FASTCLUST_ISA", "").lower() == "avx2":
        return AVX2_CAPS
    # faiss bundles an old OpenBLAS, which takes its slowest kernels on a CPU that it does not know.
    return {"OPENBLAS_CORETYPE": "SkylakeX"} if "avx512vl" in cpuinfo() else {}


def cpuinfo() -> str:
    file = Path("/proc/cpuinfo")
    return file.read_text() if file.exists() else ""
