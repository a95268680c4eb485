"""Finding the compilers and nvdisasm, and building with a cache."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from perfmodel._errors import InputError, install_command
from perfmodel._files import decode, read_bytes, read_text, replacing, write_text

KERNELS = Path(__file__).parent / "kernels"
_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@cache
def find_tool(name: str) -> Path:
    """A CUDA program from PATH, or else from the packages of the extra `cuda`."""
    found = shutil.which(name) or _find_packaged(name)
    if not found:
        remedy = "Nsight Compute" if name == "ncu" else f"it with: {install_command('cuda')}"
        raise InputError(f"{name} is not on PATH; install {remedy}")
    return Path(found)


def _find_packaged(name: str) -> str | None:
    try:
        from cuda.pathfinder import find_nvidia_binary_utility

        return find_nvidia_binary_utility(name)
    except (ImportError, LookupError, RuntimeError, ValueError):
        return None


def _run(tool: str, *arguments: str | Path, **options: Any) -> str:
    command = [find_tool(tool), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    if result.returncode:
        raise InputError(f"{tool} failed:\n{(result.stderr or result.stdout).strip()}")
    return result.stdout


@cache
def compiler_version() -> str:
    match = re.search(r"\bV(\d[\d.]*)", _run("nvcc", "--version"))
    return f"nvcc {match[1] if match else 'unknown'}"


def cache_folder() -> Path:
    if "PERFMODEL_CACHE" in os.environ:
        return Path(os.environ["PERFMODEL_CACHE"])
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perfmodel"


def source_files(*sources: Path, includes: Sequence[Path] = ()) -> dict[Path, bytes]:
    """The sources and their headers: those beside them, in `includes` or in `kernels/`.

    Text is given as UTF-8 with plain line ends, so that a digest does not depend on the editor.
    """
    found, seen, pending = {}, set(), list(sources)
    while pending:
        path = Path(os.path.abspath(pending.pop()))
        data = read_bytes(path)
        if (real := path.resolve()) in seen:
            continue
        seen.add(real)
        found[path] = data if (text := decode(data)) is None else text.encode()
        for name in map(os.fsdecode, _INCLUDE.findall(found[path])):
            folders = (path.parent, real.parent, *includes, KERNELS)
            pending += [x / name for x in folders if os.path.isfile(x / name)][:1]
    return found


def source_digest(*sources: Path, includes: Sequence[Path] = ()) -> str:
    return hashlib.sha256(b"".join(source_files(*sources, includes=includes).values())).hexdigest()


def _require_gcc() -> None:
    if not shutil.which("gcc"):
        raise InputError("gcc is not on PATH; nvcc needs it as its host compiler")


def _cached(stem: str, suffix: str, *key: str) -> Path:
    digest = hashlib.sha256("\n".join(key).encode(errors="replace")).hexdigest()
    return cache_folder() / f"{stem}-{digest[:20]}.{suffix}"


def _build(
    sources: Sequence[Path], architecture: str, defines: Mapping[str, object], *options: str
) -> Path:
    flags = ["-std=c++17", "-O3", f"-arch={architecture}", *options]
    flags += [f"-D{name}={value}" for name, value in sorted(defines.items())]
    if "REGISTERS" in defines:
        flags.append(f"-maxrregcount={defines['REGISTERS']}")
    suffix = "cubin" if "-cubin" in options else "so"
    target = _cached(sources[0].stem, suffix, source_digest(*sources), compiler_version(), *flags)
    if not target.exists():
        _require_gcc()
        # The packaged toolkit keeps its libraries in lib/, where its nvcc does not look.
        paths = [f"-I{KERNELS}", f"-L{find_tool('nvcc').resolve().parent.parent / 'lib'}"]
        paths += [part for source in sources[:-1] for part in ("-include", str(source))]
        with replacing(target) as scratch:
            _run("nvcc", *flags, *paths, sources[-1], "-o", scratch)
    return target


def build_cubin(source: Path, architecture: str, defines: Mapping[str, object]) -> Path:
    return _build([source], architecture, defines, "-cubin")


def build_foreign_cubin(
    source: Path, architecture: str, includes: Sequence[Path], before: str, after: str, *flags: str
) -> Path:
    """A user's CUDA file between two pieces of text, or a PTX file, with line numbers.

    nvcc hands its arguments to a shell, so none of them comes from the user: macros go into
    `before`, and folders into the environment.
    """
    text, suffix = read_text(source), "ptx" if source.suffix.lower() == ".ptx" else "cu"
    folders = [folder.absolute() for folder in (source.parent, *includes)]
    if suffix == "cu":
        text = f'{before}\n{_first_line(source)}{text}\n\n#line 1 "the launch"\n{after}\n'
        flags += ("--expt-relaxed-constexpr", "--extended-lambda")
    flags += ("-O3", "-w", "-cubin", "-lineinfo", f"-arch={architecture}")
    headers = source_digest(source, includes=folders)
    target = _cached("kernels", "cubin", text, headers, compiler_version(), *flags)
    if not target.exists():
        _require_gcc()
        with tempfile.TemporaryDirectory() as folder, replacing(target) as scratch:
            searched = _include_path(source, folders, Path(folder))
            paths = os.pathsep.join([*searched, *filter(None, [os.environ.get("CPATH")])])
            unit = f"perfmodel-unit.{suffix}"
            Path(folder, unit).write_text(text, encoding="utf-8", errors="surrogateescape")
            environment = os.environ | {"CPATH": paths}
            try:
                _run("nvcc", *flags, unit, "-o", "unit.cubin", cwd=folder, env=environment)
            except InputError as error:
                raise InputError(str(error).replace(unit, str(source))) from None
            shutil.copyfile(Path(folder, "unit.cubin"), scratch)
    return target


def _first_line(source: Path) -> str:
    """Makes messages and line numbers name this file, wherever its text is compiled."""
    name = str(source.absolute()).replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    return f'#line 1 "{name}"\n'


def _include_path(source: Path, folders: Sequence[Path], scratch: Path) -> list[str]:
    """The folders as CPATH can hold them; before them, copies of headers that gcc cannot read."""

    def copy_of(path: Path) -> Path:
        return Path(scratch, "headers", *Path(os.path.abspath(path)).parts[1:])

    _, *headers = source_files(source, includes=folders).items()
    # gcc takes a byte-order mark and any line ends, but no UTF-16, nor names in Windows-1252.
    if not all(_is_utf8(read_bytes(path)) for path, _ in headers):
        for path, data in headers:
            with replacing(copy_of(path)) as copy:
                copy.write_bytes(os.fsencode(_first_line(path)) + data)
        folders = [*map(copy_of, folders), *folders]
        for folder in folders[: len(folders) // 2]:
            folder.mkdir(parents=True, exist_ok=True)  # for includes such as "../a.h"
    names = list(map(str, folders))
    for index in (i for i, name in enumerate(names) if os.pathsep in name):
        names[index] = str(scratch / f"folder-{index}")
        os.symlink(folders[index], names[index])
    return names


def _is_utf8(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="ignore").encode() == data


@cache
def architectures() -> list[int]:
    """Those that nvcc compiles for, such as 90."""
    return sorted(map(int, re.findall(r"sm_(\d+)", _run("nvcc", "--list-gpu-code"))))


def build_host_library(source: Path) -> Path:
    """One of our C++ files, for this very processor."""
    flags = ["-std=c++17", "-O2", "-ftree-vectorize", "-shared", "-fPIC", "-ffp-contract=off"]
    flags += [
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fpeel-loops",
        "-funswitch-loops",
        "-fvisibility=hidden",
    ]
    if platform.machine() == "x86_64":
        flags += ["-march=native", "-mprefer-vector-width=512"]
    target = _cached(source.stem, "so", source_digest(source), *flags, _processor())
    if not target.exists():
        if not shutil.which("g++"):
            raise InputError("g++ is not on PATH; the simulator is built with it when first used")
        with replacing(target) as scratch:
            _run("g++", *flags, f"-I{KERNELS}", source, "-o", scratch)
    return target


def build_library(
    sources: Sequence[Path], architecture: str, defines: Mapping[str, object]
) -> Path:
    """A shared library of the sources, compiled in order as one translation unit."""
    return _build(sources, architecture, defines, "-shared", "-Xcompiler=-fPIC")


def build_host_loop(source: str, may_compile: bool) -> Path | None:
    """Numeric C as a library for this very processor; None if not cached, nor to be compiled."""
    flags = [
        "-O2",
        "-march=native",
        "-mprefer-vector-width=512",
        "-fopenmp-simd",
        "-shared",
        "-fPIC",
    ]
    flags += ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-Wl,-z,defs"]
    # These passes turn selections into branches, which gcc then fails to vectorise.
    flags += ["-fno-thread-jumps", "-fno-tree-pre", "-fno-tree-sink", "-fopt-info-vec-optimized"]
    target = _cached("loop", "so", source, *flags, _processor())
    if not target.exists():
        if not may_compile:
            return None
        with replacing(target) as scratch:
            command = ["gcc", *flags, "-xc", "-", "-o", str(scratch), "-lmvec", "-lm"]
            result = subprocess.run(command, input=source, capture_output=True, text=True)
            if (
                result.returncode or "vectorized" not in result.stderr
            ):  # scalar C is slower than numpy
                raise InputError("gcc cannot build vectorised loops here")
    return target


@cache
def _processor() -> str:
    """Its instruction sets: machines that share a home folder must not share these builds."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def disassemble(cubin: Path) -> str:
    """The listing, with encodings and source lines."""
    flags = ["--print-instruction-encoding", "--print-line-info-inline"]
    target = _cached("listing", "txt", hashlib.sha256(cubin.read_bytes()).hexdigest(), *flags)
    if not target.exists():
        write_text(target, re.sub(" {3,}", "  ", _run("nvdisasm", *flags, cubin.absolute())))
    return target.read_text(encoding="utf-8")
