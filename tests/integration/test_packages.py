"""compile --package. Where an ecosystem's tree cannot be had, a few lines stand in for it."""

import json
import tarfile
from xml.etree import ElementTree

import numpy as np
import pytest
from bare import HARNESS, TOOLCHAINS
from projects import CMAKE, NINJA, WARNINGS, needs_gcc, shell
from support import BUILD, CLANG, ROOT, etch, model_from, needs, needs_cortex_m, noise, saved

CHECKERS = BUILD / "checkers/bin"
needs_checkers = pytest.mark.skipif(not CHECKERS.exists(), reason="./dev test installs them")
DIGITS = ROOT / "examples/quantised/digits_int8.onnx"
M4 = TOOLCHAINS["cortex-m4"]
# With a state and a run-time size, so that the examples have every kind of argument.
MODEL = model_from(
    "g (float[n, 4] x, float[4] h) => (float[n, 4] y, float[4] next)"
    "{ y = Mul(x, h) next = Add(h, w) }",
    w=noise(4),
)


def package(kind, folder, *options, status=0):
    words = ["--name=net", "--target=cortex-m4", "--max=n=3", "--state=h=next", "--package", kind]
    done = etch(
        "compile", saved(MODEL, folder), "-o", folder / "net", *words, *options, status=status
    )
    return done.stderr if status else folder / "net"


def emulate(program):
    shell(*M4["emulator"]["command"], program, cwd=program.parent)
    return (program.parent / "response.bin").read_bytes()


@needs_cortex_m
@pytest.mark.parametrize("abi", ["hard", "soft"])
def test_a_debug_build_in_c_gets_the_librarys_speed(tmp_path, abi):
    options = [DIGITS, "--target", "cortex-m4", "--float-abi", abi]
    etch("compile", *options, "-o", tmp_path, "--name", "digits", "--package", "library")
    assert not list(tmp_path.rglob("*.?pp"))
    assert f"Float ABI: {abi}" in (tmp_path / "libdigits.txt").read_text()
    image = np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8)
    np.save(tmp_path / "image.npy", image)
    (tmp_path / "main.c").write_text(
        f"""#include "digits.h"
        uint64_t now(void) __asm__("_ZN8platform3nowEv");
        bool put(const void*, size_t) __asm__("_ZN8platform5writeEPKvj");
        int start(void) __asm__("_Z12harness_mainv");
        static unsigned char arena[DIGITS_ARENA_BYTES] DIGITS_ARENA_ATTRIBUTES;
        static int8_t image[] = {{{", ".join(map(str, image.flat))}}}, scores[10];
        int start(void) {{
          uint64_t count = now();
          const int code = digits_run(arena, image, scores).code;
          count = now() - count;
          return code || !put(&count, sizeof count) || !put(scores, sizeof scores);
        }}"""
    )
    flags = [flag.replace("=hard", f"={abi}") for flag in M4["compilers"][0]["compile"]]
    shell(
        "arm-none-eabi-g++", *flags, "-fno-exceptions", "-c", HARNESS / "cortex_m.cpp", cwd=tmp_path
    )
    debug = ["arm-none-eabi-gcc", *flags, "-O0", "-std=c99", *WARNINGS, "-I."]
    shell(*debug, "-c", "digits_example.c", cwd=tmp_path)
    link = [f"-L{HARNESS}", *M4["compilers"][0]["link"]]
    shell(*debug, "main.c", "cortex_m.o", "-L.", "-ldigits", "-lm", *link, cwd=tmp_path)

    response = emulate(tmp_path / "a.out")
    report = json.loads(etch("bench", *options, tmp_path / "image.npy", "--json").stdout)
    print(int.from_bytes(response[:8], "little"), "instructions; bench has", report["instructions"])
    assert int.from_bytes(response[:8], "little") == pytest.approx(report["instructions"], rel=0.01)
    etch("run", DIGITS, tmp_path / "image.npy", "-o", tmp_path, "--target=portable", "--flag=-O0")
    assert response[8:] == np.load(tmp_path / "output_0.npy").tobytes()


@needs_cortex_m
@pytest.mark.parametrize("compiler", ["arm-none-eabi-g++", pytest.param("clang++-19", marks=CLANG)])
def test_a_library_links_with_any_size_of_wchar_t_and_enums(tmp_path, compiler):
    folder = package("library", tmp_path, "--probe", "--compiler", compiler)
    assert " T net_probe\n" in shell("arm-none-eabi-nm", folder / "libnet.a")
    core = M4["compilers"][0]["compile"]
    for sizes in (["-fshort-wchar", "-fshort-enums"], ["-fno-short-wchar", "-fno-short-enums"]):
        link = ["-r", "-nostdlib", "-Wl,--fatal-warnings,-z,noexecstack", "libnet.a"]
        shell("arm-none-eabi-gcc", *core, *sizes, "-I.", "net_example.c", *link, cwd=folder)


@needs_cortex_m
@needs("arduino-builder", "arduino-builder")
def test_arduinos_builder_finds_and_builds_the_library(tmp_path):
    (tmp_path / "libraries").mkdir()
    library = package("arduino", tmp_path / "libraries", "--yield", "--probe")
    board = tmp_path / "hardware/test/arm"
    (core := board / "cores/qemu").mkdir(parents=True)
    (core / "Arduino.h").write_text(
        """#pragma once
        extern "C" void yield();
        namespace platform { bool write(const void*, unsigned); }
        static struct {
          void begin(long) {}
          void print(const char* text) { platform::write(text, __builtin_strlen(text)); }
          void println(char digit) { digit += '0'; platform::write(&digit, 1); }
        } Serial;"""
    )
    (core / "main.cpp").write_text(
        '#include "cortex_m.cpp"\nvoid setup();\nint harness_main() { setup(); return 0; }'
    )
    (board / "boards.txt").write_text("m4.name=M4\nm4.build.core=qemu\nm4.build.board=M4\n")
    tools = M4["compilers"][0]
    cxx = " ".join(["/usr/bin/arm-none-eabi-g++", *tools["compile"], "-Os -fno-exceptions"])
    one = f'{cxx} "-I{HARNESS}" {{includes}} "{{source_file}}"'
    (board / "platform.txt").write_text(
        f"""name=Test
        version=1.0.0
        recipe.cpp.o.pattern={one} -c -o "{{object_file}}"
        recipe.c.o.pattern={one.replace("g++", "gcc")} -std=gnu11 -c -o "{{object_file}}"
        recipe.preproc.macros={one} -w -E -CC -o "{{preprocessed_file_path}}"
        recipe.ar.pattern=/usr/bin/arm-none-eabi-ar rcs "{{archive_file_path}}" "{{object_file}}"
        recipe.c.combine.pattern={cxx} {{object_files}} "{{archive_file_path}}" "-L{HARNESS}" \
{" ".join(tools["link"])} -o "{{build.path}}/sketch.elf"
        """
    )
    (tmp_path / "build").mkdir()
    output = shell(
        "arduino-builder", "-hardware", "/usr/share/arduino-builder", "-hardware", "hardware",
        "-tools", "/usr/bin", "-libraries", "libraries", "-fqbn", "test:arm:m4",
        "-build-path", tmp_path / "build", library / "examples/RunOnce/RunOnce.ino", cwd=tmp_path,
    )  # fmt: skip
    assert "warning" not in output.lower()
    assert emulate(tmp_path / "build/sketch.elf") == b"net: code 0"


def build_example(project, folder):
    """In a configuration that the model has to override."""
    flags = ["-DCMAKE_CXX_STANDARD=11", f"-DCMAKE_C_FLAGS={' '.join(WARNINGS)}"]
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.21)\nproject(stand_in C CXX)\n{project}"
    )
    shell(CMAKE, "-S", folder, "-B", folder / "build", *NINJA, *flags)
    shell(CMAKE, "--build", folder / "build")
    assert shell(folder / "build/app") == "net: code 0 \n"


@needs_gcc
@needs_checkers
def test_a_zephyr_module(tmp_path):
    module = package("zephyr", tmp_path, "--probe")
    (tmp_path / "Kconfig").write_text(
        "config CPP\n\tbool\nconfig REQUIRES_FULL_LIBCPP\n\tbool\n"
        'config CPU_HAS_FPU\n\tdef_bool y\nconfig FPU\n\tbool "FPU"\n\tdepends on CPU_HAS_FPU\n'
        'config FPU_SHARING\n\tbool "sharing"\n\tdepends on FPU\n'
        'config MAIN_STACK_SIZE\n\tint "size"\nsource "$(MODULE_KCONFIG)"\n'
    )
    script = """if True:
        import kconfiglib, os, pathlib, ruamel.yaml
        read = lambda name: ruamel.yaml.YAML().load(pathlib.Path("net", name))
        manifest = read("zephyr/module.yml")
        os.environ["MODULE_KCONFIG"] = "net/" + manifest["build"]["kconfig"]
        assert read(manifest["samples"][0] + "/run_once/sample.yaml")["tests"]
        settings = kconfiglib.Kconfig()
        settings.warn_assign_undef = True
        settings.load_config("net/samples/run_once/prj.conf")
        print(*(each.name for each in settings.unique_defined_syms if each.str_value == "y"))"""
    chosen = shell(CHECKERS / "python", "-c", script, cwd=tmp_path)
    assert chosen == "CPP REQUIRES_FULL_LIBCPP CPU_HAS_FPU FPU FPU_SHARING ETCH_MODEL_NET\n"
    build_example(
        f"""add_executable(app {module}/samples/run_once/src/main.c)
        macro(zephyr_library_named name)
          add_library(${{name}})
          set(library ${{name}})
          target_link_libraries(app ${{name}})
        endmacro()
        macro(zephyr_library_sources)
          target_sources(${{library}} PRIVATE ${{ARGN}})
        endmacro()
        macro(zephyr_include_directories folder)
          include_directories(${{folder}})
          target_include_directories(app PRIVATE ${{folder}})
        endmacro()
        set(CONFIG_ETCH_MODEL_NET y)
        add_subdirectory(net)""",
        tmp_path,
    )


@needs_gcc
@needs_checkers
def test_an_esp_idf_component(tmp_path):
    component = package("esp-idf", tmp_path, "--probe")
    pack = ["component", "pack", "--name", "net", "--dest-dir", tmp_path / "dist"]
    shell("env", f"HOME={tmp_path}", CHECKERS / "compote", *pack, cwd=component)
    with tarfile.open(tmp_path / "dist/net_1.0.0.tgz") as archive:
        assert "./src/net.h" in archive.getnames()
    (tmp_path / "start.c").write_text("void app_main(void);\nint main(void) { app_main(); }\n")
    build_example(
        """function(idf_component_register)
          cmake_parse_arguments(given "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
          get_filename_component(name "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
          add_library(${name} ${given_SRCS})
          target_include_directories(${name} PUBLIC ${given_INCLUDE_DIRS})
        endfunction()
        add_subdirectory(net)
        add_subdirectory(net/examples/run_once/main example)
        target_link_libraries(main net)
        add_executable(app start.c)
        target_link_libraries(app main)""",
        tmp_path,
    )


@needs_gcc
def test_a_cmsis_pack_lists_what_a_build_needs(tmp_path):
    pack = package("cmsis", tmp_path, "--probe")
    root = ElementTree.parse(pack / "etch.net.pdsc").getroot()
    assert (root.findtext("vendor"), root.findtext("name")) == ("etch", "net")
    files = [(each.get("category"), each.get("name")) for each in root.iter("file")]
    assert all((pack / name).exists() for _, name in files)
    words = [f"-I{name}" for category, name in files if category == "include"]
    words += [name for category, name in files if category.startswith("source")]
    shell("gcc", *WARNINGS, *words, "-lm", "-o", tmp_path / "app", cwd=pack)
    assert shell(tmp_path / "app") == "net: code 0 \n"


def test_a_package_replaces_etchs_files_and_no_others(tmp_path):
    etch("compile", saved(MODEL, tmp_path), "-o", tmp_path / "net", "--name=net", "--dim=n=2")
    (tmp_path / "net/Kconfig").write_text("mine")
    assert "Kconfig is in the way" in package("zephyr", tmp_path, status=1)
    names = {each.name for each in package("arduino", tmp_path).iterdir()}
    assert names == {"Kconfig", "library.properties", "src", "examples", "net.manifest"}
    other = ["compile", DIGITS, "-o", tmp_path / "net", "--package=arduino"]
    assert "a folder of its own" in etch(*other, "--target=portable", status=1).stderr
    assert "is for microcontrollers" in etch(*other, "--language=c++", status=2).stderr
    assert "only with --package library" in package("cmsis", tmp_path, "--flag=-Os", status=2)
    library = ["compile", DIGITS, "-o", tmp_path / "lib", "--package=library", "--float-abi=soft"]
    assert "hard and softfp, and not soft" in etch(*library, "--target=cortex-m55", status=2).stderr
