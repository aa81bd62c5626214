"""The project's checks. Arguments after `--` go to the session's own command."""

from pathlib import Path

import nox

nox.options.sessions = ["tests", "lint", "types", "agreement"]
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"

SAMPLERS = ("numpyro", "stan", "pymc")


def install(session, *requirements):
    """Install at the tested versions. The project goes in as a wheel, which is what users get."""
    refresh = ["--reinstall-package", "crossbayes"] if session.venv_backend == "uv" else []
    session.install("--constraint", "constraints.txt", *refresh, *requirements)


@nox.session
def tests(session):
    """The tests, on the real backends."""
    install(session, ".[test]")
    session.run("pytest", "--numprocesses", "auto", "--dist", "loadgroup", *session.posargs)


@nox.session
def ci(session):
    """The tests that compile too many programs for `tests`."""
    install(session, ".[test]")
    session.run("pytest", "-m", "ci", "--numprocesses", "auto", "--dist", "loadgroup", *session.posargs)


@nox.session(name="install", python=["3.11", "3.12", "3.13"], venv_backend="venv", reuse_venv=False)
@nox.parametrize("versions", ["pip", "lowest"], ids=["pip", "lowest"])
def install_as_a_user(session, versions):
    """Install with no constraints, as pip chooses or at the lowest allowed versions, and run every backend and mode."""
    folder = Path(session.create_tmp()).resolve()
    session.install("uv")
    session.run("uv", "build", "--quiet", "--out-dir", folder / "dist")
    wheel = max(folder.glob("dist/*.whl"), key=lambda path: path.stat().st_mtime)
    if versions == "lowest":
        lowest = ["--resolution=lowest-direct", "--only-binary=:all:", "--requirements=pyproject.toml"]
        session.run("uv", "pip", "install", *lowest, *(f"--extra={name}" for name in (*SAMPLERS, "dask")))
    session.install(f"{wheel}[all]")
    example = Path("examples/change_point").resolve()
    model = ["--model", f"{example}/model.py:spec", "--data", example / "data.json"]
    with session.chdir(folder):
        session.run("crossbayes", "sweep", "--out", "fits.xlsx")
        session.run("crossbayes", "fit", *model, "--out", "fit.nc")
        for backend in SAMPLERS:  # named, so that one that does not load is an error
            session.run("crossbayes", "agree", *model, "--backend", backend, "--report", f"{backend}.html")


@nox.session
def slow(session):
    """The long statistical studies."""
    install(session, ".[test]")
    session.run("pytest", "-m", "slow", *session.posargs)


@nox.session
def agreement(session):
    """Whether the three samplers, in both modes, agree with the exact answers. Add `-- --full` for all 1,750 fits."""
    install(session, ".[all]")
    Path("reports").mkdir(exist_ok=True)
    session.run("crossbayes", "agree", "--report", "reports/agreement.html", *session.posargs)


@nox.session
def corpus(session):
    """The three samplers on 33 posteriors of posteriordb. Name a copy of it with `-- --corpus FOLDER`."""
    install(session, ".[all]")
    Path("reports").mkdir(exist_ok=True)
    command = ["crossbayes", "agree", "--corpus", "../shared/posteriordb", "--out", "reports/corpus.csv"]
    session.run(*command, *session.posargs, success_codes=[0, 3])  # some are inconclusive: see docs/corpus.md


@nox.session
def bench(session):
    """The benchmarks. Add `-- --full` for all 1,750 fits."""
    install(session, ".[test]")
    session.run("pytest", "--benchmark", "-rx", *session.posargs)


@nox.session
def lint(session):
    """ruff on all the code, and the layers of the installed package, where `models` and `backends` have their names."""
    install(session, "--no-deps", ".")
    session.install("--constraint", "constraints.txt", "import-linter", "ruff")
    session.run("lint-imports", "--no-cache")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session):
    """mypy on the installed package, where `models` and `backends` have their real names."""
    install(session, ".", "mypy")
    session.run("mypy", "--package", "crossbayes")
