"""Any valid name is safe in generated code. What is unsafe is learnt from the real compilers, not from our lists."""

import ast
import re
import subprocess

import pytest

import crossbayes as cb
from crossbayes.backends.stan.toolchain import find_toolchain
from crossbayes.codegen.names import Names
from tests.language.pieces import GROUPS, assemble


def identifier(name):
    return Names([]).claim(name)


def test_ordinary_names_stay_as_they_are():
    names = "alpha mu_t N K R0 X_train Vmax IQ BMI EC50 sigma_A type sum beta_1 modelled lupdf".split()  # noqa: SIM905
    assert [identifier(name) for name in names] == names


def test_a_second_claim_is_safe_too():
    names = Names([])
    found = [names.claim(name) for name in ("lambda", "lambda_", "M_PI", "M_PI", "x_lupdf", "model_model")]
    assert found == ["lambda_", "lambda_2", "M_PI_", "M_PI_2_", "x_lupdf_", "model_model_"]


@pytest.mark.parametrize("discrete", ["marginalise", "enumerate"])
@pytest.mark.parametrize("backend", ["numpyro", "pymc"])
def test_no_variable_can_hide_a_name_that_generated_python_needs(backend, discrete):
    needed = set()
    for group in ("families", "switches", *["structure"] * (discrete == "marginalise")):
        source = cb.emit(assemble(*GROUPS[group])[0], cb.Settings(backend=backend, discrete=discrete)).source
        function = next(node for node in ast.parse(source).body if getattr(node, "name", "") in ("model", "build"))
        names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        bound = {node.arg for each in ast.walk(function) if isinstance(each, ast.Lambda) for node in each.args.args}
        needed |= {node.id for node in names} - {node.id for node in names if isinstance(node.ctx, ast.Store)} - bound
    assert "data" in needed and not {name for name in needed if identifier(name) == name}


def translated(source, folder):
    """The C++ file that stanc makes of a program."""
    (folder / "model.stan").write_text(source)
    subprocess.run([find_toolchain().cmdstan / "bin" / "stanc", folder / "model.stan"], check=True)
    return folder / "model.hpp"


def compiled(path, options):
    """What CmdStan's compiler prints, with CmdStan's flags and these options."""
    toolchain, rule = find_toolchain(), f'probe: ; @$(COMPILE.cpp) {options} -x c++ "{path}"'
    command = ["make", "-f", "makefile", "-f", "-", "probe"]
    return subprocess.check_output(command, input=rule, cwd=toolchain.cmdstan, env=toolchain.environment(), text=True)


@pytest.fixture(scope="module")
def cpp(tmp_path_factory):
    emitted = cb.emit(assemble(*GROUPS["switches"])[0], cb.Settings(backend="stan", discrete="enumerate"))
    return translated(emitted.source, tmp_path_factory.mktemp("cpp"))


@pytest.mark.xdist_group("stan")
def test_no_identifier_is_a_macro(cpp):
    macros = set(re.findall(r"^#define ([A-Za-z]\w*)(?![\w(])", compiled(cpp, "-dM -E"), re.M))
    assert {"EOF", "errno"} <= macros
    assert not macros & {identifier(name) for name in macros}


@pytest.mark.ci
@pytest.mark.xdist_group("stan")
@pytest.mark.parametrize("block", ["parameters", "data"])
def test_stan_compiles_with_every_name_in_its_own_cpp(cpp, block, tmp_path):
    names = set(re.findall(r"\b[A-Za-z]\w*", re.sub(r'"(\\.|[^"\\])*"|//.*', "", cpp.read_text())))
    names |= {"x_lupdf", "x_lupmf", "x_lpdf", "x_rng", "x_lp", "x_jacobian", "EOF", "NAN", "errno", "assert", "major"}
    names |= {"num_params_r", "num_params_i", "log_prob_propto", "log_prob_jacobian", "alignas", "xor", "co_await"}
    declarations = "".join(f"vector[2] {name};\n" for name in sorted(set(map(identifier, names))))
    compiled(translated(f"{block} {{\n{declarations}}}", tmp_path), "-fsyntax-only")
