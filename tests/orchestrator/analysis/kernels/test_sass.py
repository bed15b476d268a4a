from warpwatch_orchestrator.analysis.kernels import sass


def listing(*instructions):
    lines = (f"   /*{16 * n:04x}*/   {text} ;" for n, text in enumerate(instructions))
    return sass.split_listings("\n".join(lines), [16 * len(instructions)])[0]


def test_a_diff_ignores_addresses_and_register_numbers_but_not_constants():
    before = listing("LDC R1, c[0x0][0x28]", "@!P0 BRA 0x16d0", "IMAD R16, R19.reuse, 0x84, RZ")
    moved = ("LDC R7, c[0x0][0x30]", "NOP", "@!P3 BRA 0x20")
    assert sass.unified_diff(before, listing(*moved, "IMAD R2, R3, 0x84, RZ")) == ""
    assert sass.unified_diff(before, listing(*moved, "IMAD R2, R3, 0x80, RZ")).splitlines()[
        -2:
    ] == [
        "-IMAD R, R, 0x84, RZ",
        "+IMAD R, R, 0x80, RZ",
    ]


def test_instructions_are_counted_by_their_opcode_and_width():
    mix = sass.instruction_mix(
        listing(
            "@P0 LDG.E.128 R4, desc[UR4][R2.64]",
            "LDG.E.LTC128B R4, desc[UR4][R2.64]",
            "STG.E.U16 desc[UR4][R2.64], R4",
            "HGMMA.64x48x16.F32.BF16 R24, gdesc[UR16].tnspA, R24",
            "HFMA2.MMA R0, -RZ, RZ, 0, 0",
            "REDUX.SUM UR4, R0",
            "REDG.E.ADD.F32.FTZ.RN.STRONG.GPU desc[UR4][R2.64], R5",
            "STL.64 [R1+0x8], R4",
        )
    )
    once = ["128-bit load", "32-bit load", "16-bit store", "tensor-core", "atomic", "local memory"]
    assert mix == dict.fromkeys(once, 1) | {"instructions": 8}
    assert sass.main_width(mix, "load") == 128


def test_a_long_diff_says_that_it_is_cut():
    diff = sass.unified_diff([], [f"MOV R, {n}" for n in range(3000)]).splitlines()
    assert (len(diff), diff[-1]) == (2001, "@@ cut after 2,000 lines @@")
