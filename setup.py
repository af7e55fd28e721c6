"""Puts the moecheck program into the wheel, where this machine can build it. pyproject.toml has the rest."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build import build

# GPU builds and the emulator would tie the wheel to libraries that it cannot carry.
OPTIONS = ["-DMOECHECK_STATIC=ON", "-DMOECHECK_HIP=OFF", "-DMOECHECK_CUDA=OFF", "-DMOECHECK_EMULATOR=OFF"]
LAUNCHER = "#!python\nfrom moecheck.program import main\n\nmain()\n"


def build_program(folder: Path, native: Path) -> None:
    options = [*shlex.split(os.environ.get("MOECHECK_CMAKE", "")), *OPTIONS]
    subprocess.run(["cmake", "-S", ".", "-B", folder, *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(os.cpu_count())], check=True)
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run(["cmake", "--install", folder, "--strip", "--prefix", prefix], check=True)
        for part in ("bin", "share/moecheck"):
            shutil.copytree(Path(prefix, part), native / part)


class BuildWithProgram(build):
    def run(self) -> None:
        # The folder lies beside build/, so that ccache finds the objects that were compiled there.
        native, folder = Path(self.build_lib, "moecheck/native"), Path("build-wheel")
        shutil.rmtree(self.build_lib, ignore_errors=True)
        try:
            build_program(folder, native)
        except (OSError, subprocess.CalledProcessError) as error:
            if os.environ.get("MOECHECK_NEEDS_PROGRAM"):
                raise
            print(f"Installing the Python packages without the moecheck program: {error}", file=sys.stderr)
        else:
            # Not an entry point, which would hide a moecheck on PATH even where this has none.
            (folder / "launcher").mkdir(exist_ok=True)
            (folder / "launcher/moecheck").write_text(LAUNCHER)
            self.distribution.scripts = [str(folder / "launcher/moecheck")]
            wheel = self.distribution.get_command_obj("bdist_wheel")
            wheel.plat_name, wheel.plat_name_supplied = f"linux_{os.uname().machine}", True
        super().run()


setup(cmdclass={"build": BuildWithProgram}, options={"build": {"build_base": "build/wheel"}})
