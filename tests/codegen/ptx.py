import subprocess


def ptx_of(source):
    """By clang, which checks inline PTX's operands. It is not NVIDIA's own front end."""
    command = "clang-15 -x cl -cl-std=CL1.2 -O3 -target nvptx64--nvidiacl -march=sm_80 -S - -o -"
    return subprocess.check_output(command.split(), input=source, text=True)
