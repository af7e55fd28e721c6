"""What the hello says about the device, the libraries and the variables that steer them."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import torch

from . import emulated

LIBRARIES = {"triton": "triton", "triton_kernels": "triton_kernels", "aiter": "amd-aiter", "vllm": "vllm"}
LIBRARIES |= {"flydsl": "flydsl"}
STEERING = re.compile(r"(VLLM|AITER|HSA|HIP|ROCR|TRITON|GPTOSS|MXFP4)_|(CU_NUM|GPU_ARCHS|CUDA_VISIBLE_DEVICES)$")
SECRET_NAME = re.compile(r"SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|(KEYS?|TOKENS?|_AUTH\w*|_PASS|_PWD)(_|$)")
SECRET_VALUE = re.compile(r"://[^/]*@|://.*\?|\b(hf_|sk-|gh[pousr]_|github_pat_|AKIA|eyJ)[\w-]{12}|Bearer |PRIVATE KEY")


def choose_gpu() -> None:
    """Each copy that `--jobs` starts takes the next GPU. This must precede an adapter's imports, which may use it."""
    if emulated.ARCH:
        emulated.become_gpu()
    elif (job := int(os.environ.get("MOECHECK_JOB") or 0)) and torch.cuda.is_available():
        torch.cuda.set_device(job % torch.cuda.device_count())


def default_device() -> torch.device:
    has_gpu = torch.cuda.is_available() and not emulated.ARCH
    return torch.device("cuda", torch.cuda.current_device()) if has_gpu else torch.device("cpu")


def device_arch(device: torch.device) -> str:
    if device.type != "cuda":
        return emulated.ARCH or "host"
    properties = torch.cuda.get_device_properties(device)
    if torch.version.hip:
        return str(properties.gcnArchName).split(":")[0]
    return f"sm_{properties.major}{properties.minor}"


def steering_variables(variables: Mapping[str, str]) -> dict[str, str]:
    def is_secret(name: str, value: str) -> bool:
        is_token_count = "TOKEN" in name and value.isdigit() and len(value) < 10
        return bool(SECRET_VALUE.search(value) or (SECRET_NAME.search(name.upper()) and not is_token_count))

    return {
        name: value for name, value in sorted(variables.items()) if STEERING.match(name) and not is_secret(name, value)
    }


def _driver_version() -> str:
    for path in ("/sys/module/amdgpu/version", "/sys/module/nvidia/version", "/proc/driver/nvidia/version"):
        with contextlib.suppress(OSError):
            if version := re.search(r"\d+\.\d+(\.\d+)*", Path(path).read_text()):
                return version.group()
    return ""


def _git_commit(folder: Path) -> str:
    """Only of a checkout that tracks the folder: a virtual environment may lie inside someone else's."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=folder, text=True, stderr=subprocess.DEVNULL).strip()

    try:
        git("ls-files", "--error-unmatch", "__init__.py")
        return git("describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    except (OSError, subprocess.CalledProcessError):
        return ""


def _libraries() -> dict[str, str]:
    facts = {}
    for name, distribution in LIBRARIES.items():
        if (module := sys.modules.get(name)) is None:
            continue
        folder = Path(next(iter(module.__path__)))
        facts[name] = str(vars(module).get("__version__", ""))
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            facts[name] = facts[name] or importlib.metadata.version(distribution)
        facts[f"{name}_path"], facts[f"{name}_commit"] = str(folder), _git_commit(folder)
    return facts


def describe(device: torch.device) -> dict[str, str]:
    """The hello's `arch`, `device` and `env.*`. It covers the libraries that have been imported by now."""
    facts = {"python": platform.python_version(), "torch": str(torch.__version__), **_libraries()}
    name = platform.machine()
    if device.type == "cuda":
        properties = torch.cuda.get_device_properties(device)
        name = properties.name
        facts |= {"compute_units": str(properties.multi_processor_count), "driver": _driver_version()}
        facts |= {"rocm": torch.version.hip or "", "cuda": torch.version.cuda or ""}
    facts = {key: value for key, value in facts.items() if value} | steering_variables(os.environ)
    return {"arch": device_arch(device), "device": name} | {f"env.{key}": value for key, value in facts.items()}
