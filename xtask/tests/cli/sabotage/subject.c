// The code under test. A behaviour is a file in data/ with an action on each line, so one build serves every project.
// subject.py has the same actions.

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PASSED = 0, FAILED = 1, BROKEN = 2, SKIPPED = 77 };

// Names the victim's behaviour. A program that CMake builds has its own. Only the victim calls it.
typedef const char *Code(void);
__attribute__((weak)) const char *code(void) { return getenv("CODE"); }
char failure[200];
static int has_leaked;

static FILE *open_in(const char *folder, const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, mode);
    if (!file) {
        perror(path);
        exit(BROKEN);
    }
    return file;
}

// `names` are a file in data/, a space, and its name as an output.
static void write_output(char *names) {
    char *output = strchr(names, ' ');
    *output++ = 0;
    FILE *from = open_in("data", names, "r"), *to = open_in(getenv("OUT"), output, "w");
    for (int byte; (byte = getc(from)) != EOF;) putc(byte, to);
    fclose(from);
    fclose(to);
}

static int perform(const char *behaviour) {
    FILE *file = open_in("data", behaviour, "r");
    int status = PASSED;
    char action[200];
    while (status == PASSED && fgets(action, sizeof action, file)) {
        action[strcspn(action, "\n")] = 0;
        char *rest = action + strcspn(action, " ");
        if (*rest) *rest++ = 0;
        if (!strcmp(action, "say")) puts(rest), fflush(stdout);
        if (!strcmp(action, "write")) write_output(rest);
        if (!strcmp(action, "fail")) strcpy(failure, rest), status = FAILED;
        if (!strcmp(action, "skip")) puts("no device here"), status = SKIPPED;
        if (!strcmp(action, "signal")) raise(atoi(rest));
        if (!strcmp(action, "exit")) exit(atoi(rest));
        if (!strcmp(action, "leak")) has_leaked = 1;
    }
    fclose(file);
    return status;
}

static Code *load_code(void) {
    if (!getenv("KERNEL")) return code;
    void *kernel = dlopen(getenv("KERNEL"), RTLD_NOW);
    if (!kernel) {
        puts(dlerror());
        exit(BROKEN);
    }
    return (Code *)dlsym(kernel, "code");
}

int set_up(void) { return perform("set_up"); }

int run_test(const char *name) {
    Code *victims = load_code();
    int status = perform("each");
    if (status != PASSED) return status;
    if (!strcmp(getenv("XTASK_TARGET"), "reference")) return perform("bystander");
    return perform(strcmp(name, "victim") ? name : victims());
}

int tear_down(void) {
    if (!has_leaked) return perform("tear_down");
    strcpy(failure, "a buffer was never freed");
    return FAILED;
}

// GoogleTest's program has a `main` of its own.
__attribute__((weak)) int main(int count, char **words) {
    int status = count == 2 ? set_up() : BROKEN;
    if (status == PASSED) status = run_test(words[1]);
    if (status == PASSED) status = tear_down();
    if (status == FAILED) fprintf(stderr, "error: %s\n", failure);
    return status;
}
