"""The builds that a JavaScript suite depends on: the workspace's own, and those of the packages that it imports."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path

import msgspec

from shunt.verify.assessment import NoVerdict
from shunt.verify.runners.base import Build, Invocation, Run, SnapshotFiles
from shunt.verify.runners.package_script import Step, in_shell, is_build, steps_of
from shunt.verify.runners.results import decoded, text_of

_BUILD_SCRIPTS = ("build", "compile", "prepare", "prepack")
_CODE = re.compile(r"\.(?:[cm]?[jt]sx?|vue|svelte)$")
_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']""")
_USUAL_OUTPUT = ("dist", "lib", "build", "out", "esm", "cjs")
_STARTED = re.compile(rf"""["'`/ ]({"|".join(_USUAL_OUTPUT)})(?:/|["'], *["'])[\w/.-]+\.[cm]?js\b""")
"""The path of a built program that a test starts, whole or in the parts of a `path.join`."""
_RUNS_TESTS = re.compile(r"(?:^|:)test(?:$|:)|^(?:t|jest|vitest|mocha|--test)$")
_CONFIG = re.compile(r"(?:vite|vitest|jest)\.\w+\.\w+")
_READS_SOURCES = re.compile(r"\balias\b|moduleNameMapper|tsconfig-?paths|\bconditions\b", re.IGNORECASE)
_STYLE = re.compile(r"lint|prettier|^(?:fmt|format)\b")
_USED_BY_TESTS = re.compile(r"(?:^|/)(?:_*(?:tests?|specs?)_*|bin)/|(?:^|[/._-])(?:test|spec)s?\.")
_COMPILED_TEST = re.compile(r"(?:^|/)_*tests?_*/|\.(?:test|spec)\.")


class _Package(msgspec.Struct, rename="camel"):
    name: str = ""
    scripts: dict[str, object] = {}
    workspaces: object = None
    main: object = None
    module: object = None
    exports: object = None
    dependencies: dict[str, object] = {}
    dev_dependencies: dict[str, object] = {}
    peer_dependencies: dict[str, object] = {}

    def steps(self, name: str) -> list[Step]:
        return steps_of({key: text for key, text in self.scripts.items() if isinstance(text, str)}, name)

    def build_steps(self) -> list[Step]:
        name = next((name for name in _BUILD_SCRIPTS if name in self.scripts), "")
        return list(filter(is_build, self.whole(name))) if name else []

    def whole(self, name: str) -> list[Step]:
        return [*self.steps(name), *self.steps(f"post{name}")]

    def builds_before_its_tests(self) -> bool:
        """A `pretest` may only tidy up. With no build script to compare, it is taken for the build."""
        before, build = self.preparation(), self.build_steps()
        return bool(before) and all(step in before for step in build)

    def preparation(self) -> list[Step]:
        """What `npm test` does before it starts the first test."""
        steps = self.steps("test") or self.steps("pretest")
        end = next((at for at, step in enumerate(steps) if any(map(_RUNS_TESTS.search, step))), None)
        steps = self.steps("pretest") if end is None else steps[:end]
        return [step for step in steps if is_build(step) and not any(map(_STYLE.search, step))]


class PackageBuilds:
    """Folders are paths from the repository's root that end in a slash."""

    def __init__(self, run: Run, root: Path, snapshot: SnapshotFiles, shell: Invocation) -> None:
        """`shell` runs its last argument as a package's script would run."""
        self._run, self._root, self._shell, self._files = run, root, shell, snapshot()
        self._own = "".join(f"{part}/" for part in run.folder.relative_to(root).parts)
        manifests = (path for path in self._files if posixpath.basename(path) == "package.json")
        self._packages = {
            path.removesuffix("package.json"): decoded(self._text(path), _Package) or _Package() for path in manifests
        }
        self._named = {package.name: folder for folder, package in self._packages.items() if package.name}
        self._tracked = {path[: slash.start()] for path in self._files for slash in re.finditer("/|$", path)}
        self._outputs = {folder: self._entry_points(folder, package) for folder, package in self._packages.items()}
        self._reached_from = cache(self._reach)
        self._in_place = set(self._compiled_in_place())

    def builds(self) -> Iterator[Build]:
        """Each is run before the next is chosen, so what one has made is not made again."""
        if self._own not in self._packages:
            return
        needed = self._needed()
        stale = {folder: [path for path in paths if self._exists(path)] for folder, paths in self._outputs.items()}
        top = self._workspace()
        if top is not None and top != self._own and (steps := self._packages[top].preparation()):
            buildable = (folder for folder in stale if folder in needed or self._packages[folder].build_steps())
            yield self._build(top, steps, [path for folder in buildable for path in stale[folder]])
            needed = [folder for folder in needed if not any(map(self._exists, self._outputs[folder]))]
        elif self._packages[self._own].builds_before_its_tests():
            needed = [folder for folder in needed if not folder.startswith(self._own)]
        if self._reads_sources():
            needed = [folder for folder in needed if stale[folder]]
        unscripted = [folder for folder in needed if not self._packages[folder].build_steps() and stale[folder]]
        if unscripted and top is not None and (steps := self._packages[top].build_steps()):
            yield self._build(top, steps, [path for folder in needed for path in stale[folder]])
            needed = [folder for folder in needed if not any(map(self._exists, self._outputs[folder]))]
        for folder in needed:
            if steps := self._packages[folder].build_steps():
                yield self._build(folder, steps, stale[folder])
            elif stale[folder]:
                raise NoVerdict(
                    "environment",
                    f"The tests use {stale[folder][0]}, which may have been built from other code. "
                    f"Add a build script to {folder}package.json, or set router.capture.command.",
                )

    def _build(self, folder: str, steps: list[Step], stale: Collection[str]) -> Build:
        # With its record of the last build left behind, tsc would not write the output again.
        packages = (each for each in self._in_place if not self._outputs[each].isdisjoint(stale))
        beside = {self._run.seen(self._root / path) for path in (*map(posixpath.dirname, stale), *packages)}
        records = (path for place in beside for path in place.glob("*.tsbuildinfo"))
        outputs = [self._root / path for path in sorted(stale)]
        outputs += sorted(self._root / path.relative_to(self._run.seen(self._root)) for path in records)
        # Started by name, a script gets its variables, and pnpm does not start it a second time from within itself.
        names = (name for name in (*_BUILD_SCRIPTS, "pretest") if self._packages[folder].whole(name) == steps)
        if name := next(names, None):
            steps = [[self._shell.argv[0], "run", name]]
        # For a tool that is not installed, npx would go on asking the registry for over a minute.
        shell = Invocation(self._shell.argv, self._shell.env | {"npm_config_offline": "true"})
        invocation = in_shell(shell, " && ".join(map(" ".join, steps)))
        # A package is not built from those that use it, so their edits need not build it again.
        users = tuple(
            other
            for other in self._packages
            if not (folder.startswith(other) or other.startswith(folder))
            and folder in self._reached_from(other)
            and other not in self._reached_from(folder)
        )
        inputs = frozenset(path for path in self._files if not path.startswith(users))
        return Build(self._root / folder, invocation, tuple(outputs), inputs, min(stale, default=""))

    def _workspace(self) -> str | None:
        above = sorted((folder for folder in self._packages if self._own.startswith(folder)), reverse=True)
        roots = (f for f in above if self._packages[f].workspaces or f"{f}pnpm-workspace.yaml" in self._files)
        return next(roots, None)

    def _needed(self) -> list[str]:
        """The packages whose output the tests can import, each after those that it depends on."""
        order: dict[str, None] = {}
        seen = set()

        def visit(folder: str) -> None:
            if folder not in seen:
                seen.add(folder)
                for used in self._dependencies(folder):
                    visit(used)
                order[folder] = None

        # A package's examples and benchmarks import its output too.
        files = [path for path in self._files if path.startswith(self._own) and _CODE.search(path)]
        imports = ((file.removeprefix(self._own), used) for file in files for used in self._imported_by(file))
        imported = sorted({used for file, used in imports if used != self._own or _USED_BY_TESTS.search(file)})
        in_place = sorted(folder for folder in self._in_place if folder.startswith(self._own))
        for folder in (*self._dependencies(self._own), *imported, *self._compiled_tests(), *in_place):
            visit(folder)
        return [folder for folder in order if not all(map(self._only_links_to_sources, self._outputs[folder]))]

    def _only_links_to_sources(self, output: str) -> bool:
        root = self._run.seen(self._root)
        scripts = [path for path in (root / output).rglob("*") if path.suffix in (".js", ".cjs", ".mjs")]
        if not (scripts and all(map(Path.is_symlink, scripts))):
            return False
        targets = (self._root / link.parent.relative_to(root) / link.readlink() for link in scripts)
        return all(os.path.relpath(target, self._root) in self._files for target in targets)

    def _compiled_tests(self) -> Iterator[str]:
        """Its own folder, if the tests themselves run from its output. That output is noted too."""
        own, package = self._own, self._packages[self._own]
        words = (word.strip("\"'").rpartition("=")[2] for step in package.steps("test") for word in step)
        named = {word.removeprefix("./").partition("/")[0] for word in words}
        for name in {*_USUAL_OUTPUT, *(path.removeprefix(own) for path in self._outputs[own])}:
            output = self._run.seen(self._root / own / name)
            holds_tests = (_COMPILED_TEST.search(path.relative_to(output).as_posix()) for path in output.rglob("*.*js"))
            if own + name not in self._tracked and (name in named or any(holds_tests)):
                self._outputs[own].add(own + name)
                yield own

    def _compiled_in_place(self) -> Iterator[str]:
        """The packages with an ignored `a.js` beside `a.ts`, which an import finds first. That output is noted too."""
        for stem in (path.rpartition(".")[0] for path in self._files if path.endswith((".ts", ".tsx"))):
            if f"{stem}.js" not in self._files and self._run.seen(self._root / f"{stem}.js").is_file():
                folder = max(filter(stem.startswith, self._packages), key=len, default=None)
                if folder is not None:
                    self._outputs[folder] |= {f"{stem}.js", f"{stem}.js.map", f"{stem}.d.ts"} - self._tracked
                    yield folder

    def _reach(self, folder: str) -> set[str]:
        reached, fresh = {folder}, {folder}
        while fresh := {used for each in fresh for used in self._dependencies(each)} - reached:
            reached |= fresh
        return reached

    def _dependencies(self, folder: str) -> list[str]:
        package = self._packages[folder]
        names = (*package.dependencies, *package.dev_dependencies, *package.peer_dependencies)
        return [self._named[name] for name in names if name in self._named]

    def _imported_by(self, file: str) -> Iterator[str]:
        """Also notes output that is imported or started by its path."""
        text = self._text(file)
        for name in set(_STARTED.findall(text)) if _USED_BY_TESTS.search(file.removeprefix(self._own)) else ():
            output = self._own + name
            if output not in self._tracked and self._exists(output) and self._packages[self._own].build_steps():
                self._outputs[self._own].add(output)
                yield self._own
        for target in _IMPORT.findall(text):
            if not target.startswith("."):
                name = "/".join(target.split("/")[: 2 if target.startswith("@") else 1])
                yield from [self._named[name]] if name in self._named else []
                continue
            path = posixpath.normpath(posixpath.join(posixpath.dirname(file), target))
            if (folder := f"{path}/".removeprefix("./")) in self._packages:
                yield folder
            elif output := self._untracked_part(path):
                folder = output.removesuffix(name := posixpath.basename(output))
                if name in _USUAL_OUTPUT and folder in self._packages and f"{output}.js" not in self._files:
                    self._outputs[folder].add(output)
                    yield folder
                elif output in self._outputs.get(folder, ()):
                    yield folder

    def _entry_points(self, folder: str, package: _Package) -> set[str]:
        """The files and folders that its manifest points into and the snapshot lacks."""
        targets = _strings([package.main, package.module, package.exports])
        paths = (posixpath.normpath(folder + target.partition("*")[0]) for target in targets)
        parts = {part for path in paths if path.startswith(folder) and (part := self._untracked_part(path))}
        return {part for part in parts if f"{part}.js" not in self._files and not part.endswith("node_modules")}

    def _untracked_part(self, path: str) -> str | None:
        if path == "." or path.startswith(("..", "/")):
            return None
        parts = (path[: slash.start()] for slash in re.finditer("/|$", path))
        part = next((part for part in parts if part not in self._tracked), None)
        is_an_addon = part and self._own + "binding.gyp" in self._files and part == self._own + "build"
        return None if is_an_addon else part  # That has a build of its own.

    def _reads_sources(self) -> bool:
        """Whether the runner is told to find packages by their sources. Then nobody may ever have built them."""
        configs = (path for path in self._run.files.glob("*.*.*") if _CONFIG.fullmatch(path.name))
        return any(_READS_SOURCES.search(text_of(path)) for path in (*configs, self._run.files / "package.json"))

    def _exists(self, path: str) -> bool:
        seen = self._run.seen(self._root / path)
        return seen.is_file() or any(seen.glob("*"))

    def _text(self, path: str) -> str:
        return text_of(self._run.seen(self._root / path))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(inner)
