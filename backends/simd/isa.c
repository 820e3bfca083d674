#include "isa.h"

#include <stdlib.h>
#include <string.h>

const simd_isa *simd_select_isa(void) {
    const struct {
        const simd_isa *isa;
        bool supported;
    } best_first[] = {
#ifdef SIMD_HAVE_AVX2
        {&simd_avx2, __builtin_cpu_supports("avx2")},
#endif
#ifdef SIMD_HAVE_NEON
        {&simd_neon, true},
#endif
        {&simd_portable, true},
    };
    const char *wanted = getenv("SIMD_ISA");
    for (size_t i = 0; i < sizeof best_first / sizeof *best_first; i++) {
        const simd_isa *isa = best_first[i].isa;
        if (best_first[i].supported && (!wanted || !*wanted || strcmp(wanted, isa->name) == 0))
            return isa;
    }
    return NULL;
}
