"""A header's references, through a real compiler."""

import pytest

import rigloop
from compilers import STRICT, build, needs_c
from tanks import follower, tank

pytestmark = needs_c

# The state is on the stack and never cleared, as a user may leave it.
PROGRAM = """
#include <stdio.h>
#include "tank.h"
static float act(tank_state *state, float reading, float asked) {
    float reference[tank_REFERENCE_SIZE], command[tank_COMMAND_SIZE];
    reference[0] = asked;
    tank_act(state, &reading, isinf(asked) ? NULL : reference, command);
    return command[0];
}
int main(void) {
    tank_state state;
    tank_reset(&state);
    %s
    return 0;
}
"""
CALLS = [  # reading, reference, and the reference then in force; None resets
    (95, "NAN", 95),
    (93, "INFINITY", 95),
    None,
    (10, "81", 10),
    (10, "15", 15),
    (11, "-80.5f", 15),
    None,
    (12, "NAN", 15),
    (75, "80", 80),
]


@pytest.mark.parametrize(("offset", "initial"), [(0, None), (-5.0, None), (-5.0, 8)])
def test_a_reference_out_of_range_leaves_the_last_and_reset_keeps_it(tmp_path, offset, initial):
    task = tank(None, **{"state.level.offset": offset, "reference.target.initial": initial})
    rigloop.export(follower(task), tmp_path / "tank.h")
    assert "untested" in (tmp_path / "tank.h").read_text()
    lines = [
        f'printf("%g ", (double)act(&state, {c[0]}, {c[1]}));' if c else "tank_reset(&state);"
        for c in CALLS
    ]
    (tmp_path / "main.c").write_text(PROGRAM % "\n".join(lines))
    flags = [*STRICT, "-Wconversion", "-Wdouble-promotion", "-Wshadow", tmp_path / "main.c"]
    build("c++", "-x", "c++", "-fsyntax-only", *flags)
    build("cc", "-std=c99", "-O2", *flags, "-o", tmp_path / "main", "-lm")
    wanted = [
        max(-1, ((initial if initial and place < 4 else call[2]) - call[0]) / 10)
        for place, call in enumerate(CALLS)
        if call
    ]
    given = list(map(float, build(tmp_path / "main").split()))
    assert given == pytest.approx(wanted, abs=1e-3)
