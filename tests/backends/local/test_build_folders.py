"""What `install` built follows each attempt's private copy, on the backends where that has a path of its own."""

from support import needs
from support.runs import write_matrix


def test_no_cell_reaches_the_shared_build_through_its_absolute_paths(project):
    for program in ("cmake", "make", "cc"):
        needs.program(program)
    project.write("empty", "")
    project.write("claim.c", '#include <sys/stat.h>\nint main(void) { return mkdir(BUILD "/by-program", 0700); }\n')
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.16)
        project(claim C)
        add_executable(claim claim.c)
        target_compile_definitions(claim PRIVATE BUILD="${CMAKE_BINARY_DIR}")
        enable_testing()
        add_test(NAME program COMMAND claim)
        add_test(NAME script COMMAND mkdir by-script WORKING_DIRECTORY "${CMAKE_BINARY_DIR}")
        """,
    )
    commands = ["cd build && ctest --output-on-failure && ls -d by-program by-script", "python -m zipfile -t kept.zip"]
    store_path = "import os, zipfile; zipfile.ZipFile('kept.zip', 'w').writestr('where', os.getcwd())"
    write_matrix(
        project,
        {"a": {"run": commands}, "b": {"run": commands}},
        install=["cmake -B build && cmake --build build", f'python -c "{store_path}"'],
    )
    cells = project.run("-j", "1")
    assert [cell["status"] for cell in cells.values()] == ["passed", "passed"]
    assert not any("corrupted" in project.log(cell) for cell in cells.values())
