"""Commits of real repositories, judged by `shunt verify` and by the projects' own commands.

    python -m benchmarks.repositories FOLDER [NAME...] [--case TEXT] [--cost] [--truth-only] [--json FILE]

FOLDER holds git checkouts that are already set up. Beside each checkout NAME lies NAME.toml:

    source = "owner/name"
    about = "Python, tox"
    build = "make"                       # optional: what a contributor runs before the tests
    test = "pytest -v"                   # through the shell, in the checkout
    passed = '^(\\S+::.+) PASSED'         # these two find tests in its output; the groups make up the name
    failed = '^(\\S+::.+) (?:FAILED|ERROR)'
    test_code = '^tests/'                # the paths that are test code
    inline_tests = "#[cfg(test)]"        # optional: in other files, test code begins at this text
    checks = ["mypy"]                    # optional: Shunt's findings under these names are not compared as tests
    slow = true                          # optional: time the verdict on a break, once warm
    env = {PATH = "/usr/bin:/bin"}       # the whole environment, apart from HOME

    merged = ["1a2b3c4"]                 # the commit, uncommitted on its first parent
    unfixed = ["1a2b3c4"]                # only its test code, on its first parent
    reverted = ["1a2b3c4", "5d6e@HEAD"]  # its source undone and its tests kept, on itself or on a later commit

Without `passed` and `failed` the exit code makes the suite one test, and the tests that Shunt names are not compared.

The verdict that is due follows from running `build` and `test` on the old tree, on the new one and, where test code
changed, on the two mixtures of them. Those runs are kept in FOLDER/.state/NAME, with the home folder that every command
gets. Before Shunt is asked, the old tree is built and the change is applied with no rebuild, as an agent leaves it.
Shunt has no settings and, unless a figure says cached or warm, an empty data folder. Nothing can reach the network.
Each cost is compared with a plain run that is made just before it: `build` and `test` on the changed tree, after
an uncounted run on the old one has warmed the caches. If the suite is slow or the change cuts its run short, the old
tree is timed. A plain run has no type checker, coverage or confirmation. Changed Go files get a comment that is new
each time, so that neither side finds them in the compiler's cache.

A slow suite is only asked about warm: Shunt has first judged a harmless edit to the same commit. The time to report a
break is that of the whole `shunt verify`, over the plain run's. As Shunt stops at the first break that it confirms, it
need not name every test that broke there, but it must name one, and no other test.

A checkout is locked while it is in use. **Uncommitted work in it is lost**, apart from ignored files.
"""
