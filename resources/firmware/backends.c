/* Firmware loads nothing: --plugin names a backend that is linked in. */
#include "helium.h"
#include "log.h"
#include "platform.h"

#include <string.h>

void *platform_load(const char *path, const char *symbol) {
    if (strcmp(path, "helium") != 0 || strcmp(symbol, "backend_register") != 0)
        fail(FAIL_PLUGIN, "cannot load %s: this image has only the backend helium", path);
    return (void *)helium_register;
}
