#include "platform.h"

#include "log.h"

#include <dlfcn.h>
#include <time.h>

void *platform_load(const char *path, const char *symbol) {
    /* RTLD_NOW: an undefined symbol fails here, by name, and not in the middle of a run. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *entry = library ? dlsym(library, symbol) : NULL;
    if (!entry)
        fail(FAIL_PLUGIN, "%s failed: %s", library ? "dlsym" : "dlopen", dlerror());
    return entry;
}

double platform_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

const char *platform_time_unit(void) {
    return "ms";
}
