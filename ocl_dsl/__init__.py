from ocl_dsl.errors import CompilationError, OclDslError, OutOfResources
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.runtime.device import devices
from ocl_dsl.runtime.launcher import kernel
