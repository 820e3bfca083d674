/* The int8 operators of backend_abi.h for a Cortex-M with Helium, as a static library. */
#ifndef HELIUM_H
#define HELIUM_H

#include "backend_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In place of a plugin's backend_register. The kernels are `helium`, the default, and `scalar`. */
const be_backend *helium_register(void);

#ifdef __cplusplus
}
#endif
#endif
