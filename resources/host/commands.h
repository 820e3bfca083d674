/* One function for each command. They return only on success. */
#ifndef HOST_COMMANDS_H
#define HOST_COMMANDS_H

#include "backend_abi.h"
#include "options.h"

void command_op(const options *opts, be_op op);
void command_gen(const options *opts);
void command_show(const options *opts);
void command_compare(const options *opts);
void command_conv(const options *opts);

#endif
