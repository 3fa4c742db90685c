"""What uses an installed gpumem from outside the checkout: CMake, the shells and man."""

import json
import os
import pty
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from harness import BUILD, ROOT, environment, execute, output_of, wait_until


def tool(name):
    return shutil.which(name) or pytest.skip(
        f"{name} is missing; scripts/setup --tests provides it"
    )


def meson_install(folder):
    """Installed for one prefix and then moved, so nothing may depend on where it lies."""
    staged = folder.parent / "staged"
    output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", staged)
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    [prefix] = [option["value"] for option in options if option["name"] == "prefix"]
    return Path(f"{staged}{prefix}").rename(folder)


def with_command(prefix, **more):
    return {"PATH": f"{prefix}/bin:/usr/bin:/bin", **more}


def manual(prefix, page):
    """man finds it by PATH alone, and groff has no complaint."""
    env = with_command(prefix, MANWIDTH="80", LC_ALL="C.UTF-8")
    result = execute(tool("man"), "--warnings=w", page, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


class Project:
    """A CMake project, which finds gpumem by PATH alone."""

    def __init__(self, prefix, folder):
        self.source, self.build = folder / "my project", folder / "my build"
        self.source.mkdir()
        self.env = with_command(prefix)

    def configure(self, lists, *options):
        (self.source / "CMakeLists.txt").write_text(lists)
        return execute(tool("cmake"), "-S", self.source, "-B", self.build, *options, env=self.env)

    def make(self):
        result = execute(tool("cmake"), "--build", self.build, env=self.env)
        assert result.returncode == 0, result.stdout + result.stderr

    def test(self, *options, **env):
        command = [tool("ctest"), "--output-on-failure", "--no-tests=error", *options]
        return execute(*command, cwd=self.build, env={**self.env, **env})


def manuals_project():
    """The first CMake example of the manual, as it is written."""
    return (ROOT / "docs/cmake.md").read_text().partition("```cmake\n")[2].partition("```")[0]


def _startup(shell, prefix):
    """The options that it starts with, and its first line."""
    return {
        "bash": (["--norc"], ". /usr/share/bash-completion/bash_completion"),
        "zsh": (
            ["-f"],
            f"bindkey -e; fpath+=('{prefix}/share/zsh/site-functions'); "
            "autoload compinit; compinit -D -u",
        ),
        "fish": (["--private"], "set fish_autosuggestion_enabled 0"),
    }[shell]


class Shell:
    """An interactive one on a terminal, which finds the scripts where they are installed."""

    def __init__(self, name, prefix, folder, share=None):
        options, first_line = _startup(name, share or prefix)
        self.answer = folder.parent / "answer"
        home = folder.parent / "home"
        # Or fish would read every manual page of the machine, in the background.
        (home / ".local/share/fish/generated_completions").mkdir(parents=True)
        env = with_command(prefix, HOME=home, TERM="xterm")
        env |= {"XDG_DATA_DIRS": f"{share or prefix}/share:/usr/share"}
        self.keys, terminal = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", tool(name), *options, "-i"],
            **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
            cwd=folder,
            env=environment(env),
        )
        os.close(terminal)
        self.screen = b""
        threading.Thread(target=self._read_screen, daemon=True).start()
        self.run(first_line)

    def _read_screen(self):
        try:
            while text := os.read(self.keys, 4096):
                self.screen += text
        except OSError:
            pass

    def _enter(self, keys):
        self.answer.unlink(missing_ok=True)
        # A shell may write each line by itself, so the file gets its name only once it is whole.
        part = f"'{self.answer}.part'"
        os.write(self.keys, f"{keys} > {part}; mv {part} '{self.answer}'\n".encode())
        wait_until(self.answer.exists)
        return self.answer.read_text().splitlines()

    def run(self, line):
        self._enter(f"{line}; echo")

    def complete(self, typed):
        """The line's words after Tab. Ctrl-A and Ctrl-E make it a command that prints them."""
        return self._enter(f"{typed}\t\x01printf '%s\\n' \x05")

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keys)
