/* The clock of --time: SysTick, which follows instructions under QEMU's `-icount shift=7`. */
#include "firmware.h"
#include "platform.h"

typedef struct {
    uint32_t control, reload, current;
} systick;

#define SYSTICK ((volatile systick *)0xe000e010)
enum { PERIOD = 1 << 24, RUN_WITH_INTERRUPT = 7, PROBE_LOOPS = 1000 };

static volatile uint32_t wraps;
static bool counts_instructions;

void clock_wrapped(void) {
    wraps++;
}

static uint64_t ticks(void) {
    uint32_t before, current;
    /* At 0 the wrap may or may not have been counted. */
    do {
        before = wraps;
        current = SYSTICK->current;
    } while (before != wraps || current == 0);
    return (uint64_t)before * PERIOD + (PERIOD - current);
}

/* An instruction takes 128 ns, and the clock has 32 MHz. */
static uint64_t instructions(uint64_t elapsed) {
    return (elapsed * 125 + 256) / 512;
}

__attribute__((noipa)) static uint64_t ticks_of_loops(uint32_t count) {
    uint64_t start = ticks();
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(count) : : "cc");
    return ticks() - start;
}

void clock_start(void) {
    SYSTICK->reload = PERIOD - 1;
    SYSTICK->current = 0;
    SYSTICK->control = RUN_WITH_INTERRUPT;
    /* Any other clock must not pass for a count of instructions. A loop has two. */
    uint64_t more = ticks_of_loops(1 + PROBE_LOOPS) - ticks_of_loops(1);
    counts_instructions = instructions(more) == 2 * PROBE_LOOPS;
}

double platform_now(void) {
    /* From the first reading, so that rounding does not depend on when the clock started. */
    static uint64_t origin;
    uint64_t now = ticks();
    if (!origin)
        origin = now;
    return (double)(counts_instructions ? instructions(now - origin) : now - origin);
}

const char *platform_time_unit(void) {
    return counts_instructions ? "instructions" : "ticks";
}
