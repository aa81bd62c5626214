"""Programs as their authors wrote them, behind one interface: Stan files, PyMC and NumPyro models, and specs."""

from crossbayes.programs.inputs import Inputs
from crossbayes.programs.loading import Reference, load_program
from crossbayes.programs.program import Samples, UserProgram

__all__ = ["Inputs", "Reference", "Samples", "UserProgram", "load_program"]
