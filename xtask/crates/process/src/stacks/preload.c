// Preloaded into a case's processes. It records a thread's return addresses when the thread crashes, or when xtask sends
// it SIGURG. mod.rs reads the records. A program must behave as it would without this library.
//
// WRAPS_THREADS is for glibc 2.34 and later. Before, dlsym and pthread_create were in libraries that a program may lack.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#pragma weak dlsym
#pragma weak _Unwind_Backtrace
#pragma weak _Unwind_GetIP
__attribute__((weak)) void __sanitizer_print_stack_trace(void);
int __sigaction(int, const struct sigaction *, struct sigaction *);

enum { MOST_FRAMES = 200, HANDLER_STACK = 256 << 10, MAIN_HANDLER_STACK = 1 << 20, RECORDING_MS = 5000, PARKED_MS = 500 };
static const int WATCHED[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGURG};

// A pid, since a child of vfork shares this memory.
static long crashing;
static long first_process;
// For a program that clears its environment.
static char first_folder[PATH_MAX];

// Recording

struct frames {
    void *addresses[MOST_FRAMES];
    int count;
};

struct frame {
    uintptr_t address;
    int file;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data) {
    struct frames *frames = data;
    frames->addresses[frames->count++] = (void *)_Unwind_GetIP(context);
    return frames->count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static int write_if_inside(struct dl_phdr_info *module, size_t size, void *data) {
    const struct frame *frame = data;
    uintptr_t address = frame->address - module->dlpi_addr;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || address - segment->p_vaddr >= segment->p_memsz) continue;
        char folder[PATH_MAX] = "", line[2 * PATH_MAX + 32];
        const char *name = module->dlpi_name;
        if (name[0] != '/' && readlink(name[0] ? "/proc/self/cwd" : "/proc/self/exe", folder, PATH_MAX - 1) < 0) return 1;
        const char *slash = folder[0] && name[0] ? "/" : "";
        int length = snprintf(line, sizeof line, "%lx %s%s%.4000s\n", (unsigned long)address, folder, slash, name);
        return write(frame->file, line, length) ? 1 : -1;
    }
    return 0;
}

static void write_frame(int file, uintptr_t address) { dl_iterate_phdr(write_if_inside, &(struct frame){address, file}); }

// XTASK_STACKS ends with the name of the variable that marks a case.
static int find_folder(char *folder) {
    const char *start = getenv("XTASK_STACKS"), *name = start ? strrchr(start, '/') : NULL;
    const char *mark = name ? getenv(name + 1) : NULL;
    if (!mark || strlen(start) + strlen(mark) + 2 > PATH_MAX) return 0;
    stpcpy(stpcpy(stpcpy(folder, start), "-"), mark);
    return 1;
}

// Returns where the thread was interrupted, or 0. A call to a bad address is undone, so that its caller can be found.
static uintptr_t interrupted_at(ucontext_t *context, const siginfo_t *info) {
    int is_fault = info->si_signo == SIGSEGV && info->si_code > 0;
#if defined(__x86_64__)
    greg_t *registers = context->uc_mcontext.gregs;
    if (is_fault && registers[REG_RIP] == (greg_t)info->si_addr) {
        registers[REG_RIP] = *(greg_t *)registers[REG_RSP] - 1;
        registers[REG_RSP] += sizeof(greg_t);
    }
    return registers[REG_RIP];
#elif defined(__aarch64__)
    mcontext_t *registers = &context->uc_mcontext;
    if (is_fault && registers->pc == (uintptr_t)info->si_addr) registers->pc = registers->regs[30] - 4;
    return registers->pc;
#else
    return 0;
#endif
}

// `trampoline` is where signal handlers return to. Each frame after it is one that a signal has interrupted.
static void record(long process, long thread, siginfo_t *info, void *context, void *trampoline) {
    char folder[PATH_MAX], path[PATH_MAX + 64];
    if (!find_folder(folder)) strcpy(folder, first_folder);
    if (!folder[0]) return;
    mkdir(folder, 0700);
    snprintf(path, sizeof path, "%s/%d-%ld-%ld", folder, info->si_signo, process, thread);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0) return;
    // Unwinding can fail in a damaged process, so the one sure frame is written first.
    write_frame(file, interrupted_at(context, info));

    struct frames frames = {.count = 0};
    // Unlike backtrace, an unwinder that is loaded already needs no heap.
    if (_Unwind_Backtrace) _Unwind_Backtrace(add_frame, &frames);
    else frames.count = backtrace(frames.addresses, MOST_FRAMES);
    // If a program's own handler has raised the signal again, the fault lies below that handler.
    int first = 0, was_raised = info->si_code <= 0 && info->si_signo != SIGURG;
    for (int i = 0; i + 1 < frames.count; i++) {
        if (frames.addresses[i] == trampoline && (first == 0 || was_raised)) first = i + 1;
    }
    if (first > 0 && ftruncate(file, 0) == 0 && lseek(file, 0, SEEK_SET) == 0) {
        // A return address is that of the instruction after the call.
        for (int i = first; i < frames.count; i++) write_frame(file, (uintptr_t)frames.addresses[i] - (i > first));
    }
    if (write(file, "end\n", 4) == 4) close(file);
}

static void sleep_ms(long ms) { nanosleep(&(struct timespec){0, ms * 1000000}, NULL); }

// While a crash is recorded, no other thread may go on: it could end the process well.
__attribute__((destructor)) static void await_crash(void) {
    while (__atomic_load_n(&crashing, __ATOMIC_SEQ_CST) == getpid()) pause();
}

static void stop_other_threads(long process, long own) {
    int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dirent64 entries[16];
    for (long length; (length = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (char *at = (char *)entries; at < (char *)entries + length; at += ((struct dirent64 *)at)->d_reclen) {
            long thread = 0;
            for (char *digit = ((struct dirent64 *)at)->d_name; *digit >= '0'; digit++) thread = thread * 10 + *digit - '0';
            if (thread != 0 && thread != own) syscall(SYS_tgkill, process, thread, SIGURG);
        }
    }
    close(folder);
}

static void handle(int number, siginfo_t *info, void *context) {
    long process = getpid(), thread = syscall(SYS_gettid);
    int earlier_errno = errno;
    if (number == SIGURG) {
        await_crash();
        if (info->si_code != SI_TKILL || info->si_pid == process) return;
        record(process, thread, info, context, __builtin_return_address(0));
        // The signal has cut a sleep short. The thread stays here until xtask has begun to end the process.
        sleep_ms(PARKED_MS);
        errno = earlier_errno;
        return;
    }
    // The thread that crashed first ends the process.
    if (__atomic_exchange_n(&crashing, process, __ATOMIC_SEQ_CST) == process) await_crash();
    stop_other_threads(process, thread);
    // A copy of the process does the work, since it may crash again or meet a lock. It sends no SIGCHLD.
    long copy = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (copy == 0) {
        __sigaction(SIGABRT, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        record(process, thread, info, context, __builtin_return_address(0));
        // A forked process has a copy of its parent's unfinished line.
        if (process == first_process && __flbf(stdout)) fflush_unlocked(stdout);
        _exit(0);
    }
    for (int ms = 0; copy > 0 && waitpid(copy, NULL, WNOHANG | __WALL) == 0; ms++) {
        if (ms == RECORDING_MS) kill(copy, SIGKILL);
        sleep_ms(1);
    }
    __sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    syscall(SYS_tgkill, process, thread, number);
}

// Our handler stands for SIG_DFL. A program never sees it, and gets it back whenever it asks for the default.

static void watch(int number) {
    for (size_t i = 0; i < sizeof WATCHED / sizeof *WATCHED; i++) {
        if (WATCHED[i] != number) continue;
        // With SA_RESTART, a call that SIGURG has interrupted would go on waiting, and miss the SIGINT that follows.
        struct sigaction now, ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
        if (number != SIGURG) {
            // Only a crash needs the signal stack. Python's lies in the heap, and is too small to unwind on.
            ours.sa_flags |= SA_ONSTACK;
            sigfillset(&ours.sa_mask);
        }
        if (__sigaction(number, NULL, &now) == 0 && now.sa_handler == SIG_DFL) __sigaction(number, &ours, NULL);
    }
}

// The next library may be a sanitizer, which has to see the call too.
static void *next(void **known, const char *name, void *otherwise) {
    if (!*known) *known = dlsym ? dlsym(RTLD_NEXT, name) : otherwise;
    return *known;
}

int sigaction(int number, const struct sigaction *action, struct sigaction *earlier) {
    static void *known;
    int wants_default = action && action->sa_handler == SIG_DFL;
    int result = ((__typeof__(&__sigaction))next(&known, "sigaction", __sigaction))(number, action, earlier);
    if (result == 0 && earlier && earlier->sa_sigaction == handle) memset(earlier, 0, sizeof *earlier);
    if (result == 0 && wants_default) watch(number);
    return result;
}

static sighandler_t set_handler(void *setter, int number, sighandler_t handler) {
    sighandler_t earlier = ((sighandler_t(*)(int, sighandler_t))setter)(number, handler);
    if (handler == SIG_DFL) watch(number);
    return (void *)earlier == (void *)handle ? SIG_DFL : earlier;
}

sighandler_t signal(int number, sighandler_t handler) {
    static void *known;
    return set_handler(next(&known, "signal", ssignal), number, handler);
}

// This is `signal` under strict ISO C.
sighandler_t __sysv_signal(int number, sighandler_t handler) { return set_handler(sysv_signal, number, handler); }

// Stacks for the handler, without which a stack overflow could not be recorded. A sanitizer manages its own.

#if WRAPS_THREADS
struct start {
    void *(*routine)(void *);
    void *argument;
};

static pthread_key_t handler_stack;
static int has_key;

static void free_handler_stack(void *memory) {
    stack_t now;
    if (sigaltstack(NULL, &now) == 0 && now.ss_sp == memory) sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    munmap(memory, HANDLER_STACK);
}

static void *start_thread(void *memory) {
    struct start start = *(struct start *)memory;
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = HANDLER_STACK}, NULL);
    pthread_setspecific(handler_stack, memory);
    return start.routine(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument) {
    static void *known;
    __typeof__(&pthread_create) create = next(&known, "pthread_create", NULL);
    int access = PROT_READ | PROT_WRITE;
    struct start *memory = has_key ? mmap(NULL, HANDLER_STACK, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (memory == MAP_FAILED) return create(thread, attributes, routine, argument);
    *memory = (struct start){routine, argument};
    int result = create(thread, attributes, start_thread, memory);
    if (result != 0) munmap(memory, HANDLER_STACK);
    return result;
}
#endif

// AddressSanitizer refuses to start unless it is the first library, but passes over those named like the kernel's own.
// It looks before any constructor has run. Only the resolver of an indirect function is called early enough.

static struct link_map *own_entry;
static char *own_name;

static void take_own_name_back(void) {
    if (own_entry) own_entry->l_name = own_name;
}

__attribute__((used)) static void (*take_kernels_name(void))(void) {
    for (struct link_map *entry = _r_debug.r_map; entry && !own_entry; entry = entry->l_next) {
        if (entry->l_ld != _DYNAMIC) continue;
        own_entry = entry, own_name = entry->l_name;
        entry->l_name = "linux-xtask-stacks";
    }
    return take_own_name_back;
}

static void end_disguise(void) __attribute__((ifunc("take_kernels_name")));

__attribute__((constructor)) static void begin(void) {
    static char main_stack[MAIN_HANDLER_STACK];
    int earlier_errno = errno;
    end_disguise();
    first_process = getpid();
    find_folder(first_folder);
    if (!__sanitizer_print_stack_trace) {
        stack_t now;
        if (sigaltstack(NULL, &now) == 0 && !now.ss_sp) sigaltstack(&(stack_t){main_stack, 0, sizeof main_stack}, NULL);
#if WRAPS_THREADS
        struct rlimit room;
        int has_room = getrlimit(RLIMIT_AS, &room) == 0 && room.rlim_cur == RLIM_INFINITY;
        has_key = has_room && pthread_key_create(&handler_stack, free_handler_stack) == 0;
#endif
    }
    for (size_t i = 0; i < sizeof WATCHED / sizeof *WATCHED; i++) watch(WATCHED[i]);
    // Where both streams go into the log, their lines are to come in their true order.
    struct stat output, errors;
    if (fstat(1, &output) == 0 && fstat(2, &errors) == 0 && output.st_ino == errors.st_ino && __fbufsize(stdout) == 0) {
        setvbuf(stdout, NULL, _IOLBF, 0);
    }
    errno = earlier_errno;
}
