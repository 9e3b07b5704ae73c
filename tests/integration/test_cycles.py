"""bench's estimate of cycles, against sequences whose timings the manuals give."""

import json

import pytest
from projects import shell
from support import ROOT, etch, model_from, needs_cortex_m, saved

DIGITS = ROOT / "examples/quantised/digits_int8.onnx"
REPEATS = 100
PROBE = "_Z10etch_probei"
# Instructions, and their cycles. r0 points to RAM, and r5 to flash.
SEQUENCES = {
    "cortex-m0": [
        ("adds r1, r1, r2; muls r1, r2", 2),
        ("ldr r1, [r0]; ldr r2, [r0]; str r1, [r0]", 6),
        ("push {r1, r2, r3}; pop {r1, r2, r3}", 8),
        ("b 1f; nop; 1:", 3),
    ],
    "cortex-m4": [
        ("smlad r1, r2, r3, r1; sxtb16 r2, r3", 2),
        ("ldr r1, [r0]; ldr r2, [r0]; ldr r3, [r0]; nop", 5),
        ("str r0, [r0]; ldr r1, [r0]; ldr r2, [r1]", 5),
        ("ldrd r2, r3, [r0]; ldm r0, {r1, r2, r3}", 7),
        ("vldmia r0, {s0-s3}; vfma.f32 s0, s1, s2; vmul.f32 s3, s1, s2", 9),
        ("vmul.f32 s0, s1, s2; vadd.f32 s3, s3, s0", 3),
        ("vdiv.f32 s0, s1, s2", 14),
        ("movs r1, #3; 1: subs r1, #1; bne 1b", 11),
    ],
    "cortex-m33": [
        ("ldr.w r1, [r0]; add.w r2, r1, r3", 3),
        ("ldr.w r1, [r0]; add.w r2, r3, r3; ldrd r2, r3, [r0]", 4),
        ("smlad r1, r2, r3, r1; smlad r1, r2, r3, r1; add.w ip, r1, r1", 4),
        ("vfma.f32 s0, s1, s2; vfma.f32 s3, s1, s2", 6),
        ("movs r1, #3; 1: subs r1, #1; bne 1b", 8),
    ],
    "cortex-m7": [
        ("add.w r1, r3, r3; eor.w r2, r3, r3", 1),
        ("smlad r1, r2, r3, r1; smlad ip, r2, r3, ip", 2),
        ("sxtb16 r1, r3; smlad r2, r3, r3, r2", 1),
        ("ldrd r2, r3, [r0]; smlad r1, r2, r3, r1", 3),
        ("ldm r0, {r1, r2, r3}; add.w ip, r0, r0", 3),
        ("vdiv.f32 s0, s1, s2", 16),
    ],
    "cortex-m55": [
        ("vldrb.u8 q0, [r0]; vldrb.u8 q1, [r0]", 4),
        ("vldrb.u8 q0, [r0]; vmlava.s8 r2, q0, q1", 2),
        ("vmul.i32 q0, q1, q1; vadd.i32 q2, q3, q3; vstrw.32 q1, [r0]", 3),
        ("vadd.i32 q0, q1, q1; add.w r1, r2, r3", 2),
        ("ldr.w r1, [r0]; add.w r2, r1, r3", 3),
        ("movs r1, #1; eors r2, r3", 1),
        ("mov.w r1, #5; dls lr, r1; 1: vldrb.u8 q0, [r0]; vmlava.s8 r2, q0, q1; le lr, 1b", 13),
    ],
}


def bench(model, *options):
    return json.loads(etch("bench", model, "--json", *options).stdout)


def cycles_of(sequences, target, folder, *options):
    """Has the linker put one of them at the end of each layer, on the way to the layer's probe."""
    # The first layer has the call's own start in it, and the second shows what the rest share.
    sequences = ["", "", *sequences]
    layers = range(len(sequences))
    ports = [", ".join(f"int32[1] {end}{index}" for index in layers) for end in "xy"]
    nodes = " ".join(f"y{index} = Neg(x{index})" for index in layers)
    model = saved(model_from(f"g ({ports[0]}) => ({ports[1]}) {{ {nodes} }}"), folder)
    # They are taken in turn, in the call that is timed whole and then in that which times layers.
    routines = "".join(
        f".thumb_func\nlayer{index}:\n.rept {REPEATS}\n{text}\n.endr\nbx r4\n"
        for index, text in enumerate(sequences)
    )
    (folder / "layers.s").write_text(
        f""".syntax unified; .thumb; .text; .globl __wrap_{PROBE}; .thumb_func
        __wrap_{PROBE}:
          push {{r0, r4, r5, lr}}; ldr r3, =turn; ldr r2, [r3]; ldr r1, =layers; ldr r1, [r1, r2]
          adds r2, #4; str r2, [r3]
          ldr r0, =memory; ldr r4, =back; ldr r5, =layers; bx r1
        .thumb_func
        back: ldr r0, [sp]; bl __real_{PROBE}; pop {{r0, r4, r5, pc}}
        .ltorg
        layers: .word {", ".join(f"layer{index}" for index in [*layers, *layers])}
        {routines}
        .bss; .balign 16; memory: .space 64; turn: .space 4
        """
    )
    abi = "soft" if target == "cortex-m0" else "hard"
    core = [f"-mcpu={target}", f"-mfloat-abi={abi}"]
    shell("arm-none-eabi-gcc", *core, "-c", "layers.s", cwd=folder)
    flags = [f"--flag=-Wl,--wrap={PROBE},{folder}/layers.o", "--compiler=arm-none-eabi-g++"]
    found = [
        each["cycles"] for each in bench(model, "--target", target, *flags, *options)["layers"]
    ]
    return [round((each - found[1]) / REPEATS) for each in found[2:]]


@needs_cortex_m
@pytest.mark.parametrize("target", SEQUENCES)
def test_sequences_take_the_manuals_cycles(target, tmp_path):
    texts = [text for text, _ in SEQUENCES[target]]
    assert list(zip(texts, cycles_of(texts, target, tmp_path), strict=True)) == SEQUENCES[target]


@needs_cortex_m
def test_wait_states_delay_branches_and_new_lines_of_flash(tmp_path):
    texts = ["ldr r1, [r0]; nop", "ldr r1, [r5]; nop", "ldr r1, [r5]; ldr r2, [r5, #32]; nop"]
    texts.append("b 1f; nop; 1:")
    assert cycles_of(texts, "cortex-m4", tmp_path, "--wait-states=5") == [3, 3, 4 + 10, 3 + 5]


@needs_cortex_m
def test_layers_add_up_and_inspect_is_near():
    report = bench(DIGITS, "--target", "cortex-m4", "--clock", "80")
    assert report["instructions"] < report["cycles"] < 2 * report["instructions"]
    assert report["microseconds"] == report["cycles"] / 80
    layers = sum(layer["cycles"] for layer in report["layers"])
    assert layers == pytest.approx(report["cycles"], rel=0.005)
    rough = json.loads(etch("inspect", DIGITS, "--target", "cortex-m4", "--json").stdout)
    assert 0.5 < rough["rough_cycles"] / report["cycles"] < 2
    each = sum(layer["rough_cycles"] for layer in rough["layers"])
    assert each == pytest.approx(rough["rough_cycles"], rel=0.05)


@needs_cortex_m
def test_several_cores_share_one_table():
    words = [DIGITS, "--language=c", "--clock=100", "--target=cortex-m33,cortex-m7,host"]
    m33, m7, host = bench(*words)
    assert m7["cycles"] < m7["instructions"] and m33["instructions"] < m33["cycles"]
    assert "nanoseconds" in host and "cycles" not in host
    heading, *rows = (line.split() for line in etch("bench", *words).stdout.splitlines()[:4])
    assert [row[0] for row in rows] == ["cortex-m33", "cortex-m7", "host"]
    for key in ("cycles", "ram_bytes", "flash_bytes"):
        assert rows[1][heading.index(key)] == f"{m7[key]:,}"
    assert "only bench" in etch("inspect", DIGITS, *["--target=host"] * 2, status=2).stderr


def test_a_core_with_no_timings_takes_no_clock():
    assert "none of for host" in etch("bench", DIGITS, "--clock", "80", status=2).stderr
    assert "rough_cycles" not in json.loads(etch("inspect", DIGITS, "--json").stdout)
