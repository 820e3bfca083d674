/* xtask puts this before every C and C++ source of a coverage build.
 *
 * A process that is killed, aborts or calls _exit writes no counts. So each process keeps a folder in GCOV_PREFIX
 * until it has ended in order. A folder that stays tells xtask that counts were lost. */

#if !defined(XTASK_COUNTING_H) && !defined(__ASSEMBLER__) && (defined(__linux__) || defined(__APPLE__))
#define XTASK_COUNTING_H
#pragma GCC system_header

#ifdef __cplusplus
extern "C" {
#endif

/* A system header here would come before the source's own _GNU_SOURCE, so libc is declared under private names. */
#define XTASK_TEXT(text) #text
#define XTASK_SYMBOL(prefix, name) __asm__(XTASK_TEXT(prefix) name)
#define XTASK_IMPORT(name) XTASK_SYMBOL(__USER_LABEL_PREFIX__, name)
#pragma GCC visibility push(default)
extern char *xtask_getenv(const char *) XTASK_IMPORT("getenv");
extern char *xtask_mkdtemp(char *) XTASK_IMPORT("mkdtemp");
extern int xtask_rmdir(const char *) XTASK_IMPORT("rmdir");
extern int xtask_at_fork(void (*)(void), void (*)(void), void (*)(void)) XTASK_IMPORT("pthread_atfork");
extern int xtask_at_quick_exit(void (*)(void)) XTASK_IMPORT("at_quick_exit");
extern void xtask_write_counts(void) XTASK_IMPORT("__gcov_dump");
#pragma GCC visibility pop

#define XTASK_UNCOUNTED __attribute__((no_profile_instrument_function, no_instrument_function))

/* One for each program or library. */
__attribute__((weak, visibility("hidden"))) char xtask_counting_mark[4096];
__attribute__((weak, visibility("hidden"))) int xtask_is_counting;

XTASK_UNCOUNTED static void xtask_mark_process(void) {
    const char *from = xtask_getenv("GCOV_PREFIX"), *name = "/running-XXXXXX";
    char *to = xtask_counting_mark;
    if (!from) return;
    while (*from && to < xtask_counting_mark + 4000) *to++ = *from++;
    while ((*to++ = *name++)) {}
    xtask_mkdtemp(xtask_counting_mark);
}

#ifdef __clang__
/* Clang may have no count for a function that was left by an exception, longjmp or exit. So it calls these two around
 * each function, and a call that never returns keeps the mark. GCC counts such functions. */
__attribute__((weak, visibility("default"))) __thread void *xtask_calls[256];
__attribute__((weak, visibility("default"))) __thread unsigned xtask_depth;
__attribute__((weak, visibility("default"))) int xtask_has_skipped_return;

XTASK_UNCOUNTED __attribute__((used, weak, visibility("hidden"))) void __cyg_profile_func_enter(void *function, void *caller) {
    if (xtask_depth++ < 256) xtask_calls[xtask_depth - 1] = function;
}

XTASK_UNCOUNTED __attribute__((used, weak, visibility("hidden"))) void __cyg_profile_func_exit(void *function, void *caller) {
    if (--xtask_depth < 256 && xtask_calls[xtask_depth] != function) xtask_has_skipped_return = 1;
}
#endif

XTASK_UNCOUNTED __attribute__((destructor)) static void xtask_unmark_process(void) {
#ifdef __clang__
    if (xtask_has_skipped_return || xtask_depth > 0) return;
#endif
    if (xtask_counting_mark[0]) xtask_rmdir(xtask_counting_mark);
    xtask_counting_mark[0] = 0;
}

#ifdef __linux__
/* A fork of pytest must not run native destructors, and ends with quick_exit. */
XTASK_UNCOUNTED static void xtask_end_quickly(void) {
    xtask_write_counts();
    xtask_unmark_process();
}
#endif

XTASK_UNCOUNTED __attribute__((constructor)) static void xtask_begin_counting(void) {
    if (xtask_is_counting) return;
    xtask_is_counting = 1;
    xtask_mark_process();
    xtask_at_fork(0, 0, xtask_mark_process);
#ifdef __linux__
    xtask_at_quick_exit(xtask_end_quickly);
#endif
}

#ifdef __cplusplus
}
#endif
#endif
