/* Text to values. Bad text stops the host with a message that names `what`. */
#ifndef HOST_PARSE_H
#define HOST_PARSE_H

#include "backend_abi.h"

int32_t parse_int(const char *what, const char *text, int32_t min, int32_t max);
uint64_t parse_seed(const char *text);
double parse_real(const char *what, const char *text);
be_dtype parse_dtype(const char *text);
/* "2x3x4" */
be_shape parse_shape(const char *what, const char *text);

#endif
